"""Recording for how long a workspace has run while it was idle."""

from datetime import timedelta

from django.utils import timezone

from jobs.clusters.sampling import IDLE_AFTER
from jobs.models import Attempt, IdleSpan, Workspace
from jobs.workspaces.idle import limit_of

LONGEST_GAP = timedelta(minutes=3)  # between two looks; what it did during a longer one is unknown


def record(workspace: Workspace, attempt: Attempt) -> None:
    """It was just found idle."""
    now, active_at = timezone.now(), workspace.active_at
    assert active_at
    attempt.idle_spans.filter(is_long=False).exclude(active_at=active_at).delete()
    this_time = attempt.idle_spans.filter(active_at=active_at)
    if not this_time.filter(until__gte=now - LONGEST_GAP).update(until=now):
        since = active_at if now - active_at <= LONGEST_GAP else now
        IdleSpan.objects.create(attempt=attempt, active_at=active_at, since=since, until=now)
    if now - active_at >= min(IDLE_AFTER, limit_of(workspace) or IDLE_AFTER):
        this_time.update(is_long=True)
