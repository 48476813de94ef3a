"""One cluster during a pass: who holds what, what is about to be free, and what is kept for whom."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from quotas.engine.machines import PodSet
from quotas.engine.packing import Floor, Spots, Taken, with_spots
from quotas.engine.resources import Resources, total
from quotas.engine.snapshot import Holding, Request, Site, Tenure
from quotas.engine.tally import CLUSTER, Bound, Tally, exceeds
from quotas.engine.tree import Node, Tree


@dataclass(eq=False)
class Stake:
    """What one job holds, or has set aside."""

    id: int
    queue: str
    resources: Resources
    spots: Spots = field(default_factory=list)
    priority: float = 0
    admitted_at: datetime | None = None  # None: in this very pass


def _eviction_rank(stake: Stake) -> tuple[float, ...]:
    return stake.priority, -(stake.admitted_at.timestamp() if stake.admitted_at else math.inf), -stake.id


class View:
    """The tree's and the machines' use, as of one moment."""

    def __init__(self, tree: Tree[Node], capacity: Resources, floor: Floor, stakes: Iterable[Stake]) -> None:
        self.tally = Tally(tree, capacity)
        by_queue, spots = defaultdict(list), []
        for stake in stakes:
            by_queue[stake.queue].append(stake.resources)
            spots += stake.spots
        for queue, amounts in by_queue.items():
            self.tally.add(queue, total(amounts))
        self.machines = floor.unclaimed(spots)

    def add(self, stake: Stake) -> None:
        self.tally.add(stake.queue, stake.resources)
        self.machines.shift(stake.spots, -1)

    def remove(self, stake: Stake) -> None:
        self.tally.remove(stake.queue, stake.resources)
        self.machines.shift(stake.spots, 1)


class Ground:
    """What no job changes of a cluster, so that the passes of a simulation can share it."""

    def __init__(self, site: Site, tree: Tree[Node]) -> None:
        self.site, self.tree = site, tree.on(site.name)
        self.floor, self.empty = Floor(site.machines, site.oversell), Tally(self.tree, site.capacity)
        self.could_hold: dict[tuple[int, str], bool] = {}  # by request and pool, once asked


class Room:
    """A job starts only on what is free both `now` and `soon`.

    `soon` is without the jobs that are stopping, and with those that wait for them. So what an eviction frees is
    held for the job that caused it, and is never handed out before the pods are gone.
    """

    def __init__(self, ground: Ground, holdings: Sequence[Holding]) -> None:
        site, self._could_hold = ground.site, ground.could_hold
        self.name, self.has_machines = site.name, bool(site.machines)
        self.tree, self.floor, self.empty = ground.tree, ground.floor, ground.empty
        stakes = {
            Stake(each.id, each.queue, each.resources, spots, each.priority, each.admitted_at): each.tenure
            for each, spots in zip(holdings, self._locate(holdings), strict=True)
        }
        staying = [stake for stake, tenure in stakes.items() if tenure is not Tenure.LEAVING]
        self.soon = View(self.tree, site.capacity, self.floor, staying)
        # They are one object for as long as nothing is stopping.
        self.now = View(self.tree, site.capacity, self.floor, stakes) if len(staying) < len(stakes) else self.soon
        self._present, self._capacity = set(stakes), site.capacity
        self._running: defaultdict[str, list[Stake]] = defaultdict(list)  # of the queues that have not borrowed
        for stake in (stake for stake in staying if stakes[stake] is Tenure.RUNNING):
            self._running[stake.queue].append(stake)
        self.borrowers = set(filter(self._borrows, self._running))  # or they did, earlier in this pass
        # Of the borrowers: lowest priority first, then newest.
        self.evictable = sorted(
            (each for name in self.borrowers for each in self._running.pop(name)), key=_eviction_rank
        )
        self.changes = 0  # so that others know when what they worked out is stale
        self._reservations: defaultdict[str, list[Stake]] = defaultdict(list)  # by each node that they bind at
        self._reserved_resources: set[tuple[str, str]] = set()
        self._drains: list[Stake] = []
        self._promised: Spots = []

    def _locate(self, holdings: Sequence[Holding]) -> list[Spots]:
        """Where their pods are. Those that Kubernetes has yet to place are put where they would fit."""
        numbers = self.floor.numbers
        located: list[Spots] = [
            [(numbers[name], pods.footprint) for pods in holding.pods for name in pods.machines if name in numbers]
            for holding in holdings
        ]
        unplaced = [
            (holding.id, spots, pods._replace(size=pods.size - len(pods.machines)))
            for holding, spots in zip(holdings, located, strict=True)
            for pods in holding.pods
            if self.has_machines and holding.tenure is Tenure.RUNNING and pods.size > len(pods.machines)
        ]
        if unplaced:
            free = self.floor.unclaimed([spot for spots in located for spot in spots])
            for _, spots, pods in sorted(unplaced, key=lambda each: each[0]):
                guessed, _ = self.floor.place_most([pods], [free], {})
                free.shift(guessed, -1)
                spots += guessed
        return located

    def _borrows(self, queue: str) -> bool:
        # Jobs from before a queue was divided have no guarantee of their own.
        above = (self.soon.tally.above_guarantee(self.tree[queue], name) > 0 for name in self.tree.guaranteed)
        return any(above) or bool(self.tree.children(queue))

    # Reservations. A job that fits the guarantee of some node, its cover, ignores those from outside that node.

    def reserved(self, queue: str, cover: str | None) -> dict[str, Resources]:
        names = [node.name for node in self.soon.tally.path(queue) if node.name in self._reservations]
        return {
            name: total([each.resources for each in self._binding(self._reservations[name], cover)]) for name in names
        }

    def drained(self, cover: str | None) -> Taken:
        return with_spots({}, [spot for stake in self._binding(self._drains, cover) for spot in stake.spots])

    def to_avoid(self, spots: Spots, cover: str | None) -> tuple[str, ...]:
        """The machines that are kept for others, except where these spots fit beside what is kept."""
        kept = {*self.drained(cover), *(number for number, _ in self._promised)} - {number for number, _ in spots}
        return tuple(self.floor.names[number] for number in sorted(kept))

    def _binding(self, stakes: list[Stake], cover: str | None) -> list[Stake]:
        return [stake for stake in stakes if self.tree.is_within(stake.queue, cover)] if cover else stakes

    def reserve(self, request: Request) -> set[str]:
        """Keep what it needs from the jobs that come after it. Returns the resources that it is short of."""
        short: defaultdict[str, set[str]] = defaultdict(set)
        reserved = self.reserved(request.queue, None)
        for name, (free, where, *_) in self.soon.tally.bounds(request.queue):
            if request.demand.get(name, 0) > max(0, free - reserved.get(where, {}).get(name, 0)):
                short[where].add(name)
        # A job that its own department holds back must not keep other departments out of the cluster.
        top = next(iter(short), CLUSTER)
        names = short[top] or self.floor.lacking(request.pods, self.soon.machines)
        contested = {(top, name) for name in names}
        if contested & self._reserved_resources or not names:
            top = request.queue  # one job at a time, or a long line would reserve everything
        else:
            self._reserved_resources |= contested
        stake = Stake(request.id, request.queue, request.demand)
        for node in self.soon.tally.path(request.queue):
            self._reservations[node.name].append(stake)
            if node.name == top:
                break
        if top in (CLUSTER, self.tree.root.name) and self.has_machines:
            stake.spots = self.floor.drain_for(request.pods, self.soon.machines)
            self._drains.append(stake)
        self.changes += top != request.queue
        return set(names).union(*short.values()) or set(request.demand)

    # What there is for a request.

    @property
    def has_leavers(self) -> bool:
        return self.now is not self.soon

    def could_ever_hold(self, request: Request) -> bool:
        if (key := (request.id, request.pool)) not in self._could_hold:
            self._could_hold[key] = not self.has_machines or self.floor.could_ever_hold(request.pods)
        return self._could_hold[key]

    def free_soon(self, queue: str, cover: str | None) -> dict[str, Bound]:
        return self.soon.tally.free(queue, self.reserved(queue, cover))

    def place_now(self, pods: Sequence[PodSet], drained: Taken) -> Spots | None:
        views = [self.soon.machines, self.now.machines] if self.has_leavers else [self.soon.machines]
        return self.floor.place(pods, views, drained) if self.has_machines else []

    def place_soon(self, pods: Sequence[PodSet], drained: Taken) -> Spots | None:
        return self.floor.place(pods, [self.soon.machines], drained) if self.has_machines else []

    def spots_for(self, request: Request, cover: str | None) -> Spots | None:
        """None unless it can start now."""
        if any(
            exceeds(request.demand, each)
            for each in (self.now.tally.free(request.queue), self.free_soon(request.queue, cover))
        ):
            return None
        return self.place_now(request.pods, self.drained(cover))

    # Changes.

    def start(self, stake: Stake) -> None:
        self._present.add(stake)
        if self.has_leavers:
            self.now.add(stake)
        self._running[stake.queue].append(stake)
        self._count(stake)

    def promise(self, stake: Stake) -> None:
        """To a job that starts when others have stopped."""
        self._promised += stake.spots
        self._count(stake)

    def _count(self, stake: Stake) -> None:
        self.soon.add(stake)
        if stake.queue in self.borrowers or self._borrows(stake.queue):
            self.borrowers.add(stake.queue)
            for each in self._running.pop(stake.queue, []):
                bisect.insort(self.evictable, each, key=_eviction_rank)
        self.changes += 1

    def evict(self, stake: Stake) -> None:
        (self.evictable if stake.queue in self.borrowers else self._running[stake.queue]).remove(stake)
        if stake.admitted_at is None:  # it has no pods yet
            self._present.remove(stake)
            if self.has_leavers:
                self.now.remove(stake)
        elif not self.has_leavers:
            self.now = View(self.tree, self._capacity, self.floor, self._present)
        self.soon.remove(stake)
        self.changes += 1
