"""Pods that a whole listing lacks. They may have finished and been collected, so their owner is asked first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property

from jobs.backends.base import ClusterEvent, ControllerStatus, Observation
from jobs.clusters.connections import backend_for, controllers_of
from jobs.kinds import pod_reasons
from jobs.kinds.base import Phase, PodStatus, keyed_groups
from jobs.models import Attempt, Pod
from quotas.models import Claim, Cluster


class Owners:
    """The Jobs and manifests of a namespace or an attempt. They are read when first needed, and so after its pods."""

    def __init__(self, cluster: Cluster, namespace: str, attempt_name: str | None = None) -> None:
        self._cluster, self._namespace, self._attempt_name = cluster, namespace, attempt_name
        self.reports = cache(self._reports)

    def _reports(self, controller: str) -> Observation[ControllerStatus]:
        return controllers_of(self._cluster).list_reports(self._namespace, controller)

    @cached_property
    def _ended(self) -> defaultdict[str, list[PodStatus]]:
        by_attempt = defaultdict(list)
        for pod in backend_for(self._cluster).list_ended_indexes(self._namespace, self._attempt_name):
            by_attempt[pod.attempt_name].append(pod)
        return by_attempt

    @cached_property
    def _kills(self) -> list[ClusterEvent]:
        events = backend_for(self._cluster).list_events(self._namespace).items
        return [event for event in events if event.reason == "Killing"]

    def kills(self, attempt: Attempt) -> dict[str, datetime]:
        """When the kubelet ended each pod of a plain Job that was still running. It keeps such events for an hour."""
        assert attempt.spec.manifest
        containers = attempt.spec.manifest.body["spec"]["template"]["spec"]["containers"]
        said = {f"Stopping container {each['name']}" for each in containers}  # a sidecar is stopped in any case
        own = (event for event in self._kills if event.subject.startswith(f"{attempt.name}-"))
        return {event.subject: event.at for event in own if event.message in said}

    def ended_indexes(self, attempt_name: str, known: set[str]) -> list[PodStatus]:
        """`known` has the labels of the pods that were ever seen. Another may only be newer than the listing."""
        ended = self._ended[attempt_name]
        if {pod.label for pod in ended} <= known:
            return ended
        present = {pod.label for pod in backend_for(self._cluster).list_pods(self._namespace, attempt_name).items}
        return [pod for pod in ended if pod.label in known or pod.label not in present]


def vanished(pods: Sequence[Pod], observation: Observation[PodStatus]) -> list[Pod]:
    present = {status.name for status in observation.items}
    return [pod for pod in pods if pod.name not in present and pod.seen_at < observation.at and not pod.has_ended]


def are_unseen(attempt: Attempt, labels: set[str]) -> bool:
    """It was launched, but not all of its pods were ever seen."""
    expected = 1 if attempt.controller else attempt.spec.pod_count
    workers = attempt.extra_workers.open().filter(claim__state=Claim.State.HELD) if attempt.autoscales else ()
    is_lacking = len(labels) < expected or any(each.label not in labels for each in workers)
    return attempt.state in Attempt.ACTIVE and attempt.may_have_objects and is_lacking


def statuses_of(
    attempt: Attempt, gone: Sequence[Pod], labels: set[str], ended: Sequence[PodStatus], at: datetime
) -> list[PodStatus]:
    """Of the pods that have vanished, and of those that came and went unseen."""
    by_label, last_known = {pod.label: pod for pod in ended}, _last_known(attempt, at)

    def status(pod: Pod) -> PodStatus:
        seen, told = replace(pod.status(attempt.name), ready=False, is_deleted=True), by_label.get(pod.label)
        finished_at = (told and told.finished_at) or max(last_known, pod.seen_at)
        if attempt.progress.succeeded and not seen.disrupted_at:
            return replace(seen, phase=Phase.STOPPED, reason="", message="", finished_at=finished_at)
        if told is None or (seen.disrupted_at and told.phase == Phase.FAILED):
            return _taken_away(seen, finished_at)
        place = {"name": seen.name, "node": seen.node, "placed_at": seen.placed_at, "containers": seen.containers}
        return replace(told, started_at=seen.started_at or told.started_at, finished_at=finished_at, **place)  # type: ignore[arg-type]

    unseen = (replace(pod, finished_at=pod.finished_at or pod.started_at) for pod in ended if pod.label not in labels)
    return [*map(status, gone), *unseen]


def statuses_in_plain_job(
    attempt: Attempt, gone: Sequence[Pod], known: set[str], kills: Mapping[str, datetime], at: datetime
) -> list[PodStatus]:
    """Such a Job takes a pod that exits with 0 on SIGTERM for complete, and any other that is evicted for failed."""
    succeeded, ended_at = attempt.progress.succeeded, attempt.progress.ended_at
    finished_at = datetime.fromisoformat(ended_at) if ended_at else _last_known(attempt, at)
    phase = {True: Phase.SUCCEEDED, False: Phase.FAILED, None: Phase.STOPPED}[succeeded]
    pods = [replace(pod.status(attempt.name), ready=False, is_deleted=True) for pod in gone]
    if succeeded is not None:
        group = next(iter(keyed_groups(attempt.spec)))
        pods += [PodStatus(name, attempt.name, group, None, phase, is_deleted=True) for name in kills.keys() - known]
    return [
        _taken_away(pod, kills.get(pod.name, finished_at))
        if pod.name in kills or pod.disrupted_at
        else replace(pod, phase=phase, reason=pod_reasons.COLLECTED, message="", finished_at=finished_at)
        for pod in pods
    ]


def _taken_away(pod: PodStatus, at: datetime) -> PodStatus:
    pod = pod if pod.disrupted_at else replace(pod, reason=pod_reasons.GONE, message="", disrupted_at=at)
    return replace(pod, phase=Phase.FAILED, finished_at=at)


def _last_known(attempt: Attempt, at: datetime) -> datetime:
    """Where nothing tells when a pod ended, the last poll stands in, so that no outage is charged."""
    return min(attempt.cluster.seen_at or at, at) if attempt.cluster else at
