"""The tree of departments, as admission needs it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Generic, TypeVar

from quotas.engine.resources import Resources, total

RESERVE_AFTER_S = 10 * 60


class QueueingStrategy(StrEnum):
    BEST_EFFORT = "best_effort"  # smaller jobs may pass one that does not fit
    STRICT = "strict"


@dataclass(frozen=True)
class Quota:
    """A resource that is not named has no guarantee, no maximum, and is lent without limit."""

    minimum: Resources = field(default_factory=dict)
    maximum: Resources = field(default_factory=dict)
    lending_limit: Resources = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A guarantee of 0 is the same as none, so that two quotas that mean the same are equal.
        object.__setattr__(self, "minimum", {name: amount for name, amount in self.minimum.items() if amount})

    @cached_property
    def kept(self) -> Resources:
        """The part of the guarantee that is not lent even when idle."""
        return {name: max(0, self.minimum.get(name, 0) - most) for name, most in self.lending_limit.items()}


@dataclass(frozen=True)
class DepartmentQuota:
    name: str
    parent: str | None = None
    quota: Quota = Quota()
    overrides: Mapping[str, Quota] = field(default_factory=dict)  # by cluster; each replaces `quota` there
    priority_factor: float = 1  # among its siblings its fair share is 1 / this
    order: QueueingStrategy = QueueingStrategy.BEST_EFFORT
    reserve_after_s: int = RESERVE_AFTER_S
    is_paused: bool = False  # this and `max_priority` hold for everything below it too
    max_priority: int | None = None


def _by_name(department: DepartmentQuota) -> str:
    return department.name.lower()


AnyDepartment = TypeVar("AnyDepartment", bound=DepartmentQuota, covariant=True)


class Tree(Generic[AnyDepartment]):
    """Iterates from the root, each department before its children and those by name. Any cut off are left out."""

    def __init__(self, departments: Iterable[AnyDepartment]) -> None:
        self._children: dict[str | None, list[AnyDepartment]] = {}
        for department in sorted(departments, key=_by_name):
            self._children.setdefault(department.parent, []).append(department)
        [self.root] = self._children[None]
        self._paths: dict[str, tuple[AnyDepartment, ...]] = {}
        pending = [self.root]
        while pending:
            department = pending.pop()
            self._paths[department.name] = (department, *(self._paths[department.parent] if department.parent else ()))
            pending += reversed(self.children(department.name))

    def __iter__(self) -> Iterator[AnyDepartment]:
        return (path[0] for path in self._paths.values())

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def __getitem__(self, name: str) -> AnyDepartment:
        return self._paths[name][0]

    def children(self, name: str) -> list[AnyDepartment]:
        return self._children.get(name, [])

    def path(self, name: str) -> tuple[AnyDepartment, ...]:
        """The department, then its ancestors up to the root."""
        return self._paths[name]

    def is_within(self, name: str, ancestor: str) -> bool:
        return any(department.name == ancestor for department in self._paths[name])

    def on(self, cluster: str) -> "Tree[AnyDepartment]":
        """With the quotas that hold on that cluster."""
        if not any(cluster in department.overrides for department in self):
            return self
        return Tree(
            replace(department, quota=department.overrides.get(cluster, department.quota)) for department in self
        )

    def priority_cap(self, name: str) -> int | None:
        return min(
            (department.max_priority for department in self.path(name) if department.max_priority is not None),
            default=None,
        )

    def promised_below(self, name: str) -> dict[str, int]:
        return total(child.quota.minimum for child in self.children(name))

    @cached_property
    def guaranteed(self) -> frozenset[str]:
        """The resources that can be borrowed. Any other is only capped."""
        minima = (department.quota.minimum for department in self if department.parent)
        return frozenset(name for minimum in minima for name, amount in minimum.items() if amount)

    @cached_property
    def upward(self) -> list[AnyDepartment]:
        """Each department after its children."""
        return list(self)[::-1]

    @cached_property
    def heights(self) -> dict[str, int]:
        """How far each department is from its farthest queue."""
        heights: dict[str, int] = {}
        for department in self.upward:
            heights[department.name] = max(
                (heights[child.name] + 1 for child in self.children(department.name)), default=0
            )
        return heights
