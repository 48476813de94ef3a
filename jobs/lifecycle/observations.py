"""Recording what a cluster shows. The watcher and the poll both come here, in any order and with any delay."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime

from jobs.backends.base import ClusterEvent, Sighting
from jobs.kinds.base import AWAITING_UPLOAD, ENDED, GONE, TOLD_TO_STOP, Phase, PodStatus, parse_run_name
from jobs.lifecycle import transitions, wake
from jobs.lifecycle.judgement import judge
from jobs.models import Attempt, Event, Pod, PodLog
from jobs.topics import job_topic
from portal.core.live import nudge
from quotas.models import Cluster

_PROGRESS: dict[str, int] = {Phase.PENDING: 0, Phase.RUNNING: 1, **dict.fromkeys(ENDED, 2)}


def record_namespace(cluster: Cluster, namespace: str, sighting: Sighting[PodStatus]) -> None:
    by_run = defaultdict(list)
    for status in sighting.items:
        by_run[status.run].append(status)
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace).only("job", "number")
    if not sighting.whole:
        attempts = attempts.filter(job__in=[parsed[0] for parsed in map(parse_run_name, by_run) if parsed])
    for attempt in attempts:
        record_pods(attempt.pk, replace(sighting, items=by_run[attempt.run_name]))


def record_pods(attempt_id: int, sighting: Sighting[PodStatus]) -> list[PodStatus]:
    """All of the attempt's pods, as they are now known."""
    with transitions.locked(pk=attempt_id) as attempt:
        pods = {pod.name: pod for pod in attempt.pods.all()}
        statuses = list(sighting.items)
        if sighting.whole:
            present = {status.name for status in statuses}
            missing = [pod for pod in pods.values() if pod.name not in present and pod.seen_at < sighting.at]
            statuses += [
                replace(
                    pod.status(attempt.run_name),
                    phase=Phase.FAILED,
                    reason=GONE,
                    message="",
                    ready=False,
                    is_deleted=True,
                )
                for pod in missing
            ]

        changed = False
        for status in statuses:
            pod = pods.setdefault(status.name, Pod(attempt=attempt))
            changed |= _update(attempt, pod, status, sighting.at)
        if changed:
            nudge(job_topic(attempt.job_id))

        known = [pod.status(attempt.run_name) for pod in pods.values()]
        if attempt.state in Attempt.ACTIVE:
            judge(attempt, known)
        elif changed and attempt.stopping_at:
            wake.step(attempt.pk)  # it is waiting for its pods to stop
        return known


def _update(attempt: Attempt, pod: Pod, status: PodStatus, at: datetime) -> bool:
    if pod.pk:
        advance = _PROGRESS[status.phase] - _PROGRESS[pod.phase]
        if pod.has_ended or advance < 0 or (advance == 0 and at < pod.seen_at):
            return False  # old news
    status = replace(status, started_at=status.started_at or pod.started_at)
    if attempt.stopping_at and status.phase == Phase.FAILED and status.reason in (TOLD_TO_STOP, GONE):
        status = replace(status, phase=Phase.STOPPED, reason="", message="")
    if attempt.is_with_kueue and status.is_deleted and status.has_ended:
        # That is how Kueue evicts, and then even an exit code of 0 does not mean that the work is done.
        status = replace(status, phase=Phase.STOPPED, reason="", message="")
    if status.has_ended and status.finished_at is None:
        status = replace(status, finished_at=at)
    if pod.pk and status == pod.status(status.run):
        return False

    has_just_started = status.started_at and not pod.started_at
    for name in Pod.STATUS_FIELDS:
        setattr(pod, name, getattr(status, name))
    pod.seen_at = at
    pod.save(update_fields=[*Pod.STATUS_FIELDS, "seen_at"] if pod.pk else None)
    if pod.reason == AWAITING_UPLOAD:
        wake.send_upload(pod.pk)
    if has_just_started and attempt.state != Attempt.State.ENDED:
        PodLog.objects.create(log_id=attempt.pk, pod=pod)
    return True


def record_events(cluster: Cluster, namespace: str, events: Sequence[ClusterEvent]) -> None:
    by_attempt: defaultdict[tuple[str, int], dict[str, ClusterEvent]] = defaultdict(dict)
    for event in events:
        if parsed := parse_run_name(event.subject):
            by_attempt[parsed][event.uid] = event
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace, job__in=[job for job, _ in by_attempt])
    for attempt in attempts.only("job", "number"):
        counts = dict(attempt.events.values_list("uid", "count"))
        news = [
            each for each in by_attempt[attempt.job_id, attempt.number].values() if each.count > counts.get(each.uid, 0)
        ]
        if news:
            Event.objects.bulk_create(
                [Event(attempt=attempt, **asdict(event)) for event in news],
                update_conflicts=True,
                unique_fields=["attempt", "uid"],
                update_fields=["message", "count", "at"],
            )
            nudge(job_topic(attempt.job_id))
