"""One queue's jobs, or its jobs' extra workers, during a pass, and which of them could do anything but wait."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from operator import attrgetter

from quotas.engine.cluster_state import ClusterState
from quotas.engine.decision import Decision, Wait, Why
from quotas.engine.headroom import Headroom, count_larger
from quotas.engine.quota_usage import exceeds, lowest_guarantor
from quotas.engine.resources import Resources
from quotas.engine.snapshot import Option, Request
from quotas.engine.tree import DepartmentQuota, QueueingStrategy

MOST_FAILED_PLANS = 5  # in one pass, each for another shape of job
UNEXAMINED = Wait(Why.IN_USE)  # it cannot start, and what exactly is short is worked out when someone asks

Choice = tuple[Headroom, Request]


class PendingQueue:
    def __init__(
        self, queue: DepartmentQuota, requests: list[Request], clusters: Sequence[ClusterState], now: datetime
    ) -> None:
        self.queue = queue.name
        self._clusters = clusters
        self._is_strict = queue.order is QueueingStrategy.STRICT
        self._old_before = now - timedelta(seconds=queue.reserve_after_s)
        self.is_of_workers = any(each.part_of for each in requests[:1])
        if self.is_of_workers:  # they hold nobody back, or two growing jobs could wait for each other
            self._is_strict, self._old_before = False, datetime.min.replace(tzinfo=UTC)
        requests.sort(key=attrgetter("since", "id"))
        requests.sort(key=attrgetter("priority"), reverse=True)
        self.undecided = requests[::-1]  # not yet decided; the head is last
        # Side by side, since a record for each of a long line would take longer than deciding.
        self._waiting: list[Request] = []
        self._waits: list[Wait] = []
        self._headrooms: list[Headroom] = []
        self._reserved: set[str] = set()
        self._blocked_by = Why.IN_USE  # what stopped the last job that reserved, and is likely to stop those behind it
        self.failed_plans: list[object] = []

    def __iter__(self) -> Iterator[Decision]:
        """Whether a wait is for ever changes nothing in a pass, so that is only worked out for those who ask."""
        return map(self._decision, self._waiting, self._waits, count(1))

    def wait(self, request: Request, wait: Wait) -> None:
        self._waiting.append(request)
        self._waits.append(wait)

    def close(self, wait: Wait) -> None:
        self._leave(len(self.undecided), wait)

    def reopen(self) -> None:
        """Give those that wait for room another turn."""
        if self._waits and self._waits[0].why not in (Why.PAUSED, Why.BUDGET_SPENT):
            self.undecided, self._waiting, self._waits, self.failed_plans = self._waiting[::-1], [], [], []

    def _leave(self, count: int, wait: Wait) -> None:
        if count:
            self._waiting += reversed(self.undecided[-count:])
            self._waits += [wait] * count
            del self.undecided[-count:]

    def headrooms(self) -> list[Headroom]:
        if not self._headrooms or any(each.as_of != each.cluster.changes for each in self._headrooms):
            self._headrooms = [Headroom(cluster, self.queue) for cluster in self._clusters]
        return self._headrooms

    def choices(self, request: Request) -> list[Choice]:
        """Where it may run, in order, each with the request as it is there."""
        if not request.options:
            return [(headroom, request) for headroom in self.headrooms()]
        headrooms = {each.cluster.name: each for each in self.headrooms()}
        return [(headrooms[each.cluster], _as_on(request, each)) for each in request.options]

    def next_candidate(self) -> Request | None:
        """Leave waiting those at the head that can only wait, up to one that might start, reclaim or reserve."""
        if self.undecided and not self._reserved and self._may_hold_back(self.undecided[-1]):
            return self.undecided[-1]  # whatever there is for it
        headrooms = self.headrooms() if self.undecided else []
        may_plan = len(self.failed_plans) < MOST_FAILED_PLANS
        while self.undecided:
            if self._reserved and len(headrooms) == 1:
                self._leave(
                    headrooms[0].count_blocked(reversed(self.undecided), self._reserved, self._blocked_by), UNEXAMINED
                )
                if not self.undecided:
                    break
            request, wait = self.undecided[-1], None
            for headroom, there in reversed(self.choices(request)):  # the first choice's reason comes last, and is kept
                wait = headroom.obstacle(there)
                if wait is None or (may_plan and headroom.guarantors and headroom.may_be_helped(there)):
                    return request
            assert wait
            if self._is_strict or (request.queued_at <= self._old_before and self._would_reserve(request, wait)):
                return request
            self._leave(1, wait)
        return None

    def _may_hold_back(self, request: Request) -> bool:
        return self._is_strict or (request.may_borrow and request.queued_at <= self._old_before)

    def guarantors_of(self, request: Request) -> list[str | None]:
        """One for each of its choices."""
        return [
            lowest_guarantor(demand, cluster.guarantors(self.queue))
            for cluster in self._clusters
            for demand in _demands_on(cluster, [request])
        ]

    def has_hope(self) -> bool:
        """False only if none of the undecided could start or reclaim, until someone is evicted."""
        for cluster in self._clusters if self.undecided else ():
            demands, guarantors = _demands_on(cluster, self.undecided), cluster.guarantors(self.queue)
            if count_larger(demands, cluster.most_to_borrow()) < len(demands):
                return True
            if guarantors and guarantors[0][0] == self.queue and self._head_takes_its_share(cluster):
                if lowest_guarantor(head := demands.pop(), guarantors):
                    return True
                left = {name: amount - head.get(name, 0) for name, amount in guarantors[0][1].items()}
                guarantors = [(self.queue, left), *guarantors[1:]]
            if guarantors and any(lowest_guarantor(demand, guarantors) for demand in demands):
                return True
        return False

    def _head_takes_its_share(self, cluster: ClusterState) -> bool:
        """Of the queue's own guarantee, before those behind it: it starts, reclaims or reserves."""
        head = self.undecided[-1]
        if self._reserved or not self._may_hold_back(head) or len(self._clusters) > 1 or len(head.options) > 1:
            return False
        there = _as_on(head, head.options[0]) if head.options else head
        return (
            there.may_borrow
            and not exceeds(there.demand, cluster.empty.free(self.queue))
            and cluster.could_ever_hold(there)
        )

    def hold_back(self, request: Request, wait: Wait) -> None:
        """It had its turn in vain. One that can never run holds up nobody."""
        self.wait(request, wait)
        reserves = request.queued_at <= self._old_before and self._would_reserve(request, wait)
        if not (reserves or self._is_strict):
            return
        for headroom, there in self.choices(request):
            if not headroom.never(there):
                if reserves:
                    self._reserved |= headroom.cluster.reserve(there)
                    self._blocked_by = wait.why
                    self._headrooms = []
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
        """With the reason of the first choice where waiting can help."""
        choices = [] if wait.why in (Why.PAUSED, Why.BUDGET_SPENT, Why.NEXT_PASS) else self.choices(request)
        if not choices:
            return Decision(request, wait, position)
        nevers = [headroom.never(there) for headroom, there in choices]
        headroom, there = choices[nevers.index(None) if None in nevers else 0]
        if None not in nevers:
            return Decision(there, nevers[0], position)
        if wait is UNEXAMINED:
            wait = headroom.obstacle(there) or Wait(Why.NEXT_PASS)
        elif nevers[0] and wait.why not in (Why.BEHIND, Why.JOB_GOES_FIRST):
            wait = headroom.obstacle(there) or headroom.no_machine
        return Decision(there, wait, position)


def _as_on(request: Request, option: Option) -> Request:
    return request._replace(demand=option.demand, pods=option.pods, pool=option.pool)


def _demands_on(cluster: ClusterState, requests: Iterable[Request]) -> list[Resources]:
    """One for each of their choices there."""
    demands = []
    for request in requests:
        if not request.options:
            demands.append(request.demand)
        for option in request.options:
            if option.cluster == cluster.name:
                demands.append(option.demand)
    return demands
