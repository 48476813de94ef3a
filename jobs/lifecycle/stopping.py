"""Once an attempt has its outcome: stop its pods, save their logs, end it, and remove its objects."""

import contextlib
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from jobs import send_task
from jobs.backends.base import Backend, BackendError, Unavailable
from jobs.kinds import output_sidecar
from jobs.kinds.base import LaunchSpec, Phase, PodStatus
from jobs.kinds.pod_reasons import NODE_LOST
from jobs.lifecycle import output_transfer, root_cause, timestamps, transitions, worker_pods
from jobs.lifecycle.launching import trouble_finding
from jobs.lifecycle.pod_sync import sync_attempt
from jobs.logs import collector
from jobs.logs.collector import catch_up_attempt
from jobs.models import Attempt, PodLog
from quotas.accounting import ledger

# Each counts from the end of the grace period.
STOP_PATIENCE = timedelta(seconds=60)  # then pods that still seem to run are deleted: their node may be dead
END_PATIENCE = timedelta(seconds=15)  # then the job ends although its log is not all stored
LOG_PATIENCE = timedelta(minutes=10)  # then the objects go, and the log says what is missing


def continue_stopping(attempt: Attempt, backend: Backend, launch_spec: LaunchSpec) -> None:
    began_at = attempt.noticed_at or attempt.stopping_at
    assert began_at is not None
    waited = timezone.now() - began_at - timedelta(seconds=launch_spec.spec.grace_period_s)
    pods = sync_attempt(attempt, backend)
    running = [pod.name for pod in pods if pod.phase == Phase.RUNNING]
    unfinished = PodLog.objects.filter(log=attempt.pk, is_complete=False)
    lost = [pod.name for pod in pods if pod.reason == NODE_LOST and pod.exit_code is None]
    for pod_log in unfinished.filter(pod__name__in=lost) if lost else ():
        collector.abandon(pod_log)
    if running and _saves_outputs_first(attempt, launch_spec):
        return
    if running and attempt.state == Attempt.State.STOPPING:
        is_first_request = backend.stop(launch_spec, running)
        if is_first_request and waited > timedelta() and not launch_spec.controller:
            # The portal could not ask them sooner, and they still have their time.
            Attempt.objects.filter(pk=attempt.pk).update(noticed_at=timezone.now())
            return
        # A controller replaces the pods that were stopped, and would do so for ever.
        if waited < STOP_PATIENCE and (not launch_spec.controller or any(_ran_before(pod, began_at) for pod in pods)):
            return

    catch_up_attempt(attempt)
    if output := output_transfer.holding_up(attempt).order_by("-message").first():
        _wait_for_outputs(attempt, output.message)
        return
    if waited >= LOG_PATIENCE:
        for pod_log in unfinished:
            collector.abandon(pod_log)
    # A pod that ignored the request to stop has no last line to wait for.
    logs_are_safe = not unfinished.exclude(pod__name__in=running).exists()
    if logs_are_safe or waited >= END_PATIENCE:
        said = _events_of_culprit(attempt, backend, pods)
        with transitions.locked(pk=attempt.pk) as current:
            root_cause.refine(current, said)
            transitions.end(current)
    if not logs_are_safe:
        return

    for pod_log in unfinished:
        collector.abandon(pod_log)
    transitions.close_log(attempt)
    # Should their node come back, they must not write over the checkpoints of the next attempt.
    backend.kill(attempt.namespace, lost)
    worker_pods.remove_all(attempt, backend, launch_spec)
    backend.remove(launch_spec)
    if all(pod.has_ended for pod in sync_attempt(attempt, backend)):
        with transitions.locked(pk=attempt.pk) as current:
            transitions.clear(current)


def _saves_outputs_first(attempt: Attempt, launch_spec: LaunchSpec) -> bool:
    """KubeRay deletes a pod as soon as it is stopped. Once the driver has ended, the folder can be read before that."""
    if not (attempt.has_idle_pods and output_sidecar.is_wanted(launch_spec)):
        return False
    with transitions.locked(pk=attempt.pk) as current:
        for pod in current.pods.filter(phase=Phase.RUNNING, output=None, started_at__lte=attempt.stopping_at):
            send_task.collect_output(current.outputs.create(pod=pod).pk)
    if output := output_transfer.holding_up(attempt).order_by("-message").first():
        _wait_for_outputs(attempt, output.message)
        Attempt.objects.filter(pk=attempt.pk).update(noticed_at=timezone.now())  # its pods have yet to be asked
    return output is not None


def _wait_for_outputs(attempt: Attempt, trouble: str) -> None:
    """The job's work is over, so it is no longer charged. Its pods still take up their nodes, so it keeps its quota."""
    with transitions.locked(pk=attempt.pk) as current:
        if current.state != Attempt.State.STOPPING:
            return
        ledger.end_charge(current.claim, timestamps.end_of(current))
        ledger.postpone_release(current.claim)
        why = current.cause.message if current.cause else "" if current.outcome == "succeeded" else "Cancelled."
        doing = f"Its outputs cannot be saved yet. {trouble}" if trouble else "Saving its outputs."
        doing += " Cancel the job to do without them." if trouble and not current.job.cancelled_by_id else ""
        transitions.explain(current.job, f"{why} {doing}".strip(), current.cause)


def _ran_before(pod: PodStatus, moment: datetime) -> bool:
    return pod.phase == Phase.RUNNING and pod.started_at is not None and pod.started_at <= moment


def _events_of_culprit(attempt: Attempt, backend: Backend, pods: Sequence[PodStatus]) -> list[str]:
    """A manifest's own probes may be what killed it."""
    killed = [pod.name for pod in pods if pod.exit_code in (137, 143) and pod.phase == Phase.FAILED]
    if (
        attempt.spec.manifest
        and attempt.state == Attempt.State.STOPPING
        and attempt.cause
        and attempt.cause.pod in killed
    ):
        with contextlib.suppress(BackendError):
            return [event.message for event in backend.list_events(attempt.namespace, attempt.cause.pod).items]
    return []


def wait_for_cluster(attempt: Attempt, error: Unavailable) -> None:
    with transitions.locked(pk=attempt.pk) as current:
        if current.launched_at is None and not current.pods.exists():
            transitions.give_up_on(current)
            if not current.may_have_objects:
                transitions.clear(current)
        elif current.state == Attempt.State.STOPPING:
            finding = trouble_finding(current, error)
            transitions.explain(current.job, f"Its pods cannot be stopped yet. {finding.message}", finding)
