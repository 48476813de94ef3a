"""When an idle workspace is warned and stopped, and what that has saved."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from jobs.broadcast_topics import job_topic
from jobs.diagnosis.workspace_tools import stopped_as_idle
from jobs.lifecycle import transitions
from jobs.logs.selection import choose_attempt
from jobs.models import IdleStop, Workspace
from jobs.notices import outbox
from jobs.submit.new_attempts import new_event
from portal.core import audit
from portal.core.broadcasts import broadcast
from portal.text.durations import say_duration
from quotas.accounting import ledger
from quotas.engine.resources import GPU
from quotas.models import Department

LONGEST_WARNING = timedelta(minutes=10)
SAVINGS_PERIOD = timedelta(days=30)
LONGEST_SAVING = timedelta(days=3)  # a long weekend; by then someone would have stopped it by hand


def limit_of(workspace: Workspace) -> timedelta | None:
    seconds = workspace.queue.profile.workspaces.idle_s
    return timedelta(seconds=seconds) if seconds else None


def stops_at(workspace: Workspace) -> datetime | None:
    """If nobody uses it. After an outage its owner still gets the whole time of the warning."""
    limit = limit_of(workspace)
    if not (limit and workspace.active_at and workspace.state == Workspace.State.RUNNING):
        return None
    due = workspace.active_at + limit
    return max(due, workspace.warned_at + _warning(limit)) if workspace.warned_at else due


def _warning(limit: timedelta) -> timedelta:
    return min(LONGEST_WARNING, limit / 3)


@transaction.atomic
def found_idle(workspace: Workspace) -> None:
    """Nothing was at work in it just now. Input that has come since it was read changes its `active_at`, and wins."""
    limit, due, now = limit_of(workspace), stops_at(workspace), timezone.now()
    if not (limit and due) or now < due - _warning(limit):
        return
    ledger.lock()  # before the job's, as a start takes them
    unchanged = Workspace.objects.filter(pk=workspace.pk, job=workspace.job_id, active_at=workspace.active_at)
    if workspace.warned_at is None and unchanged.filter(warned_at=None).update(warned_at=now):
        left = say_duration(_warning(limit).total_seconds())
        message = f"Unless it is used, workspace {workspace} stops {left} after this warning. Its home folder is kept."
        new_event(choose_attempt(workspace.job, None), "Idle", message, is_warning=True).save()
        outbox.workspace_is_idle(workspace.job, message)
        broadcast(job_topic(workspace.job_id))
    elif workspace.warned_at and now >= due and unchanged.update(warned_at=None):
        _stop(workspace, limit)


def _stop(workspace: Workspace, limit: timedelta) -> None:
    cause = stopped_as_idle(say_duration(limit.total_seconds()))
    if transitions.cancel(workspace.job_id, workspace.owner_id, cause):
        IdleStop.objects.create(workspace=workspace, queue=workspace.queue, gpus=workspace.job.demand.get(GPU, 0))
        audit.record(None, "workspace.stop", workspace, owner=workspace.owner.username, is_idle=True)


@dataclass
class Saving:
    stops: int = 0
    gpu_hours: float = 0


def savings() -> dict[Department, Saving]:
    """Of the last thirty days: each stop's GPUs, for as long as its workspace then stayed stopped."""
    now, found = timezone.now(), defaultdict[Department, Saving](Saving)
    for stop in IdleStop.objects.filter(at__gte=now - SAVINGS_PERIOD).select_related("queue__parent"):
        saving = found[stop.queue.settings_from]
        saving.stops += 1
        saving.gpu_hours += stop.gpus * (min((stop.until or now) - stop.at, LONGEST_SAVING) / timedelta(hours=1))
    return found
