"""What a tree spec must obey, and what is only worth a warning."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jobdeck.errors import Problem
from portal.text.names import check_image
from quotas.engine.resources import Resources, label, say
from quotas.engine.tree import Tree
from quotas.spec.departments import DepartmentSpec, TreeSpec

NAME = r"[A-Za-z0-9][-\w.]{0,62}"
MAX_DEPARTMENTS = 10_000
MAX_DEPTH = 30
FACTORS = (0.001, 1_000_000)
MAX_IMAGE_PREFIXES = 20


class Fault(NamedTuple):
    department: str
    field: str  # of `DepartmentSpec` or of its `Quota`
    message: str
    resource: str = ""
    cluster: str = ""

    @property
    def problem(self) -> Problem:
        return Problem(self.message, ".".join(filter(None, [self.field, self.resource])))


def faults(tree_spec: TreeSpec) -> list[Fault]:
    if len(tree_spec) > MAX_DEPARTMENTS:
        return [Fault("", "name", f"The tree has more than the limit of {MAX_DEPARTMENTS:,} departments.")]
    tree = Tree(tree_spec.values())
    found = [*_names(tree_spec), *_structure(tree_spec, tree), *_namespaces(tree), *_quotas(tree), *_grants(tree)]
    everywhere = set(found)
    for cluster in sorted({cluster for each in tree for cluster in each.overrides}):
        found += [
            fault._replace(message=f"On cluster {cluster}: {fault.message}", cluster=cluster)
            for fault in _quotas(tree.on(cluster))
            if fault not in everywhere
        ]
    return found


def new_faults(before: TreeSpec, after: TreeSpec) -> list[Fault]:
    """What was adopted from Kueue may break a rule, and that must not block unrelated changes."""
    found = faults(after)
    known = set(faults(before)) if found else set()
    return [fault for fault in found if fault not in known]


def _names(tree_spec: TreeSpec) -> Iterator[Fault]:
    seen: dict[str, str] = {}
    for name in tree_spec:
        if not re.fullmatch(NAME, name, re.ASCII):
            rule = "use up to 63 letters, digits, hyphens, underscores and dots"
            yield Fault(name, "name", f"“{name}” cannot be a department's name: {rule}.")
        elif seen.setdefault(name.lower(), name) != name:
            yield Fault(name, "name", f"There already is a department named {seen[name.lower()]}.")


def _structure(tree_spec: TreeSpec, tree: Tree[DepartmentSpec]) -> Iterator[Fault]:
    for name, each in tree_spec.items():
        if each.parent is not None and each.parent not in tree_spec:
            yield Fault(name, "parent", f"{name} is inside {each.parent}, and there would be no such department.")
        elif name not in tree:
            if _is_inside_itself(name, tree_spec):
                yield Fault(name, "parent", f"{name} would be inside itself.")
        elif len(tree.path(name)) > MAX_DEPTH:
            yield Fault(name, "parent", f"{name} is deeper than the limit of {MAX_DEPTH} levels.")
        elif each.parent and tree_spec[each.parent].person:
            yield Fault(name, "parent", f"{each.parent} is a personal queue, which cannot be divided.")
        if not FACTORS[0] <= each.priority_factor <= FACTORS[1]:
            yield Fault(name, "priority_factor", f"A priority factor is from {FACTORS[0]} to {FACTORS[1]:,}.")


def _is_inside_itself(name: str, tree_spec: TreeSpec) -> bool:
    seen, above = set(), tree_spec[name].parent
    while above in tree_spec and above not in seen:
        seen.add(above)
        above = tree_spec[above or ""].parent
    return name in seen


def _namespaces(tree: Tree[DepartmentSpec]) -> Iterator[Fault]:
    holders: dict[str, str] = {}
    for each in tree:
        is_divided = any(not child.person for child in tree.children(each.name))
        if each.namespaces and (is_divided or not each.parent) and not each.gives_personal_queues:
            message = f"Only a queue has namespaces. Take {', '.join(each.namespaces)} from {each.name} to divide it."
            yield Fault(each.name, "namespace", message)
        for namespace in each.namespaces:
            if holders.setdefault(namespace, each.name) != each.name:
                message = f"Namespace {namespace} cannot be in both {holders[namespace]} and {each.name}."
                yield Fault(each.name, "namespace", message)


def _grants(tree: Tree[DepartmentSpec]) -> Iterator[Fault]:
    for each in tree:
        if len(each.default_image_prefixes) > MAX_IMAGE_PREFIXES:
            yield Fault(each.name, "default_image_prefixes", f"Give at most {MAX_IMAGE_PREFIXES}.")
        for prefix in each.default_image_prefixes[:MAX_IMAGE_PREFIXES]:
            try:
                check_image(prefix)
            except ValueError:
                message = f"“{prefix}” is not the start of an image's name, such as registry.example.com/team/."
                yield Fault(each.name, "default_image_prefixes", message)


def _quotas(tree: Tree[DepartmentSpec]) -> Iterator[Fault]:
    for each in tree:
        name, quota = each.name, each.quota
        for resource, amount in quota.minimum.items():
            if amount > quota.maximum.get(resource, amount):
                amounts = f"{say(resource, amount)}, more than its maximum of {say(resource, quota.maximum[resource])}"
                yield Fault(name, "minimum", f"{name} is guaranteed {amounts}.", resource)
        for resource, amount in quota.lending_limit.items():
            if not each.parent:
                yield Fault(name, "lending_limit", "The root has nobody to lend to.", resource)
            elif amount > quota.minimum.get(resource, 0):
                message = f"{name} cannot lend {say(resource, amount)}: that is more than it is guaranteed."
                yield Fault(name, "lending_limit", message, resource)
        for resource, promised in tree.promised_below(name).items():
            # The root needs no guarantee of its own: without one it has whatever the clusters have.
            own = quota.minimum.get(resource, 0 if each.parent else quota.maximum.get(resource, promised))
            if promised > own:
                amounts = f"{say(resource, promised)} together, and {name} has {say(resource, own)} to give"
                yield Fault(name, "minimum", f"The departments in {name} are guaranteed {amounts}.", resource)


def warnings(tree: Tree[DepartmentSpec], capacities: Mapping[str, Resources]) -> list[str]:
    """`capacities` has the clusters of fixed size."""
    found = []
    for cluster, capacity in capacities.items():
        there = tree.on(cluster)
        promised = there.promised_below(tree.root.name) | dict(there.root.quota.minimum)
        over = [resource for resource, amount in promised.items() if amount > capacity.get(resource, 0)]
        if over and capacity:
            sums = ", ".join(say(name, promised[name]) for name in over)
            sizes = ", ".join(say(name, capacity.get(name, 0)) for name in over)
            found.append(f"The guarantees come to {sums}, but cluster {cluster} has {sizes}, so not all can be met.")
    for each in tree:
        minimum = each.quota.minimum
        lacking = [name for name in ("cpu", "memory", "pods") if name in tree.guaranteed and not minimum.get(name)]
        if lacking and each.parent and any(minimum.values()):
            names = " or ".join(map(label, lacking))
            found.append(f"{each.name} has no {names} guarantee while others do, so all its jobs count as borrowing.")
    return found
