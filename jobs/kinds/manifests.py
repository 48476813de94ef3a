"""A run as plain Kubernetes objects: one Indexed Job per group, behind a headless Service."""

from typing import Any

from jobs.kinds import KINDS
from jobs.kinds.base import Program, Run, Site
from jobs.spec.model import Group
from portal.text.quantities import cpu_quantity, memory_quantity

Manifest = dict[str, Any]

INSTALLATION_LABEL = "jobdeck.io/installation"
JOB_LABEL = "jobdeck.io/job"
RUN_LABEL = "jobdeck.io/run"
GROUP_LABEL = "jobdeck.io/group"
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
CONTAINER = "main"
GPU_RESOURCE = "nvidia.com/gpu"
WORK_DIR = "/jobdeck/work"
HELPER_DIR = "/jobdeck/helpers"

# A container's first process ignores SIGTERM unless it asks for it, and a shell does not pass it on. This one hands
# it to every process and waits for them, so that a cancelled job ends at once and can still save its work.
_INIT = """[ $$ = 1 ] || exec "$@"
trap 'stopping=1; kill -TERM -1' TERM
"$@" &
wait $!
status=$?
while [ "$stopping" ] && kill -0 -1 2>/dev/null; do sleep 1; done
exit $status
"""


def site_of(run: Run) -> Site:
    return Site(head_host=f"{run.name}-head-0.{run.name}", helper_dir=HELPER_DIR)


def render(run: Run) -> list[Manifest]:
    """In the order to create them: what pods mount comes before the pods."""
    kind = KINDS[run.spec.kind]
    programs = {key: kind.program(run.spec, group, site_of(run)) for key, group in run.groups.items()}
    objects = []
    if any(program.token_variable for program in programs.values()):
        objects.append(_object(run, "v1", "Secret", run.name, stringData={"token": run.token}))
    if kind.helper_files():
        objects.append(_object(run, "v1", "ConfigMap", f"{run.name}-helpers", data=kind.helper_files()))
    if run.spec.files:
        objects.append(_object(run, "v1", "ConfigMap", f"{run.name}-files", data=run.spec.files))
    if kind.needs_service:
        spec = {"clusterIP": "None", "selector": _labels(run), "publishNotReadyAddresses": True}
        objects.append(_object(run, "v1", "Service", run.name, spec=spec))
    return objects + [_job(run, key, programs[key]) for key in run.groups]


def for_display(objects: list[Manifest]) -> list[Manifest]:
    """Without the contents of Secrets, and of the files that the job's own text already has."""
    return [
        each | {key: dict.fromkeys(each[key], "(not shown)") for key in ("data", "stringData") if key in each}
        for each in objects
    ]


def _labels(run: Run) -> dict[str, str]:
    return {INSTALLATION_LABEL: run.installation, JOB_LABEL: run.job_id, RUN_LABEL: run.name}


def _object(run: Run, api_version: str, kind: str, name: str, **body: Any) -> Manifest:
    metadata = {
        "name": name,
        "namespace": run.namespace,
        "labels": run.profile.labels | _labels(run),
        "annotations": {"jobdeck.io/name": run.spec.name},
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _job(run: Run, key: str, program: Program) -> Manifest:
    group, profile = run.groups[key], run.profile
    volumes, mounts = _volumes(run, group)
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": program.grace_seconds,
        "serviceAccountName": profile.service_account or None,
        "imagePullSecrets": [{"name": name} for name in profile.pull_secrets] or None,
        "subdomain": run.name if KINDS[run.spec.kind].needs_service else None,
        "containers": [_container(run, key, program) | {"volumeMounts": mounts}],
        "volumes": volumes,
    }
    metadata = {"labels": profile.labels | _labels(run) | {GROUP_LABEL: key}, "annotations": profile.annotations}
    spec = {
        "completionMode": "Indexed",
        "completions": group.count,
        "parallelism": group.count,
        # Counted per index, a failure leaves the other pods alone. Otherwise Kubernetes deletes them, logs and all.
        "backoffLimitPerIndex": program.replacements,
        "template": {"metadata": metadata, "spec": _present(pod)},
    }
    return _object(run, "batch/v1", "Job", f"{run.name}-{key}", spec=spec)


def _container(run: Run, key: str, program: Program) -> Manifest:
    group = run.groups[key]
    requests = {"cpu": cpu_quantity(group.cpu), "memory": memory_quantity(group.memory)}
    if group.gpu:
        requests[GPU_RESOURCE] = str(group.gpu)
    limits = {name: amount for name, amount in requests.items() if name != "cpu" or run.profile.limit_cpu}

    values = run.environment(key) | program.env | {"JOBDECK_TERMINATION_LOG": "/dev/termination-log"}
    env: list[Manifest] = [{"name": name, "value": _literal(value)} for name, value in values.items()]
    index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}
    env.append({"name": "JOBDECK_INDEX", "valueFrom": index})
    if program.token_variable:
        env.append({"name": program.token_variable, "valueFrom": {"secretKeyRef": {"name": run.name, "key": "token"}}})

    probe = {"tcpSocket": {"port": program.ready_port}, "periodSeconds": 2} if program.ready_port else None
    return _present(
        {
            "name": CONTAINER,
            "image": run.spec.image,
            "command": [_literal(word) for word in ["/bin/sh", "-c", _INIT, "init", *program.command]],
            "workingDir": WORK_DIR if run.spec.files else None,
            "env": env,
            "resources": {"requests": requests, "limits": limits},
            "readinessProbe": probe,
        }
    )


def _volumes(run: Run, group: Group) -> tuple[list[Manifest], list[Manifest]]:
    # Shared memory counts against the pod's memory, so the pod's whole size is a bound that always fits.
    shared_memory = {"medium": "Memory", "sizeLimit": memory_quantity(group.memory)}
    volumes: list[Manifest] = [{"name": "shm", "emptyDir": shared_memory}]
    mounts = [{"name": "shm", "mountPath": "/dev/shm"}]
    if KINDS[run.spec.kind].helper_files():
        volumes.append({"name": "helpers", "configMap": {"name": f"{run.name}-helpers"}})
        mounts.append({"name": "helpers", "mountPath": HELPER_DIR})
    if run.spec.files:
        # Each file is mounted by itself, so that the folder around them stays writable.
        files = {"name": f"{run.name}-files", "defaultMode": 0o755}
        volumes += [{"name": "work", "emptyDir": {}}, {"name": "files", "configMap": files}]
        mounts.append({"name": "work", "mountPath": WORK_DIR})
        mounts += [{"name": "files", "mountPath": f"{WORK_DIR}/{name}", "subPath": name} for name in run.spec.files]
    return volumes, mounts


def _literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and halves `$$` in commands and variables."""
    return text.replace("$", "$$")


def _present(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value is not None}
