"""Submitting the jobs of a pending run. Its id is the submit's idempotency key, so this can be repeated after a kill.

The caller holds the schedule's lease.
"""

from collections.abc import Mapping
from datetime import timedelta
from zoneinfo import ZoneInfo

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import actions as job_actions
from jobs.diagnosis import queueing
from jobs.models import Job, Schedule, ScheduleRun
from jobs.schedules import notices, requests, rights, runs
from jobs.submit import submitting
from portal.core import audit
from portal.core.files.storages import Damaged
from portal.core.models import random_id
from quotas.accounting import ledger
from quotas.broadcast_topics import broadcast_to_queue

State = ScheduleRun.State
LEASE = timedelta(minutes=2)  # after this, whoever was submitting is taken to have died
QUIET_S = 3600  # in which a schedule's owner hears of only one refusal
MAX_REASON = 2000


def start(run: ScheduleRun) -> None:
    """It stays pending only if the database or the file store is away."""
    schedule = run.schedule
    try:
        request = requests.of_schedule(schedule)
        if why := rights.why_lost(schedule):
            pause_for(schedule, why)
            refuse(run, why, is_told=False)
            return
        requests.require_template(request, schedule.owner)
        if spent := schedule.queue.lineage.out_of_budget().first():  # its jobs would pile up until next month
            raise InputError(f"The budget of {spent} is spent.")
        due = run.scheduled_at.astimezone(ZoneInfo(schedule.timezone)).isoformat(timespec="seconds")
        env = {"JOBDECK_SCHEDULE": schedule.name, "JOBDECK_SCHEDULED_AT": due}
        submitting.submit(request, key=_key(run), set_name=schedule.name, env=env, actor=schedule.owner)
    except (InputError, PermissionDenied, Damaged) as error:
        refuse(run, str(error))
    adopt_jobs(run)


def adopt_jobs(run: ScheduleRun) -> bool:
    """Whether its jobs have been stored, by this process or by another."""
    schedule = run.schedule
    stored = Job.objects.filter(owner=schedule.owner_id, idempotency_key=_key(run)).exclude(idempotency_key="")
    set_ids = dict(stored.values_list("pk", "job_set"))
    if not set_ids:
        return False
    replaces = schedule.concurrency_policy == Schedule.ConcurrencyPolicy.REPLACE
    with transaction.atomic():
        if replaces:
            ledger.lock()  # before any other, as admission takes them
        if not Schedule.objects.select_for_update(no_key=True).filter(pk=schedule.pk).values("pk"):
            return True  # it was deleted meanwhile
        waiting = ScheduleRun.objects.filter(pk=run.pk, state__in=[State.PENDING, *ScheduleRun.WITHOUT_JOBS])
        if waiting.update(state=State.QUEUED, reason="", is_open=True, job_set=_own_set(set_ids)):
            runs.link(run, list(set_ids))
            if replaces:  # only now, so that a run which is refused ends none
                _cancel_earlier(run)
            runs.refresh(run.pk)
    return True


def _own_set(set_ids: Mapping[str, str | None]) -> str | None:
    """A set that the file names holds the jobs of every run."""
    found = set(set_ids.values())
    set_id = found.pop() if len(found) == 1 else None
    if set_id and Job.objects.filter(job_set=set_id).count() > len(set_ids):
        ScheduleRun.objects.filter(job_set=set_id).update(job_set=None)
        return None
    return set_id


def _cancel_earlier(run: ScheduleRun) -> None:
    schedule = run.schedule
    cause = queueing.replaced(schedule.name, str(run))
    for earlier in schedule.runs.filter(is_open=True, scheduled_at__lt=run.scheduled_at):
        if count := job_actions.cancel_all(Job.objects.filter(schedule_runs=earlier), schedule.owner, cause):
            ScheduleRun.objects.filter(pk=earlier.pk).update(reason=f"{runs.REPLACED} {run}.")
            audit.record(None, "schedule.replace", schedule, jobs=count)


@transaction.atomic
def refuse(run: ScheduleRun, why: str, *, is_told: bool = True) -> None:
    why = why[:MAX_REASON]
    if ScheduleRun.objects.filter(pk=run.pk, state=State.PENDING).update(state=State.REFUSED, reason=why):
        broadcast_to_queue(run.schedule.queue_id)
        if is_told and not run.is_manual:  # whoever runs it by hand sees the answer
            key = f"refused {run.schedule_id} {timezone.now().timestamp() // QUIET_S:.0f}"
            notices.tell(run.schedule, "could not run", f"The run of {run} was not submitted. {why}", key=key)


@transaction.atomic
def pause_for(schedule: Schedule, why: str) -> None:
    """Its owner's rights are gone. Only the owner resumes it, so nothing starts unasked when they come back."""
    unchanged = Schedule.objects.filter(pk=schedule.pk, revision=schedule.revision).exclude(next_run_at=None)
    if unchanged.update(next_run_at=None, pause_reason=why):
        audit.record(None, "schedule.pause", schedule, reason=why)
        notices.tell(schedule, "is paused", why, key=random_id())
        broadcast_to_queue(schedule.queue_id)


def _key(run: ScheduleRun) -> str:
    return f"{runs.KEY_PREFIX}{run.pk}"
