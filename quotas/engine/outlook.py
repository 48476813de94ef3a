"""What one queue can get on one cluster, worked out once for its whole line."""

from collections import deque
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import itemgetter

from quotas.engine.decision import Wait, Why
from quotas.engine.packing import Spots, Taken, with_spots
from quotas.engine.resources import Resources
from quotas.engine.room import Room
from quotas.engine.snapshot import Request
from quotas.engine.tally import Bound, exceeds


class Outlook:
    """Valid until the room changes."""

    def __init__(self, room: Room, queue: str) -> None:
        self.room, self.queue, self.as_of = room, queue, room.changes
        reserved = room.reserved(queue, None)
        idle, self.free = room.now.tally.free(queue), room.soon.tally.free(queue, reserved)
        if room.has_leavers:
            self.free = {name: min(bound, self.free[name]) for name, bound in idle.items()}
        self.in_use = Wait(Why.IN_USE, room.name, room.tree.root.name, bounds=self.free, idle=idle)
        self.no_machine = Wait(Why.NO_MACHINE, room.name)
        self._limits = sorted(((name, max(0, bound.free)) for name, bound in self.free.items()), key=itemgetter(1))
        self._widest = room.soon.machines.most_free()
        self._unused = room.soon.tally.unused_guarantees(queue, reserved)
        self.covers = [(node, left) for node, left in self._unused.items() if max(left.values(), default=0) > 0]

    def cover(self, demand: Resources) -> str | None:
        """The lowest node whose guarantee has room for this: the queue itself, or a department above it."""
        for node, left in self.covers:
            is_covered = False
            for name, amount in left.items():
                if wanted := demand.get(name):
                    is_covered = wanted <= amount
                    if not is_covered:
                        break
            if is_covered:
                return node
        return None

    def borrows(self, demand: Resources) -> bool:
        return any(demand.get(name, 0) > max(0, left) for name, left in self._unused.get(self.queue, {}).items())

    def obstacle(self, request: Request) -> Wait | None:
        """What keeps it from starting now without help."""
        if not request.may_borrow and self.borrows(request.demand):
            return self._would_borrow
        for name, free in self._limits:
            if request.demand.get(name, 0) > free:
                return self.in_use
        is_placed = (
            not _count_wider([request], self._widest) and self.room.place_now(request.pods, self._drained) is not None
        )
        return None if is_placed else self.no_machine

    def may_be_helped(self, request: Request) -> bool:
        """By its guarantee: evictions, stopping jobs or others' reservations may have to yield to it."""
        room = self.room
        if room.borrowers or room.has_leavers:
            return self.cover(request.demand) is not None
        if _count_wider([request], self._widest) or not self.cover(request.demand):
            return False
        return not exceeds(request.demand, self.in_use.idle) and room.place_now(request.pods, {}) is not None

    def count_walled_in(self, requests: Iterable[Request], resources: Collection[str], walls: Why) -> int:
        """How many of the first requests want more of one of these resources than even a guarantee could get them.

        This is `obstacle` and `may_be_helped` for the tail of a long line, at a tenth of their cost.
        """
        can_evict = bool(self.covers and (self.room.borrowers or self.room.has_leavers))
        if walls is Why.NO_MACHINE:
            widths = [] if can_evict else [(name, most) for name, most in self._widest if name in resources]
            return _count_wider(requests, widths)
        bounds = self.in_use.idle if self.covers else self.free
        limits = {name: max(0, bound.free) for name, bound in bounds.items() if name in resources}
        if can_evict:
            names = limits.keys() & self.room.tree.guaranteed
            limits = {name: max(limits[name], *(left[name] for _, left in self.covers)) for name in names}
        return _count_larger(requests, sorted(limits.items(), key=itemgetter(1)))

    def never(self, request: Request) -> Wait | None:
        """Why it could not run even if nothing else did."""
        room, demand = self.room, request.demand
        if exceeds(demand, self._too_large.bounds):
            return self._too_large
        if not request.may_borrow and exceeds(demand, self._above_guarantee.bounds):
            return self._above_guarantee
        if not room.could_ever_hold(request):
            return Wait(Why.NO_SUCH_MACHINES, room.name)
        return None

    def extra_pods(self, request: Request, granted: list[int], within: str | None) -> Spots:
        """Raise `granted` by as many pods as fit, if need be within a node's guarantee. Pod sets take turns."""
        left = {name: bound.free for name, bound in self.free.items()}
        for name, amount in self._unused.get(within or "", {}).items():
            left[name] = min(amount, left.get(name, amount))
        spots: Spots = []
        taken = self._drained
        growing = deque(index for index, pods in enumerate(request.pods) if granted[index] < pods.extra)
        while growing:
            index = growing.popleft()
            pod = request.pods[index]._replace(size=1)
            if any(amount > left.get(name, amount) for name, amount in pod.resources.items() if amount):
                continue
            if (found := self.room.place_now([pod], taken)) is not None:
                spots, taken = spots + found, with_spots(taken, found)
                left = {name: amount - pod.resources.get(name, 0) for name, amount in left.items()}
                granted[index] += 1
                growing.extend([index] * (granted[index] < pod.extra))
        return spots

    @cached_property
    def _drained(self) -> Taken:
        return self.room.drained(None)

    @cached_property
    def _would_borrow(self) -> Wait:
        minimum, unused = self.room.tree[self.queue].quota.minimum, self._unused.get(self.queue, {})
        bounds = {name: Bound(left, self.queue, minimum.get(name, 0)) for name, left in unused.items()}
        return Wait(Why.WOULD_BORROW, self.room.name, bounds=bounds)

    @cached_property
    def _too_large(self) -> Wait:
        return Wait(Why.TOO_LARGE, self.room.name, self.room.tree.root.name, bounds=self.room.empty.free(self.queue))

    @cached_property
    def _above_guarantee(self) -> Wait:
        bounds = {name: bound._replace(free=bound.limit) for name, bound in self._would_borrow.bounds.items()}
        return Wait(Why.ABOVE_GUARANTEE, self.room.name, bounds=bounds)


def _count_larger(requests: Iterable[Request], limits: list[tuple[str, int]]) -> int:
    count = 0
    for request in requests:
        for name, most in limits:
            if request.demand.get(name, 0) > most:
                break
        else:
            break
        count += 1
    return count


def _count_wider(requests: Iterable[Request], widths: list[tuple[str, int]]) -> int:
    """As far as their last pod set wants more of something than any machine has free."""
    count = 0
    for request in requests:
        for name, most in widths if request.pods else ():
            if request.pods[-1].resources.get(name, 0) > most and request.pods[-1].size:
                break
        else:
            break
        count += 1
    return count
