"""What an attempt's pods mean for it. Only a fresh answer from the cluster leads here, so an outage fails nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from jobs import diagnosis
from jobs.clusters import run_of
from jobs.kinds import KINDS, manifests
from jobs.kinds.base import Phase, PodStatus
from jobs.lifecycle import transitions
from jobs.lifecycle.delivery import UPLOAD_FAILED
from jobs.models import Attempt
from portal.text.quantities import say_count

# Kubernetes reports these only as events: the pod either does not exist or seems to be starting as usual.
_BLOCKING_EVENTS = ("FailedCreate", "FailedMount", "FailedCreatePodSandBox", UPLOAD_FAILED)


def judge(attempt: Attempt, pods: Sequence[PodStatus]) -> None:
    spec, now = attempt.spec, timezone.now()
    if attempt.is_with_kueue:  # what is left of its earlier admissions says nothing about this one
        pods = [pod for pod in pods if pod.phase == Phase.FAILED or not pod.is_deleted]
    started = len({pod.label for pod in pods if pod.started_at})
    if started:
        transitions.mark_first_pod(attempt)
    if started == spec.pod_count:
        transitions.mark_running(attempt)

    if verdict := KINDS[spec.kind].verdict(spec, pods, now):
        if verdict.succeeded:
            transitions.stop(attempt, Attempt.Outcome.SUCCEEDED)
        else:
            assert verdict.culprit
            transitions.stop(
                attempt, Attempt.Outcome.FAILED, diagnosis.failure(spec, verdict.culprit, local=attempt.is_local)
            )
        return

    is_starting = attempt.state == Attempt.State.STARTING
    hold_up = diagnosis.hold_up(spec, pods) or (_blocking_event(attempt, pods) if is_starting else None)
    if hold_up and hold_up.permanent:
        transitions.stop(attempt, Attempt.Outcome.FAILED, hold_up)
    elif spec.timeout_s and _is_past(attempt.started_at, spec.timeout_s, now):
        transitions.stop(attempt, Attempt.Outcome.FAILED, diagnosis.timed_out(spec.timeout_s))
    elif is_starting and _is_past(_starting_since(attempt), spec.start_timeout_s, now):
        transitions.stop(attempt, Attempt.Outcome.FAILED, diagnosis.start_timed_out(spec.start_timeout_s, hold_up))
    elif hold_up:
        transitions.explain(attempt.job, hold_up.message, hold_up)
    elif not is_starting:
        running = sum(pod.phase == Phase.RUNNING for pod in pods)
        some = "" if running == spec.pod_count else f"{running:,} of "
        unready = running - sum(pod.ready for pod in pods)
        warming = f" {KINDS[spec.kind].label} is still starting in {unready:,} of them." if unready else ""
        transitions.explain(attempt.job, f"Running in {some}{say_count(spec.pod_count, 'pod')}.{warming}")
    elif attempt.launched_at:  # until then the launch has the word
        transitions.explain(attempt.job, f"{started:,} of {say_count(spec.pod_count, 'pod')} started.")


def _blocking_event(attempt: Attempt, pods: Sequence[PodStatus]) -> diagnosis.Finding | None:
    subjects = [pod.name for pod in pods if pod.phase == Phase.PENDING]
    if len(pods) < attempt.spec.pod_count:
        run = run_of(attempt)
        subjects += [manifests.job_name(run, key) for key in run.groups]
    events = attempt.events.filter(subject__in=subjects)
    latest = {event.subject: event for event in events}
    blocked = [event for event in latest.values() if event.reason in _BLOCKING_EVENTS]
    return diagnosis.pods_not_created(blocked[0].message) if blocked else None


def _starting_since(attempt: Attempt) -> datetime | None:
    return attempt.admitted_at if attempt.is_with_kueue else attempt.launched_at or attempt.started_at


def _is_past(start: datetime | None, seconds: int, now: datetime) -> bool:
    return start is not None and now - start >= timedelta(seconds=seconds)
