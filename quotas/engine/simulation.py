"""A portal in virtual time: the real admission function, and jobs that only take up room."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from quotas.engine import fair_share
from quotas.engine.admission import decide
from quotas.engine.decision import Decision
from quotas.engine.dry_run import DryRun
from quotas.engine.machines import PodSet
from quotas.engine.resources import times, total
from quotas.engine.snapshot import HoldingState, PastUse, Request, Snapshot

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass
class SimulatedJob:
    name: str
    request: Request
    run_s: float | None  # None: until it is told to finish
    stop_s: float  # how long it takes to stop when evicted


class Simulation(DryRun):
    def __init__(self, start: Snapshot, now: datetime = EPOCH, half_life_s: float | None = None) -> None:
        """`start` has no jobs. Without a half-life there is no fair share."""
        super().__init__(start, now)
        self.jobs: dict[int, SimulatedJob] = {}  # those that have not finished
        self.evictions: list[tuple[str, str]] = []  # the victim, and for whom
        self._due: dict[int, datetime] = {}  # when each holding ends, or has stopped
        self._held: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._half_life_s, self._ids = half_life_s, itertools.count(1)
        past = start.past_use or PastUse({}, total(cluster.capacity for cluster in start.clusters))
        self._averages, self._pool = dict(past.averages), past.pool
        self._averaged_at = dict.fromkeys(past.averages, now)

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
        demand = total(times(each.resources, each.size) for each in pods)
        request = Request(next(self._ids), queue, demand, priority, self.now, self.now, pods, may_borrow)
        [alone] = decide(Snapshot(self.tree, self.clusters, requests=[request]), self.now)
        if alone.can_never_run:
            return alone
        self._enqueue(SimulatedJob(name, request, run_s, stop_s))
        return None

    def finish(self, name: str) -> None:
        for key in [key for key, job in self.jobs.items() if job.name == name]:
            if self.requests.pop(key, None) is None:
                self._vacate(key)
            del self.jobs[key]

    @property
    def running(self) -> list[str]:
        return sorted(self.jobs[key].name for key, each in self.holdings.items() if each.state is HoldingState.RUNNING)

    def snapshot(self) -> Snapshot:
        # Fair share decides among queues, and a single one has nobody to share with.
        if not self._half_life_s or len({each.queue for each in self.requests.values()}) < 2:
            return replace(super().snapshot(), past_use=None)
        for queue in [queue for queue, moment in self._averaged_at.items() if moment < self.now]:
            self._account(queue)
        return replace(super().snapshot(), past_use=PastUse(dict(self._averages), self._pool))

    def settle(self) -> None:
        """Passes, until another would do nothing."""
        self._clear_due()
        while self.requests:
            decisions = self.run_pass(only_moves=True)
            if not (self._clear_due() or decisions.has_changed):
                break

    def advance(self, seconds: float) -> None:
        """Let time go by, with passes at its start, whenever a job ends, and at its end."""
        self.settle()
        self._run_until(self.now + timedelta(seconds=seconds))
        self.settle()

    def _run_until(self, end: datetime) -> None:
        while (moment := min(self._moments(), default=end)) < end:
            self.now = moment
            self.settle()
        self.now = end

    def _moments(self) -> Iterable[datetime]:
        """When something will happen by itself."""
        return self._due.values()

    def _enqueue(self, job: SimulatedJob) -> None:
        request, cap = job.request, self.tree.priority_cap(job.request.queue)
        self.jobs[request.id] = job
        self.requests[request.id] = request if cap is None else request._replace(priority=min(request.priority, cap))

    def _start(self, decision: Decision) -> None:
        super()._start(decision)
        self._occupy(decision.request.id)

    def _occupy(self, key: int) -> None:
        self._account(self.holdings[key].queue)
        self._held[self.holdings[key].queue].update(self.holdings[key].resources)
        if (run_s := self.jobs[key].run_s) is not None:
            self._due[key] = self.now + timedelta(seconds=run_s)

    def _evict(self, key: int, for_whom: int) -> None:
        super()._evict(key, for_whom)
        self._due[key] = self.now + timedelta(seconds=self.jobs[key].stop_s)
        self.evictions.append((self.jobs[key].name, self.jobs[for_whom].name))

    def _clear_due(self) -> bool:
        due = [key for key, moment in self._due.items() if moment <= self.now]
        for key in due:
            job, was_evicted = self.jobs[key], self.holdings[key].state is not HoldingState.RUNNING
            self._vacate(key)
            if self._runs_again(job, was_evicted):
                job.request = job.request._replace(queued_at=self.now)
                self._enqueue(job)
            else:
                del self.jobs[key]
        return bool(due)

    def _runs_again(self, job: SimulatedJob, was_evicted: bool) -> bool:
        return was_evicted

    def _vacate(self, key: int) -> None:
        holding = self.holdings.pop(key)
        self._account(holding.queue)
        self._due.pop(key, None)
        self._held[holding.queue].subtract(holding.resources)

    def _account(self, queue: str) -> None:
        """Bring its fair-share average up to now."""
        seconds = (self.now - self._averaged_at.get(queue, self.now)).total_seconds()
        self._averaged_at[queue] = self.now
        if self._half_life_s and seconds:
            uses = [(self._held[queue], seconds)]
            self._averages[queue] = fair_share.decayed(self._averages.get(queue, {}), seconds, uses, self._half_life_s)
