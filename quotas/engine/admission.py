"""The one admission function: from a snapshot and a time to decisions with reasons. It reads and writes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from operator import attrgetter

from quotas.engine.allocations import Allocation, ClusterAllocations
from quotas.engine.cluster_state import ClusterState
from quotas.engine.decision import Decision, Wait, Why
from quotas.engine.fair_share import FairShareOrder, Rank
from quotas.engine.growth import MOST_CONSIDERED, Growth
from quotas.engine.headroom import Headroom
from quotas.engine.pending import UNEXAMINED, Choice, PendingQueue
from quotas.engine.preemption import choose_victims
from quotas.engine.quota_usage import QuotaUsage
from quotas.engine.resources import Resources
from quotas.engine.snapshot import Holding, Request, Snapshot

# These bound a pass's time. The next pass goes on where this one stopped.
MOST_STARTS = 200
MOST_RECLAIMS = 20

# Within a queue, they have their turns in this order. A job was admitted with room for its first worker.
_FIRST_WORKERS, _JOBS, _OTHER_WORKERS = range(3)


@dataclass(frozen=True)
class Decisions:
    """One for every request."""

    moves: list[Decision]  # those that start or reclaim, in that order
    pending_queues: list[PendingQueue]  # the rest, queue by queue
    is_unfinished: bool  # another pass would do more at once
    # How many it started or promised room. That has no bound, since one victim can make room for any number.
    served: int

    def __iter__(self) -> Iterator[Decision]:
        return chain(self.moves, *self.pending_queues)

    @property
    def has_changed(self) -> bool:
        """Whether another pass might do more."""
        return self.is_unfinished or any(each.victims or not each.wait for each in self.moves)


def decide(snapshot: Snapshot, now: datetime) -> Decisions:
    return _Pass(snapshot, now, allocations_for(snapshot), only_moves=False).run()


def decide_again(
    snapshot: Snapshot, now: datetime, held: Sequence[ClusterAllocations], *, only_moves: bool
) -> Decisions:
    """For many passes on one tree. They share `held`, which `allocations_for` gives, and that only saves time.

    With `only_moves`, a pass ends once nothing more can start or reclaim. Its reasons for waiting are then rough.
    """
    return _Pass(snapshot, now, held, only_moves=only_moves).run()


def allocations_for(snapshot: Snapshot) -> list[ClusterAllocations]:
    return [ClusterAllocations(cluster, snapshot.tree) for cluster in snapshot.clusters]


class _Pass:
    def __init__(
        self, snapshot: Snapshot, now: datetime, held: Sequence[ClusterAllocations], *, only_moves: bool
    ) -> None:
        self.tree, self.only_moves = snapshot.tree, only_moves
        holdings = defaultdict(list)
        for holding in snapshot.holdings:
            holdings[holding.cluster].append(holding)
        self.clusters = [ClusterState(each, holdings[each.cluster.name]) for each in held]
        self.fair_share_order = FairShareOrder(self.tree, snapshot.past_use, self._held_now(holdings))
        self.moves: dict[int, Decision] = {}
        self.elastic: dict[Allocation, ClusterState] = {}  # started within a guarantee, and would like more
        self.starts = self.reclaims = 0
        self.is_unfinished = False
        by_queue, self.reclaimers = defaultdict(list), []
        for request in snapshot.requests:
            by_queue[request.queue, _turn_of(request)].append(request)
            if request.reclaims_on:
                self.reclaimers.append(request)
        self.pending_queues = {
            key: PendingQueue(self.tree[key[0]], by_queue[key], self.clusters, now) for key in sorted(by_queue)
        }
        self._close_those_that_cannot_start(snapshot)
        self.growth: dict[str, Growth] = {}  # by cluster, if any job wants a worker
        if workers := [each for key in by_queue if key[1] != _JOBS for each in by_queue[key]]:
            jobs = (each for key, each in self.pending_queues.items() if key[1] == _JOBS)
            heads = {each.queue: each.undecided[::-1][:MOST_CONSIDERED] for each in jobs if each.undecided}
            for cluster in snapshot.clusters:
                self.growth[cluster.name] = Growth(cluster, self.tree, holdings[cluster.name], workers, heads)

    def _held_now(self, holdings: Mapping[str, list[Holding]]) -> list[Mapping[str, Resources]]:
        """By department, for each cluster. One that takes no jobs counts too."""
        usages = [cluster.now.usage for cluster in self.clusters]
        for name in sorted(holdings.keys() - {cluster.name for cluster in self.clusters}):
            usages.append(QuotaUsage(self.tree, {}))
            for holding in holdings[name]:
                usages[-1].add(holding.queue, holding.resources)
        return [each.used for each in usages]

    def _close_those_that_cannot_start(self, snapshot: Snapshot) -> None:
        tree = self.tree
        for (_, turn), pending in self.pending_queues.items():
            if turn == _FIRST_WORKERS:  # or the job would be charged for its head, and never end
                continue
            if paused := [department.name for department in tree.path(pending.queue) if department.is_paused]:
                pending.close(Wait(Why.PAUSED, root=tree.root.name, department=paused[-1]))
            elif spent := [
                department.name for department in tree.path(pending.queue) if department.name in snapshot.out_of_budget
            ]:
                pending.close(Wait(Why.BUDGET_SPENT, root=tree.root.name, department=spent[-1]))
            elif not self.clusters:
                pending.close(Wait(Why.NO_CLUSTER))

    def run(self) -> Decisions:
        self._serve_reclaimers()
        self._take_turns()
        if self.growth and self._may_go_on and self._drop_reservations_that_stall_growth():
            self._take_turns()
        unserved = [pending for pending in self.pending_queues.values() if pending.undecided]
        for pending in unserved:
            pending.close(Wait(Why.NEXT_PASS))
        for allocation, cluster in () if unserved else self.elastic.items():
            self._grow(allocation, cluster, within=None)
        moves = list(self.moves.values())
        served = self.starts + sum(bool(each.wait) for each in moves)
        return Decisions(moves, list(self.pending_queues.values()), self.is_unfinished or bool(unserved), served)

    @property
    def _may_go_on(self) -> bool:
        return self.starts < MOST_STARTS and self.reclaims < MOST_RECLAIMS

    def _take_turns(self) -> None:
        hopeful = list(self.pending_queues.values())
        if self._has_ended_early(hopeful):
            return
        queues = dict.fromkeys(queue for queue, _ in self.pending_queues)
        self.fair_share_order.begin({queue: found[1] for queue in queues if (found := self._next_of(queue))})
        while self._may_go_on and (turn := self.fair_share_order.take()):
            granted: Resources = {}
            found = self._next_of(turn[0])
            if found and found[1] == turn[1]:  # otherwise the others' moves have changed its standing
                granted = self._move(found[0])
                if self._has_ended_early(hopeful):
                    return
                found = self._next_of(turn[0])
            self.fair_share_order.give_back(turn[0], found[1] if found else None, granted)

    def _has_ended_early(self, hopeful: list[PendingQueue]) -> bool:
        """Starts and reservations only take room, so a queue that has no hope stays without it.

        An eviction gives room back, and the reservations that are yet to come matter to a job that grows.
        """
        if not self.only_moves or self.reclaims or self.growth or self.elastic or not self._may_go_on:
            return False
        while hopeful and not hopeful[-1].has_hope():
            hopeful.pop()
        for pending in () if hopeful else self.pending_queues.values():
            pending.close(UNEXAMINED)
        return not hopeful

    def _next_of(self, queue: str) -> tuple[PendingQueue, Rank] | None:
        for turn in (_FIRST_WORKERS, _JOBS, _OTHER_WORKERS):
            if (pending := self.pending_queues.get((queue, turn))) and (rank := self._rank(pending)):
                return pending, rank
        return None

    def _pending_of(self, request: Request) -> PendingQueue:
        return self.pending_queues[request.queue, _turn_of(request)]

    def _drop_reservations_that_stall_growth(self) -> bool:
        """Now that all jobs have had their turn. Whether the workers get another."""
        stalling = [
            (cluster, job)
            for cluster in self.clusters
            for job in self.growth[cluster.name].stalled_among(cluster.reservers)
        ]
        for cluster, job in stalling:
            cluster.drop_reservation(job)
        for (_, turn), pending in self.pending_queues.items() if stalling else ():
            if turn != _JOBS:
                pending.reopen()
        return bool(stalling)

    def _serve_reclaimers(self) -> None:
        """Those for whom others were evicted go before anyone, their own queue included."""
        for request in sorted(self.reclaimers, key=attrgetter("since", "id")):
            pending = self._pending_of(request)
            choices = [choice for choice in pending.choices(request) if choice[0].cluster.name == request.reclaims_on]
            if pending.undecided and (self._start(choices) or self._reclaim(pending, choices)):
                pending.undecided.remove(request)

    def _rank(self, pending: PendingQueue) -> Rank | None:
        request = pending.next_candidate()
        if request is None:
            return None
        heights = [self.tree.heights[guarantor or self.tree.root.name] for guarantor in pending.guarantors_of(request)]
        return min(heights), request.since, request.id

    def _move(self, pending: PendingQueue) -> Resources:
        """The head of the line has its turn. Returns what it got."""
        request = pending.undecided.pop()
        choices = pending.choices(request)
        if _turn_of(request) == _OTHER_WORKERS:
            headroom, there = choices[0]
            if self.growth[headroom.cluster.name].takes_guarantee(there, headroom, self.moves):
                pending.wait(request, Wait(Why.JOB_GOES_FIRST))
                return {}
        if self._start(choices) or self._reclaim(pending, choices):
            decision = self.moves[request.id]
            return request.demand if decision.wait else decision.granted
        pending.hold_back(request, self._why_it_waits(pending, *choices[0]))
        return {}

    def _why_it_waits(self, pending: PendingQueue, headroom: Headroom, request: Request) -> Wait:
        cluster, guarantor, wait = headroom.cluster, headroom.guarantor(request.demand), headroom.obstacle(request)
        is_about_machines = (
            wait is headroom.in_use and cluster.has_machines and cluster.borrowers and len(pending.failed_plans) == 1
        )
        if guarantor and is_about_machines and choose_victims(cluster, request._replace(pods=()), guarantor):
            return Wait(Why.NO_MACHINE_TO_RECLAIM, cluster.name)
        return wait or headroom.no_machine

    def _start(self, choices: Sequence[Choice]) -> bool:
        for headroom, request in choices:
            cluster = headroom.cluster
            guarantor = headroom.guarantor(request.demand)
            borrows = headroom.borrows(request.demand)
            if (borrows and not request.may_borrow) or (guarantor is None and headroom.obstacle(request)):
                continue
            spots = cluster.spots_for(request, guarantor)
            if spots is None or headroom.never(request):
                continue
            allocation = Allocation(
                request.id, request.queue, request.demand, spots, request.priority, part_of=request.part_of
            )
            decision = Decision(request, None, cluster=cluster.name, extra_pods=(0,) * len(request.pods))
            avoids, places = cluster.to_avoid(spots, guarantor), cluster.packer.named(spots)
            self.moves[request.id] = decision._replace(borrows=borrows, avoids=avoids, places=places)
            self.starts += 1
            cluster.start(allocation)
            if any(pods.extra for pods in request.pods):
                # It grows past its guarantee only when all are served, or two such jobs could evict each other forever.
                allocation = self._grow(allocation, cluster, within=guarantor if request.may_borrow else request.queue)
                if guarantor and request.may_borrow:
                    self.elastic[allocation] = cluster
            return True
        return False

    def _grow(self, allocation: Allocation, cluster: ClusterState, within: str | None) -> Allocation:
        decision = self.moves[allocation.id]
        extra_pods = list(decision.extra_pods)
        spots = Headroom(cluster, allocation.queue).extra_pods(decision.request, extra_pods, within)
        used = {cluster.packer.names[number] for number, _ in spots}
        avoids = tuple(name for name in decision.avoids if name not in used)
        places = cluster.packer.named(allocation.spots + spots)
        decision = decision._replace(extra_pods=tuple(extra_pods), avoids=avoids, places=places)
        cluster.evict(allocation)
        self.moves[allocation.id] = decision._replace(
            borrows=Headroom(cluster, allocation.queue).borrows(decision.granted)
        )
        allocation = replace(allocation, resources=decision.granted, spots=allocation.spots + spots)
        cluster.start(allocation)
        return allocation

    def _reclaim(self, pending: PendingQueue, choices: Sequence[Choice]) -> bool:
        for headroom, request in choices:
            cluster, guarantor = headroom.cluster, headroom.guarantor(request.demand)
            shape = (cluster.name, request.demand, request.pods)
            if (
                guarantor is None
                or shape in pending.failed_plans
                or not (request.may_borrow or guarantor == request.queue)
            ):
                continue
            victims = choose_victims(cluster, request, guarantor) if headroom.may_be_helped(request) else None
            if victims is None or headroom.never(request):
                pending.failed_plans.append(shape)
                continue
            self.reclaims += bool(victims)
            for victim in victims:
                self._evict(victim, cluster)
            evicted = tuple(victim.id for victim in victims if victim.admitted_at)
            if evicted or not self._start([(Headroom(cluster, request.queue), request)]):
                spots = cluster.place_soon(request.pods, cluster.drained(guarantor)) or []
                cluster.promise(Allocation(request.id, request.queue, request.demand, spots))
                wait = Wait(Why.RECLAIMING, cluster.name)
                self.moves[request.id] = Decision(request, wait, cluster=cluster.name, victims=evicted)
            return True
        return False

    def _evict(self, victim: Allocation, cluster: ClusterState) -> None:
        cluster.evict(victim)
        if victim.admitted_at is None:  # it was to start in this pass, and simply does not
            self.elastic.pop(victim, None)
            request = self.moves.pop(victim.id).request
            self._pending_of(request).wait(request, Wait(Why.NEXT_PASS))
            self.is_unfinished = True


def _turn_of(request: Request) -> int:
    return _JOBS if not request.part_of else _FIRST_WORKERS if request.is_first else _OTHER_WORKERS
