"""Which nodes may take a group's pods, and whether the cluster has any."""

from jobs.sizing.site import ARCHITECTURE_LABEL, CAPACITY_TYPE_LABEL, HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, Node, Site
from jobs.spec.model import Group
from portal.text.accelerators import GKE_NAMES, canonical, satisfies
from portal.text.quantities import say_memory

Term = dict[str, list[str]]  # every label must have one of its values


def accelerator_terms(wanted: str, site: Site) -> list[Term]:
    """The ways to recognise a node with this accelerator. The operator's own map comes alone."""
    found = [labels for name, labels in site.policy.accelerator_labels.items() if satisfies(name, wanted)]
    if found:
        return [{key: [value] for key, value in labels.items()} for labels in found]
    values: Term = {}
    seen = [labels for name, labels in map(site.accelerator_of, site.nodes) if name and satisfies(name, wanted)]
    if not site.is_fixed:
        seen += [
            {INSTANCE_TYPE_LABEL: each.name}
            for each in site.catalogue
            if each.gpu and satisfies(each.accelerator, wanted)
        ]
        if gke_name := GKE_NAMES.get(canonical(wanted)):
            seen.append({"cloud.google.com/gke-accelerator": gke_name})
    for labels in seen:
        for key, value in labels.items():
            values[key] = list(dict.fromkeys([*values.get(key, []), value]))
    return [{key: allowed} for key, allowed in values.items()]


def accelerators_of(site: Site) -> list[str]:
    names = {site.accelerator_of(node)[0] for node in site.nodes}
    if not site.is_fixed:
        names |= {each.accelerator for each in site.catalogue} | set(map(canonical, site.policy.accelerator_labels))
    return sorted(names - {""})


def required_terms(group: Group) -> list[Term]:
    """A node must satisfy one of these. The market is apart, since "on demand" is the absence of a label."""
    common: Term = {key: [value] for key, value in group.asked.node_labels.items()}
    if group.placement.instance_types:
        common[INSTANCE_TYPE_LABEL] = group.placement.instance_types
    if group.pod.architecture:
        common[ARCHITECTURE_LABEL] = ["amd64" if group.pod.architecture == "x86_64" else group.pod.architecture]
    if group.placement.market == "spot":
        common[CAPACITY_TYPE_LABEL] = ["spot"]
    terms = []
    for option in group.placement.any_of or [{}]:
        both = {key: [value for value in common[key] if value in option[key]] for key in common.keys() & option.keys()}
        if all(both.values()):
            terms.append(common | option | both)
    return terms


def why_no_node(group: Group, selector: dict[str, str], site: Site) -> tuple[str, str] | None:
    """The group's key that is to blame, and the reason. None when some node could take its pods, size aside."""
    own = required_terms(group)
    if not own:
        return "instance_type", f"None of its instance types has {group.pod.accelerator}."
    agreeing = [term for term in own if all(value in term.get(key, [value]) for key, value in selector.items())]
    if not agreeing:
        theirs = ", ".join(f"{key} = {value}" for key, value in selector.items() if key in own[0])
        return "node_pool", f"It asks for other nodes than those of its node pool, which have {theirs}."
    terms = [term | {key: [value] for key, value in selector.items()} for term in agreeing]
    if not site.is_fixed or any(_takes(node, group, term) for node in site.nodes for term in terms):
        return None
    size_key = "instance_type" if group.asked.instance_types else "required_resources"
    for name, count in group.pod.extended.items():
        if all(node.allocatable.get(name, 0) < count for node in site.nodes):
            return size_key, f"No node of the cluster has {count} {name}."
    if not any(_has_scratch(node, group) for node in site.nodes):
        return "required_resources", f"No node of the cluster has {say_memory(group.pod.scratch)} of scratch disk."
    blamed = dict.fromkeys(group.asked.node_labels, "required_labels") | dict.fromkeys(selector, "node_pool")
    for key, allowed in terms[0].items():
        present = sorted({node.labels[key] for node in site.nodes if key in node.labels})
        if key != HOSTNAME_LABEL and not set(allowed) & set(present):
            there = f"They have: {', '.join(present)}." if present else "None has that label."
            culprit = blamed.get(key, "market_type" if key == CAPACITY_TYPE_LABEL else size_key)
            return culprit, f"No node of the cluster has {key} = {' or '.join(allowed[:5])}. {there}"
    return size_key, "No node of the cluster has the market type, labels and resources that this group needs together."


def _has_scratch(node: Node, group: Group) -> bool:
    return node.scratch is None or node.scratch >= group.pod.scratch


def _takes(node: Node, group: Group, term: Term) -> bool:
    return (
        all(key == HOSTNAME_LABEL or node.labels.get(key) in allowed for key, allowed in term.items())
        and all(node.allocatable.get(name, 0) >= count for name, count in group.pod.extended.items())
        and _has_scratch(node, group)
        and not (group.placement.market == "on_demand" and node.labels.get(CAPACITY_TYPE_LABEL) == "spot")
    )
