"""A portal in virtual time: the real admission function, and jobs that only take up room."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from quotas.engine import fair_share
from quotas.engine.admission import decide
from quotas.engine.decision import Decision
from quotas.engine.machines import PodSet
from quotas.engine.resources import times, total
from quotas.engine.room import Room
from quotas.engine.snapshot import Holding, PastUse, Request, Site, Snapshot, Tenure
from quotas.engine.tree import Node, Tree

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)  # between admissions, so that one is always the newer


@dataclass
class Job:
    name: str
    request: Request
    run_s: float | None  # None: until it is told to finish
    stop_s: float  # how long it takes to stop when evicted
    holding: Holding | None = None
    due: datetime | None = None  # when it ends or has stopped
    decision: Decision | None = None


class Simulation:
    def __init__(self, tree: Tree[Node], sites: Sequence[Site], half_life_s: float | None = None) -> None:
        """Without a half-life there is no fair share."""
        self.tree, self.sites, self.half_life_s = tree, sites, half_life_s
        self.now = EPOCH
        self.jobs: dict[int, Job] = {}  # those that have not finished
        self.evictions: list[tuple[str, str]] = []  # the victim, and for whom
        self.seconds_used: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._averages: dict[str, dict[str, float]] = {}
        self._ids = itertools.count(1)

    def submit(
        self,
        name: str,
        queue: str,
        pods: Sequence[PodSet],
        *,
        priority: int = 0,
        may_borrow: bool = True,
        run_s: float | None = None,
        stop_s: float = 0,
    ) -> Decision | None:
        """The reason, when the job is refused because it could never run."""
        cap = self.tree.priority_cap(queue)
        priority = priority if cap is None else min(priority, cap)
        demand = total(times(each.resources, each.size) for each in pods)
        request = Request(next(self._ids), queue, demand, priority, self.now, self.now, pods, may_borrow)
        [alone] = decide(Snapshot(self.tree, self.sites, requests=[request]), self.now)
        if alone.can_never_run:
            return alone
        self.jobs[request.id] = Job(name, request, run_s, stop_s)
        return None

    def finish(self, name: str) -> None:
        self.jobs = {key: job for key, job in self.jobs.items() if job.name != name}

    @property
    def running(self) -> list[str]:
        return sorted(job.name for job in self.jobs.values() if job.holding and job.holding.tenure is Tenure.RUNNING)

    def snapshot(self) -> Snapshot:
        pool = total(site.capacity for site in self.sites)
        return Snapshot(
            self.tree,
            self.sites,
            [job.holding for job in self.jobs.values() if job.holding],
            [job.request for job in self.jobs.values() if not job.holding],
            PastUse(self._averages, pool) if self.half_life_s else None,
        )

    def settle(self) -> None:
        """Passes, until one changes nothing."""
        while self.run_pass():
            pass

    def run_pass(self) -> bool:
        has_changed = self._clear_due()
        decisions = decide(self.snapshot(), self.now)
        for decision in decisions:
            job, request = self.jobs[decision.request.id], decision.request
            job.decision = decision
            job.request = request._replace(reclaims_on=decision.cluster if decision.wait else None)
            if decision.wait is None and decision.cluster:
                self.now += _TICK
                pods = self._placed(decision)
                job.holding = Holding(
                    request.id, request.queue, decision.cluster, decision.granted, request.priority, self.now, pods
                )
                job.due = None if job.run_s is None else self.now + timedelta(seconds=job.run_s)
            for victim in map(self.jobs.__getitem__, decision.victims):
                assert victim.holding
                victim.holding = victim.holding._replace(tenure=Tenure.LEAVING)
                victim.due = self.now + timedelta(seconds=victim.stop_s)
                self.evictions.append((victim.name, job.name))
            has_changed |= decision.wait is None or bool(decision.victims)
        return has_changed or decisions.is_unfinished

    def advance(self, seconds: float) -> None:
        """Let time go by, with passes whenever a job ends and at the end."""
        end = self.now + timedelta(seconds=seconds)
        while self.now < end:
            self.settle()
            until = min([end, *(job.due for job in self.jobs.values() if job.due)])
            self._account(max(0, (until - self.now).total_seconds()))
            self.now = max(until, self.now)
        self.settle()

    def _placed(self, decision: Decision) -> list[PodSet]:
        """Kubernetes' part: a pod goes to the first machine with room, and stays there."""
        site = next(site for site in self.sites if site.name == decision.cluster)
        if not site.machines:
            return decision.granted_pods
        room = Room(site, self.tree, [each for each in self.snapshot().holdings if each.cluster == site.name])
        placed = []
        for pods in decision.granted_pods:
            names = []
            for _ in range(pods.size):
                spots = room.floor.place([pods._replace(size=1)], [room.now.machines], {}) or []
                room.now.machines.shift(spots, -1)
                names += [room.floor.names[number] for number, _ in spots]
            placed.append(pods._replace(machines=names))
        return placed

    def _clear_due(self) -> bool:
        due = [job for job in self.jobs.values() if job.due and job.due <= self.now]
        for job in due:
            if job.holding and job.holding.tenure is Tenure.RUNNING:
                del self.jobs[job.request.id]
            job.holding = job.due = None
            job.request = job.request._replace(queued_at=self.now)
        return bool(due)

    def _account(self, seconds: float) -> None:
        holdings = [job.holding for job in self.jobs.values() if job.holding]
        for queue in {*self._averages, *(each.queue for each in holdings)}:
            held = total(each.resources for each in holdings if each.queue == queue)
            for name, amount in held.items():
                self.seconds_used[queue][name] += amount * seconds
            if self.half_life_s:
                earlier = self._averages.get(queue, {})
                self._averages[queue] = fair_share.decayed(earlier, seconds, [(held, seconds)], self.half_life_s)
