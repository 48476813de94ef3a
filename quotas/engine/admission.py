"""The one admission function: from a snapshot and a time to decisions with reasons. It reads and writes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from operator import attrgetter

from quotas.engine.decision import Decision, Wait, Why
from quotas.engine.fair_share import Rank, Turns
from quotas.engine.line import Line, Way
from quotas.engine.outlook import Outlook
from quotas.engine.reclaim import choose_victims
from quotas.engine.resources import Resources
from quotas.engine.room import Ground, Room, Stake
from quotas.engine.snapshot import Request, Snapshot

# These bound a pass's time. The next pass goes on where this one stopped.
MOST_STARTS = 200
MOST_RECLAIMS = 20


@dataclass(frozen=True)
class Decisions:
    """One for every request."""

    moves: list[Decision]  # those that start or reclaim, in that order
    lines: list[Line]  # the rest, queue by queue
    is_unfinished: bool  # another pass would do more at once

    def __iter__(self) -> Iterator[Decision]:
        return chain(self.moves, *self.lines)

    @property
    def has_changed(self) -> bool:
        """Whether another pass might do more."""
        return self.is_unfinished or any(each.victims or not each.wait for each in self.moves)


def decide(snapshot: Snapshot, now: datetime, grounds: Sequence[Ground] = ()) -> Decisions:
    """A caller that runs many passes on one tree may keep the snapshot's `grounds_of`, which only saves time."""
    return _Pass(snapshot, now, grounds or grounds_of(snapshot)).run()


def grounds_of(snapshot: Snapshot) -> list[Ground]:
    return [Ground(site, snapshot.tree) for site in snapshot.sites]


class _Pass:
    def __init__(self, snapshot: Snapshot, now: datetime, grounds: Sequence[Ground]) -> None:
        self.tree = tree = snapshot.tree
        self.rooms = [
            Room(ground, [each for each in snapshot.holdings if each.cluster == ground.site.name]) for ground in grounds
        ]
        self.turns = Turns(tree, snapshot.past_use, snapshot.holdings)
        self.moves: dict[int, Decision] = {}
        self.elastic: dict[Stake, Room] = {}  # started within a guarantee, and would like more
        self.starts = self.reclaims = 0
        self.is_unfinished = False
        by_queue, self.reclaimers = defaultdict(list), []
        for request in snapshot.requests:
            by_queue[request.queue].append(request)
            if request.reclaims_on:
                self.reclaimers.append(request)
        self.lines = {queue: Line(tree[queue], by_queue[queue], self.rooms, now) for queue in sorted(by_queue)}
        for line in self.lines.values():
            if paused := [node.name for node in tree.path(line.queue) if node.is_paused]:
                line.close(Wait(Why.PAUSED, root=tree.root.name, node=paused[-1]))
            elif spent := [node.name for node in tree.path(line.queue) if node.name in snapshot.out_of_budget]:
                line.close(Wait(Why.BUDGET_SPENT, root=tree.root.name, node=spent[-1]))
            elif not self.rooms:
                line.close(Wait(Why.NO_CLUSTER))

    def run(self) -> Decisions:
        self._serve_reclaimers()
        self.turns.begin({queue: rank for queue, line in self.lines.items() if (rank := self._rank(line))})
        while self.starts < MOST_STARTS and self.reclaims < MOST_RECLAIMS and (turn := self.turns.take()):
            line = self.lines[turn[0]]
            granted: Resources = {}
            rank = self._rank(line)
            if rank == turn[1]:  # otherwise the others' moves have changed its standing
                granted = self._move(line)
                rank = self._rank(line)
            self.turns.give_back(line.queue, rank, granted)
        unserved = [line for line in self.lines.values() if line.ahead]
        for line in unserved:
            line.close(Wait(Why.NEXT_PASS))
        for stake, room in () if unserved else self.elastic.items():
            self._grow(stake, room, within=None)
        return Decisions(list(self.moves.values()), list(self.lines.values()), self.is_unfinished or bool(unserved))

    def _serve_reclaimers(self) -> None:
        """Those for whom others were evicted go before anyone, their own queue included."""
        for request in sorted(self.reclaimers, key=attrgetter("since", "id")):
            line = self.lines[request.queue]
            ways = [way for way in line.ways(request) if way[0].room.name == request.reclaims_on]
            if line.ahead and (self._start(ways) or self._reclaim(line, ways)):
                line.ahead.remove(request)

    def _rank(self, line: Line) -> Rank | None:
        request = line.next_mover()
        if request is None:
            return None
        covers = (outlook.cover(there.demand) or self.tree.root.name for outlook, there in line.ways(request))
        return min(self.tree.heights[cover] for cover in covers), request.since, request.id

    def _move(self, line: Line) -> Resources:
        """The head of the line has its turn. Returns what it got."""
        request = line.ahead.pop()
        ways = line.ways(request)
        if self._start(ways) or self._reclaim(line, ways):
            decision = self.moves[request.id]
            return request.demand if decision.wait else decision.granted
        line.hold_back(request, self._hindrance(line, *ways[0]))
        return {}

    def _hindrance(self, line: Line, outlook: Outlook, request: Request) -> Wait:
        room, cover, wait = outlook.room, outlook.cover(request.demand), outlook.obstacle(request)
        is_about_machines = (
            wait is outlook.in_use and room.has_machines and room.borrowers and len(line.failed_plans) == 1
        )
        if cover and is_about_machines and choose_victims(room, request._replace(pods=()), cover):
            return Wait(Why.NO_MACHINE_TO_RECLAIM, room.name)
        return wait or outlook.no_machine

    def _start(self, ways: Sequence[Way]) -> bool:
        for outlook, request in ways:
            room, cover, borrows = outlook.room, outlook.cover(request.demand), outlook.borrows(request.demand)
            if (borrows and not request.may_borrow) or (cover is None and outlook.obstacle(request)):
                continue
            spots = room.spots_for(request, cover)
            if spots is None or outlook.never(request):
                continue
            stake = Stake(request.id, request.queue, request.demand, spots, request.priority)
            decision = Decision(request, None, cluster=room.name, extra_pods=(0,) * len(request.pods))
            avoids, places = room.to_avoid(spots, cover), room.floor.named(spots)
            self.moves[request.id] = decision._replace(borrows=borrows, avoids=avoids, places=places)
            self.starts += 1
            room.start(stake)
            if any(pods.extra for pods in request.pods):
                # It grows past its guarantee only when all are served, or two such jobs could evict each other forever.
                stake = self._grow(stake, room, within=cover if request.may_borrow else request.queue)
                if cover and request.may_borrow:
                    self.elastic[stake] = room
            return True
        return False

    def _grow(self, stake: Stake, room: Room, within: str | None) -> Stake:
        decision = self.moves[stake.id]
        extra_pods = list(decision.extra_pods)
        spots = Outlook(room, stake.queue).extra_pods(decision.request, extra_pods, within)
        used = {room.floor.names[number] for number, _ in spots}
        avoids = tuple(name for name in decision.avoids if name not in used)
        places = room.floor.named(stake.spots + spots)
        decision = decision._replace(extra_pods=tuple(extra_pods), avoids=avoids, places=places)
        room.evict(stake)
        self.moves[stake.id] = decision._replace(borrows=Outlook(room, stake.queue).borrows(decision.granted))
        stake = replace(stake, resources=decision.granted, spots=stake.spots + spots)
        room.start(stake)
        return stake

    def _reclaim(self, line: Line, ways: Sequence[Way]) -> bool:
        for outlook, request in ways:
            room, cover = outlook.room, outlook.cover(request.demand)
            shape = (room.name, request.demand, request.pods)
            if cover is None or shape in line.failed_plans or not (request.may_borrow or cover == request.queue):
                continue
            victims = choose_victims(room, request, cover) if outlook.may_be_helped(request) else None
            if victims is None or outlook.never(request):
                line.failed_plans.append(shape)
                continue
            self.reclaims += bool(victims)
            for victim in victims:
                self._evict(victim, room)
            evicted = tuple(victim.id for victim in victims if victim.admitted_at)
            if evicted or not self._start([(Outlook(room, request.queue), request)]):
                spots = room.place_soon(request.pods, room.drained(cover)) or []
                room.promise(Stake(request.id, request.queue, request.demand, spots))
                wait = Wait(Why.RECLAIMING, room.name)
                self.moves[request.id] = Decision(request, wait, cluster=room.name, victims=evicted)
            return True
        return False

    def _evict(self, victim: Stake, room: Room) -> None:
        room.evict(victim)
        if victim.admitted_at is None:  # it was to start in this pass, and simply does not
            self.elastic.pop(victim, None)
            self.lines[victim.queue].wait(self.moves.pop(victim.id).request, Wait(Why.NEXT_PASS))
            self.is_unfinished = True
