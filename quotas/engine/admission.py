"""The one admission function: from a snapshot and a time to decisions with reasons. It reads and writes nothing."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter

from quotas.engine.decision import Decision, Wait, Why
from quotas.engine.fair_share import Rank, Turns
from quotas.engine.outlook import Outlook
from quotas.engine.reclaim import choose_victims
from quotas.engine.resources import Resources
from quotas.engine.room import Room, Stake
from quotas.engine.snapshot import Request, Snapshot
from quotas.engine.tally import exceeds
from quotas.engine.tree import Order

# These bound a pass's time. The next pass goes on where the first stopped.
MOST_STARTS = 200
MOST_FAILED_PLANS = 5  # of one queue's jobs, each of another shape
EXPLAINED = 20  # of each queue; the reasons of those behind them may be vague


def decide(snapshot: Snapshot, now: datetime) -> list[Decision]:
    """A decision for every request: first those that start or reclaim, in that order, then each queue's line."""
    return _Pass(snapshot, now).run()


@dataclass
class _Line:
    """One queue's requests, and what the pass has learnt about it."""

    queue: str
    ahead: deque[Request]  # not yet decided
    is_strict: bool
    old_before: datetime  # a request queued by then may reserve
    waiting: list[Decision] = field(default_factory=list)
    outlooks: dict[str, Outlook] = field(default_factory=dict)
    reserved: set[str] = field(default_factory=set)
    failed_plans: list[tuple[str, Resources, object]] = field(default_factory=list)

    def wait(self, request: Request, wait: Wait) -> None:
        self.waiting.append(Decision(request, wait, len(self.waiting) + 1))

    def close(self, wait: Wait) -> None:
        first = len(self.waiting) + 1
        self.waiting += [Decision(request, wait, position) for position, request in enumerate(self.ahead, first)]
        self.ahead.clear()


class _Pass:
    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self.tree = snapshot.tree
        self.rooms = [
            Room(site, self.tree, (each for each in snapshot.holdings if each.cluster == site.name))
            for site in snapshot.sites
        ]
        self.turns = Turns(self.tree, snapshot.past_use, snapshot.holdings)
        self.moves: dict[int, Decision] = {}
        by_queue = defaultdict(list)
        for request in snapshot.requests:
            by_queue[request.queue].append(request)
        self.lines = {queue: self._line(queue, by_queue[queue], now) for queue in sorted(by_queue)}

    def _line(self, queue: str, requests: list[Request], now: datetime) -> _Line:
        node = self.tree[queue]
        requests.sort(key=attrgetter("since", "id"))
        requests.sort(key=attrgetter("priority"), reverse=True)
        old_before = now - timedelta(seconds=node.reserve_after_s)
        line = _Line(queue, deque(requests), node.order is Order.STRICT, old_before)
        if paused := [each.name for each in self.tree.path(queue) if each.is_paused]:
            line.close(Wait(Why.PAUSED, root=self.tree.root.name, paused=paused[-1]))
        elif not self.rooms:
            line.close(Wait(Why.NO_CLUSTER))
        return line

    def run(self) -> list[Decision]:
        self._serve_reclaimers()
        self.turns.begin({queue: rank for queue, line in self.lines.items() if (rank := self._next_move(line))})
        while len(self.moves) < MOST_STARTS and (turn := self.turns.take()):
            line = self.lines[turn[0]]
            granted: Resources = {}
            rank = self._next_move(line)
            if rank == turn[1]:  # otherwise the others' moves have changed its standing
                granted = self._move(line)
                rank = self._next_move(line)
            self.turns.give_back(line.queue, rank, granted)
        for line in self.lines.values():
            line.close(Wait(Why.NEXT_PASS))
        return [*self.moves.values(), *(each for line in self.lines.values() for each in line.waiting)]

    def _serve_reclaimers(self) -> None:
        """Those for whom others were evicted go before anyone, their own queue included."""
        reclaimers = [each for line in self.lines.values() for each in line.ahead if each.reclaims_on]
        for request in sorted(reclaimers, key=attrgetter("since", "id")):
            line = self.lines[request.queue]
            outlooks = [each for each in self._outlooks(line) if each.room.name == request.reclaims_on]
            if self._start(request, outlooks) or self._reclaim(line, request, outlooks):
                line.ahead.remove(request)

    def _outlooks(self, line: _Line) -> list[Outlook]:
        for room in self.rooms:
            if room.name not in line.outlooks or line.outlooks[room.name].as_of != room.changes:
                line.outlooks[room.name] = Outlook(room, line.queue)
        return list(line.outlooks.values())

    def _next_move(self, line: _Line) -> Rank | None:
        """Settle the requests at the head that can only wait, and rank the first that might start or reserve."""
        outlooks = self._outlooks(line) if line.ahead else []
        while line.ahead:
            request = line.ahead[0]
            waits = [each.obstacle(request) for each in outlooks]
            may_plan = len(line.failed_plans) < MOST_FAILED_PLANS
            if (
                None in waits
                or (request.queued_at <= line.old_before and self._would_reserve(line, request, outlooks))
                or (may_plan and any(each.cover(request.demand) for each in outlooks))
            ):
                heights = self.tree.heights
                tier = min(heights[each.cover(request.demand) or self.tree.root.name] for each in outlooks)
                return tier, request.since, request.id
            self._leave_waiting(line, line.ahead.popleft(), outlooks, waits)
        return None

    def _move(self, line: _Line) -> Resources:
        request, outlooks = line.ahead.popleft(), self._outlooks(line)
        if self._start(request, outlooks) or self._reclaim(line, request, outlooks):
            decision = self.moves[request.id]
            return request.demand if decision.wait else decision.granted
        self._leave_waiting(line, request, outlooks, [each.obstacle(request) for each in outlooks])
        if request.queued_at <= line.old_before and self._would_reserve(line, request, outlooks):
            outlook = next(each for each in outlooks if not each.never(request))
            line.reserved |= outlook.room.reserve(request)
        return {}

    def _would_reserve(self, line: _Line, request: Request, outlooks: list[Outlook]) -> bool:
        if line.reserved and not line.reserved.isdisjoint(exceeds(request.demand, outlooks[0].free) or request.demand):
            return False
        # One that only waits for its own guarantee has nothing to keep from others.
        return any(
            not each.never(request) and (request.may_borrow or not each.borrows(request.demand)) for each in outlooks
        )

    def _leave_waiting(self, line: _Line, request: Request, outlooks: list[Outlook], waits: list[Wait | None]) -> None:
        """The reason to give is that of the first cluster where waiting can help."""
        outlook, wait = outlooks[0], waits[0]
        if line.is_strict or len(line.waiting) < EXPLAINED:
            nevers = [each.never(request) for each in outlooks]
            if None not in nevers and nevers[0]:
                line.wait(request, nevers[0])
                return
            outlook, wait = outlooks[nevers.index(None)], waits[nevers.index(None)]
        line.wait(request, wait or Wait(Why.NO_MACHINE, outlook.room.name))
        if line.is_strict:
            line.close(Wait(Why.BEHIND))

    def _start(self, request: Request, outlooks: list[Outlook]) -> bool:
        for outlook in outlooks:
            room, cover, demand = outlook.room, outlook.cover(request.demand), request.demand
            if not request.may_borrow and outlook.borrows(demand):
                continue
            if exceeds(demand, room.free(request.queue, cover) if cover else outlook.free):
                continue
            spots = room.place(request.pods, cover, now=True)
            if spots is None or outlook.never(request):
                continue
            decision = Decision(request, None, cluster=room.name, extra_pods=outlook.stretch(request, spots))
            self.moves[request.id] = decision._replace(borrows=outlook.borrows(decision.granted))
            room.start(Stake(request.id, request.queue, decision.granted, spots, request.priority))
            return True
        return False

    def _reclaim(self, line: _Line, request: Request, outlooks: list[Outlook]) -> bool:
        for outlook in outlooks:
            room, cover = outlook.room, outlook.cover(request.demand)
            if cover is None:
                continue
            shape = (room.name, request.demand, request.pods)
            may_plan = request.may_borrow or cover == request.queue
            victims = choose_victims(room, request, cover) if may_plan and shape not in line.failed_plans else None
            if victims is None:
                line.failed_plans += [] if shape in line.failed_plans else [shape]
                continue
            for victim in victims:
                room.evict(victim)
                if victim.admitted_at is None:
                    self.lines[victim.queue].wait(self.moves.pop(victim.id).request, Wait(Why.NEXT_PASS))
            evicted = tuple(victim.id for victim in victims if victim.admitted_at)
            if evicted or not self._start(request, [Outlook(room, request.queue)]):
                spots = room.place(request.pods, cover, now=False) or []
                room.promise(Stake(request.id, request.queue, request.demand, spots))
                wait = Wait(Why.RECLAIMING, room.name)
                self.moves[request.id] = Decision(request, wait, cluster=room.name, victims=evicted)
            return True
        return False
