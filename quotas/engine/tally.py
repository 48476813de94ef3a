"""The tree's arithmetic on one cluster: what each node uses, has free, and is still guaranteed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from quotas.engine.resources import Resources, times
from quotas.engine.tree import Node, Quota, Tree

CLUSTER = ""  # the name of the node above the root, whose maximum is the cluster's capacity
_NOTHING: Mapping[str, Resources] = {}


class Bound(NamedTuple):
    """How much of a resource is to be had under one node's limit."""

    free: int  # below zero after a quota was lowered
    node: str
    limit: int


class Tally:
    def __init__(self, tree: Tree[Node], capacity: Resources) -> None:
        self.tree = tree
        self._cluster = Node(CLUSTER, quota=Quota(maximum=capacity))
        self.used: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        # To its parent, what a node keeps from being lent looks the same whether it is idle or in use.
        self.load: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for node in reversed(list(tree)):
            for name, kept in node.quota.kept.items() if node.parent else ():
                self._load(self.path(node.name)[1:], name, max(0, kept - self.load[node.name][name]))

    def path(self, queue: str) -> tuple[Node, ...]:
        return (*self.tree.path(queue), self._cluster)

    def add(self, queue: str, amounts: Resources) -> None:
        path = self.path(queue)
        for name, amount in amounts.items():
            if amount:
                for node in path:
                    self.used[node.name][name] += amount
                self._load(path, name, amount)

    def remove(self, queue: str, amounts: Resources) -> None:
        self.add(queue, times(amounts, -1))

    def _load(self, path: tuple[Node, ...], name: str, change: int) -> None:
        for node in path:
            load = self.load[node.name]
            before = load[name]
            load[name] = before + change
            if kept := node.quota.kept.get(name):
                change = max(before + change, kept) - max(before, kept)

    def bounds(self, queue: str, reserved: Mapping[str, Resources] = _NOTHING) -> Iterator[tuple[str, Bound]]:
        """Every limit between the queue and the cluster, lowest first. `reserved` is by node."""
        for node, own in self._with_own_reserve(queue):
            used, load, set_aside = self.used[node.name], self.load[node.name], reserved.get(node.name, {})
            for name, limit in node.quota.maximum.items():
                free = min(limit - used[name], max(0, limit - load[name]) + own.get(name, 0))
                yield name, Bound(free - set_aside.get(name, 0), node.name, limit)

    def free(self, queue: str, reserved: Mapping[str, Resources] = _NOTHING) -> dict[str, Bound]:
        """The tightest bound of each resource that has one."""
        tightest: dict[str, Bound] = {}
        for name, bound in self.bounds(queue, reserved):
            if name not in tightest or bound.free < tightest[name].free:
                tightest[name] = bound
        return tightest

    def unused_guarantees(
        self, queue: str, reserved: Mapping[str, Resources] = _NOTHING
    ) -> Iterator[tuple[str, dict[str, int]]]:
        """For the queue and each department above it, how much more the queue may take before that node borrows."""
        for node, own in self._with_own_reserve(queue):
            if node.parent:
                minimum, load, set_aside = node.quota.minimum, self.load[node.name], reserved.get(node.name, {})
                yield (
                    node.name,
                    {
                        name: minimum.get(name, 0) - load[name] + own.get(name, 0) - set_aside.get(name, 0)
                        for name in self.tree.guaranteed
                    },
                )

    def above_guarantee(self, node: Node, resource: str) -> int:
        """Below zero while some of the guarantee is unused."""
        return self.load[node.name][resource] - node.quota.minimum.get(resource, 0)

    def _with_own_reserve(self, queue: str) -> Iterator[tuple[Node, dict[str, int]]]:
        """Each node on the path, with the part of its load that is really idle, and kept for this queue."""
        own: dict[str, int] = {}
        for node in self.path(queue):
            yield node, own
            for name, kept in node.quota.kept.items():
                own[name] = own.get(name, 0) + max(0, kept - self.load[node.name][name])


def exceeds(demand: Resources, bounds: Mapping[str, Bound]) -> list[str]:
    return [name for name, amount in demand.items() if amount and name in bounds and amount > bounds[name].free]
