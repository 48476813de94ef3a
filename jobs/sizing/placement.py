"""Which nodes may take a group's pods, and whether the cluster has any."""

from collections.abc import Iterable
from itertools import product

from jobdeck.text.amounts import say_memory
from jobs.sizing.hardware import (
    ARCHITECTURE_LABEL,
    HOSTNAME_LABEL,
    INSTANCE_TYPE_LABEL,
    SPOT_LABELS,
    ClusterHardware,
    Node,
)
from jobs.spec.model import Group
from portal.text.accelerators import GKE_NAMES, canonical, satisfies
from quotas.engine.resources import CPU, GPU, MEMORY
from quotas.spec.pod_profile import NodePool

Term = dict[str, list[str]]  # every label must have one of its values


def accelerator_terms(wanted: str, hardware: ClusterHardware) -> list[Term]:
    """The ways to recognise a node with this accelerator. The operator's own map comes alone."""
    found = [labels for name, labels in hardware.policy.accelerator_labels.items() if satisfies(name, wanted)]
    if found:
        return [{key: [value] for key, value in labels.items()} for labels in found]
    values: Term = {}
    seen = [labels for name, labels in map(hardware.accelerator_of, hardware.nodes) if name and satisfies(name, wanted)]
    if not hardware.is_fixed:
        seen += [
            {INSTANCE_TYPE_LABEL: each.name}
            for each in hardware.catalogue
            if each.gpu and satisfies(each.accelerator, wanted)
        ]
        if gke_name := GKE_NAMES.get(canonical(wanted)):
            seen.append({"cloud.google.com/gke-accelerator": gke_name})
    for labels in seen:
        for key, value in labels.items():
            values[key] = list(dict.fromkeys([*values.get(key, []), value]))
    return [{key: allowed} for key, allowed in values.items()]


def accelerators_of(hardware: ClusterHardware) -> list[str]:
    names = {hardware.accelerator_of(node)[0] for node in hardware.nodes}
    if not hardware.is_fixed:
        names |= {each.accelerator for each in hardware.catalogue} | set(
            map(canonical, hardware.policy.accelerator_labels)
        )
    return sorted(names - {""})


def required_terms(group: Group) -> list[Term]:
    """A node must satisfy one of these. "On demand" is apart, since it is the absence of labels."""
    common: Term = {key: [value] for key, value in group.asked.node_labels.items()}
    if group.placement.instance_types:
        common[INSTANCE_TYPE_LABEL] = group.placement.instance_types
    if group.pod.architecture:
        common[ARCHITECTURE_LABEL] = ["amd64" if group.pod.architecture == "x86_64" else group.pod.architecture]
    spot = [{key: [value]} for key, value in group.placement.spot_labels.items()]
    terms = []
    for market, hardware in product(spot if group.placement.market == "spot" else [{}], group.placement.any_of or [{}]):
        option = hardware | market
        both = {key: [value for value in common[key] if value in option[key]] for key in common.keys() & option.keys()}
        if all(both.values()):
            terms.append(common | option | both)
    return terms


def excluded_labels(group: Group) -> dict[str, str]:
    """A node must have none of these. So on a cluster that does not label its capacity, every node is on demand."""
    return group.placement.spot_labels if group.placement.market == "on_demand" else {}


def tolerations(group: Group | None, devices: Iterable[str], pool: NodePool) -> list[dict[str, str]]:
    """Those of its node pool, and those for the taints of the devices and the spot nodes that the pod asks for."""
    found = [each.model_dump(exclude_none=True) for each in pool.tolerations]
    # Only some clusters add these by themselves, with the admission plugin ExtendedResourceToleration.
    found += [{"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in devices]
    for key, value in SPOT_LABELS.items():
        if group and (group.placement.market in ("spot", "prefer_spot") or group.asked.node_labels.get(key) == value):
            found.append({"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"})
    return [each for position, each in enumerate(found) if each not in found[:position]]


def why_no_node(group: Group, selector: dict[str, str], hardware: ClusterHardware) -> tuple[str, str] | None:
    """The group's key that is to blame, and the reason. None when some node could take its pods, size aside."""
    own = required_terms(group)
    if not own:
        return "instance_type", f"None of its instance types has {group.pod.accelerator}."
    agreeing = [term for term in own if all(value in term.get(key, [value]) for key, value in selector.items())]
    if not agreeing:
        theirs = ", ".join(f"{key} = {value}" for key, value in selector.items() if key in own[0])
        return "node_pool", f"It asks for other nodes than those of its node pool, which have {theirs}."
    terms = [term | {key: [value] for key, value in selector.items()} for term in agreeing]
    if not hardware.is_fixed or any(_takes(node, group, term) for node in hardware.nodes for term in terms):
        return None
    size_key = "instance_type" if group.asked.instance_types else "required_resources"
    for name, count in group.pod.extended.items():
        if all(node.allocatable.get(name, 0) < count for node in hardware.nodes):
            return size_key, f"No node of the cluster has {count} {name}."
    if not any(_has_scratch(node, group) for node in hardware.nodes):
        return "required_resources", f"No node of the cluster has {say_memory(group.pod.scratch)} of scratch disk."
    if group.placement.market == "spot" and not any(map(_is_spot, hardware.nodes)):
        return "market_type", "The cluster has no spot node, by the labels of Karpenter, EKS, GKE and AKS."
    if group.placement.market == "on_demand" and all(map(_is_spot, hardware.nodes)):
        return "market_type", "The cluster has only spot nodes."
    blamed = dict.fromkeys(group.asked.node_labels, "required_labels") | dict.fromkeys(selector, "node_pool")
    for key, allowed in terms[0].items():
        present = sorted({node.labels[key] for node in hardware.nodes if key in node.labels})
        is_one_of_the_spot_labels = key in SPOT_LABELS and key not in blamed
        if key != HOSTNAME_LABEL and not is_one_of_the_spot_labels and not set(allowed) & set(present):
            there = f"They have: {', '.join(present)}." if present else "None has that label."
            return blamed.get(key, size_key), f"No node of the cluster has {key} = {' or '.join(allowed[:5])}. {there}"
    return size_key, "No node of the cluster has the market type, labels and resources that this group needs together."


def has_large_enough_node(group: Group, hardware: ClusterHardware) -> bool:
    nodes = (node for node in hardware.nodes if any(_takes(node, group, term) for term in required_terms(group)))
    need = {CPU: group.pod.cpu, MEMORY: group.pod.memory, GPU: group.pod.gpu}
    return any(all(node.allocatable.get(name, 0) >= amount for name, amount in need.items()) for node in nodes)


def _is_spot(node: Node) -> bool:
    return bool(node.labels.items() & SPOT_LABELS.items())


def _has_scratch(node: Node, group: Group) -> bool:
    return node.scratch is None or node.scratch >= group.pod.scratch


def _takes(node: Node, group: Group, term: Term) -> bool:
    return (
        all(key == HOSTNAME_LABEL or node.labels.get(key) in allowed for key, allowed in term.items())
        and all(node.allocatable.get(name, 0) >= count for name, count in group.pod.extended.items())
        and _has_scratch(node, group)
        and not (group.placement.market == "on_demand" and _is_spot(node))
    )
