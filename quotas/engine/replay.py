"""What admission would have made of some real submissions under a given tree."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from quotas.engine.admission import Decisions
from quotas.engine.batches import Batches
from quotas.engine.cluster_state import ClusterState
from quotas.engine.decision import Decision
from quotas.engine.machines import PodSet
from quotas.engine.pending import PendingQueue
from quotas.engine.resources import Resources
from quotas.engine.simulation import SimulatedJob, Simulation
from quotas.engine.snapshot import Holding, HoldingState, Request, Snapshot


class PastSize(NamedTuple):
    """What a job held once some of its pods had finished."""

    since_s: float  # all such times count from the job's admission
    resources: Resources
    pods: Sequence[PodSet] = ()
    machine_price: Decimal | None = None


class PastWorker(NamedTuple):
    """One that a job added. It is wanted for the same part of the job's run, however long it then has to wait."""

    since_s: float
    request: Request
    admitted_s: float
    until_s: float | None
    machine_price: Decimal | None = None


class PastAttempt(NamedTuple):
    run_s: float | None  # None: it outlasts the history
    stop_s: float = 0  # if it is evicted
    changes: Sequence[PastSize | PastWorker] = ()  # the earliest first


class PastSubmission(NamedTuple):
    request: Request  # it joins its queue at `queued_at`
    # A failure and its retry are two runs. An eviction moves a run on to its next try, or repeats the last.
    runs: Sequence[Sequence[PastAttempt]]
    withdrawn_at: datetime | None = None  # it is cancelled if it waits then
    holding: Holding | None = None  # it was running already when the history began
    batch: Hashable = None  # the same for those that differ only in when they came and how long they run


class ReplayInput(NamedTuple):
    start: datetime
    end: datetime
    submissions: Sequence[PastSubmission]
    half_life_s: float


@dataclass
class ReplayedClaim:
    """One wait of a submission and the run that followed, or a later change of that run's size."""

    id: int
    queue: str
    queued_at: datetime
    admitted_at: datetime | None = None
    ended_at: datetime | None = None  # None: it outlasted the history
    cluster: str = ""
    resources: Resources = field(default_factory=dict)
    extra_pods: Sequence[int] = ()
    is_evicted: bool = False
    is_refused: bool = False  # it could never run
    change: PastSize | PastWorker | None = None


def replay(
    origin: Snapshot, history: ReplayInput, report: Callable[[float], None] = lambda done: None
) -> list[ReplayedClaim]:
    """`origin` has the tree, the clusters, and fair share's past. `report` hears how much is done, from 0 to 1."""
    return _Replay(origin, history, report).run()


class _Replay(Simulation):
    def __init__(self, origin: Snapshot, history: ReplayInput, report: Callable[[float], None]) -> None:
        super().__init__(origin, history.start, history.half_life_s)
        self._history, self._report = history, report
        self._done, self._median_event_at = 0.0, history.end
        self._empty_states = [ClusterState(each, []) for each in self._allocations]
        self._batches = Batches(self.requests)
        self._claims: list[ReplayedClaim] = []
        self._current: dict[int, ReplayedClaim] = {}
        self._runs: dict[int, list[Sequence[PastAttempt]]] = {}  # what is left of them
        self._changes: dict[int, list[tuple[datetime, PastSize | PastWorker]]] = {}  # those to come, by job
        self._wanted_until: dict[int, datetime | None] = {}  # of the workers that wait or run

    def run(self) -> list[ReplayedClaim]:
        start, end, submissions, *_ = self._history
        events = [(max(start, each.request.queued_at), False, each) for each in submissions]
        events += [(each.withdrawn_at, True, each) for each in submissions if each.withdrawn_at]
        events.sort(key=lambda event: event[:2])
        self._median_event_at = events[len(events) // 2][0] if events else end
        for moment, is_withdrawal, submission in events:
            if moment > self.now:
                self.settle()
                self._run_until(moment)
            if not is_withdrawal:
                self._arrive(submission)
            else:
                self._withdraw(submission.request.id)
        self.settle()
        self._run_until(end)
        return self._claims

    def settle(self) -> None:
        """Progress is the share of jobs that have ended or, if most will not, of the time since they came."""
        super().settle()
        _, end, submissions, _ = self._history
        if submissions and self.now < end:
            ended = len(self._runs) - len(self.requests) - self._batches.in_tails - len(self.holdings)
            since = min(self.now, self._median_event_at)
            self._done = max(self._done, ended / len(submissions), (self.now - since) / (end - since))
            self._report(self._done)

    def _decide(self, *, only_moves: bool) -> Decisions:
        while (decisions := super()._decide(only_moves=only_moves)).served >= self._batches.most:
            self._batches.widen()
        return decisions

    def _moments(self) -> Iterable[datetime]:
        yield from super()._moments()
        yield from (each[0][0] for each in self._changes.values())
        yield from filter(None, self._wanted_until.values())

    def _arrive(self, submission: PastSubmission) -> None:
        key = submission.request.id
        self._runs[key] = list(submission.runs)
        if not submission.holding and self._could_never_run(submission.request):
            self._current[key] = ReplayedClaim(
                key, submission.request.queue, self.now, ended_at=self.now, is_refused=True
            )
            self._claims.append(self._current[key])
            return
        self._enqueue(SimulatedJob(str(key), submission.request, *submission.runs[0][0][:2]))
        if holding := submission.holding:
            self.holdings[key] = holding._replace(priority=self.requests.pop(key).priority)
            self._occupy(key)
            if key in self._due:
                self._due[key] = max(self.now, self._due[key] - (self.now - holding.admitted_at))
            self._plan_changes(key, holding.admitted_at)
        elif submission.batch:
            self._batches.add(submission.request, submission.batch)

    def _withdraw(self, key: int) -> None:
        was_in_batch = self._batches.remove(key)
        if self.requests.pop(key, None) or was_in_batch:
            self._current[key].ended_at = self.now

    def _could_never_run(self, request: Request) -> bool:
        pending = PendingQueue(self.tree[request.queue], [], self._empty_states, self.now)
        return all(headroom.never(there) for headroom, there in pending.choices(request))

    def _enqueue(self, job: SimulatedJob) -> None:
        super()._enqueue(job)
        self._begin_claim(job.request)

    def _begin_claim(self, request: Request, change: PastSize | PastWorker | None = None) -> None:
        change = change or (self._current[request.id].change if request.part_of else None)
        self._current[request.id] = ReplayedClaim(request.part_of or request.id, request.queue, self.now, change=change)
        self._claims.append(self._current[request.id])

    def _start(self, decision: Decision) -> None:
        super()._start(decision)
        self._batches.remove(decision.request.id)
        self._current[decision.request.id].extra_pods = decision.extra_pods
        if not decision.request.part_of:
            self._plan_changes(decision.request.id, self.now)

    def _occupy(self, key: int) -> None:
        super()._occupy(key)
        claim, holding = self._current[key], self.holdings[key]
        claim.admitted_at, claim.cluster, claim.resources = self.now, holding.cluster, holding.resources

    def _vacate(self, key: int) -> None:
        claim = self._current[key]
        claim.ended_at, claim.is_evicted = self.now, self.holdings[key].state is not HoldingState.RUNNING
        super()._vacate(key)

    def _runs_again(self, job: SimulatedJob, was_evicted: bool) -> bool:
        if job.request.part_of:
            return True  # until it is no longer wanted
        self._end_changes(job.request.id)
        runs = self._runs[job.request.id]
        runs[:1] = [runs[0][1:] or runs[0]] if was_evicted else []
        if runs:
            job.run_s, job.stop_s, _ = runs[0][0]
        return bool(runs)

    # How a job's size changes while it runs.

    def _plan_changes(self, key: int, admitted_at: datetime) -> None:
        if changes := self._runs[key][0][0].changes:
            self._changes[key] = [(admitted_at + timedelta(seconds=each.since_s), each) for each in changes]
            self._make_changes(key)

    def _end_changes(self, key: int) -> None:
        self._changes.pop(key, None)
        for worker in self._wanted_until:
            if self.jobs[worker].request.part_of == key:
                self._wanted_until[worker] = self.now

    def _clear_due(self) -> bool:
        has_changed = super()._clear_due()
        for key in [key for key, changes in self._changes.items() if changes[0][0] <= self.now]:
            self._make_changes(key)
            has_changed = True
        for key in [key for key, moment in self._wanted_until.items() if moment and moment <= self.now]:
            if not self.requests.pop(key, None):
                self._vacate(key)
            self._current[key].ended_at, has_changed = self.now, True
            del self._wanted_until[key], self.jobs[key]
        return has_changed

    def _make_changes(self, key: int) -> None:
        changes = self._changes.pop(key)
        while changes and changes[0][0] <= self.now and self.holdings[key].state is HoldingState.RUNNING:
            moment, change = changes.pop(0)
            if isinstance(change, PastSize):
                self._shrink(key, change)
            else:
                self._want_worker(key, change, moment - timedelta(seconds=change.since_s))
        if changes and self.holdings[key].state is HoldingState.RUNNING:
            self._changes[key] = changes

    def _shrink(self, key: int, size: PastSize) -> None:
        holding, due = self.holdings[key], self._due.get(key)
        left = {name: min(amount, size.resources.get(name, amount)) for name, amount in holding.resources.items()}
        self._vacate(key)
        self._begin_claim(self.jobs[key].request, size)
        self.holdings[key] = holding._replace(resources=left, pods=size.pods)
        self._occupy(key)
        self._due |= {key: due} if due else {}

    def _want_worker(self, job_key: int, worker: PastWorker, admitted_at: datetime) -> None:
        """One that the job had from its start, or when the history began, does not have to wait."""
        job, key = self.holdings[job_key], worker.request.id
        options = [each._replace(cluster=job.cluster) for each in worker.request.options]
        request = worker.request._replace(part_of=job_key, options=options, since=self.now, queued_at=self.now)
        self._wanted_until[key] = None if worker.until_s is None else admitted_at + timedelta(seconds=worker.until_s)
        super()._enqueue(SimulatedJob(str(key), request, None, self.jobs[job_key].stop_s))
        self._begin_claim(request, worker)
        if admitted_at + timedelta(seconds=worker.admitted_s) <= self.now:
            del self.requests[key]
            self.holdings[key] = job._replace(id=key, resources=request.demand, pods=request.pods, part_of=job_key)
            self._occupy(key)
