import json
from datetime import timedelta

import pytest
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import actions, tasks
from jobs.clusters import inventory, kueue_admission
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.secrets import actions as secrets
from quotas.departments import actions as quota_actions
from quotas.departments import store
from quotas.engine.tree import Quota
from quotas.models import Claim, Cluster, Department
from quotas.spec.pod_profile import PodProfile
from tests.helpers import (
    api_of,
    browser_of,
    from_template,
    job_file,
    log_of,
    poll_until,
    poll_until_cleared,
    post_json,
    submit,
    wait_for,
)
from tests.jobs.lifecycle.kueue.conftest import MERGE
from tests.services.proxy import watching

OUTSIDERS_POD = {"spec": {"containers": [{"name": "c", "resources": {"limits": {"cpu": "300m"}}}]}}


def hand_over(kueue, user, *arguments, **keys):
    """The job, and the name of its Job and of its Workload."""
    job = submit(user, *arguments, queue="department-a", **keys)
    [created] = kueue.kube.items("jobs")
    name = created["metadata"]["name"]
    kueue.make_workload(name, created["spec"]["template"], created["spec"]["parallelism"])
    return job, name


def admit(kueue, name, state="admitted"):
    kueue.write(name, state)
    kueue.suspend(name, False)


@pytest.mark.full
@pytest.mark.parametrize("is_admitted", [True, False])
def test_a_secret_waits_with_its_job_and_ends_with_it(kueue, kube, developer, is_admitted):
    secrets.store("key", "handed-over", actor=developer)
    job, name = hand_over(kueue, developer, 'echo "$KEY" ${#KEY}', secrets={"KEY": "key"})
    secrets.store("key", "stored while it waited", actor=developer)
    assert f"jd-{job.pk}-1" in kube.leftovers()
    admit(kueue, name) if is_admitted else actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert log_of(job) == ["*** 11"] * is_admitted and f"jd-{job.pk}-1" not in kube.leftovers()


@pytest.mark.full
def test_a_job_waits_runs_is_evicted_and_resumes_as_kueue_says(kueue, kube, developer):
    script = "trap 'echo saving; exit 0' TERM; echo up; sleep 600 & wait"
    job, name = hand_over(kueue, developer, script, priority=150, start_timeout="30s")
    [created] = kube.items("jobs")
    assert created["spec"]["suspend"] and "class high (100)" in job.warnings[0]
    assert "onExitCodes" not in str(created["spec"])  # such a rule can fail a Job whose pod its suspension ends
    assert (
        created["metadata"]["labels"].items()
        >= {"kueue.x-k8s.io/queue-name": "a", "kueue.x-k8s.io/priority-class": "high"}.items()
    )

    kueue.write(name, "waiting")
    job.attempts.update(launched_at=timezone.now() - timedelta(seconds=40))  # the start timeout runs from admission
    poll_until(job, lambda: "insufficient unused quota" in job.reason)
    assert (job.state, Claim.objects.get().state) == ("queued", "waiting")

    with watching():
        admit(kueue, name)
        poll_until(job, lambda: job.state == "running" and log_of(job) == ["up"])
        other = kueue.make_workload("other", OUTSIDERS_POD, queue="b")["metadata"]["uid"]
        kueue.write(name, "evicting", preemptor=other)
        kueue.suspend(name, True)
        poll_until(job, lambda: log_of(job) == ["up", "saving"] and not kube.items("pods"))
        kueue.write(name, "evicted", preemptor=other)
        poll_until(job, lambda: "insufficient unused quota" in job.reason)
        assert (job.state, job.findings[0]["message"]) == (
            "queued",
            "Kueue evicted it for a workload in queue department-b.",
        )
        page = browser_of(developer).get(job.get_absolute_url()).text
        assert "InCohortReclamation" in page and "Evicted 1 time" in page

        admit(kueue, name, "readmitted")
        poll_until(job, lambda: job.state == "running" and log_of(job) == ["up", "saving", "up"])
        actions.cancel(job, actor=developer)
        poll_until_cleared(job)
    assert job.attempt_count == 1
    wait_for(lambda: not kube.leftovers())
    assert api_of(developer).get(f"/api/v1/jobs/{job.pk}/").json()["attempts"][0]["workload"]["evictions"] == 1
    first, second = Claim.objects.filter(subject=job.pk).order_by("pk")
    assert first.admitted_at <= first.evicted_at <= first.released_at <= second.admitted_at <= second.released_at


def test_finished_pods_stop_counting_and_stay_so_after_an_eviction(kueue, kube, developer):
    job, name = hand_over(kueue, developer, "[ $JOBDECK_INDEX = 0 ] || sleep 600", pods=2, grace_period_s=1)

    def held():
        claims = Claim.objects.filter(subject=job.pk, state__in=Claim.COUNTED)
        return [each.resources["cpu"] for each in claims]

    admit(kueue, name)
    poll_until(job, lambda: held() == [10] and job.state == "running")
    kueue.write(name, "evicting")
    kueue.suspend(name, True)
    poll_until(job, lambda: all(each["status"]["phase"] == "Succeeded" for each in kube.items("pods")))
    kueue.write(name, "evicted")
    poll_until(job, lambda: held() == [])
    admit(kueue, name, "readmitted")
    poll_until(job, lambda: held() == [10] and job.state == "running")


def test_a_pod_that_someone_else_deleted_is_lost_and_not_evicted(kueue, kube, developer):
    job, name = hand_over(kueue, developer, "sleep 600")
    admit(kueue, name)
    poll_until(job, "running")
    kube.delete("pods", kube.items("pods")[0]["metadata"]["name"])
    poll_until(job, lambda: job.attempt_count == 2)
    assert (job.attempts.first().outcome, job.attempts.first().cause.code) == ("failed", "node-lost")


def test_a_waiting_job_is_removed_when_cancelled_and_keeps_the_cluster_with_kueue_until_then(
    kueue, kube, developer, operator
):
    job, _ = hand_over(kueue, developer, cpu="1500m")
    assert "until Kueue's quotas are raised" in job.warnings[0]
    kube.request("PATCH", kueue.made[-1], {"spec": {"active": False}}, MERGE)
    poll_until(job, lambda: "deactivated" in job.reason)
    with pytest.raises(InputError, match="still with Kueue"):
        kueue_admission.set_admission(Cluster.objects.get(), "jobdeck", actor=operator)
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    wait_for(lambda: not kube.leftovers())
    assert (job.state, Claim.objects.get().admitted_at) == ("cancelled", None)
    assert "department-a" in kueue_admission.set_admission(Cluster.objects.get(), "jobdeck", actor=operator)[0]

    submit(developer, "sleep 600", queue="research")
    with pytest.raises(InputError, match="would not count the jobs that run there"):
        kueue_admission.set_admission(Cluster.objects.get(), "kueue", actor=operator)


def test_workloads_from_outside_are_in_the_ledger_even_if_first_seen_finished(kueue, kube, operator):
    for name, state in (("waits", "waiting"), ("runs", "admitted"), ("ran", "owner-gone")):
        kueue.make_workload(name, OUTSIDERS_POD, queue="b")
        kueue.write(name, state, cluster_queue="department-b")
    tasks.poll(), tasks.poll()
    states = {claim.subject.partition("/")[2]: (claim.state, bool(claim.admitted_at)) for claim in Claim.objects.all()}
    assert (states, Claim.objects.count()) == (
        {"waits": ("waiting", False), "runs": ("held", True), "ran": ("released", True)},
        3,
    )
    queue = api_of(operator).get("/api/v1/queues/department-b/").json()
    assert (queue["waiting"]["cpu"], queue["used"]["cpu"]) == (0.3, 0.4)

    kube.request("DELETE", kueue.made[-2])
    tasks.poll()
    assert not Claim.objects.filter(state="held").exists()


def test_kueues_tree_is_followed_and_read_only(kueue, kube, operator, developer):
    assert store.load()["lab"].overrides == {"test": Quota({"cpu": 1000}, {"cpu": 1000})}
    for settings in ({"overrides": {}}, {"is_paused": True}, {"parent": "root"}):
        with pytest.raises(InputError, match="follows Kueue"):
            quota_actions.change_department(Department.objects.get(name="department-a"), actor=operator, **settings)

    changed = {"spec": {"resourceGroups": kueue.quota("2"), "stopPolicy": "Hold"}}
    assert (
        kube.request("PATCH", "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/department-a", changed, MERGE).status == 200
    )
    Cluster.objects.update(measured_at=None)
    tasks.poll()
    department = store.load()["department-a"]
    assert (department.overrides["test"].minimum, department.is_paused, list(department.members)) == (
        {"cpu": 2000},
        True,
        ["developer"],
    )
    with pytest.raises(InputError, match="no LocalQueue that leads to research"):
        submit(developer, queue="research")


def test_several_groups_need_jobset_and_become_one(kueue, kube, crds, developer):
    groups = {"worker_nodes": [{"name": name, "required_resources": {"CPU": "10m"}} for name in "ab"]}
    assert "JobSet is not installed" in kueue.warnings[0]
    with pytest.raises(InputError, match="JobSet is not installed"):
        submit(developer, queue="department-a", compute_config=groups)

    crds("jobset-*")
    inventory.discover(Cluster.objects.get())
    job = submit(developer, queue="department-a", compute_config=groups)
    path = kube.custom_path("jobset.x-k8s.io/v1alpha2", "JobSet")
    [jobset] = json.loads(kube.request("GET", path).data)["items"]
    assert (jobset["spec"]["suspend"], [each["name"] for each in jobset["spec"]["replicatedJobs"]]) == (
        True,
        ["a", "b"],
    )
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert json.loads(kube.request("GET", path).data)["items"] == []

    ray = from_template("ray", {}).spec.but(image="ray")
    jobset = rendering.render(
        LaunchSpec("here", "a" * 12, 1, kube.namespace, ray, PodProfile(), "token", {}, shape="jobset")
    )[-1]
    assert jobset["spec"]["successPolicy"]["targetReplicatedJobs"] == ["head"]
    assert kube.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", jobset).status == 201


def test_a_ray_job_keeps_its_smallest_size_and_its_menu_has_to_be_chosen(kueue, kube, crds, developer):
    crds("jobset-*")
    inventory.discover(Cluster.objects.get())
    size = {"required_resources": {"CPU": "10m", "memory": "3Gi"}, "max_nodes": 5}

    def ray_job(**least):
        config = {"head_node": {"required_resources": size["required_resources"]}}
        config["worker_nodes"] = [size | {"name": name, "min_nodes": count} for name, count in least.items()]
        return submit(developer, queue="department-a", kind="ray", compute_config=config)

    with pytest.raises(InputError, match=r"Kueue admits .* cannot autoscale\. These groups are a menu"):
        ray_job(a=0, b=0)
    for least, size_given in ((2, 2), (0, 1)):
        job = ray_job(a=least)
        assert "cannot autoscale. Each group keeps its smallest size." in str(job.warnings)
        [jobset] = kube.get(kube.custom_path("jobset.x-k8s.io/v1alpha2", "JobSet"))["items"]
        assert [each["template"]["spec"]["parallelism"] for each in jobset["spec"]["replicatedJobs"]] == [1, size_given]
        actions.cancel(job, actor=developer)
        poll_until_cleared(job)


def test_the_verdict_and_the_start_time_are_labelled_as_estimates(kueue, developer):
    job, name = hand_over(kueue, developer, "sleep 600", cpu="900m", timeout_s="1h")
    admit(kueue, name)
    poll_until(job, "running")
    body = {"text": job_file(cpu="900m", queue="department-a")}
    verdict = post_json(api_of(developer), "jobs/preview/", body).json()["verdict"]
    assert (verdict["code"], verdict["is_estimate"]) == ("waits", True)
    waiting = submit(developer, cpu="900m", queue="department-a")
    said = api_of(developer).get(f"/api/v1/jobs/{waiting.pk}/start-time/").json()["message"]
    assert said == "It should start within 1 h. Kueue decides, so this is an estimate."
