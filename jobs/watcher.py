"""Follows one cluster's pods, events, Workloads, logs and Ray heads, so that pages learn of changes at once.

Every activity is a thread that simply ends when something goes wrong; the next round starts it again.
"""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from jobs.backends.base import BackendError
from jobs.clusters import (
    backend_for,
    clusters_in_use,
    controllers_of,
    controllers_to_watch,
    kueue_of,
    namespaces_to_watch,
)
from jobs.kueue import workloads
from jobs.lifecycle import observations, ray
from jobs.logs import copier
from jobs.logs.leases import Leases
from jobs.models import Attempt
from portal.core import heartbeats, liveness
from quotas.models import Cluster

logger = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
IDLE_SECONDS = 4.0  # between rounds while no job is on a cluster, unless a pod is seen
RETRY_SECONDS = 3.0


class Watcher:
    def __init__(self, stop: threading.Event, cluster_name: str | None = None) -> None:
        self._stop = stop
        self._only = {"name": cluster_name} if cluster_name else {}
        self._threads: dict[tuple[object, ...], threading.Thread] = {}
        self._lock = threading.Lock()
        self._leases = Leases()
        self._rests_until = 0.0

    def run(self) -> None:
        while not self._stop.is_set():
            liveness.show()
            if time.monotonic() > self._rests_until:
                self._guarded(self._round)
            self._stop.wait(ROUND_SECONDS)

    def join_log_readers(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with self._lock:
            readers = [thread for key, thread in self._threads.items() if key[0] == copier.follow]
        for thread in readers:
            thread.join(max(0, deadline - time.monotonic()))

    def _round(self) -> None:
        self._rests_until = time.monotonic() + IDLE_SECONDS
        if Attempt.objects.filter(cleared_at=None, cluster__isnull=False).exists():
            self._rests_until = 0
        self._leases.renew_if_due()
        self._ensure_followers(self._leases.held())
        for cluster in clusters_in_use().filter(**self._only):
            heartbeats.beat(heartbeats.watcher_of(cluster.name))
            if cluster.trouble:
                continue
            for namespace, controller in controllers_to_watch(cluster):
                self._ensure(self._watch_reports, cluster, namespace, controller)
            for namespace in namespaces_to_watch(cluster):
                self._ensure(self._watch_pods, cluster, namespace)
                self._ensure(self._watch_events, cluster, namespace)
            if cluster.uses_kueue:
                self._ensure(self._watch_workloads, cluster)
            self._follow_logs(cluster)
            for attempt_id in ray.askable(Attempt.objects.on_cluster(cluster)).values_list("pk", flat=True):
                self._ensure(self._ask_ray, attempt_id)

    def _watch_pods(self, cluster: Cluster, namespace: str) -> None:
        backend = backend_for(cluster)
        connection.close()
        for sighting in backend.watch_pods(namespace, self._stop):
            if sighting.items:
                self._rests_until = 0
            observations.record_namespace(cluster, namespace, sighting)
            self._follow_logs(cluster)
            connection.close()  # back to the pool, while this thread waits

    def _watch_events(self, cluster: Cluster, namespace: str) -> None:
        backend = backend_for(cluster)
        connection.close()
        for sighting in backend.watch_events(namespace, self._stop):
            observations.record_events(cluster, namespace, sighting.items)
            connection.close()

    def _watch_reports(self, cluster: Cluster, namespace: str, controller: str) -> None:
        controllers = controllers_of(cluster)
        connection.close()
        for sighting in controllers.watch_reports(namespace, controller, self._stop):
            observations.record_reports(cluster, namespace, controller, sighting)
            connection.close()

    def _watch_workloads(self, cluster: Cluster) -> None:
        for sighting in kueue_of(cluster).watch_workloads(self._stop):
            workloads.record(cluster, sighting)
            connection.close()

    def _follow_logs(self, cluster: Cluster) -> None:
        if not self._stop.is_set():
            self._ensure_followers(self._leases.take(copier.unread().filter(log__attempt__cluster=cluster)))

    def _ensure_followers(self, pod_log_ids: list[int]) -> None:
        for pod_log_id in pod_log_ids:
            self._ensure(copier.follow, pod_log_id, self._leases, self._stop)

    def _ask_ray(self, attempt_id: int) -> None:
        ray.ask(attempt_id)
        connection.close()
        self._stop.wait(ROUND_SECONDS)  # so every other round

    def _ensure(self, activity: Callable[..., None], *arguments: object) -> None:
        key = (activity, *arguments)

        def run() -> None:
            if not self._guarded(activity, *arguments):
                self._stop.wait(RETRY_SECONDS)
            with self._lock:
                del self._threads[key]

        with self._lock:
            if key not in self._threads and not self._stop.is_set():
                self._threads[key] = threading.Thread(target=run, name=activity.__name__, daemon=True)
                self._threads[key].start()

    def _guarded(self, activity: Callable[..., None], *arguments: object) -> bool:
        try:
            activity(*arguments)
            return True
        except BackendError as error:  # the poll puts this on the cluster's record
            logger.info("%s%s: %s", activity.__name__, arguments, error)
        except Exception:
            logger.exception("%s%s failed", activity.__name__, arguments)
        finally:
            connection.close()
        return False
