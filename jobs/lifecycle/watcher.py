"""Follows one cluster's pods, events, Workloads, logs and Ray heads, so that pages learn of changes at once.

Each watch and each question to Ray is a thread that simply ends when something goes wrong, and the next round starts
it again. Logs are too many for threads: see `logs.followers`.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from django.db import connection

from jobs.backends.base import BackendError, Observation
from jobs.clusters.connections import (
    api_of,
    backend_for,
    clusters_in_use,
    controllers_of,
    controllers_to_watch,
    kueue_of,
    namespaces_to_watch,
)
from jobs.kinds.base import PodStatus
from jobs.lifecycle import kueue_workloads, pod_sync, ray_sync
from jobs.logs import collector
from jobs.logs.followers import Followers
from jobs.models import Attempt
from portal.core.workers import heartbeats, liveness
from quotas.models import Cluster

logger = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
IDLE_SECONDS = 4.0  # between rounds while no job is on a cluster, unless a pod is seen
RETRY_SECONDS = 3.0


class Watch(NamedTuple):
    cluster: Cluster
    address: object  # where its record led when the watch began
    subject: Literal["pods", "events", "reports", "workloads"]
    namespace: str = ""
    controller: str = ""


def _address_of(cluster: Cluster) -> object:
    """It changes with the cluster's kubeconfig, and with what is in that file."""
    with contextlib.suppress(BackendError):
        return None if cluster.is_local else api_of(cluster)
    return None


class Watcher:
    def __init__(self, stop: threading.Event, cluster_name: str | None = None) -> None:
        self._stop = stop
        self._only = {"name": cluster_name} if cluster_name else {}
        self._threads: dict[tuple[object, ...], threading.Thread] = {}
        self._watches: dict[Watch, threading.Event] = {}  # each with what stops it
        self._lock = threading.Lock()
        self._followers = Followers()
        self._rests_until = 0.0

    def run(self) -> None:
        self._followers.start()
        while not self._stop.is_set():
            liveness.show()
            if time.monotonic() > self._rests_until:
                self._guarded(self._round)
            self._stop.wait(ROUND_SECONDS)
        for stop in self._watches.values():
            stop.set()
        self._followers.stop()

    def join_log_readers(self, seconds: float) -> None:
        self._followers.join(seconds)

    def _round(self) -> None:
        self._rests_until = time.monotonic() + IDLE_SECONDS
        if Attempt.objects.filter(cleared_at=None, cluster__isnull=False).exists():
            self._rests_until = 0
        self._followers.renew()
        wanted = set[Watch]()
        for cluster in clusters_in_use().filter(**self._only):
            heartbeats.beat(heartbeats.watcher_of(cluster.name))
            if cluster.trouble:
                continue
            wanted |= set(self._watches_of(cluster))
            self._follow_logs(cluster)
            for attempt_id in ray_sync.askable(Attempt.objects.on_cluster(cluster)).values_list("pk", flat=True):
                self._ensure(self._ask_ray, attempt_id)
        for watch in self._watches.keys() - wanted:
            self._watches.pop(watch).set()
        for watch in wanted:
            self._ensure(self._watch, watch, self._watches.setdefault(watch, threading.Event()))

    def _watches_of(self, cluster: Cluster) -> Iterator[Watch]:
        watch = partial(Watch, cluster, _address_of(cluster))
        for namespace, controller in controllers_to_watch(cluster):
            yield watch("reports", namespace, controller)
        for namespace in namespaces_to_watch(cluster):
            yield from (watch("pods", namespace), watch("events", namespace))
        if cluster.uses_kueue:
            yield watch("workloads")

    def _watch(self, watch: Watch, stop: threading.Event) -> None:
        cluster, namespace = watch.cluster, watch.namespace
        observations: Iterator[Observation[Any]]
        record: Callable[[Observation[Any]], None]
        if watch.subject == "pods":
            observations = backend_for(cluster).watch_pods(namespace, stop)
            record = partial(self._record_pods, cluster, namespace)
        elif watch.subject == "events":
            observations = backend_for(cluster).watch_events(namespace, stop)
            record = partial(pod_sync.record_events, cluster, namespace)
        elif watch.subject == "reports":
            observations = controllers_of(cluster).watch_reports(namespace, watch.controller, stop)
            record = partial(pod_sync.record_controller_statuses, cluster, namespace, watch.controller)
        else:
            observations, record = kueue_of(cluster).watch_workloads(stop), partial(kueue_workloads.record, cluster)
        connection.close()  # back to the pool, while this thread waits
        for observation in observations:
            # The name may have passed to another cluster, all of whose pods would then seem to be gone.
            if stop.is_set() or (
                observation.whole and _address_of(Cluster.objects.get(pk=cluster.pk)) != watch.address
            ):
                return
            record(observation)
            connection.close()

    def _record_pods(self, cluster: Cluster, namespace: str, observation: Observation[PodStatus]) -> None:
        if observation.items:
            self._rests_until = 0
        pod_sync.record_namespace(cluster, namespace, observation)
        self._follow_logs(cluster)

    def _follow_logs(self, cluster: Cluster) -> None:
        if not self._stop.is_set():
            self._followers.follow(collector.unread().filter(log__attempt__cluster=cluster))

    def _ask_ray(self, attempt_id: int) -> None:
        ray_sync.ask(attempt_id)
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
            if not self._stop.is_set():  # while Python exits, nothing can start a thread
                logger.exception("%s%s failed", activity.__name__, arguments)
        finally:
            connection.close()
        return False
