"""The one admission function: from a snapshot and a time to decisions with reasons. It reads and writes nothing."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from quotas.engine.resources import Resources, times, total

# Smaller jobs may pass a waiting job for this long. After that they may not take what it is short of.
RESERVE_AFTER = timedelta(minutes=10)


@dataclass(frozen=True)
class Request:
    id: int
    queue: str
    demand: Resources
    priority: int
    since: datetime
    stretch: Sequence[tuple[Resources, int]] = ()  # beyond `demand` it would like up to so many more of these pods


@dataclass(frozen=True)
class Holding:
    queue: str
    cluster: str
    resources: Resources


@dataclass(frozen=True)
class Snapshot:
    """In `capacities` and `maxima`, a resource that is not named has no limit."""

    capacities: Mapping[str, Resources]  # by cluster, in order of preference
    maxima: Mapping[str, Resources]  # by queue; each applies in every cluster separately
    holdings: Sequence[Holding] = ()
    requests: Sequence[Request] = ()


@dataclass(frozen=True)
class Ceiling:
    """A queue's maximum within a cluster or, with no queue, the cluster's own capacity."""

    cluster: str
    queue: str | None = None


class Why(Enum):
    IN_USE = auto()
    RESERVED = auto()  # free, but kept for a request that has waited long
    TOO_LARGE = auto()  # would not fit even if nothing else ran


@dataclass(frozen=True)
class Shortfall:
    why: Why
    ceiling: Ceiling
    resource: str
    needed: int
    free: int
    limit: int


@dataclass(frozen=True)
class Decision:
    request: Request
    cluster: str | None  # None: it waits
    shortfalls: tuple[Shortfall, ...] = ()
    extra_pods: tuple[int, ...] = ()  # granted, for each entry of the request's stretch

    @property
    def granted(self) -> Resources:
        extras = (times(pod, count) for (pod, _), count in zip(self.request.stretch, self.extra_pods, strict=True))
        return total([self.request.demand, *extras])

    @property
    def can_never_run(self) -> bool:
        return any(shortfall.why is Why.TOO_LARGE for shortfall in self.shortfalls)


def decide(snapshot: Snapshot, now: datetime) -> list[Decision]:
    """A decision for every request, in the order in which they were considered."""
    room = _Room(snapshot)
    decisions = []
    for request in _in_turn(snapshot.requests):
        decision = _place(request, room)
        if decision.cluster:
            room.take(Holding(request.queue, decision.cluster, decision.granted))
        elif not decision.can_never_run and now - request.since >= RESERVE_AFTER:
            room.reserve(decision.shortfalls)
        decisions.append(decision)
    return decisions


def _in_turn(requests: Sequence[Request]) -> Iterator[Request]:
    """Within a queue by priority, then age. Between queues the oldest head goes first, whatever its priority."""
    queues = defaultdict(list)
    for request in sorted(requests, key=lambda request: (-request.priority, request.since, request.id)):
        queues[request.queue].append(request)
    return heapq.merge(*queues.values(), key=lambda request: (request.since, request.id))


def _place(request: Request, room: "_Room") -> Decision:
    refusals = []
    for cluster in room.snapshot.capacities:
        shortfalls = tuple(room.shortfalls(request, cluster))
        if not shortfalls:
            return Decision(request, cluster, extra_pods=_stretch(request, room.free(request.queue, cluster)))
        refusals.append(Decision(request, None, shortfalls))
    # The reason to give is that of the first cluster where waiting can help.
    return min(refusals, key=lambda refusal: refusal.can_never_run, default=Decision(request, None))


def _stretch(request: Request, free: dict[str, int]) -> tuple[int, ...]:
    """As many extra pods as fit. Groups take turns, so that one does not use up what another needs."""
    left = {resource: amount - request.demand.get(resource, 0) for resource, amount in free.items()}
    granted = [0] * len(request.stretch)
    growing = deque(index for index, (_, most) in enumerate(request.stretch) if most)
    while growing:
        index = growing.popleft()
        pod, most = request.stretch[index]
        if all(amount <= left.get(resource, amount) for resource, amount in pod.items() if amount):
            left = {resource: amount - pod.get(resource, 0) for resource, amount in left.items()}
            granted[index] += 1
            if granted[index] < most:
                growing.append(index)
    return tuple(granted)


class _Room:
    """What is used and what is reserved under each ceiling, as a pass goes on."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._used: defaultdict[Ceiling, Counter[str]] = defaultdict(Counter)
        self._reserved: set[tuple[Ceiling, str]] = set()
        for holding in snapshot.holdings:
            self.take(holding)

    def _ceilings(self, queue: str, cluster: str) -> Iterator[tuple[Ceiling, Resources]]:
        yield Ceiling(cluster, queue), self.snapshot.maxima.get(queue, {})
        yield Ceiling(cluster), self.snapshot.capacities.get(cluster, {})

    def take(self, holding: Holding) -> None:
        for ceiling, _ in self._ceilings(holding.queue, holding.cluster):
            self._used[ceiling].update(holding.resources)

    def free(self, queue: str, cluster: str) -> dict[str, int]:
        """Of the resources that have a limit."""
        free: dict[str, int] = {}
        for ceiling, limits in self._ceilings(queue, cluster):
            for resource, limit in limits.items():
                here = 0 if (ceiling, resource) in self._reserved else limit - self._used[ceiling][resource]
                free[resource] = min(here, free.get(resource, here))
        return free

    def reserve(self, shortfalls: Sequence[Shortfall]) -> None:
        # A request that its own queue holds back must not keep other queues out of the cluster.
        lowest = shortfalls[0].ceiling
        self._reserved.update((lowest, each.resource) for each in shortfalls if each.ceiling == lowest)

    def shortfalls(self, request: Request, cluster: str) -> Iterator[Shortfall]:
        for ceiling, limits in self._ceilings(request.queue, cluster):
            for resource, needed in request.demand.items():
                if not needed or resource not in limits:
                    continue
                limit = limits[resource]
                free = limit - self._used[ceiling][resource]  # below zero after a quota was lowered
                if needed > free:
                    why = Why.TOO_LARGE if needed > limit else Why.IN_USE
                    yield Shortfall(why, ceiling, resource, needed, max(free, 0), limit)
                elif (ceiling, resource) in self._reserved:
                    yield Shortfall(Why.RESERVED, ceiling, resource, needed, free, limit)
