"""One cluster during a pass: who holds what, what is about to be free, and what is kept for whom."""

import bisect
from collections import defaultdict
from collections.abc import Sequence

from quotas.engine.allocations import Allocation, ClusterAllocations, eviction_rank
from quotas.engine.bin_packing import Spots, Taken, with_spots
from quotas.engine.machines import PodSet
from quotas.engine.quota_usage import CLUSTER, Bound, Guarantors, exceeds
from quotas.engine.resources import Resources, total
from quotas.engine.snapshot import Holding, HoldingState, Request


class ClusterState:
    """A job starts only on what is free both `now` and `soon`.

    `soon` is without the jobs that are stopping, and with those that wait for them. So what an eviction frees is
    held for the job that caused it, and is never handed out before the pods are gone.
    """

    def __init__(self, held: ClusterAllocations, holdings: Sequence[Holding]) -> None:
        held.update(holdings)
        self.name, self.has_machines = held.cluster.name, bool(held.cluster.machines)
        self.tree, self.packer, self.empty, self._could_hold = held.tree, held.packer, held.empty, held.could_hold
        self.soon = held.soon.copy()
        self.now = held.now.copy() if held.leaving else self.soon  # one object for as long as nothing is stopping
        self.borrowers = set(held.borrowers)  # or they did, earlier in this pass
        self._states = held.states.copy()
        self._evictable: list[Allocation] | None = None
        self.changes = 0  # so that others know when what they worked out is stale
        self._reservations: defaultdict[str, list[Allocation]] = defaultdict(list)  # by the department they bind at
        self._reserved: dict[str, Resources] = {}  # their sums
        self._most_to_borrow: tuple[int, list[tuple[str, int]]] = -1, []  # as of so many changes
        self._reserved_resources: set[tuple[str, str]] = set()
        self._drains: list[Allocation] = []
        self._promises: list[Allocation] = []
        self.reservers: list[Request] = []

    @property
    def evictable(self) -> list[Allocation]:
        """What the borrowers run, in the order to evict it."""
        if self._evictable is None:
            self._evictable = sorted(self._running_in(self.borrowers), key=eviction_rank)
        return self._evictable

    def _running_in(self, queues: set[str]) -> list[Allocation]:
        return [each for each, state in self._states.items() if each.queue in queues and state is HoldingState.RUNNING]

    # Reservations. A job's guarantor is the department whose guarantee it fits. It ignores those from outside that.

    def reserved(self, queue: str, guarantor: str | None) -> dict[str, Resources]:
        """By department. It may name some that the queue is not in."""
        if not guarantor:
            return self._reserved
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
        promised = (number for each in self._promises for number, _ in each.spots)
        kept = {*self.drained(guarantor), *promised} - {number for number, _ in spots}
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
            self._reserved[department.name] = total([self._reserved.get(department.name, {}), request.demand])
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
        self._reserved = {name: total(each.resources for each in kept) for name, kept in self._reservations.items()}
        self.changes += 1

    # What there is for a request.

    @property
    def has_stopping_jobs(self) -> bool:
        return self.now is not self.soon

    def could_ever_hold(self, request: Request) -> bool:
        if (key := (request.id, request.pool)) not in self._could_hold:
            self._could_hold[key] = not self.has_machines or self.packer.could_ever_hold(request.pods)
        return self._could_hold[key]

    def most_to_borrow(self) -> list[tuple[str, int]]:
        """Of each resource, no job can start with more unless a guarantee covers it."""
        if self._most_to_borrow[0] != self.changes:
            reserved, usage = self._reserved, self.soon.usage
            limits = [
                (name, max(0, limit - usage.used[top.name][name] - reserved.get(top.name, {}).get(name, 0)))
                for top in usage.path(self.tree.root.name)
                for name, limit in top.quota.maximum.items()
            ]
            self._most_to_borrow = self.changes, limits
        return self._most_to_borrow[1]

    def guarantors(self, queue: str) -> Guarantors:
        """For a job that has to leave every reservation alone."""
        return self.soon.usage.guarantors(queue, self._reserved)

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
        self._states[allocation] = HoldingState.RUNNING
        if self.has_stopping_jobs:
            self.now.add(allocation)
        if self._evictable is not None and allocation.queue in self.borrowers:
            bisect.insort(self._evictable, allocation, key=eviction_rank)
        self._count(allocation)

    def promise(self, allocation: Allocation) -> None:
        """To a job that starts when others have stopped."""
        self._promises.append(allocation)
        self._count(allocation)

    def _count(self, allocation: Allocation) -> None:
        self.soon.add(allocation)
        if allocation.queue not in self.borrowers and self.soon.usage.borrows(allocation.queue):
            self.borrowers.add(allocation.queue)
            if self._evictable is not None:
                for each in self._running_in({allocation.queue}):
                    bisect.insort(self._evictable, each, key=eviction_rank)
        self.changes += 1

    def evict(self, allocation: Allocation) -> None:
        self._states[allocation] = HoldingState.LEAVING
        if self._evictable is not None and allocation.queue in self.borrowers:
            self._evictable.remove(allocation)
        if allocation.admitted_at is None:  # it has no pods yet
            if self.has_stopping_jobs:
                self.now.remove(allocation)
        elif not self.has_stopping_jobs:
            self.now = self.soon.copy()
            self.now.shift(self._promises, -1)
        self.soon.remove(allocation)
        self.changes += 1
