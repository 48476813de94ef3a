"""The pods of one group of a batch, Ray or PyTorch job."""

from jobs.kinds import KINDS, scheduling, storage
from jobs.kinds.base import Program, Run, Shape, Site
from jobs.kinds.objects import (
    CONTAINER,
    GROUP_LABEL,
    INDEX_ANNOTATION,
    RECEIVER,
    Manifest,
    job_name,
    labels_of,
    literal,
    pod_annotations,
    present,
    variables,
)
from portal.text.quantities import cpu_quantity, memory_quantity

TOKEN_KEY = "auth_token"  # where KubeRay looks for it too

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
WITH_INIT = ("/bin/sh", "-c", _INIT, "init")
_WITH_RELAYING_INIT = ("/bin/sh", "-c", _INIT.replace("kill -TERM -1", "kill -TERM $!"), "init")


def first_host(run: Run) -> str:
    return f"{job_name(run, next(iter(run.groups)))}-0"


def site_of(run: Run) -> Site:
    return Site(f"{first_host(run)}.{run.name}", storage.HELPER_DIR, is_submitted_for_us=run.shape == Shape.RAYJOB)


def program_of(run: Run, key: str) -> Program:
    return KINDS[run.spec.kind].program(run.spec, run.groups[key], site_of(run))


def template(run: Run, key: str) -> Manifest:
    group, profile, program = run.groups[key], run.profile, program_of(run, key)
    volumes, mounts, paths = storage.for_pod(run, group)
    container = _container(run, key, program, paths)
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": run.spec.grace_period_s,
        "serviceAccountName": profile.service_account or None,
        "imagePullSecrets": [{"name": name} for name in profile.pull_secrets] or None,
        "subdomain": run.name if KINDS[run.spec.kind].needs_service else None,
        "containers": [container | {"volumeMounts": mounts}],
        "initContainers": [receiver(container)] if run.spec.code.upload else None,
        "volumes": volumes,
        **scheduling.for_pod(group, profile, run.avoided_nodes),
    }
    labels = profile.labels | scheduling.pod_labels(group) | labels_of(run) | {GROUP_LABEL: key}
    metadata = {"labels": labels, "annotations": pod_annotations(run)}
    return {"metadata": metadata, "spec": present(pod)}


def _container(run: Run, key: str, program: Program, paths: dict[str, str]) -> Manifest:
    shape = run.groups[key].pod
    requests = {"cpu": cpu_quantity(shape.cpu), "memory": memory_quantity(shape.memory)}
    requests |= {name: str(count) for name, count in run.groups[key].devices.items()}
    limits = {name: amount for name, amount in requests.items() if name != "cpu" or run.profile.limit_cpu}
    if shape.scratch:
        requests["ephemeral-storage"] = memory_quantity(shape.scratch)

    values = run.environment(key) | program.env | paths | {"JOBDECK_TERMINATION_LOG": "/dev/termination-log"}
    env = variables(values)
    index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}
    env.append({"name": "JOBDECK_INDEX", "valueFrom": index})
    for variable, name in run.spec.secrets.items():
        source = run.profile.secrets[name]
        env.append({"name": variable, "valueFrom": {"secretKeyRef": {"name": source.secret, "key": source.key}}})
    if program.token_variable:
        env.append(
            {"name": program.token_variable, "valueFrom": {"secretKeyRef": {"name": run.name, "key": TOKEN_KEY}}}
        )

    init = _WITH_RELAYING_INIT if program.relays_stop else WITH_INIT
    probe = {"tcpSocket": {"port": program.ready_port}, "periodSeconds": 2} if program.ready_port else None
    return present(
        {
            "name": CONTAINER,
            "image": run.spec.image,
            "command": [literal(word) for word in [*init, *run.command(program)]],
            "workingDir": storage.working_dir(run.spec),
            "env": env,
            "resources": {"requests": requests, "limits": limits},
            "readinessProbe": probe,
        }
    )


def receiver(main: Manifest) -> Manifest:
    """Waits for the upload. It uses the job's own image, so that no other has to be pulled."""
    return {
        "name": RECEIVER,
        "image": main["image"],
        "command": ["/bin/sh", "-c", literal(storage.AWAIT_UPLOAD)],
        "resources": main["resources"],
        "volumeMounts": [storage.WORK_MOUNT],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
