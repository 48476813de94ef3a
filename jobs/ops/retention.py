"""Removing old logs, events, uploads, secrets and jobs, a little at a time. The jobs' use and cost stay."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from jobs.logs import blocks, store
from jobs.metrics.catching_up import catch_up
from jobs.models import (
    Attempt,
    Dependent,
    Event,
    Job,
    Log,
    LogChunk,
    Notice,
    Occasion,
    Output,
    PodLog,
    Prerequisite,
    Replay,
    SavedFile,
    ScheduleRun,
    UploadPart,
)
from jobs.ops import old_jobs, old_uploads
from jobs.outputs import records as outputs
from jobs.secrets import upkeep as secrets
from jobs.uploads import store as uploads

BATCH = 200
MOST_SECONDS = 20  # of one sweep; the next goes on


def sweep() -> None:
    deadline = time.monotonic() + MOST_SECONDS
    for steps in (
        *map(_delete, secrets.unneeded()),
        _events(),
        _uploads(),
        _outputs(),
        _logs(),
        old_uploads.move_all(),
        old_jobs.remove_due(),
    ):
        for _ in steps:
            if time.monotonic() > deadline:
                return


def _before(days: int) -> datetime | None:
    return timezone.now() - timedelta(days=days) if days else None


def _delete(rows: QuerySet[Any], batch: int = BATCH) -> Iterator[None]:
    while keys := list(rows.order_by().values_list("pk", flat=True)[:batch]):
        rows.model.objects.filter(pk__in=keys).only("pk").delete()
        yield


def _events() -> Iterator[None]:
    yield from _delete(Session.objects.filter(expire_date__lt=timezone.now()))
    if cutoff := _before(settings.KEEP_EVENTS_DAYS):
        yield from _delete(Event.objects.filter(at__lt=cutoff, attempt__job__ended_at__lt=cutoff))
        this_weeks = Q(occasion=Occasion.WEEKLY, at__gte=_before(8))  # without them, they would be sent again
        yield from _delete(Notice.objects.filter(~this_weeks, at__lt=cutoff, due_at=None))
        yield from _delete(Replay.objects.filter(until__lt=cutoff))
        yield from _delete(ScheduleRun.objects.filter(scheduled_at__lt=cutoff, state__in=ScheduleRun.WITHOUT_JOBS))


def _uploads() -> Iterator[None]:
    unused = uploads.unused().filter(uploaded_at__lt=timezone.now() - uploads.UNUSED_LIFETIME)
    while keys := list(unused.values_list("pk", flat=True)[:5]):
        uploads.delete(unused.filter(pk__in=keys))
        yield
    if cutoff := _before(settings.KEEP_UPLOADS_DAYS):
        needed = Job.objects.filter(Q(ended_at=None) | Q(ended_at__gte=cutoff)).exclude(upload=None).values("upload")
        due = uploads.expirable().filter(is_expired=False, uploaded_at__lt=cutoff).exclude(pk__in=needed)
        while keys := list(due.values_list("pk", flat=True)[:5]):
            uploads.expire(due.filter(pk__in=keys))
            yield
    yield from _delete(UploadPart.objects.filter(upload__is_expired=True), batch=20)  # that an earlier release left


def _outputs() -> Iterator[None]:
    if cutoff := _before(settings.KEEP_OUTPUTS_DAYS):
        wanted = Dependent.objects.filter(job__in=Job.objects.unfinished(), gives_inputs=True)
        inputs = Prerequisite.objects.filter(dependency__in=wanted.values("dependency")).values("job")
        kept = Output.objects.exclude(Q(state=Output.State.EXPIRED) | Q(attempt__job__in=inputs)).select_related(
            "attempt"
        )
        while due := list(kept.filter(created_at__lt=cutoff, attempt__job__ended_at__lt=cutoff)[:BATCH]):
            for output in due:
                outputs.expire(output)
                yield


def _logs() -> Iterator[None]:
    if not (cutoff := _before(settings.KEEP_LOGS_DAYS)):
        return
    due = Log.objects.filter(is_expired=False, is_complete=True, attempt__job__ended_at__lt=cutoff)
    # Attempts are numbered as they are made. Without this bound, the job of every log that is kept would be read.
    first_recent = Job.objects.filter(created_at__gte=cutoff).order_by("created_at")[:1]
    if bound := Attempt.objects.filter(job__in=first_recent).aggregate(first=Min("pk"))["first"]:
        due = due.filter(pk__lt=bound)
    parts = [due.filter(is_moved=each).values_list("pk", flat=True) for each in (True, False)]  # each has its index
    while keys := [key for part in parts for key in part[:BATCH]]:
        for key in keys:
            if not catch_up(PodLog.objects.filter(log=key), MOST_SECONDS):  # its metrics outlast it
                return
            with transaction.atomic():  # readers now see an empty log, and never half of one
                Log.objects.filter(pk=key).update(line_count=0, size=0)
                PodLog.objects.filter(log=key).update(line_count=0)
                blocks.remove(key)
            yield from _delete(LogChunk.objects.filter(log=key))
            yield from _delete(SavedFile.objects.filter(pod__attempt=key))
            store.note_expiry(key, f"This log was removed {settings.KEEP_LOGS_DAYS} days after its job ended.")
            yield
