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
        return map(Decision, self._waiting, map(self._reason, self._waiting, self._waits), count(1))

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

    def next_mover(self) -> Request | None:
        """Leave waiting those at the head that can only wait, up to one that might start, reclaim or reserve."""
        outlooks = self.outlooks()[::-1] if self.ahead else []
        helpable = [each for each in outlooks if each.covers and len(self.failed_plans) < MOST_FAILED_PLANS]
        while self.ahead:
            if self._reserved and len(outlooks) == 1:
                self._leave(outlooks[0].count_walled_in(reversed(self.ahead), self._reserved, self._walls), _UNEXAMINED)
                if not self.ahead:
                    break
            request, wait = self.ahead[-1], None
            for outlook in outlooks:  # the first cluster's reason comes last, and is kept
                if (wait := outlook.obstacle(request)) is None:
                    return request
            for outlook in helpable:
                if outlook.may_be_helped(request):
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
        if outlook := next((each for each in self.outlooks() if not each.never(request)), None):
            if reserves:
                self._reserved |= outlook.room.reserve(request)
                self._walls = wait.why
                self._outlooks = []
            if self._is_strict:
                self.close(Wait(Why.BEHIND))

    def _would_reserve(self, request: Request, wait: Wait) -> bool:
        """Of each resource only the first job reserves. One that waits for its own guarantee keeps nothing."""
        demand, bounds = request.demand, wait.bounds
        for name in self._reserved:
            if (wanted := demand.get(name)) and (name not in bounds or wanted > bounds[name].free):
                return False
        return wait.why is not Why.WOULD_BORROW

    def _reason(self, request: Request, wait: Wait) -> Wait:
        """That of the first cluster where waiting can help."""
        if wait is _UNEXAMINED:
            wait = self.outlooks()[0].obstacle(request) or Wait(Why.NEXT_PASS)
        outlooks = [] if wait.why in (Why.PAUSED, Why.NEXT_PASS) else self.outlooks()
        nevers = [outlook.never(request) for outlook in outlooks]
        if not nevers or nevers[0] is None:
            return wait
        if None not in nevers:
            return nevers[0]
        outlook = outlooks[nevers.index(None)]
        return wait if wait.why is Why.BEHIND else outlook.obstacle(request) or outlook.no_machine
