"""The periodic work for workspaces."""

import logging
from datetime import timedelta

from asgiref.sync import async_to_sync
from django.utils import timezone

from jobs.access import entering
from jobs.backends.base import BackendError
from jobs.backends.streams import TooMuchOutput
from jobs.clusters.connections import backend_for
from jobs.diagnosis.consumption import IDLE_SHARE
from jobs.lifecycle.error_isolation import isolated
from jobs.logs.selection import choose_attempt
from jobs.models import Attempt, Job, Workspace
from jobs.workspaces import idle, idle_time, inspection
from quotas.engine.resources import GPU
from quotas.models import Cluster

logger = logging.getLogger(__name__)

SHORTEST_INTERVAL, LONGEST_INTERVAL = timedelta(seconds=4), timedelta(minutes=1)


def take_due() -> list[str]:
    """The jobs whose workspaces are to be looked at now. Each goes to one caller."""
    now, due = timezone.now(), []
    for each in Workspace.objects.filter(job__state=Job.State.RUNNING).select_related("job", "queue"):
        with isolated():
            interval = min(LONGEST_INTERVAL, (idle.limit_of(each) or timedelta.max) / 10)
            if interval < SHORTEST_INTERVAL or each.state == Workspace.State.STARTING:
                interval = SHORTEST_INTERVAL
            unchanged = Workspace.objects.filter(pk=each.pk, inspected_at=each.inspected_at)
            if (not each.inspected_at or now - each.inspected_at >= interval) and unchanged.update(inspected_at=now):
                due.append(each.job_id)
    return due


def look_at(job_id: str) -> None:
    """A workspace that cannot be looked into is never stopped, since it may be at work."""
    workspace = Workspace.objects.filter(job=job_id, job__state=Job.State.RUNNING).select_related("job").first()
    if workspace is None:
        return
    attempt, record = choose_attempt(workspace.job, None), Workspace.objects.filter(job=job_id)
    try:
        pods = entering.connect_to(attempt, entering.running_pods(attempt))
        if not (pods and attempt.running_at):
            return
        had_started = workspace.state == Workspace.State.RUNNING
        if not inspection.store(workspace, pods[0]):
            return
        has_just_started = not (had_started and workspace.active_at and workspace.active_at > attempt.running_at)
        if has_just_started or _uses_gpus(attempt) or async_to_sync(inspection.is_at_work)(pods):
            record.mark_active(timezone.now())
        else:
            idle_time.record(workspace, attempt)
            idle.found_idle(workspace)
    except (BackendError, TooMuchOutput) as error:
        logger.info("Workspace %s could not be looked into: %r", workspace.pk, error)


def _uses_gpus(attempt: Attempt) -> bool:
    """By the cluster's exporter, for GPUs that have no nvidia-smi."""
    is_fresh = hasattr(attempt, "consumption") and not attempt.consumption.is_stale
    return is_fresh and any(uses[GPU].latest >= IDLE_SHARE for uses in attempt.uses.values() if GPU in uses)


def remove_deleted() -> None:
    """A volume goes only when no attempt is left that could make it again."""
    uncleared = Attempt.objects.filter(cleared_at=None).values("job")
    deleted = Workspace.objects.exclude(deleted_at=None).exclude(job__in=uncleared).select_related("cluster")
    for workspace in deleted.filter(job__state__in=Job.FINAL):
        try:
            if workspace.cluster.state != Cluster.State.REMOVED:
                if workspace.cluster.trouble:
                    continue
                backend_for(workspace.cluster).remove_home(workspace.namespace, workspace.home.claim)
        except BackendError as error:
            logger.info("The volume %s could not be removed yet: %s", workspace.home.claim, error)
        else:
            workspace.delete()
