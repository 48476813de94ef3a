"""The cluster calls that move one attempt on. A step reads from the database what is due, so it can be repeated."""

import logging
import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from jobs import diagnosis
from jobs.backends.base import Backend, BackendError, Refused, Unavailable
from jobs.clusters import connect
from jobs.kinds import manifests
from jobs.kinds.base import Phase, PodStatus, Run
from jobs.lifecycle import transitions
from jobs.lifecycle.observations import record_pods
from jobs.logs import copier
from jobs.models import Attempt, PodLog
from jobs.spec import grants

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=90)
COPY_SECONDS = 30  # of one step, so that it stays within its lease
# Each counts from the end of the grace period.
STOP_PATIENCE = timedelta(seconds=60)  # then pods that still seem to run are deleted: their node may be dead
END_PATIENCE = timedelta(seconds=15)  # then the job ends although its log is not all stored
LOG_PATIENCE = timedelta(minutes=10)  # then the objects go, and the log says what is missing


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


def _take_step(attempt: Attempt) -> None:
    if attempt.stopping_at:
        try:
            _wind_down(attempt, *connect(attempt))
        except Unavailable as error:
            _wait_for_cluster(attempt, error)
    elif attempt.launched_at is None:
        _launch(attempt)
    else:
        _copy_logs(attempt)


def _launch(attempt: Attempt) -> None:
    try:
        if attempt.is_local and not settings.LOCAL_RUNNER:
            raise Refused("The local runner is turned off.")
        backend, run = connect(attempt)
        for _, message in grants.errors(run.spec, run.profile, local=attempt.is_local):
            raise Refused(f"Its queue's pod profile has changed. {message}")
        backend.launch(run)
    except Refused as error:
        with transitions.locked(pk=attempt.pk) as current:
            transitions.stop(current, Attempt.Outcome.FAILED, diagnosis.refused(str(error)))
        return
    except Unavailable as error:
        finding = diagnosis.unreachable(str(error))
        transitions.explain(attempt.job, finding.message, finding)
        return
    if attempt.is_local:
        # Processes leave no trace when the portal dies, so they are on record before the launch is.
        _look(attempt, backend)
    with transitions.locked(pk=attempt.pk) as current:
        transitions.mark_launched(current, [] if attempt.is_local else manifests.for_display(manifests.render(run)))


def _wind_down(attempt: Attempt, backend: Backend, run: Run) -> None:
    assert attempt.stopping_at is not None
    waited = timezone.now() - attempt.stopping_at - timedelta(seconds=run.spec.grace_period_s)
    running = [pod.name for pod in _look(attempt, backend) if pod.phase == Phase.RUNNING]
    if running and waited < STOP_PATIENCE and attempt.state == Attempt.State.STOPPING:
        backend.stop(run, running)
        return

    _copy_logs(attempt)
    unfinished = PodLog.objects.filter(log=attempt.pk, is_complete=False)
    if waited >= LOG_PATIENCE:
        for pod_log in unfinished:
            copier.abandon(pod_log)
    # A pod that ignored the request to stop has no last line to wait for.
    logs_are_safe = not unfinished.exclude(pod__name__in=running).exists()
    if logs_are_safe or waited >= END_PATIENCE:
        with transitions.locked(pk=attempt.pk) as current:
            transitions.end(current)
    if not logs_are_safe:
        return

    for pod_log in unfinished:
        copier.abandon(pod_log)
    transitions.close_log(attempt)
    backend.remove(run)
    if all(pod.has_ended for pod in _look(attempt, backend)):
        with transitions.locked(pk=attempt.pk) as current:
            transitions.clear(current)


def _wait_for_cluster(attempt: Attempt, error: Unavailable) -> None:
    with transitions.locked(pk=attempt.pk) as current:
        if current.launched_at is None and not current.pods.exists():
            transitions.give_up_on(current)
        elif current.state == Attempt.State.STOPPING:
            finding = diagnosis.unreachable(str(error))
            transitions.explain(current.job, f"Its pods cannot be stopped yet. {finding.message}", finding)


def _look(attempt: Attempt, backend: Backend) -> list[PodStatus]:
    return record_pods(attempt.pk, backend.list_pods(attempt.namespace, attempt.run_name))


def _copy_logs(attempt: Attempt) -> None:
    """Store what the pods have printed, where no watcher is following them."""
    deadline = time.monotonic() + COPY_SECONDS
    for pod_log in copier.unread().filter(log=attempt.pk):
        if time.monotonic() < deadline:
            copier.catch_up(pod_log.pk)
