"""The cluster calls that move one attempt on. A step reads from the database what is due, so it can be repeated."""

import logging
from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from jobs.backends.base import BackendError, Throttled, Unavailable
from jobs.clusters.connections import connect
from jobs.lifecycle import worker_pods
from jobs.lifecycle.launching import launch_all
from jobs.lifecycle.pod_sync import sync_attempt
from jobs.lifecycle.stopping import continue_stopping, wait_for_cluster
from jobs.logs.collector import catch_up_attempt
from jobs.models import Attempt

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=90)
_NOT_FOR_LAUNCH = ("job__filled", "claim__options", "claim__pods")


def step(attempt_id: int) -> None:
    """One step at a time per attempt, or a slow launch could bring back what a cancel has removed."""
    attempts = Attempt.objects.filter(pk=attempt_id, cleared_at=None)
    attempts.update(step_wanted=True)  # if another process has the lease, it goes round again for us
    lease = Attempt(pk=attempt_id)
    while attempts.filter(step_wanted=True).exists() and lease.take_lease(LEASE):
        try:
            attempts.update(step_wanted=False)
            if attempt := attempts.select_related("job", "cluster").exclude(cluster=None).first():
                _take_step(attempt)
        except BackendError as error:
            logger.info("Attempt %s waits for its cluster: %s", attempt_id, error)
        finally:
            lease.drop_lease()


def launch(attempt_ids: Sequence[int]) -> None:
    """The first step of several attempts under one lease, since that takes more statements than the launch itself."""
    until, attempts = timezone.now() + LEASE, Attempt.objects.filter(pk__in=attempt_ids)
    due = attempts.filter(Attempt.unleased(), launched_at=None, stopping_at=None)
    if not due.update(leased_until=until, step_wanted=False):
        return
    ours = attempts.filter(leased_until=until)
    try:
        whole = ours.filter(stopping_at=None).select_related("job", "claim").defer(*_NOT_FOR_LAUNCH)
        launch_all(whole.prefetch_related("cluster", "job__owner").order_by("pk"))
    finally:
        ours.update(leased_until=None)
    for attempt_id in attempts.filter(step_wanted=True).values_list("pk", flat=True):
        step(attempt_id)


def _take_step(attempt: Attempt) -> None:
    if attempt.stopping_at:
        try:
            continue_stopping(attempt, *connect(attempt))
        except Throttled:
            raise
        except Unavailable as error:
            wait_for_cluster(attempt, error)
    elif attempt.launched_at is None:
        launch_all([attempt])
    else:
        if attempt.progress.succeeded is not None:
            sync_attempt(attempt, connect(attempt)[0])
        worker_pods.step(attempt)
        catch_up_attempt(attempt)
