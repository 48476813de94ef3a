"""Removing old jobs. Their admitted claims and their charges stay, since every chart and bill is made from those.

The jobs of one `Source` stay or go together. Those are the jobs of one request, with their retries and later runs.
No file is discarded here: a job stays until `retention` has removed its logs and outputs.
"""

import logging
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone

from jobs.lifecycle.error_isolation import isolated
from jobs.models import (
    Attempt,
    Dependency,
    Dependent,
    Job,
    JobSet,
    Log,
    Output,
    Prerequisite,
    RemovedJob,
    Schedule,
    ScheduleRun,
    Source,
    Workspace,
)
from portal.core.db import bulk
from quotas.models import Charge, Claim, Month

logger = logging.getLogger(__name__)

BATCH = 200
LEAST_DAYS = 8  # a replay reads the jobs and claims of the last seven

Condition = Q | Exists
# A job waits for its retry and for the users of its image to go first.
_UNREFERENCED = [~Exists(Job.objects.filter(**{link: OuterRef("pk")})) for link in ("retry_of", "build")]


def remove_due() -> Iterator[None]:
    """The newest first, so that older ones which have to stay never hold up those that have just become due."""
    if not settings.KEEP_JOBS_DAYS:
        return
    cutoff = _cutoff()
    reasons = _reasons_to_keep(cutoff)
    due = Job.objects.filter(*_UNREFERENCED, *(~each for each in reasons)).order_by("-created_at", "-pk")
    rest = due.filter(created_at__lt=cutoff)
    while page := list(rest.values_list("created_at", "pk", "source")[:BATCH]):
        while _remove_batch({source for _, _, source in page}, reasons):
            yield
        created_at, key, _ = page[-1]
        rest = due.filter(created_at__lte=created_at).exclude(created_at=created_at, pk__gte=key)
        yield


def _cutoff() -> datetime:
    """An open month's waste is worked out again from its jobs when the currency or the time zone changes."""
    old = timezone.now() - timedelta(days=max(settings.KEEP_JOBS_DAYS, settings.KEEP_LOGS_DAYS, LEAST_DAYS))
    return min([old, *Month.objects.filter(closed_at=None).values_list("since", flat=True)])


def _reasons_to_keep(cutoff: datetime) -> list[Condition]:
    job = OuterRef("pk")
    is_recent = Q(ended_at=None) | Q(ended_at__gte=cutoff)
    runs, named = _needed_by_schedules()
    waiting = Dependent.objects.filter(
        Q(job__ended_at=None) | Q(job__ended_at__gte=cutoff) | Q(job__schedule_runs__in=runs),
        dependency=OuterRef("dependency"),
    )
    return [
        is_recent,
        Q(pk__in=named | _answered_ids()),
        Q(job_set__in=list(JobSet.objects.filter(Q(pk__in=named) | Q(name__in=named)).values_list("pk", flat=True))),
        Exists(Attempt.objects.filter(job=job, cleared_at=None)),
        Exists(Claim.objects.filter(Q(released_at=None) | Q(released_at__gte=cutoff), subject=job)),
        Exists(Charge.objects.filter(claim__subject=job, is_itemised=False)),
        Exists(Charge.objects.filter(claim__subject=job, month__in=list(Month.objects.filter(closed_at=None)))),
        Exists(Log.objects.filter(attempt__job=job, is_complete=True, is_expired=False)),
        Exists(Output.objects.filter(attempt__job=job).exclude(state=Output.State.EXPIRED)),
        Exists(Prerequisite.objects.filter(Exists(waiting), job=job)),
        Exists(Workspace.objects.filter(job=job)),
        Exists(ScheduleRun.objects.filter(Q(is_open=True) | Q(pk__in=runs), jobs=job)),
    ]


def _needed_by_schedules() -> tuple[set[str], set[str]]:
    """The last run of each that had jobs, and the jobs and sets that every run waits for or resumes."""
    newest = ScheduleRun.objects.filter(schedule=OuterRef("pk")).exclude(counts={}).values("pk")[:1]
    rows = list(Schedule.objects.values_list(Subquery(newest), "inputs"))
    return {run for run, _ in rows if run}, {key for _, inputs in rows for key in (*inputs.after, inputs.resume) if key}


def _answered_ids() -> set[str]:
    """Earlier jobs that a request found by their clientId. Repeated with its idempotency key, it gets them again."""
    answers = Job.objects.filter(answered_ids__isnull=False).values_list("source", "answered_ids")
    pairs = {(key, source) for source, ids in answers for key in ids or ()}
    jobs = Job.objects.only("source").in_bulk({key for key, _ in pairs})
    return {key for key, source in pairs if key in jobs and jobs[key].source_id != source}


def _remove_batch(sources: set[int], reasons: list[Condition]) -> bool:
    """False when nothing more of those sources can be removed."""
    jobs = Job.objects.filter(*_UNREFERENCED, source__in=sources - _kept(sources, reasons)).order_by("-created_at")
    with isolated(), transaction.atomic():
        # A submit locks the jobs that it waits for, so one that has just come to need them shows in the second look.
        locked = dict(jobs.select_for_update().values_list("pk", "source")[:BATCH])
        kept = _kept(set(locked.values()), reasons)
        if ids := [key for key, source in locked.items() if source not in kept]:
            _remove(ids)
            transaction.on_commit(lambda: logger.info("Removed old jobs: %s", ", ".join(ids)))
        return bool(locked)
    return False


def _kept(sources: Collection[int], reasons: list[Condition]) -> set[int]:
    """A query for each reason: joined by OR, they would make PostgreSQL read whole tables."""
    jobs = Job.objects.filter(source__in=sources).values_list("source", flat=True).distinct()
    return {source for reason in reasons for source in jobs.filter(reason)}


def _remove(ids: list[str]) -> None:
    jobs, claims = Job.objects.filter(pk__in=ids), Claim.objects.filter(subject__in=ids)
    admitted = set(claims.exclude(admitted_at=None).values_list("subject", flat=True))
    rows = list(jobs.select_related("job_set").defer("filled", "spec", "sizings", "values", "findings"))
    bulk.insert([_record_of(job) for job in rows if job.pk in admitted])

    # A pipeline that lacks some of its steps can no longer be drawn.
    JobSet.objects.filter(pk__in={job.job_set_id for job in rows if job.step}).update(is_pipeline=False)
    _remove_dependencies(ids)
    ScheduleRun.objects.filter(jobs__in=ids).delete()
    jobs.only("pk").delete()
    # The chart of evictions names the queue that each was for, even if that job was never admitted.
    claims.filter(admitted_at=None, victims=None).only("pk").delete()
    _remove_unused({job.source_id for job in rows}, {job.job_set_id for job in rows if job.job_set_id})


def _record_of(job: Job) -> RemovedJob:
    same = ("id", "queue_id", "name", "demand", "state", "outcome", "created_at", "started_at", "ended_at")
    return RemovedJob(set_name=str(job.job_set or ""), **{name: getattr(job, name) for name in same})


def _remove_dependencies(ids: list[str]) -> None:
    """One that has lost a prerequisite goes whole, or a job that is run again would wait for only a part of it."""
    Dependency.objects.filter(prerequisites__job__in=ids).delete()
    waits = Dependent.objects.filter(job__in=ids)
    dependencies = set(waits.values_list("dependency", flat=True))
    waits.delete()
    Dependency.objects.filter(pk__in=dependencies, dependents=None).delete()


def _remove_unused(sources: Collection[int], job_sets: Collection[str]) -> None:
    """An upload that only these held then goes as any unused one does."""
    Source.objects.filter(~Exists(Job.objects.filter(source=OuterRef("pk"))), pk__in=sources).only("pk").delete()
    holders = (Exists(each.objects.filter(job_set=OuterRef("pk"))) for each in (Job, Dependency, ScheduleRun))
    JobSet.objects.filter(*(~each for each in holders), pk__in=job_sets).delete()
