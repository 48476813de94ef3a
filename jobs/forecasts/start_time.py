"""When a waiting job may start, going by the time limits and the past run times of the jobs in its way."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.core.cache import cache
from django.db.models import Min, QuerySet
from django.utils import timezone

from jobs.lifecycle.admission import pod_locations
from jobs.models import Attempt, Job
from portal.text.durations import say_duration
from quotas.engine.forecast import TooFarAhead, seconds_until_start
from quotas.engine.snapshot import Snapshot
from quotas.engine_input import snapshots
from quotas.models import Claim

MOST_AHEAD = 500  # in its own queue
MOST_PAST_RUNS, LIKE_RUNS = 2000, 20
KEPT_SECONDS = 15  # a job's page is fetched at every change
_SOON = timedelta(minutes=1)


@dataclass(frozen=True)
class StartTime:
    earliest: datetime | None = None
    latest: datetime | None = None
    no_basis: str = ""  # why there is neither
    is_estimate: bool = False  # Kueue decides

    @property
    def message(self) -> str:
        if self.no_basis:
            return f"There is no telling when it starts: {self.no_basis}."
        now = timezone.now()
        earliest, latest = (
            say_duration(round((moment - now) / _SOON) * 60) if moment and moment - now >= _SOON else ""
            for moment in (self.earliest, self.latest)
        )
        if self.latest is None:
            when = f"not start for {earliest or '1 min'}, and may wait much longer"
        elif earliest:
            when = f"start in about {latest}" if earliest == latest else f"start in {earliest} to {latest}"
        else:
            when = f"start within {latest or 'a minute'}"
        return f"It should {when}." + " Kueue decides, so this is an estimate." * self.is_estimate


def estimate(job: Job) -> StartTime | None:
    """None unless it waits for room."""
    claim = Claim.objects.filter(attempt__job=job, state=Claim.State.WAITING).select_related("cluster").first()
    if claim is None or job.queue_position is None or (job.build_id and not job.spec.image):
        return None
    if claim.signature == Claim.AWAITS_RESOURCE_QUOTA:
        return StartTime(no_basis="that depends on what else runs in its namespace")
    if job.queue_position > MOST_AHEAD:
        return StartTime(no_basis="too many jobs are ahead of it")
    return cache.get_or_set(f"start:{claim.pk}:{job.queue_position}", lambda: _estimate(claim), KEPT_SECONDS)


def _estimate(claim: Claim) -> StartTime:
    now = timezone.now()
    present = snapshots.take(now, pod_locations(), with_kueue=True)
    present = replace(present, requests=[each for each in present.requests if not each.part_of])
    together = Claim.objects.filter(gang=claim.gang, state=Claim.State.WAITING)
    key = together.aggregate(first=Min("pk"))["first"] if claim.gang else claim.pk
    if not any(each.id == key for each in present.requests):
        return StartTime(no_basis="none of its clusters takes jobs now")
    if any(department.is_paused for department in present.tree.path(claim.department.name)):
        return StartTime(no_basis="its queue is paused")
    if any(department.name in present.out_of_budget for department in present.tree.path(claim.department.name)):
        return StartTime(no_basis="that depends on the budget")
    runs = _RunTimes(present)
    try:
        soonest, latest = (seconds_until_start(present, now, key, left) for left in (runs.least_left, runs.most_left))
    except TooFarAhead:
        return StartTime(no_basis="too many jobs are ahead of it")
    if soonest is None:
        return StartTime(no_basis="it would not fit even when the jobs ahead of it have ended")
    if latest is None and soonest < _SOON.total_seconds():
        return StartTime(no_basis="a job in its way has no time limit, and no earlier run to go by")
    # Now and then a job gets in sooner because another is slower.
    first, *last = (
        now + timedelta(seconds=each) for each in sorted([soonest] if latest is None else [soonest, latest])
    )
    return StartTime(first, next(iter(last), None), is_estimate=bool(claim.cluster and claim.cluster.uses_kueue))


class _RunTimes:
    """Jobs are alike when they are of one set, or else when they share their queue, owner and name."""

    _LIKENESS = ("job__job_set", "job__queue", "job__owner", "job__name")

    def __init__(self, present: Snapshot) -> None:
        past: defaultdict[object, list[float]] = defaultdict(list)
        for admitted_at, cleared_at, job_set, *rest in self._ended(present).values_list(
            "admitted_at", "cleared_at", *self._LIKENESS
        )[:MOST_PAST_RUNS]:
            for key in filter(None, (job_set, tuple(rest))):
                past[key].append((cleared_at - admitted_at).total_seconds())
        current = Attempt.objects.filter(claim__state__in=Claim.OPEN)
        self._known = {
            claim_id: ((past.get(job_set) or past.get(tuple(rest), []))[:LIKE_RUNS], limit and limit + keep_s)
            for claim_id, limit, keep_s, job_set, *rest in current.values_list(
                "claim", "job__spec__timeout_s", "job__spec__keep_failed_s", *self._LIKENESS
            )
        }
        self._holdings = {each.id: each for each in present.holdings}

    @staticmethod
    def _ended(present: Snapshot) -> QuerySet[Attempt]:
        queues = {each.queue for each in present.holdings} | {each.queue for each in present.requests}
        ended = Attempt.objects.filter(outcome=Attempt.Outcome.SUCCEEDED, job__queue__name__in=queues)
        return ended.exclude(cleared_at=None).exclude(admitted_at=None).order_by("-pk")

    def least_left(self, claim_id: int, age_s: float) -> float:
        """With nothing to go by, it may end at any moment."""
        past, limit = self._known.get(claim_id, ([], None))
        return max(0, min(min(past, default=0), limit or float("inf")) - age_s)

    def most_left(self, claim_id: int, age_s: float) -> float | None:
        """Earlier runs say nothing of one that has outlasted them all. An extra worker may last as long as its job."""
        if (worker := self._holdings.get(claim_id)) and (job := self._holdings.get(worker.part_of)):
            claim_id, age_s = job.id, age_s + (worker.admitted_at - job.admitted_at).total_seconds()
        past, limit = self._known.get(claim_id, ([], None))
        bounds = [max(past)] if past and max(past) > age_s else []
        bounds += [limit] if limit else []
        return max(0, min(bounds) - age_s) if bounds else None
