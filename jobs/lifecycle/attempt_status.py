"""What an attempt's pods mean for it. Only a fresh answer from the cluster leads here, so an outage fails nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from jobdeck.text.amounts import say_count
from jobs.diagnosis import failure_causes, log_warnings, queueing, ray_progress, startup
from jobs.diagnosis.api_refusals import read as read_refusal
from jobs.diagnosis.finding import Finding
from jobs.kinds import KINDS
from jobs.kinds.base import Phase, PodStatus
from jobs.kinds.pod_reasons import COPYING_CHECKPOINT, GONE, NODE_LOST
from jobs.lifecycle import finished_pods, outcomes, refusals, transitions
from jobs.lifecycle.upload_transfer import UPLOAD_FAILED
from jobs.logs import store
from jobs.models import Attempt, Autoscaling, Event
from jobs.spec.profile_limits import CLUSTERS_VOLUME, checkpoint_volume
from quotas.accounting import ledger

# Kubernetes reports these only as events: the pod either does not exist or seems to be starting as usual.
_BLOCKING_EVENTS = ("FailedCreate", "FailedMount", "FailedCreatePodSandBox", UPLOAD_FAILED)
KEEP_PATIENCE_S = 30
KILLS_MATTER_FOR = timedelta(minutes=10)
PODS_SHOW_WITHIN = timedelta(seconds=3)  # those that were created just before another was refused


def update_status(attempt: Attempt, pods: Sequence[PodStatus]) -> None:
    spec, now = attempt.spec, timezone.now()
    if attempt.is_with_kueue:  # what is left of its earlier admissions says nothing about this one
        pods = [pod for pod in pods if pod.phase == Phase.FAILED or not pod.is_deleted]
    starts = {pod.label: pod.started_at for pod in pods if pod.started_at}
    if started := len(starts):
        transitions.mark_first_pod(attempt, min(starts.values()))
    # A manifest's controller may make its pods one after another.
    if started == spec.pod_count or (spec.manifest and started and all(pod.phase != Phase.PENDING for pod in pods)):
        transitions.mark_running(attempt, max(starts.values()))
    outcome = outcomes.ending_of(attempt, pods, now)
    timed_out_at = _past_due(attempt.started_at, spec.timeout_s, now) if spec.timeout_s else None
    finished_pods.give_back(attempt, pods, until=outcome.at if outcome else timed_out_at)
    if outcome:
        if attempt.launched_at and attempt.progress.succeeded and not pods:  # they came and went unseen
            ledger.begin_use(attempt.claim, attempt.launched_at)
            transitions.mark_first_pod(attempt, attempt.launched_at)
        cause = outcome.cause
        transitions.stop(attempt, Attempt.Outcome.FAILED if cause else Attempt.Outcome.SUCCEEDED, cause, outcome.at)
        return

    if spec.keep_failed_s and (kept := _kept(attempt, now)):
        transitions.explain(attempt.job, kept.message, kept)
        return

    is_starting = attempt.state == Attempt.State.STARTING
    is_unplaced = is_starting and any(pod.reason == "Unschedulable" for pod in pods)
    said = _events_of_missing_pods(attempt, pods, is_starting)
    events = [startup.EventText(each.subject, each.reason, each.message) for each in said]
    blocking = _blocking_event(said) if is_starting else None
    refusal = _refusal(attempt, pods, blocking)
    has_clusters_volume = checkpoint_volume(spec, attempt.admission.profile) == CLUSTERS_VOLUME
    delay = refusal or startup.delay(spec, pods, events, has_clusters_volume=has_clusters_volume)
    if blocking and not delay:
        delay = startup.pods_not_created(blocking.message)
    is_taking_turns = refusal and any(pod.phase == Phase.RUNNING for pod in pods)  # within a ResourceQuota
    if delay and (delay.permanent or (refusal and blocking and _gives_way(attempt, pods, blocking, now))):
        refusals.stop_for(attempt, delay)
    elif any(pod.node_down_at for pod in pods if not pod.has_ended) and (worry := _disruption(attempt, pods)):
        transitions.explain(attempt.job, worry.message, worry)  # no time limit is its fault meanwhile
    elif spec.timeout_s and timed_out_at:
        transitions.stop(attempt, Attempt.Outcome.FAILED, failure_causes.timed_out(spec.timeout_s), timed_out_at)
    elif (
        is_unplaced
        and attempt.admission.patience_s
        and _past_due(attempt.launched_at, patience := min(attempt.admission.patience_s, spec.start_timeout_s), now)
    ):
        transitions.stop(attempt, Attempt.Outcome.MOVED, queueing.overflowed(attempt.admission.pool, patience))
    elif (
        is_starting and not is_taking_turns and (due := _past_due(_starting_since(attempt), spec.start_timeout_s, now))
    ):
        transitions.stop(attempt, Attempt.Outcome.FAILED, startup.start_timed_out(spec.start_timeout_s, delay), due)
    elif worry := (
        _disruption(attempt, pods) or delay or _killed_tasks(attempt, now) or _ray_worry(attempt, pods) or attempt.stall
    ):
        transitions.explain(attempt.job, worry.message, worry)
    elif not is_starting:
        transitions.explain(attempt.job, _say_running(attempt, pods))
    elif attempt.launched_at and attempt.controller and not pods:
        transitions.explain(attempt.job, f"Waiting for the {attempt.controller_kind}'s controller to make its pods.")
    elif spec.resume and any(pod.reason == COPYING_CHECKPOINT for pod in pods):
        transitions.explain(attempt.job, f"Copying the checkpoint of job {spec.resume.job}.")
    elif attempt.launched_at:  # until then the launch has the word
        transitions.explain(attempt.job, f"{started:,} of {say_count(spec.pod_count, 'pod')} started.")


def _disruption(attempt: Attempt, pods: Sequence[PodStatus]) -> Finding | None:
    live = [pod for pod in pods if not pod.has_ended]
    if cut_off := next((pod for pod in live if pod.node_down_at), None):
        return failure_causes.node_down(cut_off, settings.NODE_LOST_SECONDS)
    lost = (pod for pod in pods if attempt.spec.manifest and pod.reason == NODE_LOST)
    if unreplaced := next((pod for pod in lost if not outcomes.is_replaced(pod, pods)), None):
        return failure_causes.awaiting_replacement(unreplaced)
    return next((failure_causes.being_disrupted(pod) for pod in live if pod.disrupted_at and pod.reason != GONE), None)


def _kept(attempt: Attempt, now: datetime) -> Finding | None:
    """Meanwhile no time limit hides the failure. The pod's own exit still decides the outcome."""
    keep_s = attempt.spec.keep_failed_s
    pod = attempt.pods.exclude(kept_at=None).order_by("kept_at").first()
    if pod is None or _past_due(pod.kept_at, keep_s + KEEP_PATIENCE_S, now):
        return None
    lines = [text for _, text in store.last_lines(attempt.pk, pod.pk, failure_causes.READ_LINES)]
    return failure_causes.kept(pod.label, pod.kept_exit_code or 1, keep_s, lines)


def _say_running(attempt: Attempt, pods: Sequence[PodStatus]) -> str:
    spec, running = attempt.spec, [pod for pod in pods if pod.phase == Phase.RUNNING]
    if attempt.job.is_build:
        return "Building the image."
    if spec.manifest:
        crashing = "".join(
            [f" Pod {pod.label} keeps crashing." for pod in running if pod.reason == "CrashLoopBackOff"][:1]
        )
        return f"Running in {say_count(len(running), 'pod')}.{crashing}" if running else "Waiting for its controller."
    if spec.autoscales:
        workers = sum(pod.group != "head" for pod in running)
        most = sum(group.count + group.most_extra for group in spec.groups) - 1
        is_up = any(pod.ready for pod in running if pod.group == "head")
        warming = "" if is_up else " Ray is still starting."
        return f"Running with {workers:,} of up to {say_count(most, 'worker')}.{warming}"
    some = "" if len(running) == spec.pod_count else f"{len(running):,} of "
    unready = sum(not pod.ready for pod in running)
    warming = f" {KINDS[spec.kind].label} is still starting in {unready:,} of them." if unready else ""
    if attempt.ray and not unready:
        warming = f" {ray_progress.stage(attempt.ray.status, spec.pod_count - 1)}"
    return f"Running in {some}{say_count(spec.pod_count, 'pod')}.{warming}"


def _killed_tasks(attempt: Attempt, now: datetime) -> Finding | None:
    """Ray retries such a task without end, and its cluster looks busy meanwhile."""
    lately = attempt.events.filter(uid=log_warnings.TASK_KILLED, count__gt=1, at__gt=now - KILLS_MATTER_FOR)
    event = lately.first() if attempt.ray else None
    return log_warnings.finding(event.reason, event.message, event.count) if event else None


def _ray_worry(attempt: Attempt, pods: Sequence[PodStatus]) -> Finding | None:
    """Counted up to Ray's last answer, so that a head that is silent is accused of nothing."""
    ray = attempt.ray
    if attempt.autoscales and (record := Autoscaling.objects.filter(attempt=attempt, is_stalled=True).first()):
        return record.obstacles[0]
    if not (ray and ray.symptom_since):
        return None
    lasted = {ray.symptom: (ray.seen_at - ray.symptom_since).total_seconds()}
    return ray_progress.finding(ray.status, sum(pod.ready for pod in pods if pod.group != "head"), lasted)


def _events_of_missing_pods(attempt: Attempt, pods: Sequence[PodStatus], is_starting: bool) -> list[Event]:
    subjects = Q(subject__in=[pod.name for pod in pods if pod.phase == Phase.PENDING])
    if is_starting and len(pods) < attempt.spec.pod_count:  # the objects that make pods
        subjects |= ~Q(subject__in=["", *(pod.name for pod in pods)])
    return list(attempt.events.filter(subjects))


def _blocking_event(events: Sequence[Event]) -> Event | None:
    latest = {event.subject: event for event in events}
    # Each controller has its own reason for a pod that was refused.
    blocked = (each for each in latest.values() if each.reason in _BLOCKING_EVENTS or read_refusal(each.message, ""))
    return next(blocked, None)


def _refusal(attempt: Attempt, pods: Sequence[PodStatus], blocking: Event | None) -> Finding | None:
    """The API server's, or the kubelet's of an image that runs as root."""
    said = [pod.message for pod in pods if pod.reason == "CreateContainerConfigError"]
    said += [blocking.message] if blocking else []
    return next(filter(None, (read_refusal(each, attempt.namespace) for each in said)), None)


def _gives_way(attempt: Attempt, pods: Sequence[PodStatus], full_quota: Event, now: datetime) -> bool:
    """A job that a ResourceQuota keeps from working leaves its queue's quota to others."""
    if attempt.is_with_kueue:
        return False
    return refusals.needs_all_pods(attempt.spec) or (not pods and now - full_quota.at > PODS_SHOW_WITHIN)


def _starting_since(attempt: Attempt) -> datetime | None:
    return attempt.admitted_at if attempt.is_with_kueue else attempt.launched_at or attempt.started_at


def _past_due(start: datetime | None, seconds: int, now: datetime) -> datetime | None:
    """When that time ran out, if it has."""
    return due if start and (due := start + timedelta(seconds=seconds)) <= now else None
