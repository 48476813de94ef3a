import pytest

from jobdeck.errors import InputError
from jobs.clusters.connections import launch_spec_of
from jobs.kinds import rendering
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Job
from quotas.departments import actions
from tests.helpers import job_manifest, pod_spec, submit_objects
from tests.jobs.spec.manifests.places import PLACES, manifest, rayjob, spark, workflow

PROFILE = {
    "namespace": "ours",
    "member_namespaces": {"operator": "theirs"},
    "service_account": "runner",
    "api_accounts": ["driver"],
    "secrets": {"token": {"secret": "tokens", "key": "hf"}, "all": {"secret": "shared"}},
    "volumes": {"data": {"claim": "data"}, "models": {"claim": "models", "read_only": True}},
    "tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}],
    "priority_classes": ["batch"],
}


def container(**fields):
    return {"containers": [pod_spec()["containers"][0] | fields]}


def secret_variable(name, key):
    return container(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}])


def volume(**source):
    return {"volumes": [{"name": "v", **source}]}


# By what the refusal has to name.
FORBIDDEN = {
    "privileged": container(securityContext={"privileged": True}),
    "capabilities.add": container(securityContext={"capabilities": {"add": ["SYS_ADMIN"]}}),
    "seccompProfile": container(securityContext={"seccompProfile": {"type": "Unconfined"}}),
    "hostPort": container(ports=[{"containerPort": 80, "hostPort": 80}]),
    "httpGet.host": container(livenessProbe={"httpGet": {"host": "node.example", "port": 80}}),
    "hostPath": volume(hostPath={"path": "/"}),
    "serviceAccountToken": volume(projected={"sources": [{"serviceAccountToken": {"path": "t"}}]}),
    **{key: {key: True} for key in ("hostNetwork", "hostPID", "hostIPC", "inventedLater")},
    "nodeName": {"nodeName": "node-1"},
    "service account “admin”": {"serviceAccountName": "admin"},
    "Secret “others”": secret_variable("others", "key"),
    "only these keys: hf": container(envFrom=[{"secretRef": {"name": "tokens"}}]),
    "claim “others”": volume(persistentVolumeClaim={"claimName": "others"}),
    "only read this volume": volume(persistentVolumeClaim={"claimName": "models"}),
    "volume “nas”": volume(nfs={"server": "nas", "path": "/"}),
    "belong to other jobs": volume(configMap={"name": "jd-aaaaaaaaaaaa-1-files"}),
    "toleration “*:*”": {"tolerations": [{"operator": "Exists"}]},
    "priority class “system-node-critical”": {"priorityClassName": "system-node-critical"},
}
GRANTED = {
    **secret_variable("tokens", "hf"),
    **volume(persistentVolumeClaim={"claimName": "models", "readOnly": True}),
    "serviceAccountName": "runner",
    "tolerations": PROFILE["tolerations"],
    "priorityClassName": "batch",
}


@pytest.fixture(autouse=True)
def profile(cluster, research, operator):
    actions.change_department(research, pod_profile=PROFILE, actor=operator)


def refusal(user, *objects):
    with pytest.raises(InputError) as refused:
        submit_objects(user, *objects)
    assert not Job.objects.exists()
    return str(refused.value)


def sent(job):
    admit_waiting()
    return rendering.render(launch_spec_of(job.attempts.get()))


@pytest.mark.parametrize("place", PLACES)
def test_every_place_for_a_pod_has_the_same_limits(developer, place):
    for words, fields in FORBIDDEN.items():
        assert words in refusal(developer, PLACES[place](pod_spec(**fields)))
    assert "tokens" in str(sent(submit_objects(developer, PLACES[place](pod_spec(**GRANTED)))))


@pytest.mark.parametrize(
    ("words", "given"),
    [
        ("clusterSelector", rayjob(clusterSelector={"ray.io/cluster": "shared"})),
        ("privileged", rayjob(cluster={"autoscalerOptions": {"securityContext": {"privileged": True}}})),
        ("resource", workflow({"resource": {"action": "create"}})),
        ("templateRef", workflow({"steps": [[{"name": "s", "templateRef": {"name": "t"}}]]})),
        ("podSpecPatch", workflow(podSpecPatch='{"hostPID": true}')),
        ("podSpecPatch", workflow({"container": {"image": "i"}, "podSpecPatch": '{"hostPID": true}'})),
        ("spark.kubernetes.namespace", spark(sparkConf={"spark.kubernetes.namespace": "kube-system"})),
        ("cannot start with a hyphen", spark(mainClass="--conf")),
        ("client mode", spark(mode="client")),
        ("manualSelector", job_manifest(manualSelector=True)),
    ],
)
def test_each_kinds_own_ways_round_are_closed(developer, words, given):
    assert words in refusal(developer, given)


@pytest.mark.parametrize("label", ["jobdeck.io/run", "kueue.x-k8s.io/priority-class", "batch.kubernetes.io/job-name"])
def test_labels_that_say_who_owns_or_admits_a_pod_are_refused(developer, label):
    on_the_object, on_the_pod = job_manifest(), job_manifest()
    on_the_object["metadata"]["labels"] = {label: "x"}
    on_the_pod["spec"]["template"]["metadata"] = {"labels": {label: "x"}}
    assert label in refusal(developer, on_the_object) and label in refusal(developer, on_the_pod)


def test_a_namespace_is_honoured_only_if_it_is_the_submitters(developer):
    def within(namespace):
        return job_manifest() | {"metadata": {"name": "n", "namespace": namespace}}

    for namespace in ("kube-system", "theirs", "default"):
        assert f"{namespace} is not your namespace" in refusal(developer, within(namespace))
    assert sent(submit_objects(developer, within("ours")))[0]["metadata"]["namespace"] == "ours"


def test_other_objects_are_refused_by_name(developer):
    binding = manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", {})
    assert "ClusterRoleBinding sample cannot be submitted" in refusal(developer, job_manifest(), binding)


def test_only_the_profiles_api_accounts_get_a_token(developer):
    def pod(**fields):
        return sent(submit_objects(developer, job_manifest(pod_spec(**fields))))[0]["spec"]["template"]["spec"]

    plain, calling = pod(automountServiceAccountToken=True), pod(serviceAccountName="driver")
    assert (plain["serviceAccountName"], plain["automountServiceAccountToken"]) == ("runner", False)
    assert "automountServiceAccountToken" not in calling


def test_the_authors_fields_are_kept_but_for_suspend_and_a_bundled_priority_class(developer):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone, "007"]}]} for zone in "ab"]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "u"}, "value": 9}
    given = job_manifest(pod_spec(affinity=affinity, priorityClassName="u"), suspend=True, activeDeadlineSeconds=5)
    job = submit_objects(developer, urgent, given)
    [made] = sent(job)
    pod = made["spec"].pop("template")["spec"]
    assert (job.priority, made["spec"]) == (9, {"backoffLimit": 0, "activeDeadlineSeconds": 5})
    assert (pod["affinity"], "priorityClassName" in pod) == (affinity, False)


def test_a_kind_that_the_cluster_does_not_serve_is_refused(developer, cluster):
    cluster.serves = ["batch/v1/Job", "kubeflow.org/v1/MPIJob"]
    cluster.save()
    assert "Cluster test does not serve RayJob" in refusal(developer, rayjob())
    assert "It serves kubeflow.org/v1." in refusal(developer, PLACES["MPIJob"](pod_spec()))
