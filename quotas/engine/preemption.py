"""Whom to evict for a job that fits within a guarantee. It only plans: the cluster's state is left as it was."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from quotas.engine.allocations import Allocation
from quotas.engine.bin_packing import with_spots
from quotas.engine.cluster_state import ClusterState
from quotas.engine.quota_usage import exceeds, lowest_guarantor
from quotas.engine.resources import times, total
from quotas.engine.snapshot import Request
from quotas.engine.tree import DepartmentQuota


def choose_victims(cluster: ClusterState, request: Request, guarantor: str) -> list[Allocation] | None:
    """`guarantor` is the lowest department whose guarantee it fits. None when no evictions would let it run."""
    plan = _Plan(cluster, request, guarantor)
    try:
        if not plan.take():
            return None
        plan.spare()
        plan.replace_entitled()
        return list(plan.victims)
    finally:
        plan.put_back(list(plan.victims))


class _Plan:
    def __init__(self, cluster: ClusterState, request: Request, guarantor: str) -> None:
        self.cluster, self.request, self.guarantor = cluster, request, guarantor
        self.usage, self.own_path = cluster.soon.usage, cluster.tree.path(request.queue)
        self.reserved, self.drained = cluster.reserved(request.queue, guarantor), cluster.drained(guarantor)
        self.victims: dict[Allocation, None] = {}  # in the order taken
        self.protected: set[Allocation] = set()  # not to be taken again
        self.demanded = {name for name in cluster.tree.guaranteed if request.demand.get(name)}
        self.contested: set[str] = set()  # the guaranteed resources that the evictions are about

    def take(self) -> bool:
        """Victims in the order of `ClusterState.evictable`, until the job fits."""
        while not self._fits():
            # An eviction at home may allow one abroad, so it goes round again for as long as it gets further.
            count, short = len(self.victims), self._short_of_quota()
            if self.cluster.has_machines and self.cluster.place_soon(self.request.pods, self.drained) is None:
                self._contest(short or self.cluster.packer.lacking(self.request.pods, self.cluster.soon.machines))
                self._clear_machines()
            else:
                self._contest(short)
                for allocation in self._candidates():
                    if self._evict(allocation) and not self._short_of_quota():
                        break
            if len(self.victims) == count:
                return False
        return True

    def spare(self) -> None:
        """In reverse, those that later victims have made needless."""
        for victim in list(self.victims)[-2::-1]:
            if victim.part_of and any(each.id == victim.part_of for each in self.victims):
                continue  # it goes with its job in any case
            self.cluster.soon.add(victim)
            if self._fits() and not self._is_unfair_to(each for each in self.victims if each is not victim):
                del self.victims[victim]
            else:
                self.cluster.soon.remove(victim)

    def replace_entitled(self) -> None:
        """A victim that a guarantee would cover would at once evict another. If it can, the job evicts that other."""
        irreplaceable: list[object] = []  # victims like these would fare no better
        pending = list(self.victims)
        while pending:
            victim = pending.pop()
            shape = (victim.queue, victim.resources, victim.spots)
            if victim not in self.victims or shape in irreplaceable or not self._is_entitled(victim):
                continue
            before = dict(self.victims)
            self.put_back([victim])
            self.protected.add(victim)
            if self.take() and not self._is_unfair_to(self.victims):
                self.spare()
                pending = list(self.victims)
            else:
                irreplaceable.append(shape)
                self.put_back(list(self.victims))
                for allocation in before:
                    self._remove(allocation)

    def _is_entitled(self, victim: Allocation) -> bool:
        """Once the job has started, and the victim waits again."""
        self.usage.add(self.request.queue, self.request.demand)
        unused = self.usage.unused_guarantees(victim.queue, {})
        self.usage.remove(self.request.queue, self.request.demand)
        return lowest_guarantor(victim.resources, unused.items()) is not None

    def _remove(self, allocation: Allocation) -> None:
        self.cluster.soon.remove(allocation)
        self.victims[allocation] = None

    def put_back(self, allocations: Iterable[Allocation]) -> None:
        for allocation in allocations:
            self.cluster.soon.add(allocation)
            del self.victims[allocation]

    def _fits(self) -> bool:
        return not self._short_of_quota() and self.cluster.place_soon(self.request.pods, self.drained) is not None

    def _short_of_quota(self) -> set[str]:
        return set(exceeds(self.request.demand, self.usage.free(self.request.queue, self.reserved)))

    def _contest(self, lacking: set[str]) -> None:
        """What is only capped is never borrowed, so for that any borrower of what the job needs makes way."""
        self.contested |= lacking if lacking <= self.demanded else self.demanded

    def _clear_machines(self) -> None:
        """The candidates of a machine are evicted together, and only once that gives one more pod room on it."""
        packer, free = self.cluster.packer, self.cluster.soon.machines
        spots, pods = packer.place_most(self.request.pods, [free], self.drained)
        assert pods
        taken, admitting, footprint = with_spots(self.drained, spots), packer.admitting(pods.needs), pods.footprint
        pending: defaultdict[int, list[Allocation]] = defaultdict(list)
        after = dict(taken)  # as `taken`, less what the pending allocations would free
        for allocation in self._candidates():
            for number, amounts in allocation.spots:
                pending[number].append(allocation)
                after[number] = total([after.get(number, {}), times(amounts, -1)])
                if not (admitting >> number & 1 and free.room_for(footprint, number, after[number])):
                    continue
                evicted = [each for each in pending[number] if each not in self.victims and self._evict(each)]
                if not free.room_for(footprint, number, taken.get(number, {})):
                    self.put_back(evicted)
                    continue
                spots, still = packer.place_most(self.request.pods, [free], self.drained)
                if still is not pods:
                    return
                taken = with_spots(self.drained, spots)
                pending[number], after[number] = [], taken.get(number, {})

    def _candidates(self) -> Iterator[Allocation]:
        """What they borrow may be stale, which `_evict` finds out."""
        borrowed: dict[str, list[str]] = {}
        for allocation in self.cluster.evictable:
            if allocation not in self.victims and allocation not in self.protected:
                if allocation.queue not in borrowed:
                    borrowed[allocation.queue] = self._borrowed(allocation.queue)
                if any(allocation.resources.get(name) for name in borrowed[allocation.queue]):
                    yield allocation

    def _evict(self, allocation: Allocation) -> bool:
        if not any(allocation.resources.get(name) for name in self._borrowed(allocation.queue)):
            return False
        self._remove(allocation)
        if self._is_unfair_to([allocation]):
            self.put_back([allocation])
        return allocation in self.victims

    def _borrowed(self, queue: str) -> list[str]:
        """Of which the queue is above its guarantee, as is every department between it and the request's side."""
        if self.cluster.tree.is_within(queue, self.guarantor):
            return []
        theirs, _ = self._sides(queue)
        return [
            name
            for name in self.contested
            if all(self.usage.above_guarantee(department, name) > 0 for department in theirs)
        ]

    def _is_unfair_to(self, victims: Iterable[Allocation]) -> bool:
        """Whether one of them leaves its department below the guarantee while the request's own is above."""
        for victim in victims:
            theirs, ours = self._sides(victim.queue)
            for name in self.contested if theirs and ours[-1].name != self.guarantor else ():
                if victim.resources.get(name) and self.usage.above_guarantee(theirs[-1], name) < 0:
                    unused = self.usage.unused_guarantees(self.request.queue, {})[ours[-1].name]
                    if self.request.demand[name] > unused[name]:
                        return True
        return False

    def _sides(self, queue: str) -> tuple[tuple[DepartmentQuota, ...], tuple[DepartmentQuota, ...]]:
        """The two paths, up to where they meet."""
        theirs, ours = self.cluster.tree.path(queue), self.own_path
        while theirs and ours and theirs[-1] is ours[-1]:
            theirs, ours = theirs[:-1], ours[:-1]
        return theirs, ours
