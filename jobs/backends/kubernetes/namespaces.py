"""A namespace's rules for pods, and what is left in it of attempts that the portal does not know."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from jobs.backends.base import Item
from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api, Forbidden, Rejection
from jobs.backends.kubernetes.backend import delete_if_ours
from jobs.kinds.object_metadata import INSTALLATION_LABEL, RUN_LABEL
from jobs.sizing.namespace_policy import LimitRange, NamespacePolicy
from portal.text.quantities import parse_quantity

_ENFORCED_LABEL = "pod-security.kubernetes.io/enforce"
_UID_RANGE_ANNOTATION = "openshift.io/sa.scc.uid-range"

UnusedQuota = dict[str, dict[str, float]]  # what is left, by ResourceQuota and resource


class Namespaces:
    def __init__(self, api: Api, installation: str) -> None:
        self._api, self._installation = api, installation

    def read_policy(self, namespace: str) -> tuple[NamespacePolicy, list[str]]:
        """As far as the portal may read it, and the permissions that it lacks for the rest."""
        metadata, lacking = {}, []
        try:
            metadata = self._api.call("GET", f"/api/v1/namespaces/{namespace}")["metadata"]
        except Forbidden:
            lacking.append("get namespaces")
        except Rejection:  # the launch says that it is missing
            pass
        ranges = self._list_or_none("v1/LimitRange", namespace, _read_limit_range)
        room = self.read_unused_quota(namespace)
        lacking += ["list limitranges"] * (ranges is None) + ["list resourcequotas"] * (room is None)
        counted = {key for quota in (room or {}).values() for key in quota}
        policy = NamespacePolicy(
            pod_security=metadata.get("labels", {}).get(_ENFORCED_LABEL, ""),
            assigns_users=_UID_RANGE_ANNOTATION in metadata.get("annotations", {}),
            limit_ranges=[item for each in ranges or [] for item in each],
            needs_limits=sorted(key.removeprefix("limits.") for key in counted if key.startswith("limits.")),
        )
        return policy, lacking

    def read_unused_quota(self, namespace: str) -> UnusedQuota | None:
        """None without the right to know."""
        quotas = self._list_or_none("v1/ResourceQuota", namespace, _read_unused)
        return None if quotas is None else dict(quotas)

    def list_attempts(self, namespace: str, types: Iterable[str]) -> dict[str, list[str]]:
        """By name, the paths of the objects that each may have. What leads to the others comes last."""
        by_attempt, ours = defaultdict[str, dict[str, None]](dict), f"{INSTALLATION_LABEL}={self._installation}"
        for object_type in ["v1/Pod", *types]:
            read = partial(_read_paths, object_type, namespace)
            with contextlib.suppress(Rejection):  # its kind was removed this very moment
                for attempt_name, paths in self._list_or_none(object_type, namespace, read, labelSelector=ours) or []:
                    by_attempt[attempt_name] |= dict.fromkeys(paths)
        return {attempt_name: list(paths) for attempt_name, paths in by_attempt.items() if paths}

    def remove(self, attempt_name: str, paths: Iterable[str]) -> None:
        for path in paths:
            with contextlib.suppress(Forbidden, Rejection):
                if "/pods/" in path:  # it was listed by its labels, and the portal may not get pods
                    self._api.call("DELETE", path)
                else:
                    delete_if_ours(self._api, path, self._installation, attempt_name)

    def _list_or_none(
        self, object_type: str, namespace: str, read: Callable[[watch.Object], Item], **query: str
    ) -> list[Item] | None:
        try:
            return list(watch.list_objects(self._api, watch.collection(object_type, namespace), query, read)[0].items)
        except Forbidden:
            return None


def _read_limit_range(found: watch.Object) -> list[LimitRange]:
    items = (each for each in found["spec"].get("limits") or [] if each["type"] in ("Container", "Pod"))
    return [LimitRange(name=found["metadata"]["name"], **each) for each in items]


def _read_unused(quota: watch.Object) -> tuple[str, dict[str, float]]:
    used, hard = quota.get("status", {}).get("used", {}), quota.get("spec", {}).get("hard", {})
    room = {key: float(parse_quantity(most) - parse_quantity(used.get(key, "0"))) for key, most in hard.items()}
    return quota["metadata"]["name"], room


def _read_paths(object_type: str, namespace: str, found: watch.Object) -> tuple[str, list[str]]:
    metadata = found["metadata"]
    attempt_name = metadata["labels"].get(RUN_LABEL, "")
    if not attempt_name or metadata.get("deletionTimestamp") or metadata.get("ownerReferences"):
        return attempt_name, []
    mounted = re.findall(rf'"({re.escape(attempt_name)}-\w+)"', json.dumps(found.get("spec")))
    names = [("v1/Secret", attempt_name), ("v1/Service", attempt_name), *(("v1/ConfigMap", name) for name in mounted)]
    return attempt_name, [
        f"{watch.collection(kind, namespace)}/{name}" for kind, name in [*names, (object_type, metadata["name"])]
    ]
