"""The tree's arithmetic on one cluster: what each department uses, has free, and is still guaranteed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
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


_Limits = tuple[list[tuple[str, Bound]], dict[str, dict[str, int]]]


class QuotaUsage:
    def __init__(self, tree: Tree[DepartmentQuota], capacity: Resources) -> None:
        self.tree = tree
        self._limits_by_queue: dict[str, _Limits] = {}  # by queue, until something is added
        self._cluster = DepartmentQuota(CLUSTER, quota=Quota(maximum=capacity))
        self.used: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        # To its parent, what a department keeps from being lent looks the same whether it is idle or in use.
        self.load: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for department in tree:
            for name, kept in department.quota.kept.items() if department.parent else ():
                self._load(self.path(department.name)[1:], {name: kept})

    def path(self, queue: str) -> tuple[DepartmentQuota, ...]:
        return (*self.tree.path(queue), self._cluster)

    def add(self, queue: str, amounts: Resources) -> None:
        path, self._limits_by_queue = self.path(queue), {}
        for department in path:
            used = self.used[department.name]
            for name, amount in amounts.items():
                used[name] += amount
        self._load(path, dict(amounts))

    def remove(self, queue: str, amounts: Resources) -> None:
        self.add(queue, times(amounts, -1))

    def _load(self, path: tuple[DepartmentQuota, ...], changes: dict[str, int]) -> None:
        for department in path:
            load = self.load[department.name]
            for name, change in changes.items():
                load[name] += change
            for name, kept in department.quota.kept.items():
                changes[name] = max(load[name], kept) - max(load[name] - changes.get(name, 0), kept)

    def bounds(self, queue: str) -> list[tuple[str, Bound]]:
        """Every limit between the queue and the cluster, with its resource, lowest first."""
        return self._limits(queue)[0]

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
        return {
            department: {name: left - reserved[department].get(name, 0) for name, left in unused.items()}
            if department in reserved
            else unused
            for department, unused in self._limits(queue)[1].items()
        }

    def _limits(self, queue: str) -> _Limits:
        if queue not in self._limits_by_queue:
            bounds, unused = [], {}
            own: dict[str, int] = {}  # the part of a department's load that is really idle, and kept for this queue
            for department in self.path(queue):
                quota, used, load = department.quota, self.used[department.name], self.load[department.name]
                for name, limit in quota.maximum.items():
                    free = limit - used[name]
                    if load[name] != used[name]:
                        free = min(free, max(0, limit - load[name]) + own.get(name, 0))
                    bounds.append((name, Bound(free, department.name, limit, limit - used[name] - free)))
                if department.parent:
                    names = self.tree.guaranteed
                    unused[department.name] = {
                        name: quota.minimum.get(name, 0) - load[name] + own.get(name, 0) for name in names
                    }
                for name, kept in quota.kept.items():
                    own[name] = own.get(name, 0) + max(0, kept - load[name])
            self._limits_by_queue[queue] = bounds, unused
        return self._limits_by_queue[queue]

    def above_guarantee(self, department: DepartmentQuota, resource: str) -> int:
        """Below zero while some of the guarantee is unused."""
        return self.load[department.name][resource] - department.quota.minimum.get(resource, 0)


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
