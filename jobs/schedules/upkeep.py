"""The periodic work: a run for each due time, and the outcomes of those that go on.

A due time is taken in the transaction that moves `next_run_at` on, so any number of processes may do this at once.
"""

import logging
import threading
from datetime import datetime
from functools import partial

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs.lifecycle.error_isolation import isolated
from jobs.models import Schedule, ScheduleRun
from jobs.schedules import notices, rights, runs, starting
from portal.core.files.storages import StoreError
from quotas.broadcast_topics import broadcast_to_queue

logger = logging.getLogger(__name__)

State = ScheduleRun.State
_FAULT = "Jobdeck itself failed. An operator finds the cause in the portal's log."

_starters = threading.Semaphore(2)  # at midnight hundreds may be due, and the rest of a worker's threads are for jobs
_followers = threading.Semaphore(1)


def start_due() -> None:
    if not _starters.acquire(blocking=False):
        return
    try:
        pending = ScheduleRun.objects.filter(state=State.PENDING).values("schedule")
        due = Schedule.objects.filter(Q(next_run_at__lte=timezone.now()) | Q(pk__in=pending), Schedule.unleased())
        for schedule in list(due.order_by("next_run_at").only("leased_until")):
            if schedule.take_lease(starting.LEASE):
                with isolated():
                    if _advance(schedule.pk):  # or else the lease's end is the time to try again
                        schedule.drop_lease()
    finally:
        _starters.release()


def follow_runs() -> None:
    if not _followers.acquire(blocking=False):
        return
    try:
        runs.adopt_retries()
        for run_id in runs.outdated():
            with isolated():
                runs.refresh(run_id)
    finally:
        _followers.release()


def pause_those_without_rights() -> None:
    """Each run checks this too. But the owner of a monthly schedule should hear of it before that."""
    for schedule in Schedule.objects.exclude(next_run_at=None).select_related("owner", "queue").defer("text", "inputs"):
        with isolated():
            if why := rights.why_lost(schedule):
                starting.pause_for(schedule, why)


def _advance(schedule_id: str) -> bool:
    """False if the file store is away."""
    pending = ScheduleRun.objects.filter(schedule=schedule_id, state=State.PENDING)
    pending = pending.select_related("schedule__owner", "schedule__queue")
    for run in pending.all():  # whoever began it died
        starting.adopt_jobs(run)
    _take_due_time(schedule_id)
    for run in pending.all():
        if run.schedule.is_paused and not run.is_manual:
            pending.filter(pk=run.pk).update(state=State.SKIPPED, reason="The schedule was paused.")
            continue
        with isolated(otherwise=partial(_give_up, run)):
            try:
                starting.start(run)
            except StoreError as error:
                logger.warning("Schedule %s has to wait for the file store: %s", schedule_id, error)
                pending.filter(pk=run.pk).update(reason=f"{error} It is tried again until the next run is due.")
                return False
    return True


def _give_up(run: ScheduleRun) -> None:
    if not starting.adopt_jobs(run):
        starting.refuse(run, _FAULT)


def _take_due_time(schedule_id: str) -> None:
    runs.adopt_retries()
    with transaction.atomic():
        now = timezone.now()
        due = Schedule.objects.select_for_update(no_key=True).filter(pk=schedule_id, next_run_at__lte=now)
        if not (schedule := due.first()) or not (first := schedule.next_run_at):
            return
        latest = schedule.cron.latest(first, now)
        due.update(next_run_at=next(schedule.cron.times_after(now)))
        for run in schedule.runs.filter(state=State.PENDING):
            starting.refuse(run, "It could not be submitted before the next run was due.")
        if latest > first:
            why = f"Jobdeck was away. Of the runs due since, only that of {schedule.cron.say(latest)} was kept."
            _record(schedule, first, State.MISSED, why)
        if schedule.concurrency_policy == Schedule.ConcurrencyPolicy.FORBID and (going := runs.going(schedule)):
            _skip(schedule, latest, going)
        else:
            _record(schedule, latest, State.PENDING)
        broadcast_to_queue(schedule.queue_id)


def _skip(schedule: Schedule, due_at: datetime, going: ScheduleRun) -> None:
    """One skip is common. A second says that a run may be stuck, and would hold up all later ones."""
    if schedule.runs.filter(state=State.SKIPPED, scheduled_at__gt=going.scheduled_at).exists():
        text = f"The run of {going} has not ended, and so the later ones are skipped."
        notices.tell(schedule, "is held up", text, key=f"held up {going.pk}")
    _record(schedule, due_at, State.SKIPPED, f"The run of {going} was still going.")


def _record(schedule: Schedule, due_at: datetime, state: State, reason: str = "") -> None:
    """It is there already if the machine's clock was set back, and the schedule then resumed."""
    schedule.runs.get_or_create(scheduled_at=due_at, is_manual=False, defaults={"state": state, "reason": reason})
