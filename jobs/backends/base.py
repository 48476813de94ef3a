"""The narrow interface between Jobdeck and whatever runs its pods. Every call can be repeated safely."""

import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar

from jobs.backends.outputs import OutputFolder
from jobs.backends.streams import Stream
from jobs.kinds.base import LaunchSpec, PodStatus
from jobs.kinds.object_metadata import Manifest
from jobs.sizing.hardware import Node
from jobs.spec.manifests.base import Progress
from quotas.engine.resources import Resources

Item = TypeVar("Item")
Readings = dict[tuple[str, str], dict[str, float]]  # what pods use, by their namespace and name, and by resource


class BackendError(Exception):
    pass


class Unavailable(BackendError):
    """It may work later. This never fails a job."""

    had_no_effect = False  # the cluster surely did nothing


class Unreachable(Unavailable):
    """No answer came."""


class Denied(Unavailable):
    """The portal's credentials have expired, or lack a permission."""

    had_no_effect = True


class Throttled(Unavailable):
    """The API server asked the portal to slow down."""

    had_no_effect = True


class Silent(Unreachable):
    """Nothing arrived before the read deadline."""


class Refused(BackendError):
    """The request itself is wrong; repeating it will not help."""


class NoNamespace(Refused):
    pass


@dataclass(frozen=True)
class ClusterEvent:
    uid: str
    subject: str  # the name of the object it is about
    reason: str
    message: str
    is_warning: bool
    count: int
    at: datetime


@dataclass(frozen=True)
class OtherPod:
    """One that Jobdeck did not create, and that has not ended."""

    namespace: str
    owner: str  # what made it, or itself
    node: str
    demand: Resources


@dataclass(frozen=True)
class ControllerStatus:
    """Of an attempt whose controller says how it ends."""

    attempt_name: str
    progress: Progress
    is_deleted: bool


@dataclass(frozen=True)
class LogSource:
    namespace: str
    attempt_name: str
    pod_name: str
    container: str  # blank: the main one


@dataclass(frozen=True)
class Observation(Generic[Item]):
    """Items as they were at `at`. When it is `whole`, whatever is not among them did not exist then."""

    items: Sequence[Item]
    at: datetime
    whole: bool = False


class Backend(Protocol):
    def list_nodes(self) -> list[Node]: ...

    def list_other_pods(self, namespaces: Collection[str]) -> list[OtherPod]:
        """Those of the whole cluster or, without the right to that, of these namespaces."""

    def launch(self, launch: LaunchSpec) -> list[Manifest]:
        """The Kubernetes objects that it has sent."""

    def add_worker(self, launch: LaunchSpec, group: str, index: int) -> None:
        """To a Ray job that autoscales."""

    def remove_worker(self, launch: LaunchSpec, group: str, index: int) -> None: ...

    def send_upload(self, launch: LaunchSpec, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        """Give the attempt's archive to a pod that is waiting for it."""

    def send_inputs(self, launch: LaunchSpec, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        """The same for a .tar of its inputs. It is `Refused` if the pod got all of it and could not unpack it."""

    def stop(self, launch: LaunchSpec, pod_names: Sequence[str]) -> bool:
        """Ask these pods to end, and keep their logs and outputs readable. True if one had not been asked before."""

    def open_outputs(
        self, launch: LaunchSpec, pod_name: str, keep_alive: Callable[[], object], *, is_idle: bool
    ) -> AbstractContextManager[OutputFolder | None]:
        """None if the pod has ended without waiting. Raises Refused when it is gone, or has waited in vain.

        `keep_alive` is called every few seconds for as long as the pod is being read. Unless the pod `is_idle`,
        its main container has to have ended.
        """

    def kill(self, namespace: str, pod_names: Sequence[str]) -> None:
        """With no time to save their work, as soon as their node can be reached."""

    def remove(self, launch: LaunchSpec) -> None: ...

    def list_pods(self, namespace: str, attempt_name: str | None = None) -> Observation[PodStatus]: ...

    def list_ended_indexes(self, namespace: str, attempt_name: str | None = None) -> list[PodStatus]:
        """The pods that have ended, as their Jobs remember them. Their names are not the real ones."""

    def list_events(self, namespace: str, subject: str | None = None) -> Observation[ClusterEvent]: ...

    def watch_pods(self, namespace: str, stop: threading.Event) -> Iterator[Observation[PodStatus]]:
        """A whole observation, then changes."""

    def watch_events(self, namespace: str, stop: threading.Event) -> Iterator[Observation[ClusterEvent]]: ...

    def open_log(
        self, source: LogSource, since: datetime | None, *, follow: bool
    ) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Lines as `TIMESTAMP text`, from `since` or earlier, cut anywhere. Raises Refused when there is no log.

        Once it is open, a log that is followed has no read deadline. The caller decides when to give up.
        """

    def measure_pods(self, namespaces: Collection[str], nodes: Collection[str]) -> Readings:
        """Ours, which are in these namespaces and on these nodes. Those that have just started may be missing."""

    def ask_head(self, launch: LaunchSpec, pod_name: str, path: str) -> Any:
        """GET a path of the head's HTTP API, as JSON."""

    async def open_exec(
        self, launch: LaunchSpec, pod_name: str, container: str, command: list[str], *, tty: bool
    ) -> Stream:
        """Start a command in a running pod. Unlike the other calls, repeating this one runs it again."""

    async def open_port(self, launch: LaunchSpec, pod_name: str, port: int) -> Stream: ...

    def remove_home(self, namespace: str, claim: str) -> None:
        """A workspace's volume, which outlasts its attempts."""
