"""What one queue can get on one cluster, worked out once for its whole line."""

from collections import deque
from functools import cached_property

from quotas.engine.decision import Wait, Why
from quotas.engine.machines import Spots
from quotas.engine.resources import Resources
from quotas.engine.room import Room
from quotas.engine.snapshot import Request
from quotas.engine.tally import Bound, exceeds


class Outlook:
    """Valid until the room changes."""

    def __init__(self, room: Room, queue: str) -> None:
        self.room, self.queue, self.as_of = room, queue, room.changes
        self.free = room.free(queue, None)
        guarantees = list(room.soon.tally.unused_guarantees(queue, room.reserved(queue, None)))
        self._own = guarantees[0][1] if guarantees else {}
        self._guarantees = [(node, left) for node, left in guarantees if any(amount > 0 for amount in left.values())]

    def cover(self, demand: Resources) -> str | None:
        """The lowest node whose guarantee has room for this: the queue itself, or a department above it."""
        for node, left in self._guarantees:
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
        return any(demand.get(name, 0) > max(0, left) for name, left in self._own.items())

    def obstacle(self, request: Request) -> Wait | None:
        """What the quotas have against starting it now."""
        if not request.may_borrow and self.borrows(request.demand):
            return self._would_borrow
        return self.in_use if exceeds(request.demand, self.free) else None

    def never(self, request: Request) -> Wait | None:
        """Why it could not run even if nothing else did."""
        room, demand = self.room, request.demand
        if exceeds(demand, self._too_large.bounds):
            return self._too_large
        if not request.may_borrow and exceeds(demand, self._above_guarantee.bounds):
            return self._above_guarantee
        if room.has_machines and not room.floor.could_ever_hold(request.pods):
            return Wait(Why.NO_SUCH_MACHINES, room.name)
        return None

    def stretch(self, request: Request, spots: Spots) -> tuple[int, ...]:
        """As many extra pods as fit, which are added to `spots`. Pod sets take turns, so that none starves another."""
        room, granted = self.room, [0] * len(request.pods)
        growing = deque(index for index, pods in enumerate(request.pods) if pods.extra)
        if not growing:
            return tuple(granted)
        left = {name: bound.free for name, bound in self.free.items()}
        for name, amount in () if request.may_borrow else self._own.items():
            left[name] = min(amount, left.get(name, amount))
        left = {name: amount - request.demand.get(name, 0) for name, amount in left.items()}
        views = [room.now.machines, room.unreserved_machines(None)]
        while growing:
            index = growing.popleft()
            pods = request.pods[index]
            if any(amount > left.get(name, amount) for name, amount in pods.resources.items() if amount):
                continue
            if room.has_machines:
                found, count = room.floor.place_some(pods, 1, spots, views)
                if not count:
                    continue
                spots += found
            left = {name: amount - pods.resources.get(name, 0) for name, amount in left.items()}
            granted[index] += 1
            if granted[index] < pods.extra:
                growing.append(index)
        return tuple(granted)

    @cached_property
    def in_use(self) -> Wait:
        room = self.room
        return Wait(Why.IN_USE, room.name, room.tree.root.name, bounds=self.free, idle=room.now.tally.free(self.queue))

    @cached_property
    def _would_borrow(self) -> Wait:
        minimum = self.room.tree[self.queue].quota.minimum
        bounds = {name: Bound(left, self.queue, minimum.get(name, 0)) for name, left in self._own.items()}
        return Wait(Why.WOULD_BORROW, self.room.name, bounds=bounds)

    @cached_property
    def _too_large(self) -> Wait:
        return Wait(Why.TOO_LARGE, self.room.name, self.room.tree.root.name, bounds=self.room.empty.free(self.queue))

    @cached_property
    def _above_guarantee(self) -> Wait:
        bounds = {name: bound._replace(free=bound.limit) for name, bound in self._would_borrow.bounds.items()}
        return Wait(Why.ABOVE_GUARANTEE, self.room.name, bounds=bounds)
