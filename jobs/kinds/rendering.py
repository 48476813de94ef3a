"""An attempt as Kubernetes objects: an Indexed Job per group, alone or in a JobSet; a RayJob; or the author's own."""

import json

from jobs.kinds import KINDS, build, own_manifest, pod_template, ray
from jobs.kinds.base import LaunchSpec, ObjectShape
from jobs.kinds.object_metadata import (
    CONTAINER,
    INSTALLATION_LABEL,
    RUN_LABEL,
    Manifest,
    job_name,
    labels_of,
    new_object,
    present,
)
from jobs.kinds.ray_launcher import SUBMISSION_ID
from jobs.spec import profile_limits
from jobs.spec.manifests.supported import JOB, JOBSET, RAYJOB
from jobs.spec.model import VolumeClaim
from portal.text.quantities import memory_quantity

_FIRST_RAY_WITH_TOKENS = "2.52.0"  # KubeRay wants a version with them, and the image's is not known here
# In place of KubeRay's probe, which needs bash and wget in the image, and kills a pod without them after ten minutes.
_ALWAYS_ALIVE = {"exec": {"command": ["/bin/sh", "-c", ":"]}, "periodSeconds": 3600, "failureThreshold": 1000}


def render(launch: LaunchSpec) -> list[Manifest]:
    """In the order to create them: what pods mount comes before the pods."""
    if launch.spec.manifest:
        return own_manifest.render(launch)
    workloads = _workload_objects(launch)
    if launch.shape == ObjectShape.RAYJOB:
        specs = [_rayjob_spec(launch)]
        # Otherwise KubeRay replaces a head that died, and submits the job to the new one.
        workloads[0]["metadata"]["annotations"] |= {"ray.io/disable-provisioned-head-restart": "true"}
    else:
        jobs = {key: _job_spec(launch, key) for key in _groups_with_pods(launch)}
        specs = [_jobset_spec(jobs)] if launch.is_jobset else list(jobs.values())
    for each, spec in zip(workloads, specs, strict=True):
        each["spec"] = spec
        if launch.kueue_labels is not None:
            each["metadata"]["labels"] |= launch.kueue_labels
            spec["suspend"] = True
    return _claims(launch) + _supporting_objects(launch) + workloads


def extra_worker(launch: LaunchSpec, key: str, index: int) -> Manifest:
    """Each has a Job of its own, since an Indexed Job can give up only its highest indexes."""
    spec = {
        "completionMode": "Indexed",
        "completions": 1,
        "parallelism": 1,
        "backoffLimitPerIndex": 0,  # another is asked for if the work still needs it
        "podFailurePolicy": _failure_policy(is_alone=True),
        "template": pod_template.template(launch, key, index),
    }
    return new_object(launch, JOB, extra_worker_name(launch.name, key, index), spec=spec)


def extra_worker_name(attempt_name: str, key: str, index: int) -> str:
    return f"{attempt_name}-{key}--{index}"  # no group's key has two hyphens in a row


def identities(launch: LaunchSpec) -> list[Manifest]:
    """Enough of each object to find it, even when the attempt could not be rendered in full. No claim is its own."""
    if launch.spec.manifest:
        return own_manifest.render(launch)
    return _supporting_objects(launch) + _workload_objects(launch)


def for_display(objects: list[Manifest]) -> list[Manifest]:
    """Without the contents of Secrets, and of the files that the job's own text already has."""
    hidden = ("data", "stringData", "binaryData")
    return [each | {key: dict.fromkeys(each[key], "(not shown)") for key in hidden if key in each} for each in objects]


def _groups_with_pods(launch: LaunchSpec) -> list[str]:
    return [key for key, group in launch.groups.items() if group.count]


def _workload_objects(launch: LaunchSpec) -> list[Manifest]:
    if launch.shape == ObjectShape.JOBS:
        return [new_object(launch, JOB, job_name(launch, key)) for key in _groups_with_pods(launch)]
    return [new_object(launch, JOBSET if launch.is_jobset else RAYJOB, launch.name)]


def _claims(launch: LaunchSpec) -> list[Manifest]:
    """The first attempt that mounts one makes it, and the later ones find it there."""
    claims = [_claim(launch, launch.spec.home, "ReadWriteOnce")] if launch.spec.home else []
    mounted = [profile_limits.checkpoint_volume(launch.spec, launch.profile), *(it.name for it in launch.spec.mounts)]
    if launch.checkpoint_claim and profile_limits.CLUSTERS_VOLUME in mounted:
        claims.append(_claim(launch, launch.checkpoint_claim, "ReadWriteMany"))
    return claims


def _claim(launch: LaunchSpec, wanted: VolumeClaim, access_mode: str) -> Manifest:
    spec = {
        "accessModes": [access_mode],
        "resources": {"requests": {"storage": memory_quantity(wanted.size)}},
        "storageClassName": wanted.storage_class or None,
    }
    claim = new_object(launch, "v1/PersistentVolumeClaim", wanted.claim, spec=present(spec))
    claim["metadata"]["labels"] = launch.profile.labels | {
        INSTALLATION_LABEL: launch.installation,
        RUN_LABEL: wanted.claim,
    }
    return claim


def _supporting_objects(launch: LaunchSpec) -> list[Manifest]:
    if launch.spec.kind == build.KIND:
        return []
    kind = KINDS[launch.spec.kind]
    objects = []
    secrets = {pod_template.secret_key(name): launch.secret_values.get(name, "") for name in launch.spec.stored_secrets}
    if any(pod_template.program_of(launch, key).token_variable for key in launch.groups):
        secrets[pod_template.TOKEN_KEY] = launch.token
    if secrets:
        objects.append(new_object(launch, "v1/Secret", launch.name, stringData=secrets))
    if kind.helper_files():
        objects.append(new_object(launch, "v1/ConfigMap", f"{launch.name}-helpers", data=kind.helper_files()))
    if launch.spec.files:
        objects.append(new_object(launch, "v1/ConfigMap", f"{launch.name}-files", data=launch.spec.files))
    if kind.needs_service and not launch.is_jobset:  # a JobSet makes its own
        spec = {"clusterIP": "None", "selector": labels_of(launch), "publishNotReadyAddresses": True}
        objects.append(new_object(launch, "v1/Service", launch.name, spec=spec))
    return objects


def _job_spec(launch: LaunchSpec, key: str) -> Manifest:
    is_build = launch.spec.kind == build.KIND
    replacements = 0 if is_build else pod_template.program_of(launch, key).replacements
    spec = {
        "completionMode": "Indexed",
        "completions": launch.groups[key].count,
        "parallelism": launch.groups[key].count,
        # Counted per index, a failure leaves the other pods alone. Otherwise Kubernetes deletes them, logs and all.
        "backoffLimitPerIndex": replacements,
        "template": build.template(launch) if is_build else pod_template.template(launch, key),
    }
    # Kueue evicts a Job by suspending it, which must not make it fail.
    is_alone = launch.groups[key].count == 1 and launch.kueue_labels is None
    return spec if replacements else spec | {"podFailurePolicy": _failure_policy(is_alone=is_alone)}


def _failure_policy(*, is_alone: bool) -> Manifest:
    """The Job then remembers why it failed, for a portal that was away until the pod was gone."""
    rules: list[Manifest] = [{"onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
    if is_alone:  # a failed Job deletes the pods that are left
        rules.append({"onExitCodes": {"containerName": CONTAINER, "operator": "NotIn", "values": [0]}})
    return {"rules": [{"action": "FailJob", **rule} for rule in rules]}


def _jobset_spec(specs: dict[str, Manifest]) -> Manifest:
    jobs = [{"name": key, "replicas": 1, "template": {"spec": spec}} for key, spec in specs.items()]
    success = {"operator": "All", "targetReplicatedJobs": ["head"]} if "head" in specs else None
    network = {"enableDNSHostnames": True, "publishNotReadyAddresses": True}
    return present({"replicatedJobs": jobs, "successPolicy": success, "network": network})


def _rayjob_spec(launch: LaunchSpec) -> Manifest:
    """The pods are those of plain Jobs. KubeRay submits over HTTP, so no pod is added and no log stream matters."""
    templates = {key: pod_template.template(launch, key) for key in launch.groups}
    for template in templates.values():
        template["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] = "true"
        template["spec"]["containers"][0]["livenessProbe"] = _ALWAYS_ALIVE
    head = templates.pop("head")
    head["spec"]["hostname"] = pod_template.first_host(launch)
    workers = [
        {"groupName": key, **dict.fromkeys(["replicas", "minReplicas", "maxReplicas"], launch.groups[key].count)}
        | {"rayStartParams": {}, "template": template}
        for key, template in templates.items()
    ]
    cluster = {
        "rayVersion": _FIRST_RAY_WITH_TOKENS,
        # Before 1.6, KubeRay sends no token or one that only it knows. Its CRD then refuses this, as it should.
        "authOptions": {"mode": "token", "secretName": launch.name},
        "headGroupSpec": {"rayStartParams": {}, "template": head},
        "workerGroupSpecs": workers,
    }
    return {
        "submissionMode": "HTTPMode",
        "jobId": SUBMISSION_ID,
        "entrypoint": ray.driver_command(launch.spec, pod_template.layout_of(launch)),
        "runtimeEnvYAML": json.dumps(launch.spec.runtime_env),
        "shutdownAfterJobFinishes": True,  # Kueue insists
        "ttlSecondsAfterFinished": 600,  # Jobdeck removes it sooner, once the logs are saved
        "rayClusterSpec": cluster,
    }
