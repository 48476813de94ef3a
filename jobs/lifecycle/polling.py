"""The poll. By itself it keeps every state right and every log stored; the watcher only makes that fast."""

import contextlib
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs import inventory
from jobs.backends.base import BackendError, Unreachable
from jobs.clusters import backend_for, controllers_of, controllers_to_watch, kueue_of, note_trouble, trouble_of
from jobs.kueue import setup, workloads
from jobs.lifecycle import delivery, observations, ray, transitions, wake
from jobs.logs import copier
from jobs.models import Attempt, Job
from quotas.models import Cluster

LEASE = timedelta(seconds=60)
MEASURE_EVERY = timedelta(seconds=10)
WATCHER_HEAD_START = timedelta(seconds=5)  # Ray answers and logs fresher than this are left to the watcher


def poll_cluster(cluster: Cluster) -> None:
    if not cluster.take_lease(LEASE):  # so that polls of a slow cluster do not pile up and occupy every worker
        return
    try:
        errors, namespaces = list[BackendError](), _namespaces(cluster)
        for namespace in namespaces:
            try:
                _poll_namespace(cluster, namespace)
            except BackendError as error:
                errors.append(error)
                if isinstance(error, Unreachable):  # each of the others would take as long to fail
                    break
        if errors and (len(errors) == len(namespaces) or isinstance(errors[-1], Unreachable)):
            note_trouble(cluster, errors[-1], stops_all=True)
            _step_each(Attempt.objects.on_cluster(cluster).filter(launched_at=None))
            _tell_of_trouble(cluster)
            return
        is_measure_due = cluster.measured_at is None or timezone.now() - cluster.measured_at > MEASURE_EVERY
        try:
            if cluster.uses_kueue:
                if is_measure_due:
                    setup.follow(cluster)
                workloads.record(cluster, kueue_of(cluster).list_workloads())
            for namespace, controller in controllers_to_watch(cluster):
                reports = controllers_of(cluster).list_reports(namespace, controller)
                observations.record_reports(cluster, namespace, controller, reports)
        except BackendError as error:
            errors.append(error)
        note_trouble(cluster, next(iter(errors), None))
        if not errors and is_measure_due:
            inventory.measure(cluster)
    finally:
        cluster.drop_lease()


def _namespaces(cluster: Cluster) -> set[str]:
    """With the default one, so that a queue's own missing permission is not taken for the whole cluster's."""
    return {cluster.default_namespace, *Attempt.objects.on_cluster(cluster).values_list("namespace", flat=True)}


def _tell_of_trouble(cluster: Cluster) -> None:
    """The next sighting of a job's pods takes it back."""
    finding = trouble_of(cluster)
    reason = f"What its pods are doing is unknown. {finding.message}"
    launched = Attempt.objects.on_cluster(cluster).filter(state__in=Attempt.ACTIVE).exclude(launched_at=None)
    untold = Job.objects.filter(pk__in=launched.values("job")).exclude(reason=reason)
    for job in untold.only("state", "reason", "findings", "queue"):
        transitions.explain(job, reason, finding)


def _step_each(attempts: QuerySet[Attempt]) -> None:
    for attempt_id in attempts.values_list("pk", flat=True):
        wake.step(attempt_id)


def _poll_namespace(cluster: Cluster, namespace: str) -> None:
    backend = backend_for(cluster)
    pods = backend.list_pods(namespace)
    if cluster.trouble:
        note_trouble(cluster, None)
    attempts = Attempt.objects.on_cluster(cluster).filter(namespace=namespace)
    if not (states := set(attempts.values_list("state", flat=True).order_by().distinct())):
        return
    if Attempt.State.STARTING in states:
        with contextlib.suppress(BackendError):  # events only explain
            observations.record_events(cluster, namespace, backend.list_events(namespace).items)
    observations.record_namespace(cluster, namespace, pods)

    a_while_ago = timezone.now() - WATCHER_HEAD_START
    unfollowed = copier.unread().filter(pod__started_at__lt=a_while_ago).values("log")
    unlaunched = attempts.filter(Attempt.unleased(), launched_at=None, stopping_at=None)
    wake.launch(list(unlaunched.order_by("pk").values_list("pk", flat=True)))
    _step_each(attempts.filter(Q(stopping_at__isnull=False) | Q(pk__in=unfollowed)))
    for pod_id in delivery.waiting_pods().filter(attempt__in=attempts).values_list("pk", flat=True):
        wake.send_upload(pod_id)
    for attempt_id in ray.askable(attempts).exclude(ray_seen_at__gt=a_while_ago).values_list("pk", flat=True):
        wake.ask_ray(attempt_id)
