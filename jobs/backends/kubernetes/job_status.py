"""What an Indexed Job remembers of its pods. It outlasts them: finished pods go with their node, or are collected."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from jobs.backends.base import ClusterEvent
from jobs.backends.kubernetes.objects import conditions_of, read_time
from jobs.backends.kubernetes.watch import Object
from jobs.kinds import pod_reasons
from jobs.kinds.base import Phase, PodStatus
from jobs.kinds.object_metadata import CONTAINER, GROUP_LABEL, INDEX_LABEL, RUN_LABEL

# As in “Container main for pod ns/name-0-x1y2z failed with exit code 3 matching FailJob rule at index 1”.
_BY_POLICY = re.compile(r"[Pp]od \S+-(\d+)-\w+ (?:failed with exit code (\d+)|has condition DisruptionTarget)")


def read_ended_pods(job: Object) -> list[PodStatus]:
    """One for each index that has ended. The Job's times stand in for theirs."""
    status, conditions = job.get("status", {}), conditions_of(job)
    labels = job["spec"]["template"]["metadata"].get("labels", {})
    ending = next((conditions[each] for each in ("FailureTarget", "Failed", "Complete") if each in conditions), {})
    started_at, finished_at = read_time(status.get("startTime")), read_time(ending.get("lastTransitionTime"))

    def pod(index: int, phase: Phase, exit_code: int | None = None) -> PodStatus:
        return PodStatus(
            name=f"{job['metadata']['name']}-{index}",
            attempt_name=labels.get(RUN_LABEL, ""),
            group=labels.get(GROUP_LABEL, ""),
            index=int(labels.get(INDEX_LABEL, index)),
            phase=phase,
            reason=pod_reasons.COLLECTED,
            exit_code=exit_code,
            started_at=started_at,
            finished_at=finished_at,
            is_deleted=True,
        )

    found = {index: pod(index, Phase.SUCCEEDED, 0) for index in _indexes(status.get("completedIndexes", ""))}
    found |= {index: pod(index, Phase.FAILED) for index in _indexes(status.get("failedIndexes", ""))}
    if policy := _BY_POLICY.search(ending.get("message", "")):
        named = pod(int(policy[1]), Phase.FAILED, int(policy[2]) if policy[2] else None)
        if named.exit_code in (None, 143):
            named = replace(
                named, reason=pod_reasons.GONE if policy[2] else pod_reasons.DISRUPTED, disrupted_at=finished_at
            )
        found[int(policy[1])] = named
    return list(found.values())


def is_unexplained(pod: PodStatus) -> bool:
    return pod.phase == Phase.FAILED and pod.exit_code is None and not pod.disrupted_at


def with_kills(pods: Sequence[PodStatus], kills: Iterable[ClusterEvent]) -> list[PodStatus]:
    """For an hour, the kubelet's event tells a pod that was ended while it ran from one that failed by itself."""
    ours = (event for event in kills if event.message == f"Stopping container {CONTAINER}")
    killed_at = {event.subject.rpartition("-")[0]: event.at for event in ours}
    disrupted = {pod.attempt_name: pod for pod in pods if pod.disrupted_at}

    def explained(pod: PodStatus) -> PodStatus:
        at, other = killed_at.get(pod.name), disrupted.get(pod.attempt_name)
        if other and other.name not in killed_at:  # the events have expired, and a drain takes several pods at once
            at = other.disrupted_at
        if at:
            return replace(pod, reason=other.reason if other else pod_reasons.GONE, disrupted_at=at, finished_at=at)
        return replace(pod, finished_at=None) if other else pod  # it failed before that one

    return [explained(pod) if is_unexplained(pod) else pod for pod in pods]


def _indexes(text: str) -> Iterator[int]:
    """From such as 1,3-5."""
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)
