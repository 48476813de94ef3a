"""A failure's cause, looked at again once all of the attempt's pods have stopped and their logs are stored."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from jobs.diagnosis import failure_causes, ray_growth
from jobs.diagnosis.finding import Finding
from jobs.kinds import KINDS
from jobs.kinds.base import PodStatus
from jobs.kinds.distributed import Distributed
from jobs.kinds.pod_reasons import GONE
from jobs.lifecycle import transitions
from jobs.logs import store
from jobs.models import Attempt, Pod

MOST_RANKS_READ = 1000  # in search of the one that failed first
FOLLOWS_WITHIN = timedelta(minutes=5)  # for a failure to be put down to the loss of another pod


def refine(attempt: Attempt, culprits_events: Sequence[str]) -> None:
    cause = attempt.cause
    if attempt.state != Attempt.State.STOPPING or attempt.outcome != Attempt.Outcome.FAILED or cause is None:
        return
    pods = {pod.name: pod for pod in attempt.pods.all()}
    if cause.pod in pods and _lost_a_worker(attempt):
        transitions.set_cause(attempt, ray_growth.failed_after_eviction(cause))
        return
    if cause.pod in pods and cause.code != failure_causes.NODE_LOST:
        statuses = {name: pod.status(attempt.name) for name, pod in pods.items()}
        cause = (
            _earlier_disruption(attempt, statuses[cause.pod], list(statuses.values()))
            or _first_member(attempt, list(pods.values()), statuses[cause.pod])
            or failure_causes.with_events(cause, statuses[cause.pod], culprits_events)
        )
    culprit = pods.get(cause.pod)
    lines: Sequence[str] = [text for _, text in _last_lines(attempt, culprit)]
    if isinstance(kind := KINDS.get(attempt.job.kind), Distributed):
        lines = kind.without_aftermath(lines)
    exit_code, node = (culprit.exit_code, "" if attempt.is_local else culprit.node) if culprit else (None, "")
    transitions.set_cause(attempt, failure_causes.with_log(cause, exit_code, lines, node))


def _lost_a_worker(attempt: Attempt) -> bool:
    """To an eviction, while it had work, and shortly before the job failed."""
    if not (attempt.autoscales and attempt.stopping_at):
        return False
    evicted = attempt.extra_workers.filter(claim__evicted_at__isnull=False, claim__is_idle=False)
    return evicted.exclude(claim__released_at__lt=attempt.stopping_at - FOLLOWS_WITHIN).exists()


def _earlier_disruption(attempt: Attempt, culprit: PodStatus, pods: Sequence[PodStatus]) -> Finding | None:
    """Pods that work together fail when one of them is taken away, often before that one has ended."""
    kind = KINDS.get(attempt.job.kind)
    if (kind and not kind.needs_service) or culprit.finished_at is None:
        return None
    for pod in pods:
        began_at = pod.disrupted_at
        if began_at is None or (attempt.controller and pod.reason == GONE):  # a controller deletes pods itself
            continue
        if began_at <= culprit.finished_at <= (pod.finished_at or culprit.finished_at) + FOLLOWS_WITHIN:
            return failure_causes.disrupted(pod, local=attempt.is_local)
    return None


def _first_member(attempt: Attempt, pods: Sequence[Pod], culprit: PodStatus) -> Finding | None:
    """Unless that is the pod which was blamed at first, and there is nothing to add."""
    if not isinstance(kind := KINDS.get(attempt.job.kind), Distributed):
        return None
    read = sorted(pods, key=lambda pod: pod.name != culprit.name)[:MOST_RANKS_READ]
    statuses = [pod.status(attempt.name) for pod in read]
    last_lines = {pod.name: _last_lines(attempt, pod) for pod in read}
    first = kind.first_to_fail(statuses, last_lines) or culprit
    found = failure_causes.failure(attempt.spec, first, local=attempt.is_local)
    if report := kind.reported_by(first, statuses, last_lines):
        return replace(found, message=f"{report.sentence} {found.message}", began_in=report.pod_name)
    return None if first.name == culprit.name else found


def _last_lines(attempt: Attempt, pod: Pod | None) -> list[tuple[str, str]]:
    """Of the container that failed. Without a pod, of them all."""
    is_main = pod is None or [pod.failed_container] == [name for name, _ in pod.containers[:1]]
    container = "" if pod is None or is_main else pod.failed_container
    return store.last_lines(attempt.pk, pod.pk if pod else None, failure_causes.READ_LINES, container)
