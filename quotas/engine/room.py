"""One cluster during a pass: who holds what, what is about to be free, and what is kept for whom."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from quotas.engine.machines import Floor, Free, PodSet, Spots, shift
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
    priority: int = 0
    admitted_at: datetime | None = None  # None: in this very pass


class View:
    """The tree's and the machines' use, as of one moment."""

    def __init__(self, tree: Tree[Node], capacity: Resources, floor: Floor) -> None:
        self.tally = Tally(tree, capacity)
        self.machines = floor.unclaimed()

    def add(self, stake: Stake) -> None:
        self.tally.add(stake.queue, stake.resources)
        shift(self.machines, stake.spots, -1)

    def remove(self, stake: Stake) -> None:
        self.tally.remove(stake.queue, stake.resources)
        shift(self.machines, stake.spots, 1)

    def add_all(self, queue: str, stakes: Sequence[Stake]) -> None:
        spots = [spot for stake in stakes for spot in stake.spots]
        self.add(Stake(0, queue, total(stake.resources for stake in stakes), spots))


class Room:
    """A job starts only on what is free both `now` and `soon`.

    `soon` is without the jobs that are stopping, and with those that wait for them. So what an eviction frees is
    held for the job that caused it, and is never handed out before the pods are gone.
    """

    def __init__(self, site: Site, tree: Tree[Node], holdings: Iterable[Holding]) -> None:
        self.name, self.tree = site.name, tree.on(site.name)
        self.floor, self.has_machines = Floor(site.machines, site.oversell), bool(site.machines)
        self.empty = Tally(self.tree, site.capacity)
        self.now, self.soon = (View(self.tree, site.capacity, self.floor) for _ in range(2))
        self.evictable: defaultdict[str, list[Stake]] = defaultdict(list)
        self.changes = 0  # so that others know when what they worked out is stale
        self._reservations: defaultdict[str, list[Stake]] = defaultdict(list)  # by each node that they bind at
        self._reserved_resources: set[tuple[str, str]] = set()
        self._drains: list[Stake] = []
        self._take_in(list(holdings))
        self.borrowers = {queue for queue in self.evictable if self._borrows(queue)}  # some may have ceased to be

    def _take_in(self, holdings: list[Holding]) -> None:
        present, staying = defaultdict(list), defaultdict(list)
        for holding, spots in zip(holdings, self._locate(holdings), strict=True):
            stake = Stake(holding.id, holding.queue, holding.resources, spots, holding.priority, holding.admitted_at)
            present[holding.queue].append(stake)
            if holding.tenure is not Tenure.LEAVING:
                staying[holding.queue].append(stake)
            if holding.tenure is Tenure.RUNNING:
                self.evictable[holding.queue].append(stake)
        for view, stakes in ((self.now, present), (self.soon, staying)):
            for queue in stakes:
                view.add_all(queue, stakes[queue])

    def _locate(self, holdings: list[Holding]) -> list[Spots]:
        """Where their pods are. Those that Kubernetes has yet to place are put where they would fit."""
        if not self.has_machines:
            return [[] for _ in holdings]
        free = self.floor.unclaimed()
        located: list[Spots] = []
        for holding in holdings:
            located.append([(machine, pods.footprint) for pods in holding.pods for machine in pods.machines])
            shift(free, located[-1], -1)
        for holding, spots in sorted(zip(holdings, located, strict=True), key=lambda pair: pair[0].id):
            for pods in holding.pods if holding.tenure is Tenure.RUNNING else ():
                if pods.size > len(pods.machines):
                    guessed, _ = self.floor.place_some(pods, pods.size - len(pods.machines), [], [free])
                    shift(free, guessed, -1)
                    spots += guessed
        return located

    # Reservations. A job that fits the guarantee of some node, its cover, ignores those from outside that node.

    def reserved(self, queue: str, cover: str | None) -> dict[str, Resources]:
        names = (node.name for node in self.soon.tally.path(queue))
        return {
            name: total(stake.resources for stake in self._binding(self._reservations[name], cover))
            for name in names
            if name in self._reservations
        }

    def unreserved_machines(self, cover: str | None) -> Free:
        spots = [spot for stake in self._binding(self._drains, cover) for spot in stake.spots]
        if not spots:
            return self.soon.machines
        drained = {name: dict(self.soon.machines[name]) for name, _ in spots}
        shift(drained, spots, -1)
        return self.soon.machines | drained

    def _binding(self, stakes: list[Stake], cover: str | None) -> list[Stake]:
        return [stake for stake in stakes if cover is None or self.tree.is_within(stake.queue, cover)]

    def reserve(self, request: Request) -> set[str]:
        """Keep what it needs from the jobs that come after it. Returns the resources that it is short of."""
        short: defaultdict[str, set[str]] = defaultdict(set)
        for name, bound in self.soon.tally.bounds(request.queue, self.reserved(request.queue, None)):
            if request.demand.get(name, 0) > max(0, bound.free):
                short[bound.node].add(name)
        # A job that its own department holds back must not keep other departments out of the cluster.
        top = next(iter(short), CLUSTER)
        names = short[top] or self.floor.lacking(request.pods, self.unreserved_machines(None))
        contested = {(top, name) for name in names}
        if contested & self._reserved_resources or not names:
            top = request.queue  # one job at a time, or a long line would reserve everything
        self._reserved_resources |= contested
        stake = Stake(request.id, request.queue, request.demand)
        for node in self.soon.tally.path(request.queue):
            self._reservations[node.name].append(stake)
            if node.name == top:
                break
        if top in (CLUSTER, self.tree.root.name) and self.has_machines:
            stake.spots = self.floor.drain_for(request.pods, self.soon.machines)
            self._drains.append(stake)
        self.changes += 1
        return set(names).union(*short.values())

    # What there is for a request.

    def free(self, queue: str, cover: str | None) -> dict[str, Bound]:
        bounds = self.soon.tally.free(queue, self.reserved(queue, cover))
        return {name: min(bounds[name], bound) for name, bound in self.now.tally.free(queue).items()}

    def place(self, pods: Sequence[PodSet], cover: str | None, *, now: bool) -> Spots | None:
        if not self.has_machines:
            return []
        return self.floor.place(pods, self.unreserved_machines(cover), *([self.now.machines] if now else []))

    def fits_soon(self, request: Request, cover: str) -> bool:
        bounds = self.soon.tally.free(request.queue, self.reserved(request.queue, cover))
        return not exceeds(request.demand, bounds) and self.place(request.pods, cover, now=False) is not None

    def lacking_soon(self, request: Request, cover: str) -> set[str]:
        bounds = self.soon.tally.free(request.queue, self.reserved(request.queue, cover))
        if short := exceeds(request.demand, bounds):
            return set(short)
        return self.floor.lacking(request.pods, self.unreserved_machines(cover))

    def _borrows(self, queue: str) -> bool:
        # Jobs from before a queue got children have no guarantee of their own.
        above = (self.soon.tally.above_guarantee(self.tree[queue], name) > 0 for name in self.tree.guaranteed)
        return any(above) or bool(self.tree.children(queue))

    # Changes.

    def start(self, stake: Stake) -> None:
        self.now.add(stake)
        self.promise(stake)
        self.evictable[stake.queue].append(stake)

    def promise(self, stake: Stake) -> None:
        self.soon.add(stake)
        if self._borrows(stake.queue):
            self.borrowers.add(stake.queue)
        self.changes += 1

    def evict(self, stake: Stake) -> None:
        self.evictable[stake.queue].remove(stake)
        self.soon.remove(stake)
        if stake.admitted_at is None:  # it has no pods yet
            self.now.remove(stake)
        self.changes += 1
