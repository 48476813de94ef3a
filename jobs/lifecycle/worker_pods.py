"""Creating, stopping and removing the Jobs of extra workers. It is part of their attempt's step."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from jobs import send_task
from jobs.backends.base import Backend, BackendError, Denied, Refused
from jobs.clusters.connections import connect, identity_of
from jobs.kinds.base import LaunchSpec, Phase, PodStatus
from jobs.lifecycle import output_transfer, ray_reports, transitions, worker_claims
from jobs.lifecycle.pod_sync import sync_attempt
from jobs.logs.collector import catch_up_attempt
from jobs.models import Attempt, ExtraWorker, PodLog
from quotas.accounting import ledger
from quotas.models import Claim

MOST_LAUNCHES = 25  # in one step
PATIENCE = timedelta(seconds=60)  # after its grace period, for its pod to end and its log to be stored


def step(attempt: Attempt) -> None:
    due = list(attempt.extra_workers.due()) if attempt.autoscales else []
    if not due:
        return
    backend, launch_spec = connect(attempt)
    if leaving := [each for each in due if each.claim.state != Claim.State.RESERVED]:
        _stop(attempt, backend, launch_spec, leaving)
    coming = [each for each in due if each.claim.state == Claim.State.RESERVED]
    if all(_launch(attempt, backend, launch_spec, each) for each in coming[:MOST_LAUNCHES]) and coming[MOST_LAUNCHES:]:
        send_task.step(attempt.pk)


def remove_all(attempt: Attempt, backend: Backend, launch_spec: LaunchSpec) -> None:
    for worker in attempt.extra_workers.filter(cleared_at=None) if attempt.autoscales else ():
        if worker.index is not None:
            backend.remove_worker(launch_spec, worker.group, worker.index)


def _launch(attempt: Attempt, backend: Backend, launch_spec: LaunchSpec, worker: ExtraWorker) -> bool:
    assert attempt.cluster and worker.index is not None
    acts_as = identity_of(attempt.job.owner, attempt.cluster) if attempt.cluster.impersonates else None
    avoided = [*worker.claim.pods[0].needs.avoids, *(attempt.cluster.excluded_nodes if attempt.cluster else [])]
    launch_spec = replace(launch_spec, avoided_nodes=avoided, acts_as=acts_as)
    try:
        backend.add_worker(launch_spec, worker.group, worker.index)
    except (Refused, Denied) as error:  # the next poll tries again
        ExtraWorker.objects.filter(pk=worker.pk).update(reason=str(error))
        return False
    with transitions.locked(pk=attempt.pk):
        ledger.hold(worker.claim)
    return True


def _stop(attempt: Attempt, backend: Backend, launch_spec: LaunchSpec, workers: Sequence[ExtraWorker]) -> None:
    pods, grace = _by_label(sync_attempt(attempt, backend)), timedelta(seconds=launch_spec.spec.grace_period_s)
    running = {each.label for each in workers if each.label in pods and pods[each.label].phase == Phase.RUNNING}
    if running:
        with contextlib.suppress(BackendError):  # it only lets their tasks end in good order
            ray_reports.drain_evicted(attempt, sorted(running))
        backend.stop(launch_spec, [pods[label].name for label in running])
    catch_up_attempt(attempt)
    unread = set(PodLog.objects.filter(log=attempt.pk, is_complete=False).values_list("pod__name", flat=True))
    uncollected, removed = set(output_transfer.holding_up(attempt).values_list("pod__name", flat=True)), []
    for worker in workers:
        assert worker.index is not None
        pod, since = pods.get(worker.label), worker.stopping_at or worker.claim.released_at
        is_late = since is not None and timezone.now() > since + grace + PATIENCE
        if pod and pod.name in uncollected:
            continue
        if is_late or not (worker.label in running or (pod and pod.name in unread)):
            backend.remove_worker(launch_spec, worker.group, worker.index)
            removed.append(worker)
    if any(each.label not in pods or not pods[each.label].has_ended for each in removed):
        pods = _by_label(sync_attempt(attempt, backend))
    with transitions.locked(pk=attempt.pk):
        for worker in removed:
            if worker.label not in pods or pods[worker.label].has_ended:
                worker_claims.clear(worker)


def _by_label(pods: Sequence[PodStatus]) -> dict[str, PodStatus]:
    return {pod.label: pod for pod in pods}
