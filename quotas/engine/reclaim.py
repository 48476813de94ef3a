"""Whom to evict for a job that fits within a guarantee. It only plans: the room is left as it was."""

from collections.abc import Iterable

from quotas.engine.room import Room, Stake
from quotas.engine.snapshot import Request
from quotas.engine.tree import Node


def choose_victims(room: Room, request: Request, cover: str) -> list[Stake] | None:
    """`cover` is the lowest node whose guarantee the request fits. None when no evictions would let it run."""
    if room.fits_soon(request, cover):
        return []
    plan = _Plan(room, request, cover)
    try:
        return plan.spare() if plan.take() else None
    finally:
        for victim in plan.victims:
            room.soon.add(victim)


class _Plan:
    def __init__(self, room: Room, request: Request, cover: str) -> None:
        self.room, self.request, self.cover = room, request, cover
        self.tally = room.soon.tally
        self.own_path = room.tree.path(request.queue)
        self.victims: list[Stake] = []
        self.contested: set[str] = set()  # the guaranteed resources that the evictions are about
        self.demanded = {name for name in room.tree.guaranteed if request.demand.get(name)}

    def take(self) -> bool:
        """Victims by lowest priority, then newest, until the job fits."""
        while True:
            # Machines may turn out to lack more than the quota did, and an eviction at home may allow one abroad.
            lacking = self.room.lacking_soon(self.request, self.cover)
            self.contested |= lacking if lacking <= self.demanded else self.demanded
            count = len(self.victims)
            for stake in self._candidates():
                if any(stake.resources.get(name) for name in self._borrowed(stake.queue)):
                    self.room.soon.remove(stake)
                    if self._wrongs([stake]):
                        self.room.soon.add(stake)
                        continue
                    self.victims.append(stake)
                    if self.room.fits_soon(self.request, self.cover):
                        return True
            if len(self.victims) == count:
                return False

    def spare(self) -> list[Stake]:
        for victim in self.victims[-2::-1]:
            self.room.soon.add(victim)
            others = [each for each in self.victims if each is not victim]
            if self.room.fits_soon(self.request, self.cover) and not self._wrongs(others):
                self.victims = others
            else:
                self.room.soon.remove(victim)
        return self.victims

    def _candidates(self) -> list[Stake]:
        tree, taken = self.room.tree, set(self.victims)
        stakes = [
            stake
            for queue in self.room.borrowers
            if not tree.is_within(queue, self.cover) and self._borrowed(queue)
            for stake in self.room.evictable[queue]
            if stake not in taken
        ]
        return sorted(stakes, key=lambda stake: (stake.priority, -_age_rank(stake), -stake.id))

    def _borrowed(self, queue: str) -> list[str]:
        """Of which the queue is above its guarantee, as is every department between it and the request's side."""
        theirs, _ = self._sides(queue)
        return [name for name in self.contested if all(self.tally.above_guarantee(node, name) > 0 for node in theirs)]

    def _wrongs(self, victims: Iterable[Stake]) -> bool:
        """Whether one of them leaves its department below the guarantee while the request's own is above."""
        for victim in victims:
            theirs, ours = self._sides(victim.queue)
            for name in self.contested if theirs and ours[-1].name != self.cover else ():
                is_above = self.tally.above_guarantee(ours[-1], name) + self.request.demand[name] > 0
                if is_above and victim.resources.get(name) and self.tally.above_guarantee(theirs[-1], name) < 0:
                    return True
        return False

    def _sides(self, queue: str) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        """The two paths, up to where they meet."""
        theirs, ours = self.room.tree.path(queue), self.own_path
        while theirs and ours and theirs[-1] is ours[-1]:
            theirs, ours = theirs[:-1], ours[:-1]
        return theirs, ours


def _age_rank(stake: Stake) -> float:
    return stake.admitted_at.timestamp() if stake.admitted_at else float("inf")
