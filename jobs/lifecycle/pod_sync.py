"""Recording what a cluster shows. The watcher and the poll both come here, in any order and with any delay."""

import contextlib
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from jobs import send_task
from jobs.backends.base import Backend, ClusterEvent, ControllerStatus, Denied, Observation, Refused
from jobs.broadcast_topics import job_topic
from jobs.kinds.base import ENDED, ContainerState, Phase, PodStatus, attempt_name, parse_attempt_name
from jobs.kinds.pod_reasons import AWAITING_UPLOAD, GONE, NODE_LOST, TOLD_TO_STOP
from jobs.lifecycle import missing_pods, transitions, worker_claims
from jobs.lifecycle.attempt_status import update_status
from jobs.lifecycle.error_isolation import isolated
from jobs.lifecycle.missing_pods import Owners
from jobs.models import Attempt, Event, ExtraWorker, Pod, PodLog
from jobs.models.log import Cursor
from jobs.outputs import records as outputs
from jobs.secrets import delivery
from jobs.spec.manifests.base import Progress
from jobs.spec.manifests.supported import JOB
from portal.core.broadcasts import broadcast
from quotas.accounting import ledger
from quotas.models import Claim, Cluster

_PROGRESS: dict[str, int] = {Phase.PENDING: 0, Phase.RUNNING: 1, **dict.fromkeys(ENDED, 2)}
_SIGNS = ("phase", "ready", "reason", "node", "is_deleted", "containers")
PODS_APPEAR_WITHIN = timedelta(minutes=1)
MOST_REJUDGED = 30  # at one look, of the attempts about which there is no news


def record_namespace(cluster: Cluster, namespace: str, observation: Observation[PodStatus]) -> None:
    by_attempt = defaultdict(list)
    for status in observation.items:
        by_attempt[status.attempt_name].append(status)
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace).only("job", "number")
    if not observation.whole:
        attempts = attempts.filter(job__in=[parsed[0] for parsed in map(parse_attempt_name, by_attempt) if parsed])
    listed, too_new = list(attempts), set[int]()
    if observation.whole and len(listed) > MOST_REJUDGED:
        pressing, sample = _pressing(attempts, by_attempt), random.sample(listed, MOST_REJUDGED)
        wanted = pressing | {each.pk for each in sample}
        # Their pods are not overdue, and asking after them would read every Job of the namespace.
        too_new = {each.pk for each in sample if not by_attempt[each.name]} - pressing
        listed = [each for each in listed if each.pk in wanted]
    owners = Owners(cluster, namespace)
    for attempt in listed:
        # An owner that may not be read holds up only its own attempt. The poll puts that on the cluster's record.
        with contextlib.suppress(Denied, Refused), isolated(attempt.job_id):
            is_whole = observation.whole and attempt.pk not in too_new
            record_pods(attempt.pk, Observation(by_attempt[attempt.name], observation.at, is_whole), owners)


def _pressing(attempts: QuerySet[Attempt], by_attempt: Mapping[str, list[PodStatus]]) -> set[int]:
    """Those whose pods are not as they were recorded or are overdue, and those that have reached a time limit."""
    known, found, now = defaultdict[int, dict[str, Any]](dict), set(), timezone.now()
    for attempt_id, name, *signs in Pod.objects.filter(attempt__in=attempts).values_list("attempt", "name", *_SIGNS):
        known[attempt_id][name] = None if signs[0] in ENDED else signs
    unplaced = ExtraWorker.objects.open().filter(
        attempt__in=attempts, claim__state=Claim.State.HELD, claim__started_at=None
    )
    awaiting = set(unplaced.values_list("attempt", flat=True))
    times = ["launched_at", "started_at", "job__spec__timeout_s"]
    times += ["admission__sizing__start_timeout_s", "admission__patience_s"]
    for key, job_id, number, state, launched_at, started_at, timeout_s, *start_limits in attempts.values_list(
        "pk", "job", "number", "state", *times
    ):
        # An ended pod may be gone.
        seen: dict[str, Any] = {name: None for name, signs in known[key].items() if signs is None}
        for pod in by_attempt[attempt_name(job_id, number)]:
            seen.setdefault(pod.name, [getattr(pod, each) for each in _SIGNS])
        limits = [
            (started_at, timeout_s),
            *((launched_at, each) for each in start_limits if state == Attempt.State.STARTING),
        ]
        is_late = any(since and seconds and (now - since).total_seconds() >= seconds for since, seconds in limits)
        if (
            key in awaiting
            or seen != known[key]
            or is_late
            or (not seen and launched_at and now - launched_at > PODS_APPEAR_WITHIN)
        ):
            found.add(key)
    return found


def record_pods(attempt_id: int, observation: Observation[PodStatus], owners: Owners) -> list[PodStatus]:
    """All of the attempt's pods, as they are now known."""
    with transitions.locked(pk=attempt_id) as attempt:
        pods = list(attempt.pods.all())
        labels = {pod.label for pod in pods} | {status.label for status in observation.items}
        is_lacking = missing_pods.vanished(pods, observation) or missing_pods.are_unseen(attempt, labels)
        if not (observation.whole and is_lacking):
            return _record(attempt, pods, observation.items, observation.at)

    ended = [] if attempt.controller else owners.ended_indexes(attempt.name, labels)
    if attempt.controller and attempt.cluster and not attempt.stopping_at:
        record_controller_statuses(
            attempt.cluster, attempt.namespace, attempt.controller, owners.reports(attempt.controller)
        )
    kills = owners.kills(attempt) if attempt.controller == JOB and not attempt.stopping_at else None
    with transitions.locked(pk=attempt_id) as attempt:
        pods = list(attempt.pods.all())
        gone = missing_pods.vanished(pods, observation)
        if kills is None:
            missing = missing_pods.statuses_of(
                attempt, gone, labels | {pod.label for pod in pods}, ended, observation.at
            )
        else:
            names = {pod.name for pod in pods} | {status.name for status in observation.items}
            missing = missing_pods.statuses_in_plain_job(attempt, gone, names, kills, observation.at)
        return _record(attempt, pods, [*observation.items, *missing], observation.at)


def record_changes(attempt_id: int, observation: Observation[PodStatus]) -> None:
    """Of some of its pods. With none, it is only judged again."""
    with transitions.locked(pk=attempt_id) as attempt:
        _record(attempt, list(attempt.pods.all()), observation.items, observation.at)


def _record(attempt: Attempt, stored: list[Pod], statuses: Sequence[PodStatus], at: datetime) -> list[PodStatus]:
    pods, changed = {pod.name: pod for pod in stored}, False
    workers = list(attempt.extra_workers.filter(cleared_at=None).select_related("claim")) if attempt.autoscales else []
    leaving = {each.label for each in workers if each.stopping_at}
    for status in statuses:
        pod = pods.setdefault(status.name, Pod(attempt=attempt))
        if status.index is None:  # in the order that they appear
            taken = [each.index for each in pods.values() if each.pk and each.group == status.group]
            status = replace(status, index=pod.index if pod.pk else max(taken, default=-1) + 1)
        changed |= _update(attempt, pod, status, at, is_leaving=bool(attempt.stopping_at) or status.label in leaving)
    if changed:
        broadcast(job_topic(attempt.job_id))

    known = [pod.status(attempt.name) for pod in pods.values()]
    placed = list(filter(None, (pod.placed_at or pod.started_at for pod in known)))
    if placed and not attempt.is_with_kueue:  # Kueue's own times count there
        ledger.begin_use(attempt.claim, min(placed))
    worker_claims.follow_pods(attempt, workers, known)
    if attempt.state in Attempt.ACTIVE:
        update_status(attempt, known)
    elif changed and attempt.stopping_at:
        send_task.step(attempt.pk)  # it is waiting for its pods to stop
    return known


def _update(attempt: Attempt, pod: Pod, status: PodStatus, at: datetime, *, is_leaving: bool) -> bool:
    if pod.reason == NODE_LOST and pod.has_ended:  # its node may be back, but the work has moved on
        return False
    if pod.has_ended and pod.exit_code is None and status.exit_code is not None:  # the kubelet may tell it later
        pod.exit_code = status.exit_code
        pod.save(update_fields=["exit_code"])
        return True
    if pod.pk:
        advance = _PROGRESS[status.phase] - _PROGRESS[pod.phase]
        if pod.has_ended or advance < 0 or (advance == 0 and at < pod.seen_at):
            return False  # old news
    message = delivery.masked(status.message, attempt)
    status = replace(status, message=message, started_at=status.started_at or pod.started_at)
    if status.disrupted_at and pod.disrupted_at and status.reason == TOLD_TO_STOP:
        status = replace(status, reason=pod.reason)  # the platform came first
    is_our_doing = is_leaving and status.reason in (TOLD_TO_STOP, GONE)
    may_be_kueues = attempt.is_with_kueue and status.is_deleted and status.reason == GONE  # that is how it evicts
    if status.phase == Phase.FAILED and (is_our_doing or may_be_kueues):
        status = replace(status, phase=Phase.STOPPED, reason="", message="", disrupted_at=None)
    if status.has_ended and status.finished_at is None:
        status = replace(status, finished_at=at)
    if pod.pk and status == pod.status(status.attempt_name):
        outputs.follow(attempt, pod, status)
        return False

    have_just_started = _started_containers(status) - (_started_containers(pod.status("")) if pod.pk else set())
    for name in Pod.STATUS_FIELDS:
        setattr(pod, name, getattr(status, name))
    pod.seen_at = at
    pod.save(update_fields=[*Pod.STATUS_FIELDS, "seen_at"] if pod.pk else None)
    outputs.follow(attempt, pod, status)
    if pod.reason == AWAITING_UPLOAD:
        send_task.send_upload(pod.pk)
    if have_just_started and attempt.state != Attempt.State.ENDED:
        cursors = {name: Cursor.at_start(status.starts.get(name), status.is_wrapped) for name in have_just_started}
        logs = [PodLog(log_id=attempt.pk, pod=pod, container=name, cursor=cursors[name]) for name in cursors]
        PodLog.objects.bulk_create(logs, ignore_conflicts=True)
    return True


def _started_containers(status: PodStatus) -> set[str]:
    """The main one is blank."""
    if not status.containers:
        # A node can die before it has told of a start. The log then says that lines may be missing.
        return {""} if status.started_at or status.reason == NODE_LOST else set()
    numbered = enumerate(status.containers)
    return {name if position else "" for position, (name, state) in numbered if state != ContainerState.WAITING}


def record_controller_statuses(
    cluster: Cluster, namespace: str, controller: str, observation: Observation[ControllerStatus]
) -> None:
    reports = {each.attempt_name: each for each in observation.items}
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace, controller=controller, stopping_at=None)
    if not observation.whole:
        attempts = attempts.filter(job__in=[parsed[0] for parsed in map(parse_attempt_name, reports) if parsed])
    for attempt in attempts.only("job", "number", "progress", "launched_at", "kueue_labels"):
        report = reports.get(attempt.name)
        is_gone = (
            report.is_deleted
            if report
            else observation.whole and (attempt.launched_at or observation.at) < observation.at
        )
        with isolated(attempt.job_id):
            if is_gone and not attempt.is_with_kueue:
                _record_progress(attempt.pk, Progress("Deleted", "It was deleted from the cluster.", succeeded=False))
            elif report and not is_gone and report.progress != attempt.progress:
                _record_progress(attempt.pk, report.progress)


def _record_progress(attempt_id: int, progress: Progress) -> None:
    """An ending is acted on by a step, which looks at the pods first: their last news may still be on its way."""
    with transitions.locked(pk=attempt_id) as attempt:
        progress = progress._replace(message=delivery.masked(progress.message, attempt))  # KubeRay's quotes the log
        if attempt.progress.succeeded is None and progress != attempt.progress:  # an ending is never taken back
            Attempt.objects.filter(pk=attempt_id).update(progress=progress)
            broadcast(job_topic(attempt.job_id))
            if progress.succeeded is not None:
                send_task.step(attempt_id)


def record_events(cluster: Cluster, namespace: str, observation: Observation[ClusterEvent]) -> None:
    by_attempt: defaultdict[tuple[str, int], dict[str, ClusterEvent]] = defaultdict(dict)
    for event in observation.items:
        if parsed := parse_attempt_name(event.subject):
            by_attempt[parsed][event.uid] = event
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace, job__in=[job for job, _ in by_attempt])
    for attempt in attempts.select_related("job").only("number", "noticed_at", "job__job_set", "job__state"):
        with isolated(attempt.job_id):
            _record_events(attempt, by_attempt[attempt.job_id, attempt.number].values())


def _record_events(attempt: Attempt, seen: Iterable[ClusterEvent]) -> None:
    counts = dict(attempt.events.values_list("uid", "count"))
    if news := [_in_context(each, attempt) for each in seen if each.count > counts.get(each.uid, 0)]:
        of_set = {"job_set_id": attempt.job.job_set_id, "job_state": attempt.job.state}
        Event.objects.bulk_create(
            [Event(attempt=attempt, **asdict(event), **(of_set if event.is_warning else {})) for event in news],
            update_conflicts=True,
            unique_fields=["attempt", "uid"],
            update_fields=["message", "count", "at"],
        )
        broadcast(job_topic(attempt.job_id))


def _in_context(event: ClusterEvent, attempt: Attempt) -> ClusterEvent:
    """What goes wrong while its objects are taken down is no fault of the job. An event's time has whole seconds."""
    is_late = attempt.noticed_at and event.at >= attempt.noticed_at.replace(microsecond=0)
    return replace(event, is_warning=False) if is_late else event


def sync_attempt(attempt: Attempt, backend: Backend) -> list[PodStatus]:
    assert attempt.cluster
    place = (attempt.namespace, attempt.name)
    return record_pods(attempt.pk, backend.list_pods(*place), Owners(attempt.cluster, *place))
