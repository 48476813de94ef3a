"""What each department uses, borrows and lends on one cluster. These are sums: no one job is the borrower."""

from collections.abc import Mapping
from dataclasses import dataclass

from quotas.engine.quota_usage import QuotaUsage
from quotas.engine.resources import Resources
from quotas.engine.tree import DepartmentQuota, Tree


@dataclass(frozen=True)
class ResourceStatus:
    resource: str
    used: int
    waiting: int = 0
    guaranteed: int = 0
    maximum: int | None = None
    borrowed: int = 0
    lent: int = 0
    free: int | None = None  # what could start now, under every limit above it too


class QuotaStatus:
    def __init__(
        self,
        tree: Tree[DepartmentQuota],
        capacity: Resources,
        used: Mapping[str, Resources],
        waiting: Mapping[str, Resources],
    ) -> None:
        """`used` and `waiting` are by queue."""
        self._tree, self._capacity = tree, capacity
        self._used, self._waiting = QuotaUsage(tree, capacity), QuotaUsage(tree, capacity)
        for usage, amounts in ((self._used, used), (self._waiting, waiting)):
            for queue in amounts:
                usage.add(queue, amounts[queue])
        self._lent = {resource: self._lending(resource) for resource in tree.guaranteed}

    def of(self, name: str, resources: list[str]) -> list[ResourceStatus]:
        department, free = self._tree[name], self._used.free(name)
        maximum = self._maximum(department)
        return [
            ResourceStatus(
                resource,
                used=self._used.used[name][resource],
                waiting=self._waiting.used[name][resource],
                guaranteed=department.quota.minimum.get(resource, 0),
                maximum=maximum.get(resource),
                borrowed=self._borrowed(department, resource),
                lent=self._lent.get(resource, {}).get(name, 0),
                free=max(0, free[resource].free) if resource in free else None,
            )
            for resource in resources
        ]

    def _maximum(self, department: DepartmentQuota) -> Resources:
        """The root's is also bound by the cluster."""
        maximum = dict(department.quota.maximum)
        for resource, size in self._capacity.items() if department.parent is None else ():
            maximum[resource] = min(size, maximum.get(resource, size))
        return maximum

    def _borrowed(self, department: DepartmentQuota, resource: str) -> int:
        if department.parent is None or resource not in self._tree.guaranteed:
            return 0
        return max(0, self._used.used[department.name][resource] - department.quota.minimum.get(resource, 0))

    def _lending(self, resource: str) -> dict[str, int]:
        """Borrowers first get what is guaranteed to nobody, and then the idle guarantees in proportion."""
        lent: dict[str, int] = {}
        for department in self._tree:
            children = self._tree.children(department.name)
            above = {child.name: self._used.above_guarantee(child, resource) for child in children}
            idle = {name: -amount for name, amount in above.items() if amount < 0}
            with_borrowed = max(department.quota.minimum.get(resource, 0), self._used.load[department.name][resource])
            own = with_borrowed if department.parent else self._maximum(department).get(resource)
            if not idle or own is None:
                continue
            unpromised = max(0, own - sum(child.quota.minimum.get(resource, 0) for child in children))
            drawn = sum(amount for amount in above.values() if amount > 0) + lent.get(department.name, 0) - unpromised
            for name, amount in idle.items():
                lent[name] = min(amount, max(0, drawn) * amount // sum(idle.values()))
        return lent
