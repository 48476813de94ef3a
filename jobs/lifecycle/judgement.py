"""What an attempt's pods mean for it. Only a fresh answer from the cluster leads here, so an outage fails nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from jobs.diagnosis import endings, queueing, ray_progress, startup
from jobs.diagnosis.finding import Finding
from jobs.kinds import KINDS
from jobs.kinds.base import GONE, Phase, PodStatus
from jobs.lifecycle import transitions
from jobs.lifecycle.delivery import UPLOAD_FAILED
from jobs.logs import store
from jobs.models import Attempt
from portal.text.quantities import say_count

# Kubernetes reports these only as events: the pod either does not exist or seems to be starting as usual.
_BLOCKING_EVENTS = ("FailedCreate", "FailedMount", "FailedCreatePodSandBox", UPLOAD_FAILED)
KEEP_PATIENCE_S = 30


def judge(attempt: Attempt, pods: Sequence[PodStatus]) -> None:
    spec, now = attempt.spec, timezone.now()
    if attempt.is_with_kueue:  # what is left of its earlier admissions says nothing about this one
        pods = [pod for pod in pods if pod.phase == Phase.FAILED or not pod.is_deleted]
    started = len({pod.label for pod in pods if pod.started_at})
    if started:
        transitions.mark_first_pod(attempt)
    # A manifest's controller may make its pods one after another.
    if started == spec.pod_count or (spec.native and started and all(pod.phase != Phase.PENDING for pod in pods)):
        transitions.mark_running(attempt)
    if _has_ended(attempt, pods, now):
        return

    if spec.keep_failed_s and (kept := _kept(attempt, now)):
        transitions.explain(attempt.job, kept.message, kept)
        return

    is_starting = attempt.state == Attempt.State.STARTING
    unplaced = [pod.name for pod in pods if pod.reason == "Unschedulable"]
    said = attempt.events.filter(subject__in=unplaced).values_list("subject", "reason", "message")
    is_unplaced, events = is_starting and unplaced, [startup.ClusterEvent(*each) for each in said]
    hold_up = startup.hold_up(spec, pods, events) or (_blocking_event(attempt, pods) if is_starting else None)
    if hold_up and hold_up.permanent:
        transitions.stop(attempt, Attempt.Outcome.FAILED, hold_up)
    elif spec.timeout_s and _is_past(attempt.started_at, spec.timeout_s, now):
        transitions.stop(attempt, Attempt.Outcome.FAILED, endings.timed_out(spec.timeout_s))
    elif (
        is_unplaced
        and attempt.patience_s
        and _is_past(attempt.launched_at, patience := min(attempt.patience_s, spec.start_timeout_s), now)
    ):
        transitions.stop(attempt, Attempt.Outcome.MOVED, queueing.overflowed(attempt.pool, patience))
    elif is_starting and _is_past(_starting_since(attempt), spec.start_timeout_s, now):
        transitions.stop(attempt, Attempt.Outcome.FAILED, startup.start_timed_out(spec.start_timeout_s, hold_up))
    elif hold_up:
        transitions.explain(attempt.job, hold_up.message, hold_up)
    elif worry := _ray_worry(attempt, pods):
        transitions.explain(attempt.job, worry.message, worry)
    elif not is_starting:
        transitions.explain(attempt.job, _say_running(attempt, pods))
    elif attempt.launched_at and attempt.controller and not pods:
        transitions.explain(attempt.job, f"Waiting for the {attempt.controller_kind}'s controller to make its pods.")
    elif attempt.launched_at:  # until then the launch has the word
        transitions.explain(attempt.job, f"{started:,} of {say_count(spec.pod_count, 'pod')} started.")


def _has_ended(attempt: Attempt, pods: Sequence[PodStatus], now: datetime) -> bool:
    spec, progress, cause = attempt.spec, attempt.reported, None
    if progress.succeeded is False:
        # A controller deletes the pods that are left, and those are not the cause.
        failed = [pod for pod in pods if pod.phase == Phase.FAILED and not (pod.reason == GONE and progress.message)]
        first = min(failed, key=lambda pod: pod.finished_at or now, default=None)
        by_pod = endings.failure(spec, first, local=False) if first else None
        cause = endings.by_controller(attempt.controller_kind, progress.message, by_pod)
    elif progress.succeeded is None:
        verdict = None if spec.native else KINDS[spec.kind].verdict(spec, pods, now)
        if verdict is None:
            return False
        if not verdict.succeeded:
            assert verdict.culprit
            cause = endings.failure(spec, verdict.culprit, local=attempt.is_local)
    transitions.stop(attempt, Attempt.Outcome.FAILED if cause else Attempt.Outcome.SUCCEEDED, cause)
    return True


def _kept(attempt: Attempt, now: datetime) -> Finding | None:
    """Meanwhile no time limit hides the failure. The pod's own exit still decides the outcome."""
    keep_s = attempt.spec.keep_failed_s
    pod = attempt.pods.exclude(kept_at=None).order_by("kept_at").first()
    if pod is None or _is_past(pod.kept_at, keep_s + KEEP_PATIENCE_S, now):
        return None
    lines = [text for _, text in store.last_lines(attempt.pk, pod.pk, endings.READ_LINES)]
    return endings.kept(pod.label, pod.kept_exit_code or 1, keep_s, lines)


def _say_running(attempt: Attempt, pods: Sequence[PodStatus]) -> str:
    spec, running = attempt.spec, [pod for pod in pods if pod.phase == Phase.RUNNING]
    if attempt.job.is_build:
        return "Building the image."
    if spec.native:
        crashing = "".join(
            [f" Pod {pod.label} keeps crashing." for pod in running if pod.reason == "CrashLoopBackOff"][:1]
        )
        return f"Running in {say_count(len(running), 'pod')}.{crashing}" if running else "Waiting for its controller."
    some = "" if len(running) == spec.pod_count else f"{len(running):,} of "
    unready = sum(not pod.ready for pod in running)
    warming = f" {KINDS[spec.kind].label} is still starting in {unready:,} of them." if unready else ""
    if attempt.ray_status and not unready:
        warming = f" {ray_progress.stage(attempt.ray_status, spec.pod_count - 1)}"
    return f"Running in {some}{say_count(spec.pod_count, 'pod')}.{warming}"


def _ray_worry(attempt: Attempt, pods: Sequence[PodStatus]) -> Finding | None:
    """Counted up to Ray's last answer, so that a head that is silent is accused of nothing."""
    if not (attempt.ray_status and attempt.ray_symptom_at and attempt.ray_seen_at):
        return None
    lasted = {attempt.ray_symptom: (attempt.ray_seen_at - attempt.ray_symptom_at).total_seconds()}
    return ray_progress.finding(attempt.ray_status, sum(pod.ready for pod in pods if pod.group != "head"), lasted)


def _blocking_event(attempt: Attempt, pods: Sequence[PodStatus]) -> Finding | None:
    subjects = Q(subject__in=[pod.name for pod in pods if pod.phase == Phase.PENDING])
    if len(pods) < attempt.spec.pod_count:  # the objects that make pods
        subjects |= ~Q(subject__in=["", *(pod.name for pod in pods)])
    latest = {event.subject: event for event in attempt.events.filter(subjects)}
    blocked = [event for event in latest.values() if event.reason in _BLOCKING_EVENTS]
    return startup.pods_not_created(blocked[0].message) if blocked else None


def _starting_since(attempt: Attempt) -> datetime | None:
    return attempt.admitted_at if attempt.is_with_kueue else attempt.launched_at or attempt.started_at


def _is_past(start: datetime | None, seconds: int, now: datetime) -> bool:
    return start is not None and now - start >= timedelta(seconds=seconds)
