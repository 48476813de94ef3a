"""A run as Kubernetes objects: one Indexed Job per group behind a headless Service or, for Kueue, in a JobSet."""

from typing import Any

from jobs.kinds import KINDS, scheduling, storage
from jobs.kinds.base import Program, Run, Site
from portal.text.quantities import cpu_quantity, memory_quantity

Manifest = dict[str, Any]

INSTALLATION_LABEL = "jobdeck.io/installation"
JOB_LABEL = "jobdeck.io/job"
RUN_LABEL = "jobdeck.io/run"
GROUP_LABEL = "jobdeck.io/group"
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
CONTAINER = "main"
RECEIVER = "upload"
JOBSET_VERSION = "jobset.x-k8s.io/v1alpha2"

# A container's first process ignores SIGTERM unless it asks for it, and a shell does not pass it on. This one hands
# it to every process, so that a cancelled job ends at once and can still save its work. If the signal simply killed
# the command (143), as it does a shell, its children are waited for; otherwise the command has seen to them.
_INIT = """[ $$ = 1 ] || exec "$@"
trap 'stopping=1; kill -TERM -1' TERM
"$@" &
wait $!
status=$?
if [ "$stopping" ]; then
  wait $! 2>/dev/null
  status=$?
  while [ $status = 143 ] && kill -0 -1 2>/dev/null; do sleep 1; done
fi
exit $status
"""
_RELAYING_INIT = _INIT.replace("kill -TERM -1", "kill -TERM $!")


def site_of(run: Run) -> Site:
    return Site(head_host=f"{job_name(run, 'head')}-0.{run.name}", helper_dir=storage.HELPER_DIR)


def job_name(run: Run, key: str) -> str:
    """Of a group's Job, which a JobSet numbers."""
    return f"{run.name}-{key}-0" if run.is_jobset else f"{run.name}-{key}"


def render(run: Run) -> list[Manifest]:
    """In the order to create them: what pods mount comes before the pods."""
    specs = {key: _job_spec(run, key, program) for key, program in _programs(run).items()}
    workloads = _workload_objects(run)
    for each, spec in zip(workloads, [_jobset_spec(run, specs)] if run.is_jobset else specs.values(), strict=True):
        each["spec"] = spec
        if run.kueue_labels is not None:
            each["metadata"]["labels"] |= run.kueue_labels
            spec["suspend"] = True
    return _supporting_objects(run) + workloads


def identities(run: Run) -> list[Manifest]:
    """Enough of each object to find it, even when the run could not be rendered in full."""
    return _supporting_objects(run) + _workload_objects(run)


def _workload_objects(run: Run) -> list[Manifest]:
    if run.is_jobset:
        return [_object(run, JOBSET_VERSION, "JobSet", run.name)]
    return [_object(run, "batch/v1", "Job", job_name(run, key)) for key in run.groups]


def _jobset_spec(run: Run, specs: dict[str, Manifest]) -> Manifest:
    jobs = [{"name": key, "replicas": 1, "template": {"spec": spec}} for key, spec in specs.items()]
    success = {"operator": "All", "targetReplicatedJobs": ["head"]} if "head" in specs else None
    network = {"enableDNSHostnames": True, "publishNotReadyAddresses": True}
    return _present({"replicatedJobs": jobs, "successPolicy": success, "network": network})


def _programs(run: Run) -> dict[str, Program]:
    return {key: KINDS[run.spec.kind].program(run.spec, group, site_of(run)) for key, group in run.groups.items()}


def _supporting_objects(run: Run) -> list[Manifest]:
    kind = KINDS[run.spec.kind]
    objects = []
    if any(program.token_variable for program in _programs(run).values()):
        objects.append(_object(run, "v1", "Secret", run.name, stringData={"token": run.token}))
    if kind.helper_files():
        objects.append(_object(run, "v1", "ConfigMap", f"{run.name}-helpers", data=kind.helper_files()))
    if run.spec.files:
        objects.append(_object(run, "v1", "ConfigMap", f"{run.name}-files", data=run.spec.files))
    if kind.needs_service and not run.is_jobset:  # a JobSet makes its own
        spec = {"clusterIP": "None", "selector": _labels(run), "publishNotReadyAddresses": True}
        objects.append(_object(run, "v1", "Service", run.name, spec=spec))
    return objects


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


def _job_spec(run: Run, key: str, program: Program) -> Manifest:
    group, profile = run.groups[key], run.profile
    volumes, mounts, variables = storage.for_pod(run, group)
    container = _container(run, key, program, variables)
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": run.spec.grace_period_s,
        "serviceAccountName": profile.service_account or None,
        "imagePullSecrets": [{"name": name} for name in profile.pull_secrets] or None,
        "subdomain": run.name if KINDS[run.spec.kind].needs_service else None,
        "containers": [container | {"volumeMounts": mounts}],
        "initContainers": [_receiver(container)] if run.spec.code.upload else None,
        "volumes": volumes,
        **scheduling.for_pod(group, profile, run.avoided_nodes),
    }
    labels = profile.labels | scheduling.pod_labels(group) | _labels(run) | {GROUP_LABEL: key}
    metadata = {"labels": labels, "annotations": profile.annotations}
    return {
        "completionMode": "Indexed",
        "completions": group.count,
        "parallelism": group.count,
        # Counted per index, a failure leaves the other pods alone. Otherwise Kubernetes deletes them, logs and all.
        "backoffLimitPerIndex": program.replacements,
        "template": {"metadata": metadata, "spec": _present(pod)},
    }


def _container(run: Run, key: str, program: Program, variables: dict[str, str]) -> Manifest:
    shape = run.groups[key].pod
    requests = {"cpu": cpu_quantity(shape.cpu), "memory": memory_quantity(shape.memory)}
    requests |= {name: str(count) for name, count in run.groups[key].devices.items()}
    limits = {name: amount for name, amount in requests.items() if name != "cpu" or run.profile.limit_cpu}
    if shape.scratch:
        requests["ephemeral-storage"] = memory_quantity(shape.scratch)

    values = run.environment(key) | program.env | variables | {"JOBDECK_TERMINATION_LOG": "/dev/termination-log"}
    env: list[Manifest] = [{"name": name, "value": _literal(value)} for name, value in values.items()]
    index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}
    env.append({"name": "JOBDECK_INDEX", "valueFrom": index})
    for variable, name in run.spec.secrets.items():
        source = run.profile.secrets[name]
        env.append({"name": variable, "valueFrom": {"secretKeyRef": {"name": source.secret, "key": source.key}}})
    if program.token_variable:
        env.append({"name": program.token_variable, "valueFrom": {"secretKeyRef": {"name": run.name, "key": "token"}}})

    init = _RELAYING_INIT if program.relays_stop else _INIT
    probe = {"tcpSocket": {"port": program.ready_port}, "periodSeconds": 2} if program.ready_port else None
    return _present(
        {
            "name": CONTAINER,
            "image": run.spec.image,
            "command": [_literal(word) for word in ["/bin/sh", "-c", init, "init", *run.command(program)]],
            "workingDir": storage.working_dir(run.spec),
            "env": env,
            "resources": {"requests": requests, "limits": limits},
            "readinessProbe": probe,
        }
    )


def _receiver(main: Manifest) -> Manifest:
    """Waits for the upload. It uses the job's own image, so that no other has to be pulled."""
    return {
        "name": RECEIVER,
        "image": main["image"],
        "command": ["/bin/sh", "-c", _literal(storage.AWAIT_UPLOAD)],
        "resources": main["resources"],
        "volumeMounts": [storage.WORK_MOUNT],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and halves `$$` in commands and variables."""
    return text.replace("$", "$$")


def _present(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value is not None}
