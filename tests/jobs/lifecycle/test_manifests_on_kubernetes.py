"""Jobs run for real. For other kinds the tests play the controller, on its real CRD and by its documented status."""

import contextlib

import pytest

from jobdeck.errors import InputError
from jobs import actions
from jobs.clusters import inventory, registry
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from jobs.logs import store
from jobs.logs.selection import choose_pod
from jobs.spec import submission
from jobs.spec.templates import gallery
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from quotas.models import Claim, Cluster
from quotas.spec.pod_profile import PodProfile
from tests.helpers import (
    from_template,
    job_manifest,
    log_of,
    pod_spec,
    poll_until,
    poll_until_cleared,
    samples,
    submit,
    submit_objects,
    wait_for,
)
from tests.jobs.spec.manifests.places import PLACES, rayjob
from tests.services.proxy import watching

MERGE = {"Content-Type": "application/merge-patch+json"}
CRDS = {
    "JobSet": "jobset-*",
    "RayJob": "kuberay-*rayjobs*",
    "PyTorchJob": "training-*pytorchjobs*",
    "TFJob": "training-*tfjobs*",
    "MPIJob": "mpi-operator-*",
    "SparkApplication": "spark-*",
    "Workflow": "argo-*",
}
PROFILE = PodProfile(
    api_accounts=["driver"],
    pull_secrets=["registry"],
    env={"SITE": "lab"},
    node_pools={"pool": {"selector": {"pool": "a"}, "tolerations": [{"key": "a", "operator": "Exists"}]}},
    default_node_pool="pool",
)


def rendered(spec, kube, **settings):
    return rendering.render(
        LaunchSpec("here", "a" * 12, 1, kube.namespace, spec, PROFILE, "t", None, ["full"], **settings)
    )


def test_a_job_gets_its_config_map_and_each_container_a_log(api_server, kube, developer):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"WORD": "007"}}
    pod = pod_spec("echo $WORD; cat /etc/settings/WORD", volumes=[{"name": "v", "configMap": {"name": "settings"}}])
    first = pod["containers"][0]
    pod["containers"] = [
        first
        | {"envFrom": [{"configMapRef": {"name": "settings"}}]}
        | {"volumeMounts": [{"name": "v", "mountPath": "/etc/settings"}]},
        first | {"name": "second", "command": ["echo", "beside"]},
    ]
    pod["initContainers"] = [first | {"name": "setup", "command": ["echo", "before"]}]
    job = submit_objects(developer, settings, job_manifest(pod, suspend=True))
    made = {each["metadata"]["name"] for each in kube.items("configmaps")} - {"kube-root-ca.crt"}
    assert [name.startswith(f"jd-{job.pk}-1-") for name in made] == [True]
    poll_until_cleared(job)
    assert (job.state, sorted(log_of(job))) == ("succeeded", ["007", "007", "before", "beside"])
    attempt = job.attempts.get()
    [line] = store.open_view(attempt.pk, *choose_pod(attempt, "main-0/second")).read(0, 10)
    assert (line["pod"], line["text"]) == ("main-0/second", "beside")
    wait_for(lambda: not kube.leftovers())


def test_a_failed_job_names_its_pod_and_keeps_the_log(api_server, developer):
    job = submit_objects(developer, job_manifest(pod_spec("echo why; exit 3")))
    poll_until_cleared(job)
    assert (job.state, log_of(job)) == ("failed", ["why"])
    assert "Pod main-0 exited with code 3" in job.reason and "backoff limit" in job.reason


@pytest.mark.full
def test_suspended_jobs_with_their_own_priority_class_queue_overtake_and_are_reclaimed(
    api_server, kube, developer, outsider, research, operator
):
    quota_actions.change_department(research.parent, quota=Quota({}, {"cpu": 200}), actor=operator)
    quota_actions.change_department(research, quota=Quota({"cpu": 100}), actor=operator)
    quota_actions.change_department(outsider.memberships.get().department, quota=Quota({"cpu": 100}), actor=operator)

    def hand_in(user, priority, script="trap 'echo told; exit' TERM; echo up; sleep 600 & wait"):
        level = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "level"}}
        pod = pod_spec(script, "100m", priorityClassName="level", terminationGracePeriodSeconds=20)
        return submit_objects(user, level | {"value": priority}, job_manifest(pod, suspend=True))

    with watching():
        own, borrower = hand_in(developer, 10), hand_in(developer, 5)
        later, urgent = hand_in(developer, 1), hand_in(developer, 100)
        poll_until(borrower, lambda: log_of(borrower) == log_of(own) == ["up"])
        assert (urgent.queue_position, later.queue_position, len(kube.items("jobs"))) == (1, 2, 2)

        owner = hand_in(outsider, 0)
        poll_until(owner, "running")
        assert (borrower.attempts.first().outcome, log_of(borrower)) == ("evicted", ["up", "told"])
        actions.cancel(owner, actor=outsider)
        poll_until(urgent, "running")
    assert [job.attempts.last().state for job in (own, borrower, later)] == ["running", "queued", "queued"]
    assert kube.request("GET", "/apis/scheduling.k8s.io/v1/priorityclasses/level").status == 404


@pytest.mark.full
@pytest.mark.parametrize("mpi", ["kubeflow.org/v2beta1", "kubeflow.org/v1"])
def test_what_is_sent_for_the_samples_and_templates_passes_the_real_crds(kube, crds, mpi):
    crds(*(CRDS.values() if mpi.endswith("beta1") else ["training-*mpijobs*"]))
    paths = samples("k8s-jobs/*.yaml") + samples("armada/*.yaml")
    checked = set()
    for text in [*(path.read_text() for path in paths), *gallery().values()]:
        with contextlib.suppress(InputError):
            for spec in (job.spec for job in submission.read(text) if job.spec.manifest):
                if (spec.manifest.type == "kubeflow.org/v1/MPIJob") == (mpi == "kubeflow.org/v1"):
                    for manifest in rendered(spec, kube):
                        kube.assert_valid(manifest)
                    checked.add(spec.kind)
    assert checked == ({"Job", *CRDS} if mpi.endswith("beta1") else {"MPIJob"})


def test_our_own_kinds_pass_as_a_jobset_and_a_rayjob(kube, crds):
    crds(CRDS["JobSet"], CRDS["RayJob"])
    names = ["ray", "pytorch", "shell", "tensorflow", "jax", "mpi", "spark"]
    for name, shape in [("ray", "rayjob"), *((name, "jobset") for name in names)]:
        for manifest in rendered(from_template(name, {}).spec.but(image="image:1"), kube, shape=shape):
            kube.assert_valid(manifest)


def conditions(kind, **required):
    times = dict.fromkeys(["lastTransitionTime"], "2026-01-01T00:00:00Z")
    return {"conditions": [{"type": kind, "status": "True", "reason": "R", "message": "it says", **times}], **required}


def kubeflow_endings():
    return conditions("Succeeded", replicaStatuses={}), conditions("Failed", replicaStatuses={})


def spark_state(state):
    return {"applicationState": {"state": state, "errorMessage": "it says"}, "driverInfo": {}}


# By place: what its controller writes on success, and on failure.
ENDINGS = {
    "JobSet": (conditions("Completed"), conditions("Failed")),
    "RayJob head": (
        {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
        {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "message": "it says"},
    ),
    **dict.fromkeys(["PyTorchJob", "TFJob", "MPIJob"], kubeflow_endings()),
    "Spark driver": (spark_state("COMPLETED"), spark_state("FAILED")),
    "Argo container": ({"phase": "Succeeded"}, {"phase": "Failed", "message": "it says"}),
}


class Controller:
    def __init__(self, kube, job):
        self.kube, self.made = kube, job.attempts.get().manifests[-1]
        self.path = f"{kube.path_of(self.made)}/{self.made['metadata']['name']}"

    def start_a_pod(self, template):
        name = f"{self.made['metadata']['name']}-pod"
        self.kube.create("pods", template | {"metadata": template["metadata"] | {"name": name}})

    def write(self, status):
        path = self.path + "/status" * (self.made["kind"] != "Workflow")
        response = self.kube.request("PATCH", f"{path}?fieldValidation=Strict", {"status": status}, MERGE)
        assert response.status == 200, response.data

    @property
    def is_removed(self):
        return self.kube.request("GET", self.path).status == 404


@pytest.mark.full
def test_each_kind_ends_as_its_controller_says_and_can_be_cancelled(
    api_server, kube, crds, developer, research, operator
):
    crds(*CRDS.values())
    Cluster.objects.update(autoscales=True)
    inventory.discover(Cluster.objects.get())
    quota_actions.change_department(research, pod_profile={"api_accounts": ["driver"]}, actor=operator)
    for place, endings in ENDINGS.items():
        *ended, cancelled = jobs = [submit_objects(developer, PLACES[place](pod_spec())) for _ in range(3)]
        controllers = [Controller(kube, job) for job in jobs]
        for controller, status in zip(controllers, endings, strict=False):
            controller.write(status)
        actions.cancel(cancelled, actor=developer)
        for job in jobs:
            poll_until_cleared(job)
        assert [job.state for job in jobs] == ["succeeded", "failed", "cancelled"], place
        assert "it says" in ended[1].reason and all(each.is_removed for each in controllers), place
    assert not Claim.objects.exclude(state="released").exists()


def test_the_pods_that_a_controller_makes_are_shown_with_their_logs(api_server, kube, crds, developer):
    crds(CRDS["RayJob"])
    inventory.discover(Cluster.objects.get())
    job = submit_objects(developer, rayjob(pod_spec("echo from the head"), submissionMode="HTTPMode"))
    poll_until(job, lambda: "Waiting for the RayJob's controller" in job.reason)
    controller = Controller(kube, job)
    controller.start_a_pod(controller.made["spec"]["rayClusterSpec"]["headGroupSpec"]["template"])
    poll_until(job, lambda: job.attempts.get().pods.filter(phase="succeeded").exists())
    assert (job.state, job.attempts.get().pods.get().label) == ("running", "head")
    kube.request("DELETE", controller.path)
    poll_until_cleared(job)
    assert (job.state, log_of(job)) == ("failed", ["from the head"]) and "deleted from the cluster" in job.reason


def test_a_cluster_takes_a_shape_only_once_it_serves_it(api_server, kube, crds, developer, operator):
    cluster = Cluster.objects.get()
    inventory.discover(cluster)
    with pytest.raises(InputError, match="does not serve JobSet"):
        registry.change(cluster, {"shape": "jobset"}, actor=operator)
    crds(CRDS["JobSet"])
    inventory.discover(cluster)
    registry.change(cluster, {"shape": "jobset"}, actor=operator)
    job = submit(developer, "echo in a set")
    made = Controller(kube, job).made
    [group] = made["spec"]["replicatedJobs"]
    kube.create("jobs", group["template"] | {"metadata": {"name": f"{made['metadata']['name']}-main-0"}})
    poll_until(job, "succeeded")
    assert (made["kind"], log_of(job)) == ("JobSet", ["in a set"])
