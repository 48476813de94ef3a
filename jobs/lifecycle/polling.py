"""The poll. By itself it keeps every state right and every log stored; the watcher only makes that fast."""

import contextlib
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs import send_task
from jobs.backends.base import BackendError, Throttled, Unreachable
from jobs.clusters import inventory, kueue_admission, namespaces
from jobs.clusters.connections import (
    backend_for,
    controllers_of,
    controllers_to_watch,
    kueue_of,
    record_health,
    trouble_of,
)
from jobs.lifecycle import kueue_workloads, lost_nodes, pod_sync, ray_sync, refusals, transitions, upload_transfer
from jobs.lifecycle.error_isolation import isolated
from jobs.logs import collector
from jobs.models import Attempt, ExtraWorker, Job, Output
from jobs.outputs import records as outputs
from portal.core.workers import heartbeats
from quotas.models import Cluster

LEASE = timedelta(seconds=60)
WATCHER_HEAD_START = timedelta(seconds=5)  # Ray answers and logs fresher than this are left to the watcher


def poll_cluster(cluster: Cluster) -> None:
    if cluster.take_lease(LEASE):  # so that polls of a slow cluster do not pile up and occupy every worker
        try:
            with contextlib.suppress(Throttled):  # the cluster is well, and the next poll comes soon
                _poll(cluster)
        finally:
            cluster.drop_lease()


def _poll(cluster: Cluster) -> None:
    names, is_measure_due = _namespaces(cluster), inventory.is_due(cluster)
    # A busy namespace has tens of thousands of events, and no selector picks those of one job.
    with_events = is_measure_due or not heartbeats.is_alive(heartbeats.watcher_of(cluster.name))
    errors = _try_each(partial(_poll_namespace, cluster, name, with_events=with_events) for name in names)
    if errors and (len(errors) == len(names) or isinstance(errors[-1], Unreachable)):
        record_health(cluster, errors[-1], stops_all=True)
        _step_each(Attempt.objects.on_cluster(cluster).filter(launched_at=None))
        _tell_of_trouble(cluster)
        return
    errors += _try_each([partial(_poll_kueue, cluster, with_setup=is_measure_due)] if cluster.uses_kueue else [])
    errors += _try_each(partial(_poll_reports, cluster, *each) for each in controllers_to_watch(cluster))
    record_health(cluster, next(iter(errors), None))
    if is_measure_due and (found := inventory.measure(cluster)) is not None:
        _try_each(
            [partial(lost_nodes.record, cluster, {node.name: node.down_since for node in found if node.down_since})]
        )
    if not cluster.is_local:
        _try_each([partial(namespaces.visit_due, cluster), partial(refusals.release_those_with_room, cluster)])


def _try_each(parts: Iterable[Callable[[], None]]) -> list[BackendError]:
    errors = []
    for part in parts:
        try:
            with isolated():
                part()
        except Throttled:
            raise
        except BackendError as error:
            errors.append(error)
            if isinstance(error, Unreachable):  # each of the others would take as long to fail
                break
    return errors


def _poll_kueue(cluster: Cluster, *, with_setup: bool) -> None:
    if with_setup:
        kueue_admission.follow(cluster)
    kueue_workloads.record(cluster, kueue_of(cluster).list_workloads())


def _poll_reports(cluster: Cluster, namespace: str, controller: str) -> None:
    reports = controllers_of(cluster).list_reports(namespace, controller)
    pod_sync.record_controller_statuses(cluster, namespace, controller, reports)


def _namespaces(cluster: Cluster) -> set[str]:
    """With the default one, so that a queue's own missing permission is not taken for the whole cluster's."""
    return {cluster.default_namespace, *Attempt.objects.on_cluster(cluster).namespaces()}


def _tell_of_trouble(cluster: Cluster) -> None:
    """The next observation of a job's pods takes it back."""
    finding = trouble_of(cluster)
    reason = f"What its pods are doing is unknown. {finding.message}"
    launched = Attempt.objects.on_cluster(cluster).filter(state__in=Attempt.ACTIVE).exclude(launched_at=None)
    untold = Job.objects.filter(pk__in=launched.values("job")).exclude(reason=reason)
    for job in untold.only("state", "reason", "findings", "queue"):
        transitions.explain(job, reason, finding)


def _step_each(attempts: QuerySet[Attempt]) -> None:
    for attempt_id in attempts.values_list("pk", flat=True):
        send_task.step(attempt_id)


def _poll_namespace(cluster: Cluster, namespace: str, *, with_events: bool) -> None:
    backend = backend_for(cluster)
    pods = backend.list_pods(namespace)
    if cluster.trouble:
        record_health(cluster, None, is_up_to_date=False)
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace)
    if not (states := set(attempts.values_list("state", flat=True).order_by().distinct())):
        return
    workers = ExtraWorker.objects.filter(attempt__in=attempts)
    starting_workers = workers.open().filter(index__isnull=False, claim__started_at=None)
    if with_events and (Attempt.State.STARTING in states or starting_workers.exists()):
        with contextlib.suppress(BackendError):  # events only explain
            pod_sync.record_events(cluster, namespace, backend.list_events(namespace))
    pod_sync.record_namespace(cluster, namespace, pods)

    a_while_ago = timezone.now() - WATCHER_HEAD_START
    unfollowed = collector.unread().filter(pod__started_at__lt=a_while_ago).values("log")
    unlaunched = attempts.filter(Attempt.unleased(), launched_at=None, stopping_at=None)
    send_task.launch(list(unlaunched.order_by("pk").values_list("pk", flat=True)))
    _step_each(
        attempts.filter(Q(stopping_at__isnull=False) | Q(pk__in=unfollowed) | Q(pk__in=workers.due().values("attempt")))
    )
    for pod_id in upload_transfer.waiting_pods().filter(attempt__in=attempts).values_list("pk", flat=True):
        send_task.send_upload(pod_id)
    for output_id in outputs.waiting().filter(Output.unleased(), attempt__in=attempts).values_list("pk", flat=True):
        send_task.collect_output(output_id)
    for attempt in ray_sync.askable(attempts).only("ray"):
        if attempt.ray is None or attempt.ray.seen_at <= a_while_ago:
            send_task.ask_ray(attempt.pk)
