"""The tree's arithmetic on one cluster: what each department uses, has free, and is still guaranteed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from quotas.engine.resources import Resources, times
from quotas.engine.tree import DepartmentQuota, Quota, Tree

CLUSTER = ""  # the name of the department above the root, whose maximum is the cluster's capacity
_NOTHING: Mapping[str, Resources] = {}


class Bound(NamedTuple):
    """How much of a resource is to be had under one department's limit."""

    free: int  # below zero after a quota was lowered
    department: str
    limit: int
    unlent: int = 0  # idle beside that, but kept back by others' lending limits


Guarantors = list[tuple[str, Resources]]  # departments, lowest first, with what is left of their guarantees


class _Guarantees(NamedTuple):
    unused: dict[str, Resources]
    guarantors: Guarantors


class QuotaUsage:
    """A change replaces the dicts that it touches, so a copy can share the rest."""

    def __init__(self, tree: Tree[DepartmentQuota], capacity: Resources) -> None:
        self.tree = tree
        # What was worked out for each queue. Guarantees are apart for each of the root's children.
        self._bounds: dict[str, list[tuple[str, Bound]]] = {}
        self._branches = {each.name: tree.path(each.name)[-2:][0].name for each in tree}
        self._guarantees: dict[str, dict[str, _Guarantees]] = {name: {} for name in self._branches.values()}
        cluster = DepartmentQuota(CLUSTER, quota=Quota(maximum=capacity))
        self._paths = {each.name: (*tree.path(each.name), cluster) for each in tree}
        self.used = {name: defaultdict[str, int](int) for name in (*self._paths, CLUSTER)}
        # To its parent, what a department keeps from being lent looks the same whether it is idle or in use.
        self.load = {name: defaultdict[str, int](int) for name in self.used}
        for department in tree:
            for name, kept in department.quota.kept.items() if department.parent else ():
                self._load(self.path(department.name)[1:], {name: kept})

    def __copy__(self) -> "QuotaUsage":
        other = object.__new__(QuotaUsage)
        other.__dict__ = self.__dict__ | {name: getattr(self, name).copy() for name in ("used", "load", "_guarantees")}
        return other

    def path(self, queue: str) -> tuple[DepartmentQuota, ...]:
        return self._paths[queue]

    def add(self, queue: str, amounts: Resources) -> None:
        path, self._bounds, self._guarantees[self._branches[queue]] = self._paths[queue], {}, {}
        for department in path:
            used = self.used[department.name] = self.used[department.name].copy()
            for name, amount in amounts.items():
                used[name] += amount
        self._load(path, dict(amounts))

    def remove(self, queue: str, amounts: Resources) -> None:
        self.add(queue, times(amounts, -1))

    def _load(self, path: tuple[DepartmentQuota, ...], changes: dict[str, int]) -> None:
        for department in path:
            load = self.load[department.name] = self.load[department.name].copy()
            for name, change in changes.items():
                load[name] += change
            for name, kept in department.quota.kept.items():
                changes[name] = max(load[name], kept) - max(load[name] - changes.get(name, 0), kept)

    def bounds(self, queue: str) -> list[tuple[str, Bound]]:
        """Every limit between the queue and the cluster, with its resource, lowest first."""
        if queue not in self._bounds:
            bounds = self._bounds[queue] = []
            for department, own in self._with_kept(queue):
                used, load = self.used[department.name], self.load[department.name]
                for name, limit in department.quota.maximum.items():
                    free = limit - used[name]
                    if load[name] != used[name]:
                        free = min(free, max(0, limit - load[name]) + own.get(name, 0))
                    bounds.append((name, Bound(free, department.name, limit, limit - used[name] - free)))
        return self._bounds[queue]

    def free(self, queue: str, reserved: Mapping[str, Resources] = _NOTHING) -> dict[str, Bound]:
        """The tightest bound of each resource that has one. `reserved` is by department."""
        tightest: dict[str, Bound] = {}
        for name, bound in self.bounds(queue):
            if bound.department in reserved and (amount := reserved[bound.department].get(name)):
                bound = Bound(bound.free - amount, *bound[1:])
            if name not in tightest or bound.free < tightest[name].free:
                tightest[name] = bound
        return tightest

    def unused_guarantees(self, queue: str, reserved: Mapping[str, Resources]) -> dict[str, Resources]:
        """For the queue and each department above it, how much more the queue may take before that one borrows."""
        unused = self._guarantees_of(queue).unused
        if not reserved:
            return unused
        return {
            department: {name: amount - reserved[department].get(name, 0) for name, amount in left.items()}
            if department in reserved
            else left
            for department, left in unused.items()
        }

    def guarantors(self, queue: str, reserved: Mapping[str, Resources]) -> Guarantors:
        """Those of `unused_guarantees` that have anything left."""
        unused, guarantors = self._guarantees_of(queue)
        is_reserved = reserved and not reserved.keys().isdisjoint(unused)
        return _with_some_left(self.unused_guarantees(queue, reserved)) if is_reserved else guarantors

    def _guarantees_of(self, queue: str) -> _Guarantees:
        known = self._guarantees[self._branches[queue]]
        if queue not in known:
            unused: dict[str, Resources] = {
                department.name: {
                    name: own.get(name, 0) - self.above_guarantee(department, name) for name in self.tree.guaranteed
                }
                for department, own in self._with_kept(queue)
                if department.parent
            }
            known[queue] = _Guarantees(unused, _with_some_left(unused))
        return known[queue]

    def _with_kept(self, queue: str) -> Iterator[tuple[DepartmentQuota, Resources]]:
        """Its path. With each department comes the part of its load that is really idle, and kept for this queue."""
        own: dict[str, int] = {}
        for department in self._paths[queue]:
            yield department, own
            for name, kept in department.quota.kept.items():
                own[name] = own.get(name, 0) + max(0, kept - self.load[department.name][name])

    def borrows(self, queue: str) -> bool:
        # Jobs from before a queue was divided have no guarantee of their own.
        above = (self.above_guarantee(self.tree[queue], name) > 0 for name in self.tree.guaranteed)
        return any(above) or bool(self.tree.children(queue))

    def above_guarantee(self, department: DepartmentQuota, resource: str) -> int:
        """Below zero while some of the guarantee is unused."""
        return self.load[department.name][resource] - department.quota.minimum.get(resource, 0)


def _with_some_left(unused: Mapping[str, Resources]) -> Guarantors:
    return [(department, left) for department, left in unused.items() if left and max(left.values()) > 0]


def exceeds(demand: Resources, bounds: Mapping[str, Bound]) -> list[str]:
    return [name for name, amount in demand.items() if amount and name in bounds and amount > bounds[name].free]


def lowest_guarantor(demand: Resources, unused_guarantees: Iterable[tuple[str, Resources]]) -> str | None:
    """The first of these departments whose guarantee has room for the demand."""
    for department, left in unused_guarantees:
        is_covered = False
        for name, amount in left.items():
            if wanted := demand.get(name):
                is_covered = wanted <= amount
                if not is_covered:
                    break
        if is_covered:
            return department
    return None
