"""From Kueue's objects to departments. A cohort's own nominal quota is added to that of everything in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from portal.text.accelerators import KNOWN_LABELS
from portal.text.problems import InputError, Problem
from portal.text.quantities import parse_quantity
from portal.text.yaml import Document
from quotas.engine.resources import CPU, GPU, total, typed_gpus
from quotas.engine.tree import Order, Quota, Tree
from quotas.formats.amounts import endless, our_name, read_amount
from quotas.formats.kueue.objects import Flavor, Objects, QuotaNode, sort_out
from quotas.formats.proposal import Proposal
from quotas.outline.departments import Department, Outline, find, root_of
from quotas.outline.rules import FACTORS


@dataclass
class _Amounts:
    """A node's own, summed over its flavors. A limit that one flavor lacks is no limit."""

    nominal: Counter[str] = field(default_factory=Counter)
    borrowing: dict[str, int] = field(default_factory=dict)
    lending: dict[str, int] = field(default_factory=dict)


def read(documents: list[Document], current: Outline) -> Proposal:
    objects = sort_out(documents)
    proposal = read_tree(objects, current, may_replace_root=True)
    _read_namespaces(objects, proposal)
    if proposal.is_whole:
        proposal.end_whole_tree()
    else:
        loners = [node.department for node, _ in objects.nodes if not node.spec.parent and node.spec.resourceGroups]
        for name in loners:
            proposal.warnings.append(f"{name} is in no cohort and so cannot borrow: its maximum is its guarantee.")
    proposal.warnings += _lost(objects)
    return proposal


def read_tree(objects: Objects, current: Outline, *, may_replace_root: bool) -> Proposal:
    """One cohort that holds all the rest is a whole tree. Anything else is added to the current one."""
    proposal = Proposal(dict(current))
    tops = [(node, line) for node, line in objects.nodes if not node.spec.parent]
    cohorts = {node.metadata.name: node.department for node, _ in objects.nodes if node.kind == "Cohort"}
    has_queues = len(cohorts) < len(objects.nodes)
    is_closed = all(node.spec.parent in ("", *cohorts) for node, _ in objects.nodes)
    if may_replace_root and len(tops) == 1 and tops[0][0].kind == "Cohort" and has_queues and is_closed:
        proposal.begin_whole_tree(tops[0][0].department, tops[0][1])

    root, own = root_of(proposal.outline).name, {}
    for node, line in objects.nodes:
        spec = node.spec
        existing = find(proposal.outline, node.department)
        parent = existing.parent if existing and not proposal.is_whole else None if proposal.is_whole else root
        if spec.parent:
            wanted = cohorts.get(spec.parent, spec.parent)
            parent = (
                find(proposal.outline, wanted) or proposal.outline.setdefault(wanted, Department(wanted, root))
            ).name
        weight = float(parse_quantity(spec.fairSharing.weight))
        factor = min(FACTORS[1], max(FACTORS[0], round(1 / weight, 6) if weight else FACTORS[1]))
        settings: dict[str, object] = {"parent": parent, "priority_factor": factor}
        if node.kind == "ClusterQueue":
            order = Order.STRICT if spec.queueingStrategy == "StrictFIFO" else Order.BEST_EFFORT
            settings |= {"order": order, "is_paused": spec.stopPolicy != "None"}
        name = proposal.put(node.department, line, **settings).name
        own[name] = node, _own_amounts(node, objects.flavors)

    tree = Tree(proposal.outline.values())
    for name, line in proposal.lines.items():
        if name not in tree:
            raise InputError(Problem(f"The cohorts above {name} form a cycle.", line=line))
    _set_quotas(proposal, tree, own, Tree(current.values()))
    return proposal


def _set_quotas(
    proposal: Proposal, tree: Tree[Department], own: dict[str, tuple[QuotaNode, _Amounts]], before: Tree[Department]
) -> None:
    outline = proposal.outline
    affected = {node.name for name in own for node in tree.path(name) if node.parent or node.name in own}
    sums: dict[str, dict[str, int]] = {}
    for name in [each.name for each in reversed(list(tree)) if each.name in affected]:
        children = [each for each in tree.children(name) if each.name in affected or not proposal.is_whole]
        below = total(sums.get(each.name, each.quota.minimum) for each in children)
        if name in own:
            node, amounts = own[name]
            is_top = not node.spec.parent
        else:
            amounts, is_top = _unchanged_amounts(before, name) if name in before else _Amounts(), name not in before
        sums[name] = total([amounts.nominal, below])
        finite = {resource: amount for resource, amount in sums[name].items() if amount < endless(resource)}
        borrowing = dict.fromkeys(finite, 0) if is_top else amounts.borrowing
        maximum = {resource: finite[resource] + extra for resource, extra in borrowing.items() if resource in finite}
        lending = {key: min(most, finite[key]) for key, most in amounts.lending.items() if key in finite and not is_top}
        outline[name] = replace(outline[name], quota=Quota(finite, maximum, lending))
        proposal.check_memory(name, outline[name].quota)

    # A ClusterQueue can use only what it lists.
    for name, (node, amounts) in own.items():
        if node.kind == "ClusterQueue":
            top = [each.name for each in tree.path(name) if each.name in sums][-1]
            unlisted = {key: 0 for key in sums[top] or [CPU] if key not in amounts.nominal and key != "pods"}
            quota = outline[name].quota
            outline[name] = replace(outline[name], quota=replace(quota, maximum={**quota.maximum, **unlisted}))


def _unchanged_amounts(before: Tree[Department], name: str) -> _Amounts:
    """Of a department that the file only refers to: it grows and shrinks with what is in it."""
    quota, promised = before[name].quota, before.promised_below(name)
    names = {*quota.minimum, *quota.maximum}
    return _Amounts(
        Counter({key: max(0, quota.minimum.get(key, 0) - promised.get(key, 0)) for key in names}),
        {key: most - quota.minimum.get(key, 0) for key, most in quota.maximum.items()},
        dict(quota.lending_limit),
    )


def _own_amounts(node: QuotaNode, flavors: dict[str, Flavor]) -> _Amounts:
    entries = defaultdict(list)
    for flavor in (flavor for group in node.spec.resourceGroups for flavor in group.flavors):
        labels = flavors[flavor.name].spec.nodeLabels if flavor.name in flavors else {}
        accelerator = next((labels[key] for key in KNOWN_LABELS if key in labels), "")
        for entry in flavor.resources:
            name = our_name(entry.name)
            for resource in [name, *typed_gpus(accelerator, name == GPU)] if name else ():
                entries[resource].append(entry)
    amounts = _Amounts()
    for resource, listed in entries.items():
        amounts.nominal[resource] = sum(read_amount(resource, each.nominalQuota) for each in listed)
        if all(each.borrowingLimit for each in listed):
            amounts.borrowing[resource] = sum(read_amount(resource, each.borrowingLimit) for each in listed)
        if any(each.lendingLimit for each in listed):
            lent = (each.lendingLimit or each.nominalQuota for each in listed)
            amounts.lending[resource] = sum(read_amount(resource, each) for each in lent)
    return amounts


def _read_namespaces(objects: Objects, proposal: Proposal) -> None:
    queues = {node.metadata.name: node for node, _ in objects.nodes if node.kind == "ClusterQueue"}
    wanted: dict[str, list[str]] = {}
    for node in queues.values():
        department = find(proposal.outline, node.department)
        assert department
        kept = [] if proposal.is_whole else department.namespaces
        wanted[department.name] = [*kept, *node.spec.namespaceSelector.namespaces]
    for local in objects.local_queues:
        name, target = local.metadata.name, local.spec.clusterQueue
        department = find(proposal.outline, queues[target].department if target in queues else target)
        if department is None:
            proposal.warnings.append(f"LocalQueue {name} is left out: there is no ClusterQueue or queue {target}.")
        elif local.metadata.namespace is None:
            proposal.warnings.append(f"LocalQueue {name} is left out: it names no namespace.")
        else:
            wanted.setdefault(department.name, list(department.namespaces)).append(local.metadata.namespace)
    holders = Counter(namespace for namespaces in wanted.values() for namespace in set(namespaces))
    for namespace in [namespace for namespace, count in holders.items() if count > 1]:
        proposal.warnings.append(f"Several queues use namespace {namespace}, so none of them gets it as its own.")
    for name, namespaces in wanted.items():
        proposal.outline[name] = proposal.outline[name].with_namespaces([n for n in namespaces if holders[n] == 1])


def _lost(objects: Objects) -> Iterator[str]:
    for node, _ in objects.nodes:
        name, spec = node.department, node.spec
        flavors = [flavor for group in spec.resourceGroups for flavor in group.flavors]
        listed = Counter(entry.name for flavor in flavors for entry in flavor.resources)
        if split := [resource for resource, count in listed.items() if count > 1]:
            yield f"{name}: the flavors of {', '.join(split)} are added up, and jobs are not steered between them."
        lost = [*spec.unknown, *(resource for resource in listed if not our_name(resource))]
        lost += ["withinClusterQueue"] * (spec.preemption.withinClusterQueue != "Never")
        lost += ["borrowWithinCohort"] * (spec.preemption.borrowWithinCohort.get("policy", "Never") != "Never")
        lost += ["the draining of HoldAndDrain"] * (spec.stopPolicy == "HoldAndDrain")
        selector = spec.namespaceSelector
        lost += ["namespaceSelector"] * bool(
            (selector.matchLabels or selector.matchExpressions) and not selector.namespaces
        )
        if lost:
            yield f"{name}: {', '.join(lost)} cannot carry over."
        if node.kind == "ClusterQueue" and not listed:
            yield f"{name} has no quota, so it can run nothing."
        elif node.kind == "ClusterQueue" and spec.parent and spec.preemption.reclaimWithinCohort != "Any":
            yield f"{name}: here it always reclaims, despite reclaimWithinCohort {spec.preemption.reclaimWithinCohort}."
    for local in objects.local_queues:
        if local.spec.unknown:
            yield f"LocalQueue {local.metadata.name}: {', '.join(local.spec.unknown)} cannot carry over."
    for name, flavor in objects.flavors.items():
        if flavor.spec.nodeLabels or flavor.spec.unknown:
            yield f"ResourceFlavor {name}: its nodes do not carry over. A pod profile can have them as a node pool."
    if objects.priority_classes:
        values = ", ".join(f"{name} = {value}" for name, value in objects.priority_classes.items())
        yield f"Priority classes do not carry over: a job gives its priority as a number ({values})."
    for kind in dict.fromkeys(objects.others):
        yield f"{kind} objects are left out."
