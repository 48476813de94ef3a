"""What admission would have made of some real submissions under a given tree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from quotas.engine.cluster_state import ClusterState
from quotas.engine.decision import Decision
from quotas.engine.pending import PendingQueue
from quotas.engine.resources import Resources
from quotas.engine.simulation import SimulatedJob, Simulation
from quotas.engine.snapshot import Holding, HoldingState, Request, Snapshot

# A pass over a backlog takes some milliseconds, and every arrival and every end calls for one. So past this many
# submissions, and while a backlog lasts, the passes are spaced out: at most so many in the whole history.
MOST_EXACT, BACKLOG, MOST_BACKLOG_PASSES = 2000, 5, 3000


class PastAttempt(NamedTuple):
    run_s: float | None  # None: it outlasts the history
    stop_s: float = 0  # if it is evicted


class PastSubmission(NamedTuple):
    request: Request  # it joins its queue at `queued_at`
    # A failure and its retry are two runs. An eviction moves a run on to its next try, or repeats the last.
    runs: Sequence[Sequence[PastAttempt]]
    withdrawn_at: datetime | None = None  # it is cancelled if it waits then
    holding: Holding | None = None  # it was running already when the history began


class ReplayInput(NamedTuple):
    start: datetime
    end: datetime
    submissions: Sequence[PastSubmission]
    half_life_s: float
    is_exact: bool = False  # however long it takes

    @property
    def pace(self) -> timedelta:
        """The time between two passes over a backlog. With none, the replay is exact."""
        is_exact = self.is_exact or len(self.submissions) <= MOST_EXACT
        return timedelta() if is_exact else (self.end - self.start) / MOST_BACKLOG_PASSES


@dataclass
class ReplayedClaim:
    """One wait of a submission, and the run that followed."""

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


def replay(
    origin: Snapshot, history: ReplayInput, report: Callable[[float], None] = lambda done: None
) -> list[ReplayedClaim]:
    """`origin` has the tree, the clusters, and fair share's past. `report` hears how much is done, from 0 to 1."""
    return _Replay(origin, history).run(report)


class _Replay(Simulation):
    def __init__(self, origin: Snapshot, history: ReplayInput) -> None:
        super().__init__(origin, history.start, history.half_life_s)
        self._history = history
        self._empty_states = [ClusterState(empty, []) for empty in self._empty_clusters]
        self._claims: list[ReplayedClaim] = []
        self._current: dict[int, ReplayedClaim] = {}
        self._runs: dict[int, list[Sequence[PastAttempt]]] = {}  # what is left of them
        self._pace, self._next_pass, self._is_pass_due = history.pace, history.start, False

    def run(self, report: Callable[[float], None]) -> list[ReplayedClaim]:
        start, end, submissions, *_ = self._history
        events = [(max(start, each.request.queued_at), False, each) for each in submissions]
        events += [(each.withdrawn_at, True, each) for each in submissions if each.withdrawn_at]
        events.sort(key=lambda event: event[:2])
        for done, (moment, is_withdrawal, submission) in enumerate(events):
            if moment > self.now:
                self.settle()
                self._run_until(moment)
                report(done / len(events))
            if not is_withdrawal:
                self._arrive(submission)
            elif self.requests.pop(key := submission.request.id, None):
                self._current[key].ended_at = self.now
        self.settle()
        self._run_until(end)
        return self._claims

    def settle(self) -> None:
        self._clear_due()
        self._is_pass_due = True
        while self._is_pass_due and self.now >= self._next_pass:
            has_changed = bool(self.requests) and self.run_pass().has_changed
            self._is_pass_due = self._clear_due() or has_changed
            if len(self.requests) > BACKLOG:
                self._next_pass = self.now + self._pace

    def _moments(self) -> Iterable[datetime]:
        return [*super()._moments(), self._next_pass] if self._is_pass_due else super()._moments()

    def _arrive(self, submission: PastSubmission) -> None:
        key = submission.request.id
        self._runs[key] = list(submission.runs)
        if not submission.holding and self._could_never_run(submission.request):
            self._current[key] = ReplayedClaim(
                key, submission.request.queue, self.now, ended_at=self.now, is_refused=True
            )
            self._claims.append(self._current[key])
            return
        self._enqueue(SimulatedJob(str(key), submission.request, *submission.runs[0][0]))
        if holding := submission.holding:
            self.holdings[key] = holding._replace(priority=self.requests.pop(key).priority)
            self._occupy(key)
            if key in self._due:
                self._due[key] = max(self.now, self._due[key] - (self.now - holding.admitted_at))

    def _could_never_run(self, request: Request) -> bool:
        pending = PendingQueue(self.tree[request.queue], [], self._empty_states, self.now)
        return all(headroom.never(there) for headroom, there in pending.choices(request))

    def _enqueue(self, job: SimulatedJob) -> None:
        super()._enqueue(job)
        self._current[job.request.id] = ReplayedClaim(job.request.id, job.request.queue, self.now)
        self._claims.append(self._current[job.request.id])

    def _start(self, decision: Decision) -> None:
        super()._start(decision)
        self._current[decision.request.id].extra_pods = decision.extra_pods

    def _occupy(self, key: int) -> None:
        super()._occupy(key)
        claim, holding = self._current[key], self.holdings[key]
        claim.admitted_at, claim.cluster, claim.resources = self.now, holding.cluster, holding.resources

    def _vacate(self, key: int) -> None:
        claim = self._current[key]
        claim.ended_at, claim.is_evicted = self.now, self.holdings[key].state is not HoldingState.RUNNING
        super()._vacate(key)

    def _runs_again(self, job: SimulatedJob, was_evicted: bool) -> bool:
        runs = self._runs[job.request.id]
        runs[:1] = [runs[0][1:] or runs[0]] if was_evicted else []
        if runs:
            job.run_s, job.stop_s = runs[0][0]
        return bool(runs)
