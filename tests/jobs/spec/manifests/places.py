"""A manifest for each place where a kind can hold a pod."""

from tests.helpers import job_manifest, pod_spec


def manifest(api_version, kind, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "sample"}, "spec": spec}


def template(pod):
    return {"template": {"spec": pod}}


def jobset(pod, name="main"):
    group = {"name": name, "template": {"spec": template(pod)}}
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": [group]})


def rayjob(head=None, worker=None, cluster=None, **spec):
    workers = {"groupName": "w", "replicas": 2, "maxReplicas": 2, **template(worker or pod_spec())}
    groups = {"headGroupSpec": template(head or pod_spec()), "workerGroupSpecs": [workers]}
    return manifest("ray.io/v1", "RayJob", {"entrypoint": "true", "rayClusterSpec": groups | (cluster or {}), **spec})


def kubeflow(kind, key, version="v1"):
    return lambda pod: manifest(f"kubeflow.org/{version}", kind, {key: {"Worker": template(pod)}})


def spark(**spec):
    usual = {"type": "Scala", "sparkVersion": "4", "mainApplicationFile": "local:///a.jar", "image": "spark"}
    return manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", usual | {"driver": {}, "executor": {}} | spec)


def workflow(step=None, **spec):
    step = {"name": "a"} | (step or {"container": pod_spec()["containers"][0]})
    return manifest("argoproj.io/v1alpha1", "Workflow", {"entrypoint": "a", "templates": [step], **spec})


def _beside_containers(pod):
    return {key: value for key, value in pod.items() if key not in pod_spec()}


def _argo_step(key):
    return lambda pod: workflow({key: pod["containers"][0], **_beside_containers(pod)})


def _spark_role(role):
    def place(pod):
        own = _beside_containers(pod)
        shared = {key: own.pop(key) for key in ("volumes", "imagePullSecrets") if key in own}
        own |= {"serviceAccount": own.pop("serviceAccountName")} if "serviceAccountName" in own else {}
        return spark(**shared, **{role: own | {"sidecars": pod["containers"]}})

    return place


PLACES = {
    "Job": job_manifest,
    "an init container": lambda pod: job_manifest(pod | {"initContainers": pod["containers"]} | pod_spec()),
    "JobSet": jobset,
    "RayJob head": lambda pod: rayjob(head=pod),
    "RayJob worker": lambda pod: rayjob(worker=pod),
    "RayJob submitter": lambda pod: rayjob(submitterPodTemplate={"spec": pod}),
    "PyTorchJob": kubeflow("PyTorchJob", "pytorchReplicaSpecs"),
    "TFJob": kubeflow("TFJob", "tfReplicaSpecs"),
    "MPIJob": kubeflow("MPIJob", "mpiReplicaSpecs", "v2beta1"),
    "legacy MPIJob": kubeflow("MPIJob", "mpiReplicaSpecs"),
    "Spark driver": _spark_role("driver"),
    "Spark executor": _spark_role("executor"),
    "Argo container": _argo_step("container"),
    "Argo script": _argo_step("script"),
    "Argo sidecar": lambda pod: workflow(
        {"container": pod_spec()["containers"][0], "sidecars": pod["containers"], **_beside_containers(pod)}
    ),
    "Armada": lambda pod: {"queue": "research", "jobSetId": "s", "jobs": [{"podSpec": pod}]},
}
