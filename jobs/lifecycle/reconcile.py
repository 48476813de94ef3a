"""The cluster calls that move one attempt on. A step reads from the database what is due, so it can be repeated."""

import logging
from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from jobs.backends.base import BackendError, Throttled, Unavailable
from jobs.clusters.connections import connect
from jobs.lifecycle import transitions, worker_pods
from jobs.lifecycle.error_isolation import isolated
from jobs.lifecycle.launching import create_objects
from jobs.lifecycle.pod_sync import sync_attempt
from jobs.lifecycle.stopping import continue_stopping, wait_for_cluster
from jobs.logs.collector import catch_up_attempt
from jobs.models import Attempt
from portal.core.models import Installation

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=90)
LAUNCH_PATIENCE = timedelta(seconds=4)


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
    ours, installation, launched = attempts.filter(leased_until=until), Installation.current().uid, []
    try:
        for attempt in ours.select_related("job__owner", "cluster", "claim").order_by("pk"):
            # A slow or failing cluster leaves the rest to the poll.
            if timezone.now() < until - LEASE + LAUNCH_PATIENCE and not attempt.stopping_at:
                with isolated(attempt.job_id):
                    if create_objects(attempt, installation):
                        launched.append(attempt)
    finally:
        transitions.mark_launched(launched)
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
        if create_objects(attempt):
            transitions.mark_launched([attempt])
    else:
        if attempt.progress.succeeded is not None:
            sync_attempt(attempt, connect(attempt)[0])
        worker_pods.step(attempt)
        catch_up_attempt(attempt)
