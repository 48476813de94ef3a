"""When things happened to an attempt. Its pods' own times count, not when the portal looked."""

from datetime import datetime, timedelta

from django.utils import timezone

from jobs.models import Attempt, Pod


def in_order(attempt: Attempt, moment: datetime) -> datetime:
    """The cluster's times have whole seconds and another clock, and must not come before the attempt's last."""
    earlier = (attempt.queued_at, attempt.admitted_at, attempt.started_at, attempt.running_at, attempt.stopping_at)
    return max(min(moment, timezone.now()), *filter(None, earlier))


def latest_end(attempt: Attempt) -> datetime:
    """Pods that outlive this do so only because the portal was not there to stop them."""
    assert attempt.stopping_at
    return attempt.stopping_at + timedelta(seconds=attempt.job.spec.grace_period_s)


def end_of(attempt: Attempt) -> datetime:
    """Of one that is stopping: when its last pod ended."""
    assert attempt.stopping_at
    stopping_at, latest = attempt.stopping_at, latest_end(attempt)

    def end(pod: Pod) -> datetime:
        if not pod.has_ended:
            return latest if pod.started_at else stopping_at
        # Without an exit code, its time only says when it was found to be gone.
        return pod.finished_at if pod.finished_at and pod.exit_code is not None else stopping_at

    pods = attempt.pods.only("attempt", "phase", "started_at", "finished_at", "exit_code")
    return in_order(attempt, min(latest, max(map(end, pods), default=stopping_at)))
