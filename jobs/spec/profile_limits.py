"""A job may use only the volumes, secrets and node pools that its queue's profile names."""

from collections.abc import Collection, Iterator

from jobs.spec.manifests import profile_limits as manifest_limits
from jobs.spec.model import JobSpec, KeyMessage, Mount
from quotas.spec.pod_profile import PodProfile

CHECKPOINT_VARIABLE = "JOBDECK_CHECKPOINT_DIR"
CLUSTERS_VOLUME = "jobdeck-checkpoints"  # see `clusters.checkpoint_volumes`


def errors(spec: JobSpec, profile: PodProfile, *, local: bool) -> Iterator[KeyMessage]:
    if spec.manifest:
        yield from manifest_limits.errors(spec.manifest, profile)
    paths = []
    for position, mount in enumerate(spec.mounts):
        if mount.name not in profile.volumes:
            yield ("volumes", position), _lacks("volume", mount.name, profile.volumes)
        elif (path := mount_path(mount, profile)) in paths:
            yield ("volumes", position), f"Another volume is mounted at {path}."
        else:
            paths.append(path)
    keepers = [name for name, volume in profile.volumes.items() if volume.keeps_writes]
    if spec.checkpoint_volume not in ("", *keepers):
        yield ("checkpoint_volume",), _lacks("writable, lasting volume", spec.checkpoint_volume, keepers)
    if (resume := spec.resume) and not (
        resume.volume in keepers and profile.volumes[resume.volume].source == resume.source
    ):
        yield (), f"The checkpoint of job {resume.job} is on a volume {resume.volume} that the queue no longer has."
    for variable, name in spec.secrets.items():
        if name not in profile.secrets:
            yield ("secrets", variable), _lacks("secret", name, profile.secrets)
        elif not profile.secrets[name].key:
            yield ("secrets", variable), "That is a whole Secret, and a variable needs one key of it."
        elif local:
            why = "A pod profile's secrets are in a Kubernetes cluster, and this portal runs jobs locally."
            yield ("secrets", variable), f"{why} Store the value with: jobdeck secret set {name}"
    for group in spec.groups:
        if group.asked.node_pool not in ("", *profile.node_pools):
            yield (*group.path, "node_pool"), _lacks("node pool", group.asked.node_pool, profile.node_pools)


def mount_path(mount: Mount, profile: PodProfile) -> str:
    return mount.mount_path or profile.volumes[mount.name].mount_path or f"/mnt/{mount.name}"


def checkpoint_volume(spec: JobSpec, profile: PodProfile) -> str:
    name = spec.resume.volume if spec.resume else spec.checkpoint_volume or profile.checkpoint_volume
    return name if spec.has_checkpoint_folder else ""


def volume_variable(name: str) -> str:
    return f"JOBDECK_VOLUME_{name.upper().replace('-', '_')}"


def _lacks(what: str, name: str, allowed: Collection[str]) -> str:
    return f"The queue has no {what} “{name}”. {_has(allowed)}"


def _has(allowed: Collection[str]) -> str:
    return f"It has: {', '.join(allowed)}." if allowed else "An operator can add one to its pod profile."
