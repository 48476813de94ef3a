"""Reading a cluster's Kueue. Jobdeck never writes its objects."""

import threading
from collections.abc import Iterator

from jobs.backends.base import Observation
from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api
from quotas.formats.kueue.objects import API_VERSION
from quotas.formats.kueue.workload import Workload, read_workload

_SETUP = ("cohorts", "clusterqueues", "localqueues", "resourceflavors", "workloadpriorityclasses")
_WORKLOADS = f"/apis/{API_VERSION}/workloads"


class Kueue:
    def __init__(self, api: Api) -> None:
        self._api = api

    def list_setup(self) -> list[watch.Object]:
        return [each for plural in _SETUP for each in self._api.call("GET", f"/apis/{API_VERSION}/{plural}")["items"]]

    def list_workloads(self) -> Observation[Workload]:
        return watch.list_objects(self._api, _WORKLOADS, {}, _read)[0]

    def watch_workloads(self, stop: threading.Event) -> Iterator[Observation[Workload]]:
        return watch.watch_objects(self._api, _WORKLOADS, None, stop, _read)


def _read(workload: watch.Object) -> Workload:
    return read_workload(workload, is_deleted=workload.get(watch.DELETED, False))
