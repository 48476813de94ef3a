"""What one queue can get on one cluster, worked out once for its whole line."""

from collections import deque
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import attrgetter, itemgetter

from quotas.engine.bin_packing import Spots, Taken, with_spots
from quotas.engine.cluster_state import ClusterState
from quotas.engine.decision import Wait, Why
from quotas.engine.quota_usage import Bound, exceeds, lowest_guarantor
from quotas.engine.resources import Resources
from quotas.engine.snapshot import Request


class Headroom:
    """Valid until the cluster's state changes."""

    def __init__(self, cluster: ClusterState, queue: str) -> None:
        self.cluster, self.queue, self.as_of = cluster, queue, cluster.changes
        reserved = cluster.reserved(queue, None)
        idle = cluster.now.usage.free(queue)
        self.free = cluster.soon.usage.free(queue, reserved) if reserved or cluster.has_stopping_jobs else idle
        if cluster.has_stopping_jobs:
            self.free = {name: min(bound, self.free[name]) for name, bound in idle.items()}
        self._limits = [(name, max(0, bound.free)) for name, bound in self.free.items()]
        self._widest = cluster.soon.machines.most_free()
        self.unused_guarantees = cluster.soon.usage.unused_guarantees(queue, reserved)
        self.guarantors = cluster.guarantors(queue)
        self.in_use = Wait(
            Why.IN_USE,
            cluster.name,
            cluster.tree.root.name,
            bounds=self.free,
            idle=idle,
            guarantors=self.guarantors,
        )
        self.no_machine = Wait(Why.NO_MACHINE, cluster.name, guarantors=self.guarantors)

    def guarantor(self, demand: Resources) -> str | None:
        """The lowest department whose guarantee has room for this: the queue itself, or a department above it."""
        return lowest_guarantor(demand, self.guarantors)

    def borrows(self, demand: Resources) -> bool:
        return any(
            demand.get(name, 0) > max(0, left) for name, left in self.unused_guarantees.get(self.queue, {}).items()
        )

    def obstacle(self, request: Request) -> Wait | None:
        """What keeps it from starting now without help."""
        if not request.may_borrow and self.borrows(request.demand):
            return self._would_borrow
        for name, free in self._limits:
            if request.demand.get(name, 0) > free:
                return self.in_use
        is_placed = (
            not _count_wider([request], self._widest)
            and self.cluster.place_now(request.pods, self._drained) is not None
        )
        return None if is_placed else self.no_machine

    def may_be_helped(self, request: Request) -> bool:
        """By its guarantee: evictions, stopping jobs or others' reservations may have to yield to it."""
        cluster = self.cluster
        if cluster.borrowers or cluster.has_stopping_jobs:
            return self.guarantor(request.demand) is not None
        if _count_wider([request], self._widest) or not self.guarantor(request.demand):
            return False
        return not exceeds(request.demand, self.in_use.idle) and cluster.place_now(request.pods, {}) is not None

    def count_blocked(self, requests: Iterable[Request], resources: Collection[str], blocked_by: Why) -> int:
        """How many of the first requests want more of one of these resources than even a guarantee could get them.

        This is `obstacle` and `may_be_helped` for the tail of a long line, at a tenth of their cost.
        """
        can_evict = bool(self.guarantors and (self.cluster.borrowers or self.cluster.has_stopping_jobs))
        if blocked_by is Why.NO_MACHINE:
            widths = [] if can_evict else [(name, most) for name, most in self._widest if name in resources]
            return _count_wider(requests, widths)
        bounds = self.in_use.idle if self.guarantors else self.free
        limits = {name: max(0, bound.free) for name, bound in bounds.items() if name in resources}
        if can_evict:
            names = limits.keys() & self.cluster.tree.guaranteed
            limits = {name: max(limits[name], *(left[name] for _, left in self.guarantors)) for name in names}
        return count_larger(map(attrgetter("demand"), requests), sorted(limits.items(), key=itemgetter(1)))

    def never(self, request: Request) -> Wait | None:
        """Why it could not run even if nothing else did."""
        cluster, demand = self.cluster, request.demand
        if exceeds(demand, self._too_large.bounds):
            return self._too_large
        if not request.may_borrow and exceeds(demand, self._above_guarantee.bounds):
            return self._above_guarantee
        if not cluster.could_ever_hold(request):
            return Wait(Why.NO_SUCH_MACHINES, cluster.name)
        return None

    def extra_pods(self, request: Request, granted: list[int], within: str | None) -> Spots:
        """Raise `granted` by as many pods as fit, if need be within a department's guarantee. Pod sets take turns."""
        left = {name: bound.free for name, bound in self.free.items()}
        for name, amount in self.unused_guarantees.get(within or "", {}).items():
            left[name] = min(amount, left.get(name, amount))
        spots: Spots = []
        taken = self._drained
        growing = deque(index for index, pods in enumerate(request.pods) if granted[index] < pods.extra)
        while growing:
            index = growing.popleft()
            pod = request.pods[index]._replace(size=1)
            if any(amount > left.get(name, amount) for name, amount in pod.resources.items() if amount):
                continue
            if (found := self.cluster.place_now([pod], taken)) is not None:
                spots, taken = spots + found, with_spots(taken, found)
                left = {name: amount - pod.resources.get(name, 0) for name, amount in left.items()}
                granted[index] += 1
                growing.extend([index] * (granted[index] < pod.extra))
        return spots

    @cached_property
    def _drained(self) -> Taken:
        return self.cluster.drained(None)

    @cached_property
    def _would_borrow(self) -> Wait:
        minimum, unused = self.cluster.tree[self.queue].quota.minimum, self.unused_guarantees.get(self.queue, {})
        bounds = {name: Bound(left, self.queue, minimum.get(name, 0)) for name, left in unused.items()}
        return Wait(Why.WOULD_BORROW, self.cluster.name, bounds=bounds)

    @cached_property
    def _too_large(self) -> Wait:
        return Wait(
            Why.TOO_LARGE,
            self.cluster.name,
            self.cluster.tree.root.name,
            bounds=self.cluster.empty.free(self.queue),
        )

    @cached_property
    def _above_guarantee(self) -> Wait:
        bounds = {name: bound._replace(free=bound.limit) for name, bound in self._would_borrow.bounds.items()}
        return Wait(Why.ABOVE_GUARANTEE, self.cluster.name, bounds=bounds)


def count_larger(demands: Iterable[Resources], limits: list[tuple[str, int]]) -> int:
    """How many of the first ones pass one of the limits."""
    count = 0
    for demand in demands:
        for name, most in limits:
            if demand.get(name, 0) > most:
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
