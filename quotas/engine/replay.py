"""What admission would have made of some real submissions under a given tree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from quotas.engine.decision import Decision
from quotas.engine.line import Line
from quotas.engine.resources import Resources
from quotas.engine.room import Room
from quotas.engine.simulation import Job, Simulation
from quotas.engine.snapshot import Holding, Request, Snapshot, Tenure

# A pass over a backlog takes some milliseconds, and every arrival and every end calls for one. So past this many
# submissions, and while a backlog lasts, the passes are spaced out: at most so many in the whole history.
MOST_EXACT, BACKLOG, MOST_BACKLOG_PASSES = 2000, 5, 3000


class Try(NamedTuple):
    run_s: float | None  # None: it outlasts the history
    stop_s: float = 0  # if it is evicted


class Submission(NamedTuple):
    request: Request  # it joins its queue at `queued_at`
    # A failure and its retry are two runs. An eviction moves a run on to its next try, or repeats the last.
    runs: Sequence[Sequence[Try]]
    withdrawn_at: datetime | None = None  # it is cancelled if it waits then
    holding: Holding | None = None  # it was running already when the history began


class History(NamedTuple):
    start: datetime
    end: datetime
    submissions: Sequence[Submission]
    half_life_s: float
    is_exact: bool = False  # however long it takes

    @property
    def pace(self) -> timedelta:
        """The time between two passes over a backlog. With none, the replay is exact."""
        is_exact = self.is_exact or len(self.submissions) <= MOST_EXACT
        return timedelta() if is_exact else (self.end - self.start) / MOST_BACKLOG_PASSES


@dataclass
class Stint:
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


def replay(origin: Snapshot, history: History, report: Callable[[float], None] = lambda done: None) -> list[Stint]:
    """`origin` has the tree, the clusters, and fair share's past. `report` hears how much is done, from 0 to 1."""
    return _Replay(origin, history).run(report)


class _Replay(Simulation):
    def __init__(self, origin: Snapshot, history: History) -> None:
        super().__init__(origin, history.start, history.half_life_s)
        self._history, self._vacant_rooms = history, [Room(ground, []) for ground in self._grounds]
        self._stints: list[Stint] = []
        self._current: dict[int, Stint] = {}
        self._runs: dict[int, list[Sequence[Try]]] = {}  # what is left of them
        self._pace, self._next_pass, self._is_pass_due = history.pace, history.start, False

    def run(self, report: Callable[[float], None]) -> list[Stint]:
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
        return self._stints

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

    def _arrive(self, submission: Submission) -> None:
        key = submission.request.id
        self._runs[key] = list(submission.runs)
        if not submission.holding and self._could_never_run(submission.request):
            self._current[key] = Stint(key, submission.request.queue, self.now, ended_at=self.now, is_refused=True)
            self._stints.append(self._current[key])
            return
        self._enqueue(Job(str(key), submission.request, *submission.runs[0][0]))
        if holding := submission.holding:
            self.holdings[key] = holding._replace(priority=self.requests.pop(key).priority)
            self._occupy(key)
            if key in self._due:
                self._due[key] = max(self.now, self._due[key] - (self.now - holding.admitted_at))

    def _could_never_run(self, request: Request) -> bool:
        line = Line(self.tree[request.queue], [], self._vacant_rooms, self.now)
        return all(outlook.never(there) for outlook, there in line.ways(request))

    def _enqueue(self, job: Job) -> None:
        super()._enqueue(job)
        self._current[job.request.id] = Stint(job.request.id, job.request.queue, self.now)
        self._stints.append(self._current[job.request.id])

    def _start(self, decision: Decision) -> None:
        super()._start(decision)
        self._current[decision.request.id].extra_pods = decision.extra_pods

    def _occupy(self, key: int) -> None:
        super()._occupy(key)
        stint, holding = self._current[key], self.holdings[key]
        stint.admitted_at, stint.cluster, stint.resources = self.now, holding.cluster, holding.resources

    def _vacate(self, key: int) -> None:
        stint = self._current[key]
        stint.ended_at, stint.is_evicted = self.now, self.holdings[key].tenure is not Tenure.RUNNING
        super()._vacate(key)

    def _runs_again(self, job: Job, was_evicted: bool) -> bool:
        runs = self._runs[job.request.id]
        runs[:1] = [runs[0][1:] or runs[0]] if was_evicted else []
        if runs:
            job.run_s, job.stop_s = runs[0][0]
        return bool(runs)
