"""Whom a pod runs as, and with what powers. It gets only what the pod profile or its namespace calls for."""

from jobs.kinds.base import LaunchSpec
from jobs.kinds.object_metadata import Manifest, present

_RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def apply(pod_spec: Manifest, containers: list[Manifest], launch: LaunchSpec) -> None:
    """What a manifest's author has set stays."""
    profile, rules = launch.profile, launch.rules
    fs_group = rules.fs_group if profile.fs_group is None else profile.fs_group
    context = {
        "runAsUser": rules.user if profile.run_as_user is None else profile.run_as_user,
        "fsGroup": fs_group,
        # Otherwise the kubelet goes through every file of every volume, each time that a pod starts.
        "fsGroupChangePolicy": None if fs_group is None else "OnRootMismatch",
    }
    if ours := present(context) | (_RESTRICTED_POD if rules.is_restricted else {}):
        pod_spec["securityContext"] = ours | pod_spec.get("securityContext", {})
    for container in containers if rules.is_restricted else ():
        own = container.get("securityContext", {})
        container["securityContext"] = {"allowPrivilegeEscalation": False} | own | {"capabilities": {"drop": ["ALL"]}}
    if profile.runtime_class:
        pod_spec.setdefault("runtimeClassName", profile.runtime_class)
