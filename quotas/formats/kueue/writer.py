"""From departments to Kueue's objects: a ClusterQueue and LocalQueues for each queue, and Cohorts for the rest."""

import re
from decimal import Decimal
from itertools import count
from typing import Any

from quotas.engine.resources import CPU, GPU, MEMORY, Resources, gpu_type, label, names_in
from quotas.engine.tree import QueueingStrategy, Tree
from quotas.formats.amounts import endless, their_name, write_amount
from quotas.formats.kueue.objects import (
    API_VERSION,
    NAME_ANNOTATION,
    NAMESPACE_LABEL,
    ROOT_ANNOTATION,
    SHARED_ANNOTATION,
)
from quotas.formats.proposal import Target, lost_on_export, shared_tree, some_of
from quotas.spec.departments import DEFAULT_QUEUE, DepartmentSpec, TreeSpec

FLAVOR = "default-flavor"

Object = dict[str, Any]


def write(tree_spec: TreeSpec, target: Target) -> tuple[list[Object], list[str]]:
    tree = shared_tree(tree_spec)
    names = _object_names(tree)
    parts = (part for each in tree for part in (each.quota.minimum, each.quota.maximum, each.quota.lending_limit))
    limited = {name for part in parts for name in part if not gpu_type(name)}
    # Kueue admits no job that asks for a resource which its queue does not list.
    needed = {CPU, MEMORY, GPU, *target.resources, *limited}
    covered = [name for name in names_in(dict.fromkeys(needed, 0)) if name in needed]
    unlimited = {name: _unlimited(name, len(names)) for name in covered if name not in limited}
    objects = [_object("ResourceFlavor", {"name": FLAVOR})]
    for each in tree:
        name, is_queue = names[each.name], bool(each.parent) and not tree.children(each.name)
        promised, own = tree.promised_below(each.name), {} if tree.children(each.name) else unlimited
        quotas = [
            _resource_quota(resource, own.get(resource) or _limits(each, resource, promised, resource in limited))
            for resource in covered
        ]
        group = {"coveredResources": list(map(their_name, covered)), "flavors": [{"name": FLAVOR, "resources": quotas}]}
        spec: Object = {"cohortName" if is_queue else "parentName": names[each.parent]} if each.parent else {}
        spec["resourceGroups"] = [group]
        if each.priority_factor != 1:
            spec["fairSharing"] = {"weight": f"{weight_of(each.priority_factor).normalize():f}"}
        is_renamed = name != each.name or (name == DEFAULT_QUEUE and not is_queue)  # the reader would rename that one
        notes = {NAME_ANNOTATION: each.name} if is_renamed else {}
        notes |= {SHARED_ANNOTATION: target.default_namespace} if is_queue and not each.namespaces else {}
        notes |= {ROOT_ANNOTATION: "true"} if len(names) == 1 else {}
        metadata = {"name": name} | ({"annotations": notes} if notes else {})
        if not is_queue:
            objects.append(_object("Cohort", metadata, spec=spec))
            continue
        namespaces = each.namespaces or [target.default_namespace]
        spec |= {
            "namespaceSelector": {
                "matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": namespaces}]
            },
            "queueingStrategy": "StrictFIFO" if each.order is QueueingStrategy.STRICT else "BestEffortFIFO",
            "preemption": {"reclaimWithinCohort": "Any"},
            **({"stopPolicy": "Hold"} if any(it.is_paused for it in tree.path(each.name)) else {}),
        }
        objects.append(_object("ClusterQueue", metadata, spec=spec))
        objects += [
            _object("LocalQueue", {"name": name, "namespace": namespace}, spec={"clusterQueue": name})
            for namespace in namespaces
        ]
    return objects, [*lost_on_export(tree, {}), *_differences(tree, limited)]


def weight_of(priority_factor: float) -> Decimal:
    """In billionths, which is as fine as a Kubernetes quantity is."""
    return round(1 / Decimal(priority_factor), 9)


def _unlimited(resource: str, queues: int) -> dict[str, int]:
    """As a queue's own, so that Kueue does not count it as borrowed. It adds up what is lent in 64 bits."""
    overflows = queues * endless(resource) >= 2**63
    return {"nominalQuota": endless(resource)} | ({"lendingLimit": 0} if overflows else {})


def _limits(each: DepartmentSpec, resource: str, promised: Resources, is_limited: bool) -> dict[str, int]:
    quota, below = each.quota, promised.get(resource, 0)
    if each.parent is None and resource not in quota.maximum:
        return {"nominalQuota": endless(resource) if is_limited else 0}
    if each.parent is None:
        return {"nominalQuota": max(0, quota.maximum[resource] - below)}
    minimum = quota.minimum.get(resource, 0)
    limits = {"nominalQuota": max(0, minimum - below)}
    if resource in quota.maximum:
        limits["borrowingLimit"] = quota.maximum[resource] - minimum
    if resource in quota.lending_limit:
        limits["lendingLimit"] = quota.lending_limit[resource]
    return limits


def _resource_quota(resource: str, amounts: dict[str, int]) -> Object:
    return {"name": their_name(resource)} | {key: write_amount(resource, amount) for key, amount in amounts.items()}


def _differences(tree: Tree[DepartmentSpec], limited: set[str]) -> list[str]:
    warnings = []
    if tree.guaranteed and (capped := sorted(limited - tree.guaranteed)):
        names = " and ".join(map(label, capped))
        warnings.append(f"Kueue counts all use of {names} as borrowed, and reclaims for no job that asks for it.")
    if paused := [each.name for each in tree if each.is_paused and tree.children(each.name)]:
        warnings.append(f"A cohort cannot be paused, so each queue in {some_of(paused)} is held instead.")
    return warnings


def _object_names(tree: Tree[DepartmentSpec]) -> dict[str, str]:
    """Lower case, and short enough for the label that names a LocalQueue."""
    names: dict[str, str] = {}
    taken = set()
    numbers = count(2)
    for each in tree:
        name = stem = re.sub(r"[^a-z0-9]+", "-", each.name.lower()).strip("-")
        while name in taken:
            name = f"{stem[:56]}-{next(numbers)}"
        names[each.name] = name
        taken.add(name)
    return names


def _object(kind: str, metadata: Object, **body: Any) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, **body}
