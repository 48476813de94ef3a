"""Fair share over time: use that fades with a half-life, and the order of turns that follows from it."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from quotas.engine.resources import Resources
from quotas.engine.snapshot import PastUse
from quotas.engine.tree import DepartmentQuota, Tree

# What a queue holds now counts this much beside its past, so that one pass does not give one queue everything.
PRESENT_WEIGHT = 0.05

Rank = tuple[int, datetime, int]  # of a request: how far up it has to borrow, then its age and id


def remaining(seconds: float, half_life_s: float) -> float:
    """How much of an average is left after this long."""
    return float(0.5 ** (max(0, seconds) / half_life_s))


def decayed(
    average: Mapping[str, float], age_s: float, uses: Iterable[tuple[Resources, float]], half_life_s: float
) -> dict[str, float]:
    """An average from `age_s` ago brought up to date, with amounts that were each held for the last so many seconds.

    Holding 8 CPUs for ever makes it 8 CPUs; for one half-life, 4.
    """
    left = remaining(age_s, half_life_s)
    result = {name: amount * left for name, amount in average.items()}
    for amounts, seconds in uses:
        weight = 1 - remaining(seconds, half_life_s)
        for name, amount in amounts.items():
            result[name] = result.get(name, 0) + amount * weight
    return result


def dominant_share(amounts: Mapping[str, float], pool: Mapping[str, float]) -> float:
    return max([amount / size for name, amount in amounts.items() if (size := pool.get(name))] or [0])


def summed_upward(
    tree: Tree[DepartmentQuota], by_queue: Mapping[str, Mapping[str, float]]
) -> dict[str, dict[str, float]]:
    sums = {department.name: dict(by_queue.get(department.name, ())) for department in tree.upward}
    for department in tree.upward[:-1]:
        above = sums[department.parent or ""]
        for name, amount in sums[department.name].items():
            above[name] = above.get(name, 0) + amount
    return sums


class FairShareOrder:
    """Which queue goes next. From the root down: work within a guarantee first, then the lowest use for its weight.

    So a department's share does not grow with its number of queues.
    """

    def __init__(
        self, tree: Tree[DepartmentQuota], past: PastUse | None, held: Iterable[Mapping[str, Mapping[str, float]]]
    ) -> None:
        """`held` has what each department holds now, once for each cluster."""
        self._tree = tree
        self._heaps: defaultdict[str, list[tuple[int, float, datetime, int, str]]] = defaultdict(list)
        self._averages = summed_upward(tree, past.averages) if past else {}
        self._held, self._uses = [dict(each) for each in held if past], dict[str, defaultdict[str, float]]()
        # Where a pool's size is not known, shares are of what all queues use together.
        self._pool = {**self._use(tree.root.name), **past.pool} if past else {}

    def _use(self, department: str) -> defaultdict[str, float]:
        if department not in self._uses:
            use = self._uses[department] = defaultdict(float, self._averages.get(department, {}))
            for held in self._held:
                for name, amount in held[department].items():
                    use[name] += amount * PRESENT_WEIGHT
        return self._uses[department]

    def begin(self, ranks: Mapping[str, Rank]) -> None:
        for department in self._tree.upward:
            if department.name in ranks or department.name in self._heaps:
                self._offer(department, ranks.get(department.name))

    def take(self) -> tuple[str, Rank] | None:
        """The queue must be given back before the next is taken."""
        name = self._tree.root.name
        while self._heaps[name]:
            tier, _, since, request_id, child = heapq.heappop(self._heaps[name])
            if child == name:
                return name, (tier, since, request_id)
            name = child
        return None

    def give_back(self, queue: str, rank: Rank | None, granted: Resources) -> None:
        """With the rank of its next request, if it has one, and what it was given in this turn."""
        for department in self._tree.path(queue):
            for name, amount in granted.items():
                self._use(department.name)[name] += amount * PRESENT_WEIGHT
            self._offer(department, rank if department.name == queue else None)

    def _offer(self, department: DepartmentQuota, own: Rank | None) -> None:
        heap = self._heaps[department.name]
        if own:
            heapq.heappush(heap, (own[0], 0, own[1], own[2], department.name))
        if heap and department.parent:
            tier, _, since, request_id, _ = heap[0]
            score = dominant_share(self._use(department.name), self._pool) * department.priority_factor
            heapq.heappush(self._heaps[department.parent], (tier, score, since, request_id, department.name))
