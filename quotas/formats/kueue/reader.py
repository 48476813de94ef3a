"""From Kueue's objects to departments. A cohort's own nominal quota is added to that of everything in it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from jobdeck.errors import InputError
from portal.text.accelerators import KNOWN_LABELS
from portal.text.quantities import parse_quantity
from portal.text.yaml import Document
from quotas.engine.resources import CPU, GPU, MEMORY, PODS, is_subtotal, label, total, typed_gpus
from quotas.engine.tree import QueueingStrategy, Quota, Tree
from quotas.formats.amounts import endless, our_name, read_amount
from quotas.formats.kueue.objects import (
    NAME_ANNOTATION,
    ROOT_ANNOTATION,
    SHARED_ANNOTATION,
    Flavor,
    Objects,
    QuotaObject,
    sort_out,
)
from quotas.formats.kueue.writer import weight_of
from quotas.formats.proposal import Proposal, Target, require_few, some_of
from quotas.spec.departments import DEFAULT_QUEUE, DepartmentSpec, TreeSpec, root_of
from quotas.spec.rules import FACTORS, MAX_DEPTH


@dataclass
class _Amounts:
    """A Cohort's or a ClusterQueue's own, summed over its flavors. A limit that one flavor lacks is no limit."""

    nominal: Counter[str] = field(default_factory=Counter)
    borrowing: dict[str, int] = field(default_factory=dict)
    lending: dict[str, int] = field(default_factory=dict)


_Own = dict[str, tuple[QuotaObject, _Amounts]]  # by department


def read(documents: list[Document], current: TreeSpec, target: Target) -> Proposal:
    objects = sort_out(documents)
    renamed = _rename_cohorts(objects, current)
    proposal = read_tree(objects, current, [MEMORY, GPU, *target.resources], may_replace_root=True)
    proposal.warnings[:0] = renamed
    _read_namespaces(objects, proposal)
    if proposal.is_whole:
        proposal.end_whole_tree()
    else:
        loners = [
            given.department for given, _ in objects.with_quota if not given.spec.parent and given.spec.resourceGroups
        ]
        for name in loners:
            proposal.warnings.append(f"{name} is in no cohort and so cannot borrow: its maximum is its guarantee.")
    proposal.warnings += _lost(objects)
    return proposal


def _rename_cohorts(objects: Objects, current: TreeSpec) -> list[str]:
    """Kueue lets a cohort have the name of a queue. Here that would make the queue a parent, which takes no jobs."""
    queues = {given.department.lower() for given, _ in objects.with_quota if given.kind == "ClusterQueue"}
    queues |= {DEFAULT_QUEUE} & {name for name, each in current.items() if each.parent} - _divided(current)
    cohorts = [given for given, _ in objects.with_quota if given.kind == "Cohort"]
    named = {given.metadata.name for given in cohorts if NAME_ANNOTATION in given.metadata.annotations}
    used = {given.metadata.name for given in cohorts} | {given.spec.parent for given, _ in objects.with_quota}
    names = {name: f"{name[:56]}-cohort" for name in sorted(used - named) if name.lower() in queues}
    for name, new in names.items():
        if new in used or new.lower() in queues:
            raise InputError(f"Cohort {name} has the name of a queue, and {new} is taken too. Rename it.")
    for given in cohorts:
        given.metadata.name = names.get(given.metadata.name, given.metadata.name)
    for given, _ in objects.with_quota:
        given.spec.parentName = names.get(given.spec.parent, given.spec.parent)
    return [f"Cohort {name} has the name of a queue, so it becomes department {new}." for name, new in names.items()]


def _divided(tree_spec: TreeSpec) -> set[str | None]:
    return {each.parent for each in tree_spec.values() if not each.person}


def read_tree(
    objects: Objects, current: TreeSpec, resources: Collection[str] = (), *, may_replace_root: bool
) -> Proposal:
    """One cohort that holds all the rest is a whole tree. Anything else is added to the current one.

    A queue that does not list one of `resources` gets none of it, even if no other queue lists it either.
    """
    proposal = Proposal(dict(current))
    tops = [(given, line) for given, line in objects.with_quota if not given.spec.parent]
    cohorts = {given.metadata.name: given.department for given, _ in objects.with_quota if given.kind == "Cohort"}
    is_closed = all(not given.spec.parent or given.spec.parent in cohorts for given, _ in objects.with_quota)
    has_queues = len(cohorts) < len(objects.with_quota)
    is_tree = len(tops) == 1 and tops[0][0].kind == "Cohort" and is_closed
    if may_replace_root and is_tree and (has_queues or ROOT_ANNOTATION in tops[0][0].metadata.annotations):
        proposal.begin_whole_tree(tops[0][0].department, tops[0][1])

    root, own = root_of(proposal.tree_spec).name, {}
    for given, line in objects.with_quota:
        spec = given.spec
        existing = proposal.find(given.department)
        parent = existing.parent if existing and not proposal.is_whole else None if proposal.is_whole else root
        if spec.parent:
            parent = proposal.find_or_add(cohorts.get(spec.parent, spec.parent)).name
        settings: dict[str, object] = {"parent": parent, "priority_factor": _factor(given, proposal.warnings)}
        if given.kind == "ClusterQueue":
            order = QueueingStrategy.STRICT if spec.queueingStrategy == "StrictFIFO" else QueueingStrategy.BEST_EFFORT
            settings |= {"order": order, "is_paused": spec.stopPolicy != "None"}
        name = proposal.put(given.department, line, **settings).name
        own[name] = given, _own_amounts(given, objects.flavors)

    listed = {name for _, amounts in own.values() for name in amounts.nominal}
    require_few(listed)
    _check_places(proposal, [name for name, (given, _) in own.items() if given.kind == "ClusterQueue"])
    # Kueue counts pods only where they are listed, and a job need not name its type of GPU.
    asked_for = {name for name in (CPU, *resources, *listed) if name != PODS and not is_subtotal(name)}
    tree = Tree(proposal.tree_spec.values())
    _set_quotas(proposal, tree, own, Tree(current.values()), asked_for)
    _deny_the_unlisted(proposal, tree, own, asked_for)
    return proposal


def _factor(given: QuotaObject, warnings: list[str]) -> float:
    weight = parse_quantity(given.spec.fairSharing.weight)
    exact = float(1 / weight) if weight else float("inf")
    if not FACTORS[0] <= exact <= FACTORS[1]:
        nearest = min(FACTORS[1], max(FACTORS[0], exact))
        warnings.append(f"{given.department}: a weight of {weight:f} gets the nearest priority factor, {nearest:,}.")
        return nearest
    short = (float(f"{exact:.{digits}g}") for digits in range(1, 9))  # 0.333333333 was written for 3
    return next((each for each in short if weight_of(each) == weight), round(exact, 6))


def _check_places(proposal: Proposal, queues: list[str]) -> None:
    """Before a `Tree` is made, whose size is the square of its depth."""
    for name, line in proposal.lines.items():
        above = [name]
        while parent := proposal.tree_spec[above[-1]].parent:
            if parent in above:
                raise InputError(f"The cohorts above {name} form a cycle.", line=line)
            if len(above) == MAX_DEPTH:
                raise InputError(f"{name} is deeper than the limit of {MAX_DEPTH} levels.", line=line)
            above.append(parent)
    divided = set() if proposal.is_whole else _divided(proposal.tree_spec)
    for name in queues:
        if name in divided or not proposal.tree_spec[name].parent:
            message = f"ClusterQueue {name} has the name of a department that holds others. Rename it."
            raise InputError(message, line=proposal.lines[name])


def _set_quotas(
    proposal: Proposal, tree: Tree[DepartmentSpec], own: _Own, before: Tree[DepartmentSpec], asked_for: set[str]
) -> None:
    tree_spec = proposal.tree_spec
    affected = {each.name for name in own for each in tree.path(name) if each.parent or each.name in own}
    sums: dict[str, dict[str, int]] = {}
    boundless: defaultdict[str | None, set[str]] = defaultdict(set)
    for name, parent in [(each.name, each.parent) for each in tree.upward if each.name in affected]:
        children = [each for each in tree.children(name) if each.name in affected or not proposal.is_whole]
        below = total(sums.get(each.name, each.quota.minimum) for each in children)
        if name in own:
            given, amounts = own[name]
            is_top = not given.spec.parent
        else:
            amounts = _unchanged_amounts(before, name) if name in before else _Amounts()
            is_top = name not in before or (parent == tree.root.name and not before.children(name))
        boundless[name] |= {key for key, amount in amounts.nominal.items() if amount >= endless(key)}
        boundless[parent] |= boundless[name]
        sums[name] = total([{key: each for key, each in amounts.nominal.items() if each < endless(key)}, below])
        finite = {key: amount for key, amount in sums[name].items() if key not in boundless[name]}
        if is_top and parent:  # it borrows nothing, not even of a resource that a later file brings into it
            finite = dict.fromkeys(asked_for - boundless[name], 0) | finite
        borrowing = dict.fromkeys(finite, 0) if is_top else {}
        if name not in own or not is_top:
            borrowing |= {key: extra for key, extra in amounts.borrowing.items() if extra < endless(key)}
        maximum = {key: finite[key] + extra for key, extra in borrowing.items() if key in finite}
        lending = {key: min(most, finite[key]) for key, most in amounts.lending.items() if key in finite}
        lending = {} if name in own and is_top else lending
        tree_spec[name] = replace(tree_spec[name], quota=Quota(sums[name] if parent else finite, maximum, lending))
        proposal.check_memory(name, tree_spec[name].quota)


def _deny_the_unlisted(proposal: Proposal, tree: Tree[DepartmentSpec], own: _Own, asked_for: set[str]) -> None:
    """A ClusterQueue can use only what it lists."""
    tree_spec, denied = proposal.tree_spec, defaultdict(list)
    for name, (given, amounts) in own.items():
        if given.kind == "ClusterQueue":
            top = [each.name for each in tree.path(name) if each.parent or each.name in own][-1]
            unlisted = sorted({*asked_for, *tree_spec[top].quota.minimum} - {PODS, *amounts.nominal})
            quota = tree_spec[name].quota
            maximum = {**quota.maximum, **dict.fromkeys(unlisted, 0)}
            tree_spec[name] = replace(tree_spec[name], quota=replace(quota, maximum=maximum))
            for resource in asked_for.intersection(unlisted) if amounts.nominal else ():
                denied[resource].append(name)
    proposal.warnings += [
        f"{label(resource)} is not listed for {some_of(names)}. As in Kueue, no job there may ask for it."
        for resource, names in sorted(denied.items())
    ]


def _unchanged_amounts(before: Tree[DepartmentSpec], name: str) -> _Amounts:
    """Of a department that the file only refers to: it grows and shrinks with what is in it."""
    quota, promised = before[name].quota, before.promised_below(name)
    names = {*quota.minimum, *quota.maximum}
    return _Amounts(
        Counter({key: max(0, quota.minimum.get(key, 0) - promised.get(key, 0)) for key in names}),
        {key: most - quota.minimum.get(key, 0) for key, most in quota.maximum.items()},
        dict(quota.lending_limit),
    )


def _own_amounts(given: QuotaObject, flavors: dict[str, Flavor]) -> _Amounts:
    entries = defaultdict(list)
    for flavor in (flavor for group in given.spec.resourceGroups for flavor in group.flavors):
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
    queues = {given.metadata.name: given for given, _ in objects.with_quota if given.kind == "ClusterQueue"}
    wanted: dict[str, list[str]] = {}
    for given in queues.values():
        department = proposal.find(given.department)
        assert department
        kept = [] if proposal.is_whole else department.namespaces
        wanted[department.name] = [*kept, *given.spec.namespaceSelector.namespaces]
    for local in objects.local_queues:
        name, target = local.metadata.name, local.spec.clusterQueue
        department = proposal.find(queues[target].department if target in queues else target)
        if department is None:
            proposal.warnings.append(f"LocalQueue {name} is left out: there is no ClusterQueue or queue {target}.")
        elif local.metadata.namespace is None:
            proposal.warnings.append(f"LocalQueue {name} is left out: it names no namespace.")
        else:
            wanted.setdefault(department.name, list(department.namespaces)).append(local.metadata.namespace)
    for given in queues.values():
        department, shared = proposal.find(given.department), given.metadata.annotations.get(SHARED_ANNOTATION)
        assert department
        wanted[department.name] = [namespace for namespace in wanted[department.name] if namespace != shared]
    holders = Counter(namespace for namespaces in wanted.values() for namespace in set(namespaces))
    for namespace in [namespace for namespace, count in holders.items() if count > 1]:
        proposal.warnings.append(f"Several queues use namespace {namespace}, so none of them gets it as its own.")
    for name, namespaces in wanted.items():
        proposal.tree_spec[name] = proposal.tree_spec[name].with_namespaces([n for n in namespaces if holders[n] == 1])


def _lost(objects: Objects) -> Iterator[str]:
    for given, _ in objects.with_quota:
        name, spec = given.department, given.spec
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
        if given.kind == "ClusterQueue" and not listed:
            yield f"{name} has no quota, so it can run nothing."
        elif given.kind == "ClusterQueue" and spec.parent and spec.preemption.reclaimWithinCohort != "Any":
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
