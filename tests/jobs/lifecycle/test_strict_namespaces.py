"""Pod Security, ResourceQuotas, LimitRanges and admission policies, all enforced by the real API server."""

from datetime import timedelta

import pytest

from jobdeck.errors import InputError
from jobs import tasks
from jobs.clusters import registry
from jobs.forecasts.preview import Previewer
from jobs.lifecycle import refusals
from jobs.models import Job, Namespace
from jobs.submit.request import SubmitRequest
from portal.text import yaml
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from quotas.models import Charge, Claim, Cluster
from tests.helpers import (
    ROOT_BUSYBOX,
    browser_of,
    job_manifest,
    log_of,
    pod_spec,
    poll_until,
    poll_until_cleared,
    submit,
    submit_objects,
    wait_for,
)
from tests.services import strict

pytestmark = pytest.mark.usefixtures("api_server")

POLICIES = "/apis/admissionregistration.k8s.io/v1"


def codes(job):
    return [each["code"] for each in job.findings]


def last_log(job):
    poll_until_cleared(job)
    assert job.state == "succeeded", job.reason
    return log_of(job, job.attempt_count)


def poll_namespace():
    Namespace.objects.update(swept_at=None)
    tasks.poll()


def set_profile(research, operator, **profile):
    quota_actions.change_department(research, pod_profile=profile, actor=operator)


@pytest.fixture
def old_role(kube):
    """The chart's role without what is optional: it reads nothing of the namespace's rules, and deletes no pod."""
    role = kube.get(f"{strict.RBAC}/clusterroles/{strict.ROLE}")
    rules = [each for each in role["rules"] if not {"namespaces", "limitranges"} & set(each["resources"])]
    rules = [each | {"verbs": ["list", "watch", "patch"]} if "patch" in each["verbs"] else each for each in rules]
    role = {key: role[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": "least"}, "rules": rules}
    kube.apply(f"{strict.RBAC}/clusterroles", role)
    strict.bind(kube, "least")
    poll_namespace()


@pytest.mark.full
def test_in_a_restricted_namespace_an_image_keeps_its_user_and_a_root_image_gets_one(developer):
    own = submit(developer, "id -u; touch ~/file")
    assert (last_log(own), own.attempt_count) == (["1001"], 1)
    first = submit(developer, "id -u; touch ~/file", image_uri=ROOT_BUSYBOX)
    assert (last_log(first), first.attempts.first().outcome) == (["1000"], "moved")
    manifest = pod_spec("id -u")
    manifest["containers"][0]["image"] = ROOT_BUSYBOX
    second = submit_objects(developer, job_manifest(manifest))
    assert (last_log(second), second.attempt_count) == (["1000"], 1)
    mixed = pod_spec(initContainers=[manifest["containers"][0] | {"name": "setup"}])
    poll_until(submit_objects(developer, job_manifest(mixed)), "succeeded")
    assert last_log(submit(developer, "id -u")) == ["1001"]


def test_an_image_that_needs_root_keeps_it_where_the_namespace_allows(developer, kube):
    kube.enforce("baseline")
    poll_namespace()
    job = submit(developer, "id -u; touch /etc/a && chown 5 /etc/a && echo powers", image_uri=ROOT_BUSYBOX)
    assert (last_log(job), job.attempt_count) == (["0", "powers"], 1)


def test_the_pod_profile_sets_user_group_and_runtime_class(developer, research, operator, kube):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}
    kube.apply("/apis/node.k8s.io/v1/runtimeclasses", runtime)
    set_profile(research, operator, run_as_user=4711, fs_group=77, runtime_class="plain")
    script = "id -u; id -G; sleep 600"
    for job in (submit(developer, script), submit_objects(developer, job_manifest(pod_spec(script)))):
        poll_until(job, lambda job=job: log_of(job) == ["4711", "0 77"])
    assert [pod["spec"]["runtimeClassName"] for pod in kube.items("pods")] == ["plain"] * 2


@pytest.mark.full
@pytest.mark.parametrize(("level", "kind"), [("baseline", "hostPath"), ("restricted", "local")])
def test_a_user_other_than_root_can_write_its_checkpoint_folder(
    developer, research, operator, kube, tmp_path, level, kind
):
    """Only root may write to the volume. As with NFS, fsGroup does not apply to a hostPath; as with a disk, it does
    to a local volume."""
    kube.enforce(level)
    poll_namespace()
    (tmp_path / "disk").mkdir(mode=0o755)
    kube.add_claim("disk", kind, tmp_path / "disk")
    set_profile(research, operator, volumes={"disk": {"claim": "disk"}}, checkpoint_volume="disk")
    job = submit(developer, "cd $JOBDECK_CHECKPOINT_DIR; mkdir step-$JOBDECK_INDEX && id -u", pods=2)
    assert last_log(job) == ["1001"] * 2
    assert sorted(each.name for each in (tmp_path / "disk/checkpoints" / job.pk).iterdir()) == ["step-0", "step-1"]


def test_a_manifest_that_insists_on_root_is_refused_at_once_and_by_name(developer):
    job = submit_objects(developer, job_manifest(pod_spec(securityContext={"runAsUser": 0})))
    poll_until_cleared(job)
    assert (job.state, job.attempt_count, codes(job)) == ("failed", 1, ["pod-security"])
    assert "runAsUser=0" in job.findings[0]["evidence"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("resource", "kind"), [("count/jobs.batch", "batch"), ("requests.cpu", "batch"), ("limits.cpu", "pytorch")]
)
def test_a_full_resource_quota_is_named_holds_nothing_and_is_waited_for(developer, kube, resource, kind):
    kube.set_quota({resource: "150m" if kind == "pytorch" else "0"})
    poll_namespace()
    job = submit(developer, "echo ran; sleep $((JOBDECK_ATTEMPT == 1 ? 300 : 0))", kind=kind, pods=2, cpu="100m")
    poll_until(job, lambda: job.state == "queued" and job.attempts.first().cleared_at)
    for _ in range(3):
        tasks.poll()
    job.refresh_from_db()
    assert (job.attempt_count, codes(job), Cluster.objects.get().error) == (2, ["resource-quota"], "")
    assert job.reason.startswith(f"The ResourceQuota team of namespace {kube.namespace} has no room for it, for")
    assert not Claim.objects.filter(state__in=Claim.COUNTED).exists()
    assert kind == "pytorch" or not Charge.objects.exists()

    kube.set_quota({resource: "2"})
    assert (last_log(job), job.attempt_count) == (["ran"] * 2, 2)


@pytest.mark.full
def test_a_batch_job_runs_in_turns_within_a_small_resource_quota(developer, kube):
    kube.set_quota({"pods": "1"})
    job = submit(developer, "sleep 4; echo $JOBDECK_INDEX", pods=2)
    assert (sorted(last_log(job)), job.attempt_count) == (["0", "1"], 1)


def test_a_limit_ranges_defaults_are_previewed_counted_and_charged(developer, research, operator, kube):
    kube.set_limit_range(defaultRequest={"cpu": "50m"}, default={"memory": "16Mi"})
    bare = pod_spec("sleep 600")
    del bare["containers"][0]["resources"]
    # The portal has yet to read the change, so this one is counted only at its launch.
    one = submit_objects(developer, job_manifest(bare))
    poll_until(one, "running")
    assert kube.items("pods")[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "50m"
    assert (one.demand["cpu"], Charge.objects.get().claim.resources["cpu"]) == (50, 50)

    quota_actions.change_department(research, quota=Quota(maximum={"cpu": 60}), actor=operator)
    three = job_manifest(bare, parallelism=3)
    assert Previewer(SubmitRequest(yaml.dump(three)), developer).preview().demand["cpu"] == 150
    with pytest.raises(InputError, match="could never start"):
        submit_objects(developer, three)


def test_a_job_gets_the_cpu_limit_that_its_namespace_calls_for(developer, kube):
    kube.set_limit_range(default={"cpu": "50m"}, max={"memory": "1Gi"})
    poll_namespace()
    job = submit(developer, "echo ran", cpu="100m")
    assert (last_log(job), job.attempt_count) == (["ran"], 1)
    with pytest.raises(InputError, match="LimitRange defaults of its namespace allows no pod with more than 1Gi"):
        submit(developer, memory="2Gi")


def test_a_manifest_outside_the_limit_range_is_refused_at_once(developer, kube):
    kube.set_limit_range(min={"cpu": "50m"}, default={"memory": "16Mi"})
    poll_namespace()
    job = submit_objects(developer, job_manifest())
    poll_until_cleared(job)
    assert (job.state, codes(job), "minimum cpu usage per Container is 50m" in job.reason) == (
        "failed",
        ["limit-range"],
        True,
    )


@pytest.mark.parametrize("resource", ["jobs", "pods"])
def test_an_admission_policy_is_named(developer, kube, resource):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]}
    own = {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}}
    policy = {"matchConstraints": {"resourceRules": [rule], "namespaceSelector": own}}
    policy["validations"] = [{"expression": "false", "message": "Name a cost centre"}]
    binding = {"policyName": kube.namespace, "validationActions": ["Deny"]}
    for plural, spec in (("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)):
        assert (
            kube.request("POST", f"{POLICIES}/{plural}", {"metadata": {"name": kube.namespace}, "spec": spec}).status
            == 201
        )
    probe = job_manifest() if resource == "jobs" else {"metadata": {"name": "p"}, "spec": pod_spec()}
    kube.enforce("baseline")
    wait_for(lambda: b"cost centre" in kube.request("POST", f"{kube.path(resource)}?dryRun=All", probe).data)
    job = submit(developer, max_retries=3)
    poll_until_cleared(job)
    assert (
        job.reason == f"The cluster's ValidatingAdmissionPolicy {kube.namespace} refused the job. Name a cost centre."
    )
    assert (job.attempt_count, Cluster.objects.get().error) == (1, "")


def test_a_namespace_that_is_being_deleted_is_named(developer, api_server, kube, admin_kubeconfig):
    api_server.portal = kube  # the portal's own role goes with the namespace
    kube.create("configmaps", {"metadata": {"name": "stays", "finalizers": ["example.com/keep"]}})
    kube.request("DELETE", f"/api/v1/namespaces/{kube.namespace}").drain_conn()
    wait_for(lambda: kube.request("POST", f"{kube.path('jobs')}?dryRun=All", job_manifest()).status == 403)
    job = submit(developer, max_retries=3)
    poll_until_cleared(job)
    assert (job.attempt_count, job.reason) == (1, f"Namespace {kube.namespace} is being deleted.")
    merge = {"Content-Type": "application/merge-patch+json"}
    kube.request("PATCH", kube.path("configmaps/stays"), {"metadata": {"finalizers": None}}, merge)


def test_a_lost_race_for_a_resource_quota_is_tried_again(developer, api_server):
    races, said = iter([True]), 'Operation cannot be fulfilled on resourcequotas "team": the object has been modified'
    api_server.fault = lambda exchange: exchange.command == "POST" and next(races, False) and exchange.refuse(409, said)
    job = submit(developer, "echo ran")
    assert (last_log(job), job.attempt_count) == (["ran"], 1)


@pytest.mark.full
def test_under_a_role_that_reads_no_rules_jobs_still_run_and_the_portal_says_what_it_lacks(
    developer, operator, kube, old_role, monkeypatch
):
    monkeypatch.setattr(refusals, "FIRST_RETRY", timedelta(seconds=2))
    kube.set_limit_range(default={"cpu": "50m", "memory": "64Mi"})
    first = submit(developer, "echo ran", cpu="100m")
    assert last_log(first) == ["ran"]
    assert [each.outcome for each in first.attempts.all()] == ["moved", "moved", "succeeded"]

    kube.set_quota({"count/jobs.batch": "0"})
    second = submit(developer, "echo ran", cpu="100m")
    poll_until(second, lambda: codes(second) == ["resource-quota"])
    kube.set_quota({"count/jobs.batch": "1"})
    assert last_log(second) == ["ran"]
    assert {each.cause.code for each in second.attempts.all() if each.cause} == {"resource-quota"}

    checkup = registry.test(Cluster.objects.get(), actor=operator)
    lacking = {f"{each.verb} {each.resource}" for each in checkup.missing}
    assert (checkup.is_usable, lacking) == (
        True,
        {"get namespaces", "list limitranges", "list resourcequotas", "delete pods"},
    )
    page = browser_of(operator).get("/clusters/test/").text
    assert "lacks permissions: get namespaces, list limitranges, list resourcequotas" in page


@pytest.mark.parametrize("has_old_role", [False, True])
def test_what_no_attempt_owns_is_removed_and_the_rest_is_left(developer, kube, request, has_old_role):
    kube.enforce("baseline")
    poll_namespace()
    if has_old_role:
        request.getfixturevalue("old_role")
    forgotten = submit(developer, "sleep 600", kind="pytorch", files={"a": "b"}, grace_period_s=1)
    known = submit(developer, "sleep 600")
    for job in (forgotten, known):
        poll_until(job, "running")
    anothers = job_manifest(name="jd-000000000000-1")
    anothers["metadata"]["labels"] = {"jobdeck.io/installation": "another", "jobdeck.io/run": "jd-000000000000-1"}
    kube.create("jobs", anothers)

    Job.objects.filter(pk=forgotten.pk).delete()  # as a restore of an earlier backup does
    poll_namespace()
    wait_for(lambda: {name[3:15] for name in kube.leftovers()} == {known.pk, "000000000000"})
    poll_until(known, "running")
