"""The cluster calls that move one attempt on. A step reads from the database what is due, so it can be repeated."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from jobs.backends.base import Backend, BackendError, Denied, NoNamespace, Refused, Unavailable, Unreachable
from jobs.clusters import connect, identity_of, note_trouble
from jobs.diagnosis import endings, queueing, startup
from jobs.diagnosis.finding import Finding
from jobs.kinds import manifests
from jobs.kinds.base import Phase, PodStatus, Run
from jobs.kinds.pytorch import first_to_fail
from jobs.lifecycle import offers, transitions
from jobs.lifecycle.observations import record_pods
from jobs.logs import copier, store
from jobs.models import Attempt, PodLog
from jobs.spec import grants
from portal.core import logs
from portal.core.models import Installation
from quotas.models import Cluster

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=90)
LAUNCH_PATIENCE = timedelta(seconds=4)
COPY_SECONDS = 30  # of one step, so that it stays within its lease
# Each counts from the end of the grace period.
STOP_PATIENCE = timedelta(seconds=60)  # then pods that still seem to run are deleted: their node may be dead
END_PATIENCE = timedelta(seconds=15)  # then the job ends although its log is not all stored
LOG_PATIENCE = timedelta(minutes=10)  # then the objects go, and the log says what is missing
MOST_RANKS_READ = 1000  # in search of the one that failed first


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
        for attempt in ours.select_related("job", "cluster", "claim").order_by("pk"):
            # A slow or failing cluster leaves the rest to the poll.
            if timezone.now() < until - LEASE + LAUNCH_PATIENCE and not attempt.stopping_at:
                with logs.about(job=attempt.job_id):
                    if _launch(attempt, installation):
                        launched.append(attempt)
    finally:
        transitions.mark_launched(launched)
        ours.update(leased_until=None)
    for attempt_id in attempts.filter(step_wanted=True).values_list("pk", flat=True):
        step(attempt_id)


def _take_step(attempt: Attempt) -> None:
    if attempt.stopping_at:
        try:
            _wind_down(attempt, *connect(attempt))
        except Unavailable as error:
            _wait_for_cluster(attempt, error)
    elif attempt.launched_at is None:
        if _launch(attempt):
            transitions.mark_launched([attempt])
    else:
        if attempt.reported.succeeded is not None:
            _look(attempt, connect(attempt)[0])
        _copy_logs(attempt)


def _launch(attempt: Attempt, installation: str = "") -> bool:
    """Whether its objects were created. The caller puts that on record."""
    assert attempt.cluster
    had_objects, record = attempt.may_have_objects, Attempt.objects.filter(pk=attempt.pk)
    try:
        if attempt.is_local and not settings.LOCAL_RUNNER:
            raise Refused("The local runner is turned off.")
        backend, run = connect(attempt, installation)
        for _, message in grants.errors(run.spec, run.profile, local=attempt.is_local):
            raise Refused(f"Its queue's pod profile has changed. {message}")
        if attempt.cluster.impersonates and not attempt.job.is_build:
            run = replace(run, acts_as=identity_of(attempt.job.owner, attempt.cluster))
        record.update(may_have_objects=True)
        attempt.may_have_objects = True
        backend.launch(run)
    except NoNamespace:
        _move_or_fail(attempt.pk, startup.no_namespace(attempt.cluster.name, attempt.namespace))
        return False
    except Refused as error:
        with transitions.locked(pk=attempt.pk) as current:
            transitions.stop(current, Attempt.Outcome.FAILED, startup.refused(str(error)))
        return False
    except Unavailable as error:
        if error.had_no_effect and not had_objects:
            record.update(may_have_objects=False)
        if isinstance(error, Unreachable):
            note_trouble(attempt.cluster, error, stops_all=True)
        _wait_or_move(attempt.pk, error)
        return False
    if attempt.is_local:
        # Processes leave no trace when the portal dies, so they are on record before the launch is.
        _look(attempt, backend)
    attempt.launched_at = timezone.now()
    attempt.manifests = [] if attempt.is_local else manifests.for_display(manifests.render(run))
    return True


def _move_or_fail(attempt_id: int, cause: Finding) -> None:
    with transitions.locked(pk=attempt_id) as attempt:
        outcome = Attempt.Outcome.MOVED if offers.other_clusters(attempt) else Attempt.Outcome.FAILED
        transitions.stop(attempt, outcome, cause)


def _wait_or_move(attempt_id: int, error: Unavailable) -> None:
    """It could not be launched. It leaves only when it surely has nothing there, so that nothing runs twice."""
    with transitions.locked(pk=attempt_id) as attempt:
        assert attempt.cluster
        has_another = Cluster.objects.open().filter(name__in=offers.other_clusters(attempt), trouble="").exists()
        if attempt.cluster.trouble and has_another and not attempt.may_have_objects and not attempt.stopping_at:
            transitions.stop(
                attempt, Attempt.Outcome.MOVED, queueing.left_cluster(attempt.cluster.name, "is not working")
            )
        elif not attempt.stopping_at:
            finding = _finding(attempt, error)
            transitions.explain(attempt.job, finding.message, finding)


def _finding(attempt: Attempt, error: Unavailable) -> Finding:
    return queueing.cluster_trouble(str(attempt.cluster), str(error), is_denied=isinstance(error, Denied))


def _wind_down(attempt: Attempt, backend: Backend, run: Run) -> None:
    assert attempt.stopping_at is not None
    waited = timezone.now() - attempt.stopping_at - timedelta(seconds=run.spec.grace_period_s)
    running = [pod.name for pod in _look(attempt, backend) if pod.phase == Phase.RUNNING]
    unfinished = PodLog.objects.filter(log=attempt.pk, is_complete=False)
    if running and waited < STOP_PATIENCE and attempt.state == Attempt.State.STOPPING:
        if not run.controller:
            backend.stop(run, running)
            return
        # A controller would replace a pod that was stopped, so its object goes, and takes the pods' logs along.
        _copy_logs(attempt)
        if waited >= timedelta() or not unfinished.exclude(pod__name__in=running).exists():
            backend.remove(run)
        return

    _copy_logs(attempt)
    if waited >= LOG_PATIENCE:
        for pod_log in unfinished:
            copier.abandon(pod_log)
    # A pod that ignored the request to stop has no last line to wait for.
    logs_are_safe = not unfinished.exclude(pod__name__in=running).exists()
    if logs_are_safe or waited >= END_PATIENCE:
        with transitions.locked(pk=attempt.pk) as current:
            _blame_first_rank(current)
            _consult_log(current)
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


def _blame_first_rank(attempt: Attempt) -> None:
    cause = attempt.cause
    if attempt.state == Attempt.State.STOPPING and attempt.job.kind == "pytorch" and cause and cause.pod:
        pods = list(attempt.pods.all())
        last_lines = {
            pod.name: store.last_lines(attempt.pk, pod.pk, endings.READ_LINES) for pod in pods[:MOST_RANKS_READ]
        }
        statuses = [pod.status(attempt.run_name) for pod in pods[:MOST_RANKS_READ]]
        if (first := first_to_fail(statuses, last_lines)) and first.name != cause.pod:
            transitions.blame(attempt, endings.failure(attempt.spec, first, local=attempt.is_local))


def _consult_log(attempt: Attempt) -> None:
    if attempt.state == Attempt.State.STOPPING and attempt.outcome == Attempt.Outcome.FAILED and attempt.cause:
        pod_id = attempt.pods.filter(name=attempt.cause.pod).values_list("pk", flat=True).first()
        lines = [text for _, text in store.last_lines(attempt.pk, pod_id, endings.READ_LINES)]
        transitions.blame(attempt, endings.with_log(attempt.cause, lines))


def _wait_for_cluster(attempt: Attempt, error: Unavailable) -> None:
    with transitions.locked(pk=attempt.pk) as current:
        if current.launched_at is None and not current.pods.exists():
            transitions.give_up_on(current)
            if not current.may_have_objects:
                transitions.clear(current)
        elif current.state == Attempt.State.STOPPING:
            finding = _finding(current, error)
            transitions.explain(current.job, f"Its pods cannot be stopped yet. {finding.message}", finding)


def _look(attempt: Attempt, backend: Backend) -> list[PodStatus]:
    return record_pods(attempt.pk, backend.list_pods(attempt.namespace, attempt.run_name))


def _copy_logs(attempt: Attempt) -> None:
    """Store what the pods have printed, where no watcher is following them."""
    deadline = time.monotonic() + COPY_SECONDS
    for pod_log in copier.unread().filter(log=attempt.pk):
        if time.monotonic() < deadline:
            copier.catch_up(pod_log.pk)
