"""Runs jobs as processes of the portal's own machine. They end when the portal does."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from jobs.backends.base import ClusterEvent, LogSource, Observation, OtherPod, Readings, Refused, Unavailable
from jobs.backends.local.outputs import LocalFolder
from jobs.backends.local.pod import INPUT_FOLDER, LOG_FILE, LOOPBACK, NODE, OUTPUT_FOLDER, WORK_FOLDER, LocalPod
from jobs.backends.local.streams import TcpStream
from jobs.backends.outputs import OutputFolder
from jobs.backends.streams import Stream
from jobs.kinds import KINDS, checkpoint_copy, workspace
from jobs.kinds.base import LaunchSpec, Phase, PodLayout, PodStatus, Program
from jobs.kinds.object_metadata import Manifest
from jobs.kinds.pod_volumes import checkpoint_path
from jobs.sizing.hardware import Node
from jobs.spec import profile_limits
from jobs.spec.model import Group
from quotas.engine import resources

MOST_PODS = 64
PORTS = range(20_000, 30_000)
TAIL_SECONDS = 0.01
IDLE_TAIL_SECONDS = 0.05

_WITHOUT_PROXY = build_opener(ProxyHandler({}))


@dataclass
class _Started:
    layout: PodLayout
    ports: dict[int, int]  # what stands in for those that Jobdeck's own programs have in a real pod
    secret_values: Mapping[str, str] = field(repr=False)  # as in its Secret, where later workers find them too
    pods: dict[str, LocalPod] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=itertools.count)  # for the pods' temporary folders


class LocalBackend:
    def __init__(self, root: Path) -> None:
        self._root = root / "runs"
        self._volumes_dir, self._homes_dir = root / "volumes", root / "homes"
        self._runs: dict[str, _Started] = {}
        self._changed = threading.Condition()
        self._version = 0
        self._ports = _free_ports()

    def list_nodes(self) -> list[Node]:
        size = {resources.CPU: (os.cpu_count() or 1) * 1000, resources.MEMORY: psutil.virtual_memory().total}
        return [Node({}, size | {resources.GPU: 0, resources.PODS: MOST_PODS}, name=NODE)]

    def list_other_pods(self, namespaces: Collection[str]) -> list[OtherPod]:
        return []

    def launch(self, launch: LaunchSpec) -> list[Manifest]:
        self._launch(launch)
        return []

    def _launch(self, launch: LaunchSpec) -> None:
        kind, run_dir = KINDS[launch.spec.kind], self._root / launch.name
        with self._changed:
            if launch.name in self._runs:
                return
            layout = PodLayout(LOOPBACK, str(run_dir), next(self._ports), next(self._ports), shared_host=True)
            ports = {PodLayout.api_port: layout.api_port} if launch.spec.kind == "ray" else {}
            ports |= {workspace.JUPYTER_PORT: next(self._ports)} if launch.spec.home else {}
            self._runs[launch.name] = _Started(layout, ports, launch.secret_values)
            try:
                run_dir.mkdir(parents=True, exist_ok=True)
                for name, text in kind.helper_files().items():
                    (run_dir / name).write_text(text, "utf-8")
                for key, group in launch.groups.items():
                    for index in range(group.count):
                        self._start_pod(launch, key, index)
            except OSError as error:
                raise Refused(f"Its processes could not be started: {error}") from None
            finally:
                self._announce()

    def add_worker(self, launch: LaunchSpec, group: str, index: int) -> None:
        with self._changed:
            try:
                if launch.name in self._runs and not self._worker(launch, group, index):
                    self._start_pod(launch, group, index)
            except OSError as error:
                raise Refused(f"Its processes could not be started: {error}") from None
            self._announce()

    def remove_worker(self, launch: LaunchSpec, group: str, index: int) -> None:
        for pod in self._worker(launch, group, index):
            _end([pod])
            with self._changed:
                self._runs[launch.name].pods.pop(pod.status.name, None)

    def _worker(self, launch: LaunchSpec, group: str, index: int) -> list[LocalPod]:
        return [pod for pod in self._pods(launch.name) if (pod.status.group, pod.status.index) == (group, index)]

    def _start_pod(self, launch: LaunchSpec, key: str, index: int) -> None:
        started, run_dir, group = self._runs[launch.name], self._root / launch.name, launch.groups[key]
        launch = replace(launch, secret_values=started.secret_values)
        layout = replace(started.layout, worker_port=next(self._ports))
        program = KINDS[launch.spec.kind].program(launch.spec, group, layout)
        variables = self._volume_variables(launch) | self._home_variables(launch, group)
        program = self._with_checkpoint(launch, key, program)
        temp_dir = _temp_dir(run_dir) / str(next(started.numbers))
        pod = LocalPod(
            launch, key, index, run_dir, replace(program, env=program.env | variables), temp_dir, self._announce
        )
        if not pod.awaited:
            pod.start()
        started.pods[pod.status.name] = pod

    def send_upload(self, launch: LaunchSpec, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        for pod in self._pods(launch.name):
            if pod.status.name == pod_name:
                pod.unpack_and_start(WORK_FOLDER, parts)

    def send_inputs(self, launch: LaunchSpec, pod_name: str, parts: Iterable[bytes], size: int) -> None:
        for pod in self._pods(launch.name):
            if pod.status.name == pod_name:
                pod.unpack_and_start(INPUT_FOLDER, parts)

    def stop(self, launch: LaunchSpec, pod_names: Sequence[str]) -> bool:
        pods = [pod for pod in self._pods(launch.name) if pod.status.name in pod_names]
        is_news = not all(pod.is_stopped for pod in pods)
        for pod in pods:
            pod.stop()
        return is_news

    @contextlib.contextmanager
    def open_outputs(
        self, launch: LaunchSpec, pod_name: str, keep_alive: Callable[[], object], *, is_idle: bool
    ) -> Iterator[OutputFolder | None]:
        try:
            yield LocalFolder(self._root / launch.name / pod_name / OUTPUT_FOLDER)
        except OSError as error:
            raise Refused(f"They could not be read: {error.strerror}.") from None

    def kill(self, namespace: str, pod_names: Sequence[str]) -> None:
        """Its one machine is never lost, and `remove` ends whatever still runs."""

    def remove(self, launch: LaunchSpec) -> None:
        _end(self._pods(launch.name))
        with self._changed:
            self._runs.pop(launch.name, None)
        run_dir = self._root / launch.name
        if (run_dir / "tmp").is_symlink():
            shutil.rmtree((run_dir / "tmp").readlink(), ignore_errors=True)
        shutil.rmtree(run_dir, ignore_errors=True)
        if not launch.spec.resume and (folder := self._checkpoint_folder(launch)):
            with contextlib.suppress(OSError):  # most jobs leave theirs empty
                folder.rmdir()

    def shut_down(self) -> None:
        """Forget the attempts first, so that they count as lost with the portal and not as failures of their own."""
        with self._changed:
            pods = self._pods(None)
            self._runs.clear()
        _end(pods)

    def list_pods(self, namespace: str, attempt_name: str | None = None) -> Observation[PodStatus]:
        at = datetime.now(UTC)
        return Observation(
            [pod.status for pod in self._pods(attempt_name) if pod.launch.namespace == namespace], at, whole=True
        )

    def list_ended_indexes(self, namespace: str, attempt_name: str | None = None) -> list[PodStatus]:
        return []

    def list_events(self, namespace: str, subject: str | None = None) -> Observation[ClusterEvent]:
        return Observation([], datetime.now(UTC), whole=True)

    def watch_pods(self, namespace: str, stop: threading.Event) -> Iterator[Observation[PodStatus]]:
        seen = -1
        while not stop.is_set():
            with self._changed:
                if seen == self._version:
                    self._changed.wait(1)
                    continue
                seen = self._version
            yield self.list_pods(namespace)

    def watch_events(self, namespace: str, stop: threading.Event) -> Iterator[Observation[ClusterEvent]]:
        yield self.list_events(namespace)
        stop.wait()

    @contextlib.asynccontextmanager
    async def open_log(
        self, source: LogSource, since: datetime | None, *, follow: bool
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        pods = await asyncio.to_thread(self._pods, source.attempt_name)  # a launch holds the lock for a while
        pod = next((pod for pod in pods if pod.status.name == source.pod_name), None)
        try:
            log = (self._root / source.attempt_name / source.pod_name / LOG_FILE).open("rb")
        except OSError as error:
            raise Refused(str(error)) from None
        with log:
            async with contextlib.aclosing(_tail(log, pod if follow else None)) as pieces:
                yield pieces

    def measure_pods(self, namespaces: Collection[str], nodes: Collection[str]) -> Readings:
        running = (pod for pod in self._pods(None) if pod.status.phase == Phase.RUNNING)
        return {(pod.launch.namespace, pod.status.name): pod.measure() for pod in running}

    def ask_head(self, launch: LaunchSpec, pod_name: str, path: str) -> Any:
        try:
            layout = self._runs[launch.name].layout
            url = f"http://{layout.head_host}:{layout.api_port}{path}"
            request = Request(url, headers={"Authorization": f"Bearer {launch.token}"})
            with _WITHOUT_PROXY.open(request, timeout=5) as answer:
                return json.load(answer)
        except (KeyError, OSError, HTTPException, ValueError) as error:
            raise Unavailable(f"Ray does not answer: {error}") from None

    async def open_exec(
        self, launch: LaunchSpec, pod_name: str, container: str, command: list[str], *, tty: bool
    ) -> Stream:
        try:
            return await asyncio.to_thread(self._running(launch, pod_name).open_exec, command, tty=tty)
        except (OSError, ValueError) as error:
            raise Refused(f"The command could not be started: {error}") from None

    async def open_port(self, launch: LaunchSpec, pod_name: str, port: int) -> Stream:
        pod = self._running(launch, pod_name)
        real_port = self._runs[launch.name].ports.get(port, port)
        if address := await asyncio.to_thread(pod.address_of, real_port):
            with contextlib.suppress(OSError):
                return TcpStream(*await asyncio.open_connection(address, real_port))
        raise Refused(f"Nothing listens on port {port}.")

    def remove_home(self, namespace: str, claim: str) -> None:
        shutil.rmtree(self._homes_dir / claim, ignore_errors=True)

    def _running(self, launch: LaunchSpec, pod_name: str) -> LocalPod:
        for pod in self._pods(launch.name):
            if pod.status.name == pod_name and pod.status.phase == Phase.RUNNING:
                return pod
        raise Refused("The pod is not running.")

    def _home_variables(self, launch: LaunchSpec, group: Group) -> dict[str, str]:
        if not (launch.spec.home and workspace.has_home(launch.spec, group)):
            return {}
        (home := self._homes_dir / launch.spec.home.claim).mkdir(parents=True, exist_ok=True)
        port = self._runs[launch.name].ports[workspace.JUPYTER_PORT]
        return {workspace.HOME_VARIABLE: str(home), workspace.JUPYTER_PORT_VARIABLE: str(port)}

    def _volume_variables(self, launch: LaunchSpec) -> dict[str, str]:
        """A process cannot be given mounts, so each volume is a folder that a variable points at."""
        lasting = self._volumes_dir / launch.spec.queue
        folders = {}
        for mount in launch.spec.mounts:
            parent = self._root / launch.name / "scratch" if launch.profile.volumes[mount.name].scratch else lasting
            folders[profile_limits.volume_variable(mount.name)] = parent / mount.name
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        return {variable: str(folder) for variable, folder in folders.items()}

    def _checkpoint_folder(self, launch: LaunchSpec) -> Path | None:
        name = profile_limits.checkpoint_volume(launch.spec, launch.profile)
        return self._volumes_dir / launch.spec.queue / name / checkpoint_path(launch.job_id) if name else None

    def _with_checkpoint(self, launch: LaunchSpec, group_key: str, program: Program) -> Program:
        if not (folder := self._checkpoint_folder(launch)):
            return program
        program = replace(program, env=program.env | {profile_limits.CHECKPOINT_VARIABLE: str(folder)})
        (folder.parent if launch.spec.resume else folder).mkdir(parents=True, exist_ok=True)
        if not (resume := launch.spec.resume):
            return program
        # It may be under another name: that of a colleague's personal queue.
        source = next(self._volumes_dir.glob(f"*/{resume.volume}/{checkpoint_path(resume.job)}"), "")
        copy = checkpoint_copy.command(launch, group_key, str(source), str(folder))
        return replace(program, command=[*copy, *program.command])

    def _pods(self, attempt_name: str | None) -> list[LocalPod]:
        with self._changed:
            runs = [started for name, started in self._runs.items() if attempt_name in (None, name)]
            return [pod for started in runs for pod in started.pods.values()]

    def _announce(self) -> None:
        with self._changed:
            self._version += 1
            self._changed.notify_all()


async def _tail(log: BinaryIO, followed: LocalPod | None) -> AsyncGenerator[bytes, None]:
    last_output = time.monotonic()
    while True:
        more_may_come = followed is not None and not followed.status.has_ended
        if data := log.read(2**20):
            yield data
            last_output = time.monotonic()
        elif not more_may_come:
            return
        else:
            await asyncio.sleep(TAIL_SECONDS if time.monotonic() - last_output < 5 else IDLE_TAIL_SECONDS)


def _end(pods: list[LocalPod]) -> None:
    for pod in pods:
        pod.abandon()
    for pod in pods:
        pod.wait()


def _free_ports() -> Iterator[int]:
    """From below the range that the system hands out, since seconds pass before Ray binds them."""
    ports = list(PORTS)
    random.shuffle(ports)  # another portal on this machine goes through them too
    for port in itertools.cycle(ports):
        try:
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            continue
        yield port


def _temp_dir(run_dir: Path) -> Path:
    """A short path, because Ray keeps sockets there. The link lets a later portal find and remove it."""
    link = run_dir / "tmp"
    if not link.is_symlink():
        link.symlink_to(tempfile.mkdtemp(prefix="jd", dir="/tmp"))
    return link.readlink()
