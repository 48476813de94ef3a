"""Recording what a cluster shows. The watcher and the poll both come here, in any order and with any delay."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from jobs.backends.base import ClusterEvent, Report, Sighting
from jobs.kinds.base import (
    AWAITING_UPLOAD,
    ENDED,
    GONE,
    TOLD_TO_STOP,
    ContainerState,
    Phase,
    PodStatus,
    parse_run_name,
    run_name,
)
from jobs.lifecycle import transitions, wake
from jobs.lifecycle.judgement import judge
from jobs.models import Attempt, Event, Pod, PodLog
from jobs.spec.native.base import Progress
from jobs.topics import job_topic
from portal.core.live import nudge
from quotas.models import Cluster

_PROGRESS: dict[str, int] = {Phase.PENDING: 0, Phase.RUNNING: 1, **dict.fromkeys(ENDED, 2)}
_SIGNS = ("phase", "ready", "reason", "node", "is_deleted", "containers")
MOST_REJUDGED = 30  # at one look, of the attempts about which there is no news


def record_namespace(cluster: Cluster, namespace: str, sighting: Sighting[PodStatus]) -> None:
    by_run = defaultdict(list)
    for status in sighting.items:
        by_run[status.run].append(status)
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace).only("job", "number")
    if not sighting.whole:
        attempts = attempts.filter(job__in=[parsed[0] for parsed in map(parse_run_name, by_run) if parsed])
    listed = list(attempts)
    if sighting.whole and len(listed) > MOST_REJUDGED:
        pressing = _pressing(attempts, by_run) | {each.pk for each in random.sample(listed, MOST_REJUDGED)}
        listed = [each for each in listed if each.pk in pressing]
    for attempt in listed:
        record_pods(attempt.pk, replace(sighting, items=by_run[attempt.run_name]))


def _pressing(attempts: QuerySet[Attempt], by_run: Mapping[str, list[PodStatus]]) -> set[int]:
    """Those whose pods are not as they were recorded, and those that have reached a time limit."""
    known, found, now = defaultdict[int, dict[str, Any]](dict), set(), timezone.now()
    for attempt_id, name, *signs in Pod.objects.filter(attempt__in=attempts).values_list("attempt", "name", *_SIGNS):
        known[attempt_id][name] = None if signs[0] in ENDED else signs
    times = ("launched_at", "started_at", "job__spec_data__timeout_s", "sizing__start_timeout_s", "patience_s")
    for key, job_id, number, state, launched_at, started_at, timeout_s, *start_limits in attempts.values_list(
        "pk", "job", "number", "state", *times
    ):
        # An ended pod may be gone.
        seen: dict[str, Any] = {name: None for name, signs in known[key].items() if signs is None}
        for pod in by_run[run_name(job_id, number)]:
            seen.setdefault(pod.name, [getattr(pod, each) for each in _SIGNS])
        limits = [
            (started_at, timeout_s),
            *((launched_at, each) for each in start_limits if state == Attempt.State.STARTING),
        ]
        is_late = any(since and seconds and (now - since).total_seconds() >= seconds for since, seconds in limits)
        if seen != known[key] or is_late:
            found.add(key)
    return found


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
            if status.index is None:  # in the order that they appear
                taken = [each.index for each in pods.values() if each.pk and each.group == status.group]
                status = replace(status, index=pod.index if pod.pk else max(taken, default=-1) + 1)
            changed |= _update(attempt, pod, status, sighting.at)
        if changed:
            nudge(job_topic(attempt.job_id))

        known = [pod.status(attempt.run_name) for pod in pods.values()]
        if attempt.state in Attempt.ACTIVE:
            judge(attempt, known)
        elif changed and attempt.stopping_at:
            wake.step(attempt.pk)  # it is waiting for its pods to stop
        return known


def judge_again(attempt_id: int) -> None:
    """With no news of its pods."""
    record_pods(attempt_id, Sighting([], timezone.now()))


def _update(attempt: Attempt, pod: Pod, status: PodStatus, at: datetime) -> bool:
    if pod.has_ended and pod.exit_code is None and status.exit_code is not None:  # the kubelet may tell it later
        pod.exit_code = status.exit_code
        pod.save(update_fields=["exit_code"])
        return True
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

    have_just_started = _started_containers(status) - (_started_containers(pod.status("")) if pod.pk else set())
    for name in Pod.STATUS_FIELDS:
        setattr(pod, name, getattr(status, name))
    pod.seen_at = at
    pod.save(update_fields=[*Pod.STATUS_FIELDS, "seen_at"] if pod.pk else None)
    if pod.reason == AWAITING_UPLOAD:
        wake.send_upload(pod.pk)
    if have_just_started and attempt.state != Attempt.State.ENDED:
        PodLog.objects.bulk_create(
            [PodLog(log_id=attempt.pk, pod=pod, container=name) for name in have_just_started], ignore_conflicts=True
        )
    return True


def _started_containers(status: PodStatus) -> set[str]:
    """The main one is blank."""
    if not status.containers:
        return {""} if status.started_at else set()
    numbered = enumerate(status.containers)
    return {name if position else "" for position, (name, state) in numbered if state != ContainerState.WAITING}


def record_reports(cluster: Cluster, namespace: str, controller: str, sighting: Sighting[Report]) -> None:
    reports = {each.run: each for each in sighting.items}
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace, controller=controller, stopping_at=None)
    if not sighting.whole:
        attempts = attempts.filter(job__in=[parsed[0] for parsed in map(parse_run_name, reports) if parsed])
    for attempt in attempts.only("job", "number", "progress", "launched_at", "kueue_labels"):
        report = reports.get(attempt.run_name)
        if report and not report.is_deleted:
            if list(report.progress) != attempt.progress:
                _record_progress(attempt.pk, report.progress)
            continue
        is_gone = report or (sighting.whole and attempt.launched_at and attempt.launched_at < sighting.at)
        if is_gone and not attempt.is_with_kueue:
            _record_progress(attempt.pk, Progress("Deleted", "It was deleted from the cluster.", succeeded=False))


def _record_progress(attempt_id: int, progress: Progress) -> None:
    """An ending is acted on by a step, which looks at the pods first: their last news may still be on its way."""
    with transitions.locked(pk=attempt_id) as attempt:
        if attempt.reported.succeeded is None:  # an ending is never taken back
            Attempt.objects.filter(pk=attempt_id).update(progress=progress)
            nudge(job_topic(attempt.job_id))
            if progress.succeeded is not None:
                wake.step(attempt_id)


def record_events(cluster: Cluster, namespace: str, events: Sequence[ClusterEvent]) -> None:
    by_attempt: defaultdict[tuple[str, int], dict[str, ClusterEvent]] = defaultdict(dict)
    for event in events:
        if parsed := parse_run_name(event.subject):
            by_attempt[parsed][event.uid] = event
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace, job__in=[job for job, _ in by_attempt])
    for attempt in attempts.select_related("job").only("number", "stopping_at", "job__job_set", "job__state"):
        counts = dict(attempt.events.values_list("uid", "count"))
        seen = by_attempt[attempt.job_id, attempt.number].values()
        news = [_in_context(each, attempt) for each in seen if each.count > counts.get(each.uid, 0)]
        if news:
            of_set = {"job_set_id": attempt.job.job_set_id, "job_state": attempt.job.state}
            Event.objects.bulk_create(
                [Event(attempt=attempt, **asdict(event), **(of_set if event.is_warning else {})) for event in news],
                update_conflicts=True,
                unique_fields=["attempt", "uid"],
                update_fields=["message", "count", "at"],
            )
            nudge(job_topic(attempt.job_id))


def _in_context(event: ClusterEvent, attempt: Attempt) -> ClusterEvent:
    """What goes wrong while its objects are taken down is no fault of the job. An event's time has whole seconds."""
    is_late = attempt.stopping_at and event.at >= attempt.stopping_at.replace(microsecond=0)
    return replace(event, is_warning=False) if is_late else event
