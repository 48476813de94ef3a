"""What the holdings take of one cluster's quotas and machines."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from quotas.engine.bin_packing import BinPacker, FreeResources, Spots
from quotas.engine.quota_usage import QuotaUsage
from quotas.engine.resources import Resources, times, total
from quotas.engine.snapshot import ClusterSnapshot, Holding, HoldingState
from quotas.engine.tree import DepartmentQuota, Tree


@dataclass(eq=False)
class Allocation:
    """What one job holds, or has set aside."""

    id: int
    queue: str
    resources: Resources
    spots: Spots = field(default_factory=list)
    priority: float = 0
    admitted_at: datetime | None = None  # None: in this very pass
    part_of: int = 0  # as of a `Holding`
    is_idle: bool = False


def eviction_rank(allocation: Allocation) -> tuple[float, ...]:
    """Extra workers before whole jobs. Then lowest priority first, and then newest."""
    return (
        not allocation.part_of,
        not allocation.is_idle,
        allocation.priority,
        -(allocation.admitted_at.timestamp() if allocation.admitted_at else math.inf),
        -allocation.id,
    )


@dataclass
class UsageView:
    """The tree's and the machines' use, as of one moment."""

    usage: QuotaUsage
    machines: FreeResources

    def copy(self) -> "UsageView":
        return UsageView(copy.copy(self.usage), copy.copy(self.machines))

    def add(self, allocation: Allocation) -> None:
        self.usage.add(allocation.queue, allocation.resources)
        self.machines.shift(allocation.spots, -1)

    def remove(self, allocation: Allocation) -> None:
        self.usage.remove(allocation.queue, allocation.resources)
        self.machines.shift(allocation.spots, 1)

    def shift(self, allocations: Iterable[Allocation], sign: int) -> None:
        """Add many at once or, with a sign of -1, remove them."""
        by_queue, spots = defaultdict(list), []
        for allocation in allocations:
            by_queue[allocation.queue].append(allocation.resources)
            spots += allocation.spots
        for queue, amounts in by_queue.items():
            self.usage.add(queue, times(total(amounts), sign))
        if spots:
            self.machines.shift(spots, -sign)


class ClusterAllocations:
    """The passes of a simulation share one, and each then pays only for the holdings that have changed."""

    def __init__(self, cluster: ClusterSnapshot, tree: Tree[DepartmentQuota]) -> None:
        self.cluster, self.tree = cluster, tree.on(cluster.name)
        self.packer, self.empty = BinPacker(cluster.machines, cluster.oversell), QuotaUsage(self.tree, cluster.capacity)
        self.could_hold: dict[tuple[int, str], bool] = {}  # by request and pool, once asked
        self.states: dict[Allocation, HoldingState] = {}
        self.now = UsageView(copy.copy(self.empty), self.packer.unclaimed())
        self.soon = self.now.copy()  # without those that are leaving
        self.leaving = 0
        self.borrowers: set[str] = set()  # the queues that borrow, and have something to evict
        self._running: defaultdict[str, int] = defaultdict(int)  # by queue
        self._holdings: dict[int, Holding] = {}  # without those whose machines are a guess
        self._allocations: dict[int, Allocation] = {}

    def update(self, holdings: Sequence[Holding]) -> None:
        before, self._holdings = self._holdings, {each.id: each for each in holdings}
        new = [each for each in holdings if before.get(each.id) is not each]
        keys = [*(self._allocations.keys() - self._holdings.keys()), *(each.id for each in new)]
        if not keys:
            return
        gone = [self._allocations.pop(key) for key in keys if key in self._allocations]
        self._shift({each: self.states.pop(each) for each in gone}, -1)
        added = {self._allocate(each): each.state for each in new}
        self.states |= added
        self._shift(added, 1)
        self._guess_machines(new)
        for queue in {each.queue for each in (*gone, *added)}:
            is_borrower = self._running[queue] and self.soon.usage.borrows(queue)
            (self.borrowers.add if is_borrower else self.borrowers.discard)(queue)

    def _allocate(self, holding: Holding) -> Allocation:
        numbers = self.packer.numbers
        spots: Spots = [
            (numbers[name], pods.footprint) for pods in holding.pods for name in pods.machines if name in numbers
        ]
        terms = (holding.priority, holding.admitted_at, holding.part_of, holding.is_idle)
        self._allocations[holding.id] = Allocation(holding.id, holding.queue, holding.resources, spots, *terms)
        return self._allocations[holding.id]

    def _shift(self, states: dict[Allocation, HoldingState], sign: int) -> None:
        staying = [each for each, state in states.items() if state is not HoldingState.LEAVING]
        self.leaving += sign * (len(states) - len(staying))
        self.now.shift(states, sign)
        self.soon.shift(staying, sign)
        for each in staying:
            self._running[each.queue] += sign * (states[each] is HoldingState.RUNNING)

    def _guess_machines(self, holdings: Sequence[Holding]) -> None:
        """Pods that Kubernetes has yet to place are put where they would fit. The next update guesses anew."""
        unplaced = [
            (holding.id, pods._replace(size=pods.size - len(pods.machines)))
            for holding in (holdings if self.cluster.machines else ())
            for pods in holding.pods
            if holding.state is HoldingState.RUNNING and pods.size > len(pods.machines)
        ]
        for key, pods in sorted(unplaced, key=lambda each: each[0]):
            guessed, _ = self.packer.place_most([pods], [self.now.machines], {})
            for view in (self.now, self.soon):
                view.machines.shift(guessed, -1)
            self._allocations[key].spots += guessed
            self._holdings.pop(key, None)
