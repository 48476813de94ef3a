"""A backend whose pods do what a test says, so that a case which takes a cluster minutes takes no time."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

import pytest
from django.utils import timezone

from jobs.backends.base import Observation, Refused
from jobs.backends.kubernetes import backend as kubernetes
from jobs.backends.kubernetes.api import Forbidden
from jobs.clusters import connections
from jobs.kinds import pod_reasons
from jobs.kinds.base import Phase, PodStatus
from jobs.sizing.hardware import Node
from quotas.models import Cluster


class ScriptedBackend:
    """Tests name a pod by its label, which means that of the latest launch."""

    def __init__(self):
        self.pods, self.ended_indexes, self.killed = {}, [], []
        self.node_down_since = self.error = self.log_error = None
        self.obeys_stop = True

    def start(self, *labels):
        now = timezone.now()
        for label in labels:
            self.change(label, phase=Phase.RUNNING, ready=True, node="node-1", placed_at=now, started_at=now)

    def end(self, label, exit_code=0, **fields):
        phase = Phase.FAILED if exit_code or "disrupted_at" in fields else Phase.SUCCEEDED
        fields = {"reason": "Error" if exit_code else "Completed"} | fields
        self.change(label, phase=phase, ready=False, exit_code=exit_code, finished_at=timezone.now(), **fields)

    def collect(self, label):
        """An ended pod is removed, and only its Job remembers it."""
        pod = self.pods.pop(self._name(label))
        self.ended_indexes.append(replace(pod, name=f"{pod.name}-index", reason=pod_reasons.COLLECTED, is_deleted=True))

    def change(self, label, **fields):
        name = self._name(label)
        self.pods[name] = replace(self.pods[name], **fields)

    def _name(self, label):
        return [name for name, pod in self.pods.items() if pod.label == label][-1]

    def _answer(self, value):
        if self.error:
            raise self.error
        return value

    # What follows is `Backend`.

    def list_nodes(self):
        size = {"cpu": 64_000, "memory": 2**38, "pods": 100}
        return self._answer([Node({}, size, name="node-1", down_since=self.node_down_since)])

    def list_other_pods(self, namespaces):
        return self._answer([])

    def launch(self, launch):
        for key, group in self._answer(launch.groups).items():
            for index in range(group.count):
                name = f"{launch.name}-{key}-{index}"
                self.pods.setdefault(name, PodStatus(name, launch.name, key, index, Phase.PENDING))
        return []

    def add_worker(self, launch, group, index):
        name = f"{launch.name}-{group}--{index}"
        self.pods.setdefault(name, self._answer(PodStatus(name, launch.name, group, index, Phase.PENDING)))

    def remove_worker(self, launch, group, index):
        self._answer(self.pods).pop(f"{launch.name}-{group}--{index}", None)

    def stop(self, launch, pod_names):
        for name in self._answer(pod_names if self.obeys_stop else []):
            self.end(self.pods[name].label, 143, reason=pod_reasons.TOLD_TO_STOP)

    def kill(self, namespace, pod_names):
        self.killed += self._answer(pod_names)

    def remove(self, launch):
        self.pods = {name: pod for name, pod in self._answer(self.pods).items() if pod.attempt_name != launch.name}

    def list_pods(self, namespace, attempt_name=None):
        pods = [pod for pod in self.pods.values() if attempt_name in (None, pod.attempt_name)]
        return self._answer(Observation(pods, timezone.now(), whole=True))

    def list_ended_indexes(self, namespace, attempt_name=None):
        return self._answer([pod for pod in self.ended_indexes if attempt_name in (None, pod.attempt_name)])

    def list_events(self, namespace, subject=None):
        return self._answer(Observation([], timezone.now(), whole=True))

    @contextlib.asynccontextmanager
    async def open_log(self, source, since, *, follow):
        if self.log_error or source.pod_name not in self.pods:
            raise self.log_error or Refused("The pod is gone.")

        async def pieces():
            yield f"{self.pods[source.pod_name].started_at:%Y-%m-%dT%H:%M:%S.%f}000Z up\n".encode()

        yield pieces()

    def ask_head(self, launch, pod_name, path):
        raise Refused("No Ray runs here.")


@pytest.fixture
def backend(tasks_run_inline, clock, monkeypatch):
    """Of a cluster that forbids every optional call, which are those outside `Backend`."""

    def forbid(*_, **__):
        raise Forbidden("Forbidden.")

    scripted = ScriptedBackend()
    monkeypatch.setattr(kubernetes, "KubernetesBackend", lambda *_: scripted)
    monkeypatch.setattr(connections, "api_of", lambda _: SimpleNamespace(call=forbid))
    Cluster.objects.create(name="scripted", backend="kubernetes")
    return scripted
