"""Job sets: how one stands, and its events in an order that a reader can resume."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from django.db import transaction
from django.db.models import Count, Exists, OuterRef

from jobs.models import Event, Job, JobQuerySet, JobSet
from jobs.models.job_set import SetProgress
from portal.core.db import bulk

NUMBERED_AT_ONCE = 5000
_NOT_RETRIED = ~Exists(Job.objects.filter(retry_of=OuterRef("pk")))


def current_jobs(job_set: JobSet) -> JobQuerySet:
    """A job that was retried has given its place to the retry."""
    return Job.objects.filter(_NOT_RETRIED, job_set=job_set)


def latest_retry(job: Job) -> Job:
    """The one that has its place now: itself, unless it was retried."""
    while retry := Job.objects.filter(retry_of=job).first():
        job = retry
    return job


def latest_retries(job_ids: Collection[str]) -> dict[str, str]:
    """As `latest_retry`, by id and for many."""
    retries, last = dict[str, str](), list(job_ids)
    while found := dict(Job.objects.filter(retry_of__in=last).values_list("retry_of", "pk")):
        last = [key for key in found.values() if key not in retries and key not in found]
        retries |= found

    def latest(key: str) -> str:
        while key in retries:
            key = retries[key]
        return key

    return {key: latest(key) for key in job_ids}


def with_progress(job_sets: Iterable[JobSet]) -> list[JobSet]:
    found = {job_set.pk: job_set for job_set in job_sets}
    progress = progress_by("job_set", Job.objects.filter(_NOT_RETRIED, job_set__in=list(found)))
    for key, job_set in found.items():
        job_set.progress = progress.get(key) or SetProgress(Counter())
    return list(found.values())


def progress_by(field: str, jobs: JobQuerySet) -> dict[Any, SetProgress]:
    counts, skipped = defaultdict[Any, Counter[str]](Counter), Counter[Any]()
    for key, state, counts_as, count in jobs.values_list(field, "state", "counts_as").annotate(Count("pk")).order_by():
        counts[key][state] += count
        skipped[key] += count * (counts_as == Job.Outcome.SKIPPED)
    return {key: SetProgress(each, skipped[key]) for key, each in counts.items()}


def events_after(job_set: JobSet, after: int, limit: int) -> tuple[list[Event], bool]:
    """And whether more are there already."""
    has_more = _number_new_events(job_set)
    events = job_set.events.filter(number__gt=after).order_by("number").select_related("attempt__job")
    page = list(events.only(*_SHOWN, "attempt__number", "attempt__job__name")[: limit + 1])
    return page[:limit], has_more or len(page) > limit


_SHOWN = ("job_set", "number", "at", "subject", "reason", "message", "is_warning", "count", "job_state")


def _number_new_events(job_set: JobSet) -> bool:
    """Ids are given before their transactions commit, so a cursor over them would skip some. Readers number instead."""
    new = Event.objects.filter(job_set=job_set, number=None).order_by("pk").only("pk")
    if not new.exists():
        return False
    with transaction.atomic():
        locked = JobSet.objects.select_for_update(no_key=True).get(pk=job_set.pk)
        # One that another transaction is changing gets its number next time.
        events = list(new.select_for_update(skip_locked=True)[:NUMBERED_AT_ONCE])
        for event in events:
            locked.event_count += 1
            event.number = locked.event_count
        bulk.update(events, ["number"])
        locked.save(update_fields=["event_count"])
    return len(events) == NUMBERED_AT_ONCE


def latest_events(job_set: JobSet, count: int) -> list[Event]:
    """Newest first."""
    events = job_set.events.order_by("-pk").select_related("attempt__job")
    return list(events.only(*_SHOWN, "attempt__number", "attempt__job__name")[:count])
