"""Pods that have finished give their quota back and stop being charged, while the rest of their job runs on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from jobs import send_task
from jobs.clusters.prices import Pricer
from jobs.kinds.base import Phase, PodStatus, keyed_groups
from jobs.kinds.ray import WORKER_REPLACEMENTS
from jobs.models import Attempt
from jobs.sizing.pod_sets import pod_set
from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.model import Group, JobSpec
from quotas.accounting import ledger
from quotas.engine.resources import PODS, times, total
from quotas.models import Claim

_HOLDING = (Claim.State.RESERVED, Claim.State.HELD)


def for_good(attempt: Attempt, pods: Sequence[PodStatus]) -> list[PodStatus]:
    """Of the pods that it was admitted with, those that have ended and will not be replaced. The earliest is first.

    A head is left out, since its end is the attempt's.
    """
    spec, by_label = attempt.spec, defaultdict[str, list[PodStatus]](list)
    groups = keyed_groups(spec)
    for pod in pods:
        group = groups.get(pod.group)
        if pod.has_ended and group and group.role != "head" and (spec.manifest or (pod.index or 0) < group.count):
            by_label[pod.label].append(pod)

    def is_over(ended: list[PodStatus]) -> bool:
        # Only Ray runs on without a pod that has failed. Elsewhere that ends the attempt, or a controller replaces it.
        may_fail = spec.kind == "ray" and not attempt.controller and not attempt.is_with_kueue
        has_no_tries = len(ended) > (0 if attempt.is_local else WORKER_REPLACEMENTS)
        return any(pod.phase == Phase.SUCCEEDED for pod in ended) or (may_fail and has_no_tries)

    return sorted((max(ended, key=_ended_at) for ended in by_label.values() if is_over(ended)), key=_ended_at)


def give_back(attempt: Attempt, pods: Sequence[PodStatus], until: datetime | None) -> None:
    """Each at its own time, however late that is seen. `until` is when the attempt's outcome came about, if it has."""
    if not any(pod.has_ended for pod in pods) or not attempt.claim.started_at or attempt.claim.state not in _HOLDING:
        return
    spec, finished, pricer = attempt.spec, Counter[str](), Pricer()
    groups = {key: group for key, group in keyed_groups(spec).items() if group.count}
    ended = [pod for pod in for_good(attempt, pods) if until is None or _ended_at(pod) < until]
    for pod, following in zip(ended, [*ended[1:], None], strict=False):
        finished[pod.group] += 1
        if following and following.finished_at == pod.finished_at:
            continue
        left = [group.but(count=_still_needed(spec, group, finished[key])) for key, group in groups.items()]
        if 0 < sum(group.count for group in left) < attempt.claim.resources.get(PODS, 0):
            _shrink(attempt, spec.but(groups=left), _ended_at(pod), pricer)


def _shrink(attempt: Attempt, left: JobSpec, at: datetime, pricer: Pricer) -> None:
    pods = [pod_set(group, attempt.admission.profile, group.count) for group in left.groups]
    demand = total(times(each.resources, each.size) for each in pods)
    resources = {name: min(amount, demand.get(name, amount)) for name, amount in attempt.claim.resources.items()}
    attempt.claim = ledger.shrink(attempt.claim, resources, pods, pricer.machine_price(left, attempt.cluster), at)
    attempt.save(update_fields=["claim"])
    send_task.admission()


def _still_needed(spec: JobSpec, group: Group, finished: int) -> int:
    if spec.manifest is None:
        return group.count - finished
    return max(0, MANIFEST_KINDS[spec.manifest.type].pods_left(spec.manifest.body, group, finished))


def _ended_at(pod: PodStatus) -> datetime:
    assert pod.finished_at
    return pod.finished_at
