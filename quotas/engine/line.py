"""One queue's requests during a pass, and which of them could do anything but wait."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count
from operator import attrgetter

from quotas.engine.decision import Decision, Wait, Why
from quotas.engine.outlook import Outlook
from quotas.engine.room import Room
from quotas.engine.snapshot import Request
from quotas.engine.tree import Node, Order

MOST_FAILED_PLANS = 5  # in one pass, each for another shape of job
_UNEXAMINED = Wait(Why.IN_USE)  # it cannot start, and what exactly is short is worked out when someone asks

Way = tuple[Outlook, Request]


class Line:
    def __init__(self, queue: Node, requests: list[Request], rooms: Sequence[Room], now: datetime) -> None:
        self.queue, self._rooms, self._is_strict = queue.name, rooms, queue.order is Order.STRICT
        self._old_before = now - timedelta(seconds=queue.reserve_after_s)
        for key in ("id", "since"):
            requests.sort(key=attrgetter(key))
        requests.sort(key=attrgetter("priority"), reverse=True)
        self.ahead = requests[::-1]  # not yet decided; the head is last
        # Side by side, since a record for each of a long line would take longer than deciding.
        self._waiting: list[Request] = []
        self._waits: list[Wait] = []
        self._outlooks: list[Outlook] = []
        self._reserved: set[str] = set()
        self._walls = Why.IN_USE  # what stopped the last job that reserved, and is likely to stop those behind it
        self.failed_plans: list[object] = []

    def __iter__(self) -> Iterator[Decision]:
        """Whether a wait is for ever changes nothing in a pass, so that is only worked out for those who ask."""
        return map(self._decision, self._waiting, self._waits, count(1))

    def wait(self, request: Request, wait: Wait) -> None:
        self._waiting.append(request)
        self._waits.append(wait)

    def close(self, wait: Wait) -> None:
        self._leave(len(self.ahead), wait)

    def _leave(self, count: int, wait: Wait) -> None:
        if count:
            self._waiting += reversed(self.ahead[-count:])
            self._waits += [wait] * count
            del self.ahead[-count:]

    def outlooks(self) -> list[Outlook]:
        if not self._outlooks or any(each.as_of != each.room.changes for each in self._outlooks):
            self._outlooks = [Outlook(room, self.queue) for room in self._rooms]
        return self._outlooks

    def ways(self, request: Request) -> list[Way]:
        """Where it may run, in order, each with the request as it is there."""
        if not request.options:
            return [(outlook, request) for outlook in self.outlooks()]
        outlooks = {each.room.name: each for each in self.outlooks()}
        return [
            (outlooks[each.cluster], request._replace(demand=each.demand, pods=each.pods, pool=each.pool))
            for each in request.options
        ]

    def next_mover(self) -> Request | None:
        """Leave waiting those at the head that can only wait, up to one that might start, reclaim or reserve."""
        outlooks = self.outlooks() if self.ahead else []
        may_plan = len(self.failed_plans) < MOST_FAILED_PLANS
        while self.ahead:
            if self._reserved and len(outlooks) == 1:
                self._leave(outlooks[0].count_walled_in(reversed(self.ahead), self._reserved, self._walls), _UNEXAMINED)
                if not self.ahead:
                    break
            request, wait = self.ahead[-1], None
            for outlook, there in reversed(self.ways(request)):  # the first way's reason comes last, and is kept
                wait = outlook.obstacle(there)
                if wait is None or (may_plan and outlook.covers and outlook.may_be_helped(there)):
                    return request
            assert wait
            if self._is_strict or (request.queued_at <= self._old_before and self._would_reserve(request, wait)):
                return request
            self._leave(1, wait)
        return None

    def hold_back(self, request: Request, wait: Wait) -> None:
        """It had its turn in vain. One that can never run holds up nobody."""
        self.wait(request, wait)
        reserves = request.queued_at <= self._old_before and self._would_reserve(request, wait)
        if not (reserves or self._is_strict):
            return
        for outlook, there in self.ways(request):
            if not outlook.never(there):
                if reserves:
                    self._reserved |= outlook.room.reserve(there)
                    self._walls = wait.why
                    self._outlooks = []
                if self._is_strict:
                    self.close(Wait(Why.BEHIND))
                return

    def _would_reserve(self, request: Request, wait: Wait) -> bool:
        """Of each resource only the first job reserves. One that waits for its own guarantee keeps nothing."""
        demand, bounds = request.demand, wait.bounds
        for name in self._reserved:
            if (wanted := demand.get(name)) and (name not in bounds or wanted > bounds[name].free):
                return False
        return wait.why is not Why.WOULD_BORROW

    def _decision(self, request: Request, wait: Wait, position: int) -> Decision:
        """With the reason of the first way where waiting can help."""
        ways = [] if wait.why in (Why.PAUSED, Why.BUDGET_SPENT, Why.NEXT_PASS) else self.ways(request)
        if not ways:
            return Decision(request, wait, position)
        nevers = [outlook.never(there) for outlook, there in ways]
        outlook, there = ways[nevers.index(None) if None in nevers else 0]
        if None not in nevers:
            return Decision(there, nevers[0], position)
        if wait is _UNEXAMINED:
            wait = outlook.obstacle(there) or Wait(Why.NEXT_PASS)
        elif nevers[0] and wait.why is not Why.BEHIND:
            wait = outlook.obstacle(there) or outlook.no_machine
        return Decision(there, wait, position)
