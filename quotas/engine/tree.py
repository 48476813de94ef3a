"""The tree of departments, as admission needs it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Generic, TypeVar

from quotas.engine.resources import Resources, total

RESERVE_AFTER_S = 10 * 60


class Order(StrEnum):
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
class Node:
    name: str
    parent: str | None = None
    quota: Quota = Quota()
    overrides: Mapping[str, Quota] = field(default_factory=dict)  # by cluster; each replaces `quota` there
    priority_factor: float = 1  # among its siblings its fair share is 1 / this
    order: Order = Order.BEST_EFFORT
    reserve_after_s: int = RESERVE_AFTER_S
    is_paused: bool = False  # this and `max_priority` hold for everything below it too
    max_priority: int | None = None


def _by_name(node: Node) -> str:
    return node.name.lower()


AnyNode = TypeVar("AnyNode", bound=Node, covariant=True)


class Tree(Generic[AnyNode]):
    """Iterates from the root, each node before its children and those by name. Nodes cut off from it are left out."""

    def __init__(self, nodes: Iterable[AnyNode]) -> None:
        self._children: dict[str | None, list[AnyNode]] = {}
        for node in sorted(nodes, key=_by_name):
            self._children.setdefault(node.parent, []).append(node)
        [self.root] = self._children[None]
        self._paths: dict[str, tuple[AnyNode, ...]] = {}
        pending = [self.root]
        while pending:
            node = pending.pop()
            self._paths[node.name] = (node, *(self._paths[node.parent] if node.parent else ()))
            pending += reversed(self.children(node.name))

    def __iter__(self) -> Iterator[AnyNode]:
        return (path[0] for path in self._paths.values())

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def __getitem__(self, name: str) -> AnyNode:
        return self._paths[name][0]

    def children(self, name: str) -> list[AnyNode]:
        return self._children.get(name, [])

    def path(self, name: str) -> tuple[AnyNode, ...]:
        """The node, then its ancestors up to the root."""
        return self._paths[name]

    def is_within(self, name: str, ancestor: str) -> bool:
        return any(node.name == ancestor for node in self._paths[name])

    def on(self, cluster: str) -> "Tree[AnyNode]":
        """With the quotas that hold on that cluster."""
        if not any(cluster in node.overrides for node in self):
            return self
        return Tree(replace(node, quota=node.overrides.get(cluster, node.quota)) for node in self)

    def priority_cap(self, name: str) -> int | None:
        return min((node.max_priority for node in self.path(name) if node.max_priority is not None), default=None)

    def promised_below(self, name: str) -> dict[str, int]:
        return total(child.quota.minimum for child in self.children(name))

    @cached_property
    def guaranteed(self) -> frozenset[str]:
        """The resources that can be borrowed. Any other is only capped."""
        minima = (node.quota.minimum for node in self if node.parent)
        return frozenset(name for minimum in minima for name, amount in minimum.items() if amount)

    @cached_property
    def upward(self) -> list[AnyNode]:
        """Each node after its children."""
        return list(self)[::-1]

    @cached_property
    def heights(self) -> dict[str, int]:
        """How far each node is from its farthest queue."""
        heights: dict[str, int] = {}
        for node in self.upward:
            heights[node.name] = max((heights[child.name] + 1 for child in self.children(node.name)), default=0)
        return heights
