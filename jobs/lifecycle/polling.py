"""The poll. By itself it keeps every state right and every log stored; the watcher only makes that fast."""

import contextlib
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from jobs import inventory
from jobs.backends.base import BackendError
from jobs.clusters import backend_for, kueue_of
from jobs.kueue import setup, workloads
from jobs.lifecycle import delivery, observations, ray, wake
from jobs.logs import copier
from jobs.models import Attempt
from quotas.models import Cluster

LEASE = timedelta(seconds=60)
MEASURE_EVERY = timedelta(seconds=10)
WATCHER_HEAD_START = timedelta(seconds=5)  # Ray answers and logs fresher than this are left to the watcher


def poll_cluster(cluster: Cluster) -> None:
    if not cluster.take_lease(LEASE):  # so that polls of a slow cluster do not pile up and occupy every worker
        return
    try:
        errors = []
        for namespace in _namespaces(cluster):
            try:
                _poll_namespace(cluster, namespace)
            except BackendError as error:
                errors.append(str(error))
        is_measure_due = cluster.measured_at is None or timezone.now() - cluster.measured_at > MEASURE_EVERY
        try:
            if cluster.uses_kueue:
                if is_measure_due:
                    setup.follow(cluster)
                workloads.record(cluster, kueue_of(cluster).list_workloads())
        except BackendError as error:
            errors.append(str(error))
        health = {"error": errors[0]} if errors else {"error": "", "seen_at": timezone.now()}
        Cluster.objects.filter(pk=cluster.pk).update(**health)
        if not errors and is_measure_due:
            inventory.measure(cluster)
    finally:
        cluster.drop_lease()


def _namespaces(cluster: Cluster) -> set[str]:
    return set(Attempt.objects.on_cluster(cluster).values_list("namespace", flat=True)) or {cluster.default_namespace}


def _poll_namespace(cluster: Cluster, namespace: str) -> None:
    backend = backend_for(cluster)
    pods = backend.list_pods(namespace)
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace)
    if attempts.filter(state=Attempt.State.STARTING).exists():
        with contextlib.suppress(BackendError):  # events only explain
            observations.record_events(cluster, namespace, backend.list_events(namespace).items)
    observations.record_namespace(cluster, namespace, pods)

    a_while_ago = timezone.now() - WATCHER_HEAD_START
    unfollowed = copier.unread().filter(pod__started_at__lt=a_while_ago).values("log")
    due = Q(launched_at=None) | Q(stopping_at__isnull=False) | Q(pk__in=unfollowed)
    for attempt_id in attempts.filter(due).values_list("pk", flat=True):
        wake.step(attempt_id)
    for pod_id in delivery.waiting_pods().filter(attempt__in=attempts).values_list("pk", flat=True):
        wake.send_upload(pod_id)
    for attempt_id in ray.askable(attempts).exclude(ray_seen_at__gt=a_while_ago).values_list("pk", flat=True):
        wake.ask_ray(attempt_id)
