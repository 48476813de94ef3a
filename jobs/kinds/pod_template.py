"""The pods of one group of a job that is not a manifest."""

from jobs.kinds import (
    KINDS,
    checkpoint_copy,
    output_sidecar,
    pod_scheduling,
    pod_security,
    pod_volumes,
    workspace,
    wrapper,
)
from jobs.kinds.base import LaunchSpec, ObjectShape, PodLayout, Program
from jobs.kinds.object_metadata import (
    CONTAINER,
    GROUP_LABEL,
    INDEX_ANNOTATION,
    INDEX_LABEL,
    RECEIVER,
    Manifest,
    job_name,
    labels_of,
    literal,
    pod_annotations,
    present,
    variables,
)
from jobs.sizing.namespace_policy import SCRATCH
from jobs.spec.gpus import gpu_variables
from quotas.engine.resources import CPU, MEMORY

TOKEN_KEY = "auth_token"  # where KubeRay looks for it too
_NO_GPUS = variables(gpu_variables([]))


def secret_key(variable: str) -> str:
    """In the attempt's Secret, where no variable may take the token's place."""
    return f"env.{variable}"


def first_host(launch: LaunchSpec) -> str:
    return f"{job_name(launch, next(iter(launch.groups)))}-0"


def layout_of(launch: LaunchSpec) -> PodLayout:
    return PodLayout(
        f"{first_host(launch)}.{launch.name}",
        pod_volumes.HELPER_DIR,
        is_submitted_for_us=launch.shape == ObjectShape.RAYJOB,
        host_patterns={key: f"{job_name(launch, key)}-{{}}.{launch.name}" for key in launch.groups},
    )


def program_of(launch: LaunchSpec, key: str) -> Program:
    return KINDS[launch.spec.kind].program(launch.spec, launch.groups[key], layout_of(launch))


def template(launch: LaunchSpec, key: str, extra_index: int | None = None) -> Manifest:
    group, profile, program = launch.groups[key], launch.profile, program_of(launch, key)
    volumes, mounts, paths = pod_volumes.for_pod(launch, group)
    whole, of_main, of_sidecar = _resources(launch, key)
    container = _container(launch, key, program, paths) | {"resources": whole, "volumeMounts": mounts}
    before = [receiver(launch, container)] if launch.spec.code.upload or launch.has_inputs else []
    for mount in mounts:
        if mount["mountPath"] == pod_volumes.CHECKPOINT_DIR and launch.spec.resume:
            before.append(_checkpoint_copier(launch, key, container, mount))
        elif mount["mountPath"] == pod_volumes.CHECKPOINT_DIR:
            script = [literal(pod_volumes.MAKE_CHECKPOINT_DIR), "sh", mount["subPath"]]
            before.append(_folder_maker(launch, "checkpoint", container, mount, script))
        elif mount["mountPath"] == workspace.HOME_DIR:
            before.append(_folder_maker(launch, "home", container, mount, [workspace.OPEN_HOME]))
    containers, annotations = [container], pod_annotations(launch)
    if output_sidecar.is_wanted(launch):
        sidecar = output_sidecar.container(launch, of_sidecar, program.replacements if extra_index is None else 0)
        containers = [container | {"resources": of_main}, sidecar]
        volumes.append(output_sidecar.VOLUME)
        annotations["kubectl.kubernetes.io/default-container"] = CONTAINER
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": launch.spec.grace_period_s,
        "serviceAccountName": profile.service_account or None,
        "imagePullSecrets": [{"name": name} for name in profile.pull_secrets] or None,
        "subdomain": launch.name if KINDS[launch.spec.kind].needs_service else None,
        "containers": containers,
        "initContainers": before or None,
        "volumes": volumes,
        **pod_scheduling.for_pod(group, profile, launch.avoided_nodes),
    }
    pod_security.apply(pod, [*before, *containers], launch)
    labels = profile.labels | pod_scheduling.pod_labels(group) | labels_of(launch) | {GROUP_LABEL: key}
    if extra_index is not None:
        labels[INDEX_LABEL] = str(extra_index)
        index = next(each for each in container["env"] if each["name"] == "JOBDECK_INDEX")
        index["valueFrom"] = {"fieldRef": {"fieldPath": f"metadata.labels['{INDEX_LABEL}']"}}
    metadata = {"labels": labels, "annotations": annotations}
    return {"metadata": metadata, "spec": present(pod)}


def _resources(launch: LaunchSpec, key: str) -> tuple[Manifest, Manifest, Manifest]:
    """Those of a container that has the pod to itself, and those of the main one and its sidecar."""
    shape, devices = launch.groups[key].pod, {name: str(count) for name, count in launch.groups[key].devices.items()}
    asked = {CPU: shape.cpu, MEMORY: shape.memory} | ({SCRATCH: shape.scratch} if shape.scratch else {})
    limited = {MEMORY, *devices, *launch.rules.limited, *([CPU] if launch.profile.limit_cpu else [])}

    def resources(amounts: dict[str, int]) -> Manifest:
        requests = output_sidecar.quantities(amounts) | devices
        return {"requests": requests, "limits": {name: each for name, each in requests.items() if name in limited}}

    left, of_sidecar = output_sidecar.divide(asked, limited, launch)
    return resources(asked), resources(left), of_sidecar


def _container(launch: LaunchSpec, key: str, program: Program, paths: dict[str, str]) -> Manifest:
    values = launch.environment(key) | program.env | paths | {"JOBDECK_TERMINATION_LOG": "/dev/termination-log"}
    env = variables(values)
    index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}
    env.append({"name": "JOBDECK_INDEX", "valueFrom": index})
    for variable, name in launch.spec.secrets.items():
        source = launch.profile.secrets[name]
        env.append({"name": variable, "valueFrom": {"secretKeyRef": {"name": source.secret, "key": source.key}}})
    keys = {variable: secret_key(variable) for variable in launch.stored_variables(program)}
    keys |= {program.token_variable: TOKEN_KEY} if program.token_variable else {}
    for variable, entry in keys.items():
        env.append({"name": variable, "valueFrom": {"secretKeyRef": {"name": launch.name, "key": entry}}})

    command = wrapper.around(launch.command(program), relays_stop=program.relays_stop)
    probe = {"tcpSocket": {"port": program.ready_port}, "periodSeconds": 2} if program.ready_port else None
    return present(
        {
            "name": CONTAINER,
            "image": launch.spec.image,
            "command": [literal(word) for word in command],
            "workingDir": pod_volumes.working_dir(launch.spec),
            "env": env,
            "readinessProbe": probe,
        }
    )


def _folder_maker(launch: LaunchSpec, name: str, main: Manifest, mount: Manifest, script: list[str]) -> Manifest:
    """A new volume, or a folder that the kubelet makes on one, belongs to root, and no other user could write to it."""
    may_be_root = not launch.rules.is_restricted and launch.profile.run_as_user is None
    return {
        "name": name,
        "image": main["image"],
        "command": ["/bin/sh", "-c", *script],
        "env": _NO_GPUS,
        "resources": main["resources"],
        "volumeMounts": [{"name": mount["name"], "mountPath": mount["mountPath"]}],
        **({"securityContext": {"runAsUser": 0}} if may_be_root else {}),
    }


def _checkpoint_copier(launch: LaunchSpec, key: str, main: Manifest, mount: Manifest) -> Manifest:
    """It runs as the job's own user, who can read what NFS hides from root."""
    assert launch.spec.resume
    jobs = (launch.spec.resume.job, launch.job_id)
    source, target = (f"{pod_volumes.CHECKPOINT_DIR}/{pod_volumes.checkpoint_path(each)}" for each in jobs)
    needed = ("JOBDECK_INDEX", "JOBDECK_ATTEMPT", "JOBDECK_TERMINATION_LOG")
    return {
        "name": checkpoint_copy.CONTAINER,
        "image": main["image"],
        "command": [literal(word) for word in checkpoint_copy.command(launch, key, source, target)],
        "env": [*_NO_GPUS, *(each for each in main["env"] if each["name"] in needed)],
        "resources": main["resources"],
        "volumeMounts": [{"name": mount["name"], "mountPath": mount["mountPath"]}],
    }


def receiver(launch: LaunchSpec, main: Manifest) -> Manifest:
    """Waits for the inputs and the upload. It uses the job's own image, so that no other has to be pulled."""
    awaited = [(pod_volumes.AWAIT_INPUTS, pod_volumes.INPUT_MOUNT)] * launch.has_inputs
    awaited += [(pod_volumes.AWAIT_UPLOAD, pod_volumes.WORK_MOUNT)] * bool(launch.spec.code.upload)
    return {
        "name": RECEIVER,
        "image": main["image"],
        "command": ["/bin/sh", "-c", literal("trap 'exit 143' TERM\n" + "".join(script for script, _ in awaited))],
        "env": _NO_GPUS,
        "resources": main["resources"],
        "volumeMounts": [mount for _, mount in awaited],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
