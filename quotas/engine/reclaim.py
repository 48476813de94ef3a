"""Whom to evict for a job that fits within a guarantee. It only plans: the room is left as it was."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from quotas.engine.packing import with_spots
from quotas.engine.resources import times, total
from quotas.engine.room import Room, Stake
from quotas.engine.snapshot import Request
from quotas.engine.tally import exceeds
from quotas.engine.tree import Node


def choose_victims(room: Room, request: Request, cover: str) -> list[Stake] | None:
    """`cover` is the lowest node whose guarantee the request fits. None when no evictions would let it run."""
    plan = _Plan(room, request, cover)
    try:
        return plan.spare() if plan.take() else None
    finally:
        plan.put_back(list(plan.victims))


class _Plan:
    def __init__(self, room: Room, request: Request, cover: str) -> None:
        self.room, self.request, self.cover = room, request, cover
        self.tally, self.own_path = room.soon.tally, room.tree.path(request.queue)
        self.reserved, self.drained = room.reserved(request.queue, cover), room.drained(cover)
        self.victims: dict[Stake, None] = {}  # in the order taken
        self.demanded = {name for name in room.tree.guaranteed if request.demand.get(name)}
        self.contested: set[str] = set()  # the guaranteed resources that the evictions are about

    def take(self) -> bool:
        """Victims by lowest priority, then newest, until the job fits."""
        while not self._fits():
            # An eviction at home may allow one abroad, so it goes round again for as long as it gets further.
            count, short = len(self.victims), self._short_of_quota()
            if self.room.has_machines and self.room.place_soon(self.request.pods, self.drained) is None:
                self._contest(short or self.room.floor.lacking(self.request.pods, self.room.soon.machines))
                self._clear_machines()
            else:
                self._contest(short)
                for stake in self._candidates():
                    if self._evict(stake) and not self._short_of_quota():
                        break
            if len(self.victims) == count:
                return False
        return True

    def spare(self) -> list[Stake]:
        """In reverse, those that later victims have made needless."""
        for victim in list(self.victims)[-2::-1]:
            self.room.soon.add(victim)
            if self._fits() and not self._wrongs(each for each in self.victims if each is not victim):
                del self.victims[victim]
            else:
                self.room.soon.remove(victim)
        return list(self.victims)

    def put_back(self, stakes: Iterable[Stake]) -> None:
        for stake in stakes:
            self.room.soon.add(stake)
            del self.victims[stake]

    def _fits(self) -> bool:
        return not self._short_of_quota() and self.room.place_soon(self.request.pods, self.drained) is not None

    def _short_of_quota(self) -> set[str]:
        return set(exceeds(self.request.demand, self.tally.free(self.request.queue, self.reserved)))

    def _contest(self, lacking: set[str]) -> None:
        """What is only capped is never borrowed, so for that any borrower of what the job needs makes way."""
        self.contested |= lacking if lacking <= self.demanded else self.demanded

    def _clear_machines(self) -> None:
        """The candidates of a machine are evicted together, and only once that gives one more pod room on it."""
        floor, free = self.room.floor, self.room.soon.machines
        spots, pods = floor.place_most(self.request.pods, [free], self.drained)
        assert pods
        taken, admitting, footprint = with_spots(self.drained, spots), floor.admitting(pods.needs), pods.footprint
        pending: defaultdict[int, list[Stake]] = defaultdict(list)
        after = dict(taken)  # as `taken`, less what the pending stakes would free
        for stake in self._candidates():
            for number, amounts in stake.spots:
                pending[number].append(stake)
                after[number] = total([after.get(number, {}), times(amounts, -1)])
                if not (admitting >> number & 1 and free.room_for(footprint, number, after[number])):
                    continue
                evicted = [each for each in pending[number] if each not in self.victims and self._evict(each)]
                if not free.room_for(footprint, number, taken.get(number, {})):
                    self.put_back(evicted)
                    continue
                spots, still = floor.place_most(self.request.pods, [free], self.drained)
                if still is not pods:
                    return
                taken = with_spots(self.drained, spots)
                pending[number], after[number] = [], taken.get(number, {})

    def _candidates(self) -> Iterator[Stake]:
        """What they borrow may be stale, which `_evict` finds out."""
        borrowed: dict[str, list[str]] = {}
        for stake in self.room.evictable:
            if stake not in self.victims:
                if stake.queue not in borrowed:
                    borrowed[stake.queue] = self._borrowed(stake.queue)
                if any(stake.resources.get(name) for name in borrowed[stake.queue]):
                    yield stake

    def _evict(self, stake: Stake) -> bool:
        if not any(stake.resources.get(name) for name in self._borrowed(stake.queue)):
            return False
        self.room.soon.remove(stake)
        self.victims[stake] = None
        if self._wrongs([stake]):
            self.put_back([stake])
        return stake in self.victims

    def _borrowed(self, queue: str) -> list[str]:
        """Of which the queue is above its guarantee, as is every department between it and the request's side."""
        if self.room.tree.is_within(queue, self.cover):
            return []
        theirs, _ = self._sides(queue)
        return [name for name in self.contested if all(self.tally.above_guarantee(node, name) > 0 for node in theirs)]

    def _wrongs(self, victims: Iterable[Stake]) -> bool:
        """Whether one of them leaves its department below the guarantee while the request's own is above."""
        for victim in victims:
            theirs, ours = self._sides(victim.queue)
            for name in self.contested if theirs and ours[-1].name != self.cover else ():
                if victim.resources.get(name) and self.tally.above_guarantee(theirs[-1], name) < 0:
                    unused = self.tally.unused_guarantees(self.request.queue, {})[ours[-1].name]
                    if self.request.demand[name] > unused[name]:
                        return True
        return False

    def _sides(self, queue: str) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        """The two paths, up to where they meet."""
        theirs, ours = self.room.tree.path(queue), self.own_path
        while theirs and ours and theirs[-1] is ours[-1]:
            theirs, ours = theirs[:-1], ours[:-1]
        return theirs, ours
