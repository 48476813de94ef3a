"""What a pod mounts, and how an upload and inputs get into it."""

from typing import Any

from jobs.kinds import KINDS, output_sidecar, workspace
from jobs.kinds.base import LaunchSpec
from jobs.spec import profile_limits
from jobs.spec.model import Group, JobSpec
from portal.text.quantities import memory_quantity
from quotas.spec.pod_profile import Volume

WORK_DIR = "/jobdeck/work"
HELPER_DIR = "/jobdeck/helpers"
CHECKPOINT_DIR = "/jobdeck/checkpoint"
INPUT_DIR, INPUT_VARIABLE = "/jobdeck/inputs", "JOBDECK_INPUT_DIR"
LAST_INPUT = ".complete"  # an empty file that ends the archive, since tar takes one that breaks off between two files
WORK_MOUNT = {"name": "work", "mountPath": WORK_DIR}
INPUT_MOUNT = {"name": "inputs", "mountPath": INPUT_DIR}

# Pods never call the portal. It runs the second script in the container that waits in the first. A transfer that
# breaks off never gets its final name, so it can simply be sent again.
AWAIT_UPLOAD = f"""cd {WORK_DIR}
until [ -e .jobdeck-upload ]; do sleep 0.2 2>/dev/null || sleep 1; done
tar -xzof .jobdeck-upload && rm -f .jobdeck-upload*
"""
RECEIVE_UPLOAD = f"""part={WORK_DIR}/.jobdeck-upload-$$
if head -c "$1" >$part && [ $(wc -c <$part) = "$1" ]; then mv $part {WORK_DIR}/.jobdeck-upload; else rm -f $part; fi
"""
# Inputs are unpacked as they come, or they would need twice their size. Whatever is printed tells of a failure.
AWAIT_INPUTS = f"""cd {INPUT_DIR}
until [ -e .ready ]; do sleep 0.1 2>/dev/null || sleep 1; done
for each in .ready/*; do [ ! -e "$each" ] || mv "$each" . || exit; done
rm -rf .ready .part-*
"""
RECEIVE_INPUTS = f"""part={INPUT_DIR}/.part-$$
unpack() {{ mkdir $part && tar -xof - -C $part && echo unpacked; cat >/dev/null; }}
said=$(head -c "$1" | unpack 2>&1 | tail -n 2)
case $said in
  *unpacked) [ -e $part/{LAST_INPUT} ] && [ ! -e {INPUT_DIR}/.ready ] && mv $part {INPUT_DIR}/.ready ;;
  *) echo "${{said:-tar failed}}" ;;
esac
rm -rf $part
"""
# Only the job's own pods mount its folder. If it cannot be made here, the kubelet still tries.
MAKE_CHECKPOINT_DIR = f'cd {CHECKPOINT_DIR}; umask 0; mkdir -p "$1"; chmod a+rwx "${{1%/*}}" "$1" 2>/dev/null; true'


def working_dir(spec: JobSpec) -> str | None:
    """None leaves the image's own."""
    return spec.code.image_dir or (WORK_DIR if spec.files or spec.code.upload else None)


def checkpoint_path(job_id: str) -> str:
    """On its volume."""
    return f"checkpoints/{job_id}"


def for_pod(launch: LaunchSpec, group: Group) -> tuple[list[dict[str, Any]], list[dict[str, Any]], dict[str, str]]:
    """The volumes, their mounts, and the variables that say where those are."""
    spec, profile = launch.spec, launch.profile
    # Shared memory counts against the pod's memory, so the pod's whole size is a bound that always fits.
    sources: dict[str, Any] = {
        "shm": {"emptyDir": {"medium": "Memory", "sizeLimit": memory_quantity(group.pod.memory)}},
        "pod": {"emptyDir": {}},
    }
    mounts: list[dict[str, Any]] = [{"name": "shm", "mountPath": "/dev/shm"}, output_sidecar.POD_MOUNT]
    variables = {output_sidecar.OUTPUT_VARIABLE: output_sidecar.OUTPUT_DIR}
    if KINDS[spec.kind].helper_files():
        sources["helpers"] = {"configMap": {"name": f"{launch.name}-helpers"}}
        mounts.append({"name": "helpers", "mountPath": HELPER_DIR})
    if spec.files or spec.code.upload:
        sources["work"] = {"emptyDir": {}}
        mounts.append(WORK_MOUNT)
    if spec.takes_inputs:
        sources["inputs"] = {"emptyDir": {}}
        mounts.append(INPUT_MOUNT)
        variables[INPUT_VARIABLE] = INPUT_DIR
    if spec.files:
        # Each file is mounted by itself, so that the folder around them stays writable.
        sources["files"] = {"configMap": {"name": f"{launch.name}-files", "defaultMode": 0o755}}
        mounts += [{"name": "files", "mountPath": f"{WORK_DIR}/{name}", "subPath": name} for name in spec.files]

    if spec.home and workspace.has_home(spec, group):
        sources["home"] = {"persistentVolumeClaim": {"claimName": spec.home.claim}}
        mounts.append({"name": "home", "mountPath": workspace.HOME_DIR})
        variables[workspace.HOME_VARIABLE] = workspace.HOME_DIR
        variables[workspace.JUPYTER_PORT_VARIABLE] = str(workspace.JUPYTER_PORT)

    def attach(name: str) -> str:
        """A pod that lists one claim as two volumes never starts, so the names for a claim share the first's."""
        volume = profile.volumes[name]
        twins = {
            other: each
            for other, each in profile.volumes.items()
            if other == name or (each.claim and each.claim == volume.claim)
        }
        pod_volume = f"data-{next(iter(twins))}"
        sources[pod_volume] = _source(volume, read_only=all(each.read_only for each in twins.values()))
        return pod_volume

    for mount in spec.mounts:
        path = profile_limits.mount_path(mount, profile)
        read_only = profile.volumes[mount.name].read_only or mount.read_only
        mounts.append({"name": attach(mount.name), "mountPath": path, "readOnly": read_only})
        variables[profile_limits.volume_variable(mount.name)] = path
    if name := profile_limits.checkpoint_volume(spec, profile):
        mounts.append({"name": attach(name), "mountPath": CHECKPOINT_DIR, "subPath": checkpoint_path(launch.job_id)})
        variables[profile_limits.CHECKPOINT_VARIABLE] = CHECKPOINT_DIR
    return [{"name": name, **source} for name, source in sources.items()], mounts, variables


def _source(volume: Volume, *, read_only: bool) -> dict[str, Any]:
    access = {"readOnly": read_only}
    if volume.scratch:
        return {"emptyDir": {"sizeLimit": volume.scratch}}
    return {"csi" if volume.csi else "nfs" if volume.nfs else "persistentVolumeClaim": volume.source | access}
