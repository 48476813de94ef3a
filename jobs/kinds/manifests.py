"""A run as Kubernetes objects: an Indexed Job per group, alone or in a JobSet; a RayJob; or the author's own."""

import json

from jobs.kinds import KINDS, build, native, pods, ray
from jobs.kinds.base import Run, Shape
from jobs.kinds.objects import Manifest, job_name, labels_of, new_object, pod_annotations, present
from jobs.kinds.ray_launcher import SUBMISSION_ID
from jobs.spec.native.kinds import JOB, JOBSET, RAYJOB

_FIRST_RAY_WITH_TOKENS = "2.52.0"  # KubeRay wants a version with them, and the image's is not known here
# In place of KubeRay's probe, which needs bash and wget in the image, and kills a pod without them after ten minutes.
_ALWAYS_ALIVE = {"exec": {"command": ["/bin/sh", "-c", ":"]}, "periodSeconds": 3600, "failureThreshold": 1000}


def render(run: Run) -> list[Manifest]:
    """In the order to create them: what pods mount comes before the pods."""
    if run.spec.native:
        return native.render(run)
    workloads = _workload_objects(run)
    if run.shape == Shape.RAYJOB:
        specs = [_rayjob_spec(run)]
        # Otherwise KubeRay replaces a head that died, and submits the job to the new one.
        workloads[0]["metadata"]["annotations"] |= {"ray.io/disable-provisioned-head-restart": "true"}
    else:
        jobs = {key: _job_spec(run, key) for key in run.groups}
        specs = [_jobset_spec(jobs)] if run.is_jobset else list(jobs.values())
    for each, spec in zip(workloads, specs, strict=True):
        each["spec"] = spec
        if run.kueue_labels is not None:
            each["metadata"]["labels"] |= run.kueue_labels
            spec["suspend"] = True
    return _supporting_objects(run) + workloads


def identities(run: Run) -> list[Manifest]:
    """Enough of each object to find it, even when the run could not be rendered in full."""
    if run.spec.native:
        return native.render(run)
    return _supporting_objects(run) + _workload_objects(run)


def for_display(objects: list[Manifest]) -> list[Manifest]:
    """Without the contents of Secrets, and of the files that the job's own text already has."""
    hidden = ("data", "stringData", "binaryData")
    return [each | {key: dict.fromkeys(each[key], "(not shown)") for key in hidden if key in each} for each in objects]


def _workload_objects(run: Run) -> list[Manifest]:
    if run.shape == Shape.JOBS:
        return [new_object(run, JOB, job_name(run, key)) for key in run.groups]
    return [new_object(run, JOBSET if run.is_jobset else RAYJOB, run.name)]


def _supporting_objects(run: Run) -> list[Manifest]:
    if run.spec.kind == build.KIND:
        return []
    kind = KINDS[run.spec.kind]
    objects = []
    if any(pods.program_of(run, key).token_variable for key in run.groups):
        objects.append(new_object(run, "v1/Secret", run.name, stringData={pods.TOKEN_KEY: run.token}))
    if kind.helper_files():
        objects.append(new_object(run, "v1/ConfigMap", f"{run.name}-helpers", data=kind.helper_files()))
    if run.spec.files:
        objects.append(new_object(run, "v1/ConfigMap", f"{run.name}-files", data=run.spec.files))
    if kind.needs_service and not run.is_jobset:  # a JobSet makes its own
        spec = {"clusterIP": "None", "selector": labels_of(run), "publishNotReadyAddresses": True}
        objects.append(new_object(run, "v1/Service", run.name, spec=spec))
    return objects


def _job_spec(run: Run, key: str) -> Manifest:
    is_build = run.spec.kind == build.KIND
    return {
        "completionMode": "Indexed",
        "completions": run.groups[key].count,
        "parallelism": run.groups[key].count,
        # Counted per index, a failure leaves the other pods alone. Otherwise Kubernetes deletes them, logs and all.
        "backoffLimitPerIndex": 0 if is_build else pods.program_of(run, key).replacements,
        "template": build.template(run) if is_build else pods.template(run, key),
    }


def _jobset_spec(specs: dict[str, Manifest]) -> Manifest:
    jobs = [{"name": key, "replicas": 1, "template": {"spec": spec}} for key, spec in specs.items()]
    success = {"operator": "All", "targetReplicatedJobs": ["head"]} if "head" in specs else None
    network = {"enableDNSHostnames": True, "publishNotReadyAddresses": True}
    return present({"replicatedJobs": jobs, "successPolicy": success, "network": network})


def _rayjob_spec(run: Run) -> Manifest:
    """The pods are those of plain Jobs. KubeRay submits over HTTP, so no pod is added and no log stream matters."""
    templates = {key: pods.template(run, key) for key in run.groups}
    for template in templates.values():
        template["metadata"]["annotations"] = pod_annotations(run) | {"ray.io/overwrite-container-cmd": "true"}
        template["spec"]["containers"][0]["livenessProbe"] = _ALWAYS_ALIVE
    head = templates.pop("head")
    head["spec"]["hostname"] = pods.first_host(run)
    workers = [
        {"groupName": key, **dict.fromkeys(["replicas", "minReplicas", "maxReplicas"], run.groups[key].count)}
        | {"rayStartParams": {}, "template": template}
        for key, template in templates.items()
    ]
    cluster = {
        "rayVersion": _FIRST_RAY_WITH_TOKENS,
        "authOptions": {"mode": "token", "secretName": run.name},
        "headGroupSpec": {"rayStartParams": {}, "template": head},
        "workerGroupSpecs": workers,
    }
    return {
        "submissionMode": "HTTPMode",
        "jobId": SUBMISSION_ID,
        "entrypoint": ray.driver_command(run.spec, pods.site_of(run)),
        "runtimeEnvYAML": json.dumps(run.spec.runtime_env),
        "shutdownAfterJobFinishes": True,  # Kueue insists
        "ttlSecondsAfterFinished": 600,  # Jobdeck removes it sooner, once the logs are saved
        "rayClusterSpec": cluster,
    }
