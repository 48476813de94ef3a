"""The tree's arithmetic on one cluster: what each node uses, has free, and is still guaranteed."""

from collections import defaultdict
from collections.abc import Mapping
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
    unlent: int = 0  # idle beside that, but kept back by others' lending limits


_Standing = tuple[list[tuple[str, Bound]], dict[str, dict[str, int]]]


class Tally:
    def __init__(self, tree: Tree[Node], capacity: Resources) -> None:
        self.tree = tree
        self._standings: dict[str, _Standing] = {}  # by queue, until something is added
        self._cluster = Node(CLUSTER, quota=Quota(maximum=capacity))
        self.used: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        # To its parent, what a node keeps from being lent looks the same whether it is idle or in use.
        self.load: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for node in tree:
            for name, kept in node.quota.kept.items() if node.parent else ():
                self._load(self.path(node.name)[1:], {name: kept})

    def path(self, queue: str) -> tuple[Node, ...]:
        return (*self.tree.path(queue), self._cluster)

    def add(self, queue: str, amounts: Resources) -> None:
        path, self._standings = self.path(queue), {}
        for node in path:
            used = self.used[node.name]
            for name, amount in amounts.items():
                used[name] += amount
        self._load(path, dict(amounts))

    def remove(self, queue: str, amounts: Resources) -> None:
        self.add(queue, times(amounts, -1))

    def _load(self, path: tuple[Node, ...], changes: dict[str, int]) -> None:
        for node in path:
            load = self.load[node.name]
            for name, change in changes.items():
                load[name] += change
            for name, kept in node.quota.kept.items():
                changes[name] = max(load[name], kept) - max(load[name] - changes.get(name, 0), kept)

    def bounds(self, queue: str) -> list[tuple[str, Bound]]:
        """Every limit between the queue and the cluster, with its resource, lowest first."""
        return self._standing(queue)[0]

    def free(self, queue: str, reserved: Mapping[str, Resources] = _NOTHING) -> dict[str, Bound]:
        """The tightest bound of each resource that has one. `reserved` is by node."""
        tightest: dict[str, Bound] = {}
        for name, bound in self.bounds(queue):
            if bound.node in reserved and (amount := reserved[bound.node].get(name)):
                bound = Bound(bound.free - amount, *bound[1:])
            if name not in tightest or bound.free < tightest[name].free:
                tightest[name] = bound
        return tightest

    def unused_guarantees(self, queue: str, reserved: Mapping[str, Resources]) -> dict[str, Resources]:
        """For the queue and each department above it, how much more the queue may take before that node borrows."""
        return {
            node: {name: left - reserved[node].get(name, 0) for name, left in unused.items()}
            if node in reserved
            else unused
            for node, unused in self._standing(queue)[1].items()
        }

    def _standing(self, queue: str) -> _Standing:
        if queue not in self._standings:
            bounds, unused = [], {}
            own: dict[str, int] = {}  # the part of a node's load that is really idle, and kept for this queue
            for node in self.path(queue):
                quota, used, load = node.quota, self.used[node.name], self.load[node.name]
                for name, limit in quota.maximum.items():
                    free = limit - used[name]
                    if load[name] != used[name]:
                        free = min(free, max(0, limit - load[name]) + own.get(name, 0))
                    bounds.append((name, Bound(free, node.name, limit, limit - used[name] - free)))
                if node.parent:
                    names = self.tree.guaranteed
                    unused[node.name] = {
                        name: quota.minimum.get(name, 0) - load[name] + own.get(name, 0) for name in names
                    }
                for name, kept in quota.kept.items():
                    own[name] = own.get(name, 0) + max(0, kept - load[name])
            self._standings[queue] = bounds, unused
        return self._standings[queue]

    def above_guarantee(self, node: Node, resource: str) -> int:
        """Below zero while some of the guarantee is unused."""
        return self.load[node.name][resource] - node.quota.minimum.get(resource, 0)


def exceeds(demand: Resources, bounds: Mapping[str, Bound]) -> list[str]:
    return [name for name, amount in demand.items() if amount and name in bounds and amount > bounds[name].free]
