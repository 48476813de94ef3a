"""Whether an attempt's pods, or its controller, say that it is over: how, and since when."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings

from jobs.diagnosis import failure_causes
from jobs.diagnosis.finding import Finding
from jobs.kinds import KINDS
from jobs.kinds.base import Phase, PodStatus, keyed_groups
from jobs.kinds.pod_reasons import GONE, NODE_LOST
from jobs.models import Attempt
from jobs.spec.manifests.supported import JOB
from jobs.spec.model import JobSpec

REPLACEMENT_WAIT = timedelta(minutes=2)  # for a manifest's controller, once a pod of its counts as lost


class Ending(NamedTuple):
    cause: Finding | None  # None: it succeeded
    at: datetime | None


def ending_of(attempt: Attempt, pods: Sequence[PodStatus], now: datetime) -> Ending | None:
    spec, progress = attempt.spec, attempt.progress
    ended_at = datetime.fromisoformat(progress.ended_at) if progress.ended_at else None
    if progress.succeeded:
        cut_short = _cut_short(spec, pods) if spec.manifest else None
        return Ending(failure_causes.disrupted(cut_short) if cut_short else None, ended_at)
    if progress.succeeded is False:
        # A controller deletes the pods that are left, and those are not the cause.
        failed = [pod for pod in pods if pod.phase == Phase.FAILED]
        others = [pod for pod in failed if pod.reason != GONE]
        failed = others if others or (progress.message and not _counts_deletions(attempt)) else failed
        # Nor is a disruption that it got over.
        failed = [pod for pod in failed if not (pod.disrupted_at and is_replaced(pod, pods))] or failed
        first = min(failed, key=lambda pod: pod.finished_at or now, default=None)
        by_pod = failure_causes.failure(spec, first, local=False) if first else None
        return Ending(failure_causes.by_controller(attempt.controller_kind, progress.message, by_pod), ended_at)
    if spec.manifest:
        overdue = now - timedelta(seconds=settings.NODE_LOST_SECONDS) - REPLACEMENT_WAIT
        lost = (pod for pod in pods if pod.reason == NODE_LOST and pod.finished_at and pod.finished_at < overdue)
        return next(
            (Ending(failure_causes.disrupted(pod), pod.finished_at) for pod in lost if not is_replaced(pod, pods)),
            None,
        )

    result = KINDS[spec.kind].result(spec, pods, now)
    if result is None:
        return None
    culprit = result.culprit
    deciding = [culprit] if culprit and (spec.kind != "ray" or culprit.group == "head") else pods
    at = max((pod.finished_at for pod in deciding if pod.finished_at), default=None)
    return Ending(
        None if result.succeeded or not culprit else failure_causes.failure(spec, culprit, local=attempt.is_local), at
    )


def _counts_deletions(attempt: Attempt) -> bool:
    """Its Job ran out of tries, and deletes no pod of its own before that."""
    manifest = attempt.spec.manifest
    is_plain_job = manifest is not None and manifest.type == JOB and "backoff limit" in attempt.progress.message
    return bool(is_plain_job and manifest and manifest.body["spec"]["template"]["spec"]["restartPolicy"] == "Never")


def _cut_short(spec: JobSpec, pods: Sequence[PodStatus]) -> PodStatus | None:
    """A pod that exited with 0 because it was told to end, which its controller takes for success."""
    assert spec.manifest
    groups, own = keyed_groups(spec), spec.manifest.body["spec"]
    deciding = {key: group for key, group in groups.items() if group.role == "head"} or groups
    is_plain_job = spec.manifest.type == JOB and "successPolicy" not in own  # others delete pods as they succeed
    for pod in pods:
        may_have_counted = pod.exit_code == 0 or (pod.exit_code is None and is_plain_job and pod.reason != NODE_LOST)
        if pod.disrupted_at and may_have_counted and pod.group in deciding and (is_plain_job or pod.reason != GONE):
            needed = own.get("completions", deciding[pod.group].count)
            if sum(each.group == pod.group and each.phase == Phase.SUCCEEDED for each in pods) < needed:
                return pod
    return None


def is_replaced(pod: PodStatus, pods: Sequence[PodStatus]) -> bool:
    others = (each for each in pods if each.group == pod.group and each.name != pod.name)
    since = pod.disrupted_at
    return any(each.placed_at is None or (since is not None and each.placed_at >= since) for each in others)
