"""From departments to Kueue's objects: a Cohort for each inner node, a ClusterQueue and LocalQueues for each queue."""

import re
from typing import Any

from quotas.engine.resources import CPU, MEMORY, gpu_type, label, names_in
from quotas.engine.tree import Order, Tree
from quotas.formats.amounts import endless, their_name, write_amount
from quotas.formats.kueue.objects import API_VERSION, NAME_ANNOTATION, NAMESPACE_LABEL
from quotas.formats.proposal import Target, lost_on_export, shared_tree
from quotas.outline.departments import Department, Outline

FLAVOR = "default-flavor"

Object = dict[str, Any]


def write(outline: Outline, target: Target) -> tuple[list[Object], list[str]]:
    tree = shared_tree(outline)
    names = _object_names(tree)
    limited = {name for each in tree for name in (*each.quota.minimum, *each.quota.maximum) if not gpu_type(name)}
    # Kueue admits no job that asks for a resource which its queue does not list.
    covered = [name for name in names_in(dict.fromkeys(limited, 0)) if name in (CPU, MEMORY, *limited)]
    objects = [_object("ResourceFlavor", {"name": FLAVOR})]
    for each in tree:
        name, is_queue = names[each.name], bool(each.parent) and not tree.children(each.name)
        quotas = [_resource_quota(tree, each, resource, resource in limited, target) for resource in covered]
        group = {"coveredResources": list(map(their_name, covered)), "flavors": [{"name": FLAVOR, "resources": quotas}]}
        spec: Object = {"cohortName" if is_queue else "parentName": names[each.parent]} if each.parent else {}
        spec["resourceGroups"] = [group]
        if each.priority_factor != 1:
            spec["fairSharing"] = {"weight": write_amount(CPU, round(1000 / each.priority_factor))}  # in thousandths
        metadata = {"name": name} | ({"annotations": {NAME_ANNOTATION: each.name}} if name != each.name else {})
        if not is_queue:
            objects.append(_object("Cohort", metadata, spec=spec))
            continue
        namespaces = each.namespaces or [target.default_namespace]
        spec |= {
            "namespaceSelector": {
                "matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": namespaces}]
            },
            "queueingStrategy": "StrictFIFO" if each.order is Order.STRICT else "BestEffortFIFO",
            "preemption": {"reclaimWithinCohort": "Any"},
            **({"stopPolicy": "Hold"} if any(node.is_paused for node in tree.path(each.name)) else {}),
        }
        objects.append(_object("ClusterQueue", metadata, spec=spec))
        objects += [
            _object("LocalQueue", {"name": name, "namespace": namespace}, spec={"clusterQueue": name})
            for namespace in namespaces
        ]
    return objects, [*lost_on_export(tree, {}), *_differences(tree, limited)]


def _resource_quota(
    tree: Tree[Department], each: Department, resource: str, is_limited: bool, target: Target
) -> Object:
    quota, promised = each.quota, tree.promised_below(each.name).get(resource, 0)
    minimum, limits = quota.minimum.get(resource, 0), {}
    if not is_limited:  # as its own, so that Kueue does not count it as borrowed
        minimum = 0 if tree.children(each.name) else endless(resource)
    elif each.parent is None:
        minimum = minimum or quota.maximum.get(resource, target.capacity.get(resource) or endless(resource) + promised)
    else:
        if resource in quota.maximum:
            limits["borrowingLimit"] = quota.maximum[resource] - minimum
        if resource in quota.lending_limit:
            limits["lendingLimit"] = quota.lending_limit[resource]
    amounts = {"nominalQuota": max(0, minimum - promised), **limits}
    return {"name": their_name(resource)} | {key: write_amount(resource, amount) for key, amount in amounts.items()}


def _differences(tree: Tree[Department], limited: set[str]) -> list[str]:
    warnings = []
    if tree.guaranteed and (capped := sorted(limited - tree.guaranteed)):
        names = " and ".join(map(label, capped))
        warnings.append(f"Kueue counts all use of {names} as borrowed, and reclaims for no job that asks for it.")
    quota = tree.root.quota
    if any(quota.maximum.get(name, amount) > amount for name, amount in quota.minimum.items()):
        warnings.append("The root's maximum is above its guarantee. Kueue gets the guarantee.")
    return warnings


def _object_names(tree: Tree[Department]) -> dict[str, str]:
    """Lower case, and short enough for the label that names a LocalQueue."""
    names: dict[str, str] = {}
    taken = set()
    for position, each in enumerate(tree):
        name = re.sub(r"[^a-z0-9]+", "-", each.name.lower()).strip("-")
        names[each.name] = f"{name[:56]}-{position}" if name in taken else name
        taken.add(names[each.name])
    return names


def _object(kind: str, metadata: Object, **body: Any) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, **body}
