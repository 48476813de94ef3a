"""One cluster during a pass: who holds what, what is about to be free, and what is kept for whom."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from quotas.engine.bin_packing import BinPacker, Spots, Taken, with_spots
from quotas.engine.machines import PodSet
from quotas.engine.quota_usage import CLUSTER, Bound, QuotaUsage, exceeds
from quotas.engine.resources import Resources, total
from quotas.engine.snapshot import ClusterSnapshot, Holding, HoldingState, Request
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


def _eviction_rank(allocation: Allocation) -> tuple[float, ...]:
    return (
        not allocation.part_of,
        not allocation.is_idle,
        allocation.priority,
        -(allocation.admitted_at.timestamp() if allocation.admitted_at else math.inf),
        -allocation.id,
    )


class UsageView:
    """The tree's and the machines' use, as of one moment."""

    def __init__(
        self, tree: Tree[DepartmentQuota], capacity: Resources, packer: BinPacker, allocations: Iterable[Allocation]
    ) -> None:
        self.usage = QuotaUsage(tree, capacity)
        by_queue, spots = defaultdict(list), []
        for allocation in allocations:
            by_queue[allocation.queue].append(allocation.resources)
            spots += allocation.spots
        for queue, amounts in by_queue.items():
            self.usage.add(queue, total(amounts))
        self.machines = packer.unclaimed(spots)

    def add(self, allocation: Allocation) -> None:
        self.usage.add(allocation.queue, allocation.resources)
        self.machines.shift(allocation.spots, -1)

    def remove(self, allocation: Allocation) -> None:
        self.usage.remove(allocation.queue, allocation.resources)
        self.machines.shift(allocation.spots, 1)


class EmptyCluster:
    """What no job changes of a cluster, so that the passes of a simulation can share it."""

    def __init__(self, cluster: ClusterSnapshot, tree: Tree[DepartmentQuota]) -> None:
        self.cluster, self.tree = cluster, tree.on(cluster.name)
        self.packer, self.empty = BinPacker(cluster.machines, cluster.oversell), QuotaUsage(self.tree, cluster.capacity)
        self.could_hold: dict[tuple[int, str], bool] = {}  # by request and pool, once asked


class ClusterState:
    """A job starts only on what is free both `now` and `soon`.

    `soon` is without the jobs that are stopping, and with those that wait for them. So what an eviction frees is
    held for the job that caused it, and is never handed out before the pods are gone.
    """

    def __init__(self, empty: EmptyCluster, holdings: Sequence[Holding]) -> None:
        cluster, self._could_hold = empty.cluster, empty.could_hold
        self.name, self.has_machines = cluster.name, bool(cluster.machines)
        self.tree, self.packer, self.empty = empty.tree, empty.packer, empty.empty
        allocations = {
            Allocation(
                each.id, each.queue, each.resources, spots, each.priority, each.admitted_at, each.part_of, each.is_idle
            ): each.state
            for each, spots in zip(holdings, self._locate(holdings), strict=True)
        }
        staying = [allocation for allocation, state in allocations.items() if state is not HoldingState.LEAVING]
        self.soon = UsageView(self.tree, cluster.capacity, self.packer, staying)
        # They are one object for as long as nothing is stopping.
        self.now = (
            UsageView(self.tree, cluster.capacity, self.packer, allocations)
            if len(staying) < len(allocations)
            else self.soon
        )
        self._present, self._capacity = set(allocations), cluster.capacity
        self._running: defaultdict[str, list[Allocation]] = defaultdict(list)  # of the queues that have not borrowed
        for allocation in (allocation for allocation in staying if allocations[allocation] is HoldingState.RUNNING):
            self._running[allocation.queue].append(allocation)
        self.borrowers = set(filter(self._borrows, self._running))  # or they did, earlier in this pass
        # Of the borrowers: extra workers before whole jobs. Then lowest priority first, and then newest.
        self.evictable = sorted(
            (each for name in self.borrowers for each in self._running.pop(name)), key=_eviction_rank
        )
        self.changes = 0  # so that others know when what they worked out is stale
        self._reservations: defaultdict[str, list[Allocation]] = defaultdict(list)  # by the department they bind at
        self._reserved_resources: set[tuple[str, str]] = set()
        self._drains: list[Allocation] = []
        self._promised: Spots = []
        self.reservers: list[Request] = []

    def _locate(self, holdings: Sequence[Holding]) -> list[Spots]:
        """Where their pods are. Those that Kubernetes has yet to place are put where they would fit."""
        numbers = self.packer.numbers
        located: list[Spots] = [
            [(numbers[name], pods.footprint) for pods in holding.pods for name in pods.machines if name in numbers]
            for holding in holdings
        ]
        unplaced = [
            (holding.id, spots, pods._replace(size=pods.size - len(pods.machines)))
            for holding, spots in zip(holdings, located, strict=True)
            for pods in holding.pods
            if self.has_machines and holding.state is HoldingState.RUNNING and pods.size > len(pods.machines)
        ]
        if unplaced:
            free = self.packer.unclaimed([spot for spots in located for spot in spots])
            for _, spots, pods in sorted(unplaced, key=lambda each: each[0]):
                guessed, _ = self.packer.place_most([pods], [free], {})
                free.shift(guessed, -1)
                spots += guessed
        return located

    def _borrows(self, queue: str) -> bool:
        # Jobs from before a queue was divided have no guarantee of their own.
        above = (self.soon.usage.above_guarantee(self.tree[queue], name) > 0 for name in self.tree.guaranteed)
        return any(above) or bool(self.tree.children(queue))

    # Reservations. A job's guarantor is the department whose guarantee it fits. It ignores those from outside that.

    def reserved(self, queue: str, guarantor: str | None) -> dict[str, Resources]:
        names = [department.name for department in self.soon.usage.path(queue) if department.name in self._reservations]
        return {
            name: total([each.resources for each in self._binding(self._reservations[name], guarantor)])
            for name in names
        }

    def drained(self, guarantor: str | None) -> Taken:
        return with_spots(
            {}, [spot for allocation in self._binding(self._drains, guarantor) for spot in allocation.spots]
        )

    def to_avoid(self, spots: Spots, guarantor: str | None) -> tuple[str, ...]:
        """The machines that are kept for others, except where these spots fit beside what is kept."""
        kept = {*self.drained(guarantor), *(number for number, _ in self._promised)} - {number for number, _ in spots}
        return tuple(self.packer.names[number] for number in sorted(kept))

    def _binding(self, allocations: list[Allocation], guarantor: str | None) -> list[Allocation]:
        return (
            [allocation for allocation in allocations if self.tree.is_within(allocation.queue, guarantor)]
            if guarantor
            else allocations
        )

    def reserve(self, request: Request) -> set[str]:
        """Keep what it needs from the jobs that come after it. Returns the resources that it is short of."""
        short: defaultdict[str, set[str]] = defaultdict(set)
        reserved = self.reserved(request.queue, None)
        for name, (free, where, *_) in self.soon.usage.bounds(request.queue):
            if request.demand.get(name, 0) > max(0, free - reserved.get(where, {}).get(name, 0)):
                short[where].add(name)
        # A job that its own department holds back must not keep other departments out of the cluster.
        top = next(iter(short), CLUSTER)
        names = short[top] or self.packer.lacking(request.pods, self.soon.machines)
        contested = {(top, name) for name in names}
        if contested & self._reserved_resources or not names:
            top = request.queue  # one job at a time, or a long line would reserve everything
        else:
            self._reserved_resources |= contested
        allocation = Allocation(request.id, request.queue, request.demand)
        for department in self.soon.usage.path(request.queue):
            self._reservations[department.name].append(allocation)
            if department.name == top:
                break
        if top in (CLUSTER, self.tree.root.name) and self.has_machines:
            allocation.spots = self.packer.drain_for(request.pods, self.soon.machines)
            self._drains.append(allocation)
        self.changes += top != request.queue
        self.reservers.append(request)
        return set(names).union(*short.values()) or set(request.demand)

    def drop_reservation(self, request: Request) -> None:
        for kept in (*self._reservations.values(), self._drains):
            kept[:] = [each for each in kept if each.id != request.id]
        self.changes += 1

    # What there is for a request.

    @property
    def has_stopping_jobs(self) -> bool:
        return self.now is not self.soon

    def could_ever_hold(self, request: Request) -> bool:
        if (key := (request.id, request.pool)) not in self._could_hold:
            self._could_hold[key] = not self.has_machines or self.packer.could_ever_hold(request.pods)
        return self._could_hold[key]

    def free_soon(self, queue: str, guarantor: str | None) -> dict[str, Bound]:
        return self.soon.usage.free(queue, self.reserved(queue, guarantor))

    def place_now(self, pods: Sequence[PodSet], drained: Taken) -> Spots | None:
        views = [self.soon.machines, self.now.machines] if self.has_stopping_jobs else [self.soon.machines]
        return self.packer.place(pods, views, drained) if self.has_machines else []

    def place_soon(self, pods: Sequence[PodSet], drained: Taken) -> Spots | None:
        return self.packer.place(pods, [self.soon.machines], drained) if self.has_machines else []

    def spots_for(self, request: Request, guarantor: str | None) -> Spots | None:
        """None unless it can start now."""
        if any(
            exceeds(request.demand, each)
            for each in (self.now.usage.free(request.queue), self.free_soon(request.queue, guarantor))
        ):
            return None
        return self.place_now(request.pods, self.drained(guarantor))

    # Changes.

    def start(self, allocation: Allocation) -> None:
        self._present.add(allocation)
        if self.has_stopping_jobs:
            self.now.add(allocation)
        self._running[allocation.queue].append(allocation)
        self._count(allocation)

    def promise(self, allocation: Allocation) -> None:
        """To a job that starts when others have stopped."""
        self._promised += allocation.spots
        self._count(allocation)

    def _count(self, allocation: Allocation) -> None:
        self.soon.add(allocation)
        if allocation.queue in self.borrowers or self._borrows(allocation.queue):
            self.borrowers.add(allocation.queue)
            for each in self._running.pop(allocation.queue, []):
                bisect.insort(self.evictable, each, key=_eviction_rank)
        self.changes += 1

    def evict(self, allocation: Allocation) -> None:
        (self.evictable if allocation.queue in self.borrowers else self._running[allocation.queue]).remove(allocation)
        if allocation.admitted_at is None:  # it has no pods yet
            self._present.remove(allocation)
            if self.has_stopping_jobs:
                self.now.remove(allocation)
        elif not self.has_stopping_jobs:
            self.now = UsageView(self.tree, self._capacity, self.packer, self._present)
        self.soon.remove(allocation)
        self.changes += 1
