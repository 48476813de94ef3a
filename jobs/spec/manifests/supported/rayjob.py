from collections.abc import Iterable

from jobs.spec.manifests import pod_fields
from jobs.spec.manifests.base import ManifestKind, Pods, PodTemplate, Progress
from jobs.spec.manifests.fields import (
    Object,
    alike,
    cleanup,
    count,
    flag,
    jobdecks_to_set,
    never,
    number,
    only,
    refused,
    text,
    texts,
)
from jobs.spec.notes import Notes

# KubeRay's defaults.
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}

_EXPOSED = "A job may not be exposed outside the cluster."
_GROUP = {**alike(texts, "rayStartParams resources"), "labels": pod_fields.LABELS, "template": pod_fields.TEMPLATE}
_CLUSTER = {
    "rayVersion": text,
    "enableInTreeAutoscaling": flag,
    "autoscalerOptions": {
        **alike(text, "upscalingMode version imagePullPolicy"),
        "idleTimeoutSeconds": count,
        "resources": pod_fields.RESOURCES,
        "securityContext": pod_fields.CONTAINER_SECURITY,
        "env": pod_fields.ENV,
        "envFrom": pod_fields.ENV_FROM,
    },
    "authOptions": {"mode": text},
    "headGroupSpec": {**_GROUP, "serviceType": only("ClusterIP", why=_EXPOSED), "enableIngress": never(_EXPOSED)},
    "workerGroupSpecs": [
        {**_GROUP, "groupName": text, **alike(count, "replicas minReplicas maxReplicas numOfHosts idleTimeoutSeconds")}
    ],
    "suspend": jobdecks_to_set,
}


class RayJob(ManifestKind):
    api_version, name = "ray.io/v1", "RayJob"
    spec_fields = {
        **alike(text, "entrypoint entrypointResources runtimeEnvYAML jobId"),
        **alike(number, "entrypointNumCpus entrypointNumGpus"),
        **alike(count, "activeDeadlineSeconds preRunningDeadlineSeconds backoffLimit"),
        "metadata": texts,
        "submissionMode": only("K8sJobMode", "HTTPMode", "SidecarMode", why="Nobody could submit the Ray job by hand."),
        "submitterConfig": {"backoffLimit": count},
        "submitterPodTemplate": pod_fields.TEMPLATE,
        "rayClusterSpec": _CLUSTER,
        "clusterSelector": refused("A job may not run on a Ray cluster that exists already. Give a rayClusterSpec."),
        "suspend": jobdecks_to_set,
        "shutdownAfterJobFinishes": jobdecks_to_set,
        **alike(cleanup, "ttlSecondsAfterFinished deletionStrategy"),
    }

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        spec, path = manifest["spec"], ("spec", "rayClusterSpec")
        cluster = spec["rayClusterSpec"]
        head, autoscales = cluster["headGroupSpec"]["template"]["spec"], cluster.get("enableInTreeAutoscaling")
        added = [_SUBMITTER] if _mode(spec) == "SidecarMode" else []
        added += [cluster.get("autoscalerOptions", {}).get("resources") or _AUTOSCALER] if autoscales else []
        containers = [*head["containers"], *({"resources": each} for each in added)]
        yield Pods("head", (*path, "headGroupSpec", "template"), head | {"containers": containers}, 1, is_head=True)
        for position, group in enumerate(cluster.get("workerGroupSpecs", [])):
            place, hosts = (*path, "workerGroupSpecs", position), group.get("numOfHosts", 1)
            first = max(group.get("minReplicas", 0), group.get("replicas", 0))
            most = group.get("maxReplicas", max(first, 1))
            if autoscales and "maxReplicas" not in group:
                notes.warn(place, f"It has no maxReplicas, so {most} is assumed and set.")
            first = min(first, most)
            most = most if autoscales else first
            least = first if hosts == 1 else None  # a replica's hosts come together
            yield Pods(group["groupName"], (*place, "template"), group["template"]["spec"], most * hosts, least)
        if _mode(spec) == "K8sJobMode":
            yield Pods("submitter", ("spec", "submitterPodTemplate"), _submitter(spec)["spec"], 1)

    def pod_templates(self, manifest: Object) -> Iterable[PodTemplate]:
        if _mode(manifest["spec"]) == "K8sJobMode":  # spelt out, so that its pod gets our labels
            manifest["spec"]["submitterPodTemplate"] = _submitter(manifest["spec"])
        head, *others = super().pod_templates(manifest)
        autoscales = manifest["spec"]["rayClusterSpec"].get("enableInTreeAutoscaling", False)
        return [PodTemplate(head.group, head.metadata, head.spec, head.containers, calls_api=autoscales), *others]

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        manifest["spec"]["shutdownAfterJobFinishes"] = True
        cluster = manifest["spec"]["rayClusterSpec"]
        for group in cluster.get("workerGroupSpecs", []) if cluster.get("enableInTreeAutoscaling") else ():
            group["maxReplicas"] = counts.get(group["groupName"], 0) // max(1, group.get("numOfHosts", 1))

    def progress(self, status: Object) -> Progress:
        state = status.get("jobDeploymentStatus", "")
        has_ended = state in ("Complete", "Failed", "ValidationFailed")
        succeeded = state == "Complete" and status.get("jobStatus") == "SUCCEEDED"
        message = status.get("message", "").partition(", last available logs")[0]  # the job's log has those
        return Progress(state, message, succeeded if has_ended else None)


def _mode(spec: Object) -> str:
    return str(spec.get("submissionMode", "K8sJobMode"))


def _submitter(spec: Object) -> Object:
    image = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0].get("image", "")
    container = {"name": "ray-job-submitter", "image": image, "resources": _SUBMITTER}
    return spec.get("submitterPodTemplate") or {"spec": {"restartPolicy": "Never", "containers": [container]}}
