"""Job sets: how one stands, and its events in an order that a reader can resume."""

from collections import Counter
from collections.abc import Iterable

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


def with_progress(job_sets: Iterable[JobSet]) -> list[JobSet]:
    found = {job_set.pk: job_set for job_set in job_sets}
    for job_set in found.values():
        job_set.progress = SetProgress(Counter())
    counted = Job.objects.filter(_NOT_RETRIED, job_set__in=list(found)).values_list("job_set", "state")
    for key, state, count in counted.annotate(count=Count("pk")).order_by():
        found[key].progress.counts[state] = count
    return list(found.values())


def count_by_state(jobs: JobQuerySet) -> dict[str, int]:
    return dict(jobs.values_list("state").annotate(Count("pk")).order_by())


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
