"""One process tree that plays the part of a pod."""

import contextlib
import os
import site
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil

from jobs.backends.base import Refused
from jobs.backends.local.outputs import LocalFolder
from jobs.backends.local.streams import ProcessStream
from jobs.backends.local.supervisor import ENTERED_FILE, ORPHAN_GRACE_SECONDS, POD_VARIABLE, entered_processes
from jobs.kinds import output_sidecar, pod_volumes
from jobs.kinds.base import PROCESSES_VARIABLE, LaunchSpec, Outputs, Phase, PodStatus, Program
from jobs.kinds.pod_reasons import AWAITING_UPLOAD, TOLD_TO_STOP, UNPACK_FAILED
from portal.text.terminal import clean_message
from quotas.engine.resources import CPU, MEMORY

SUPERVISOR = Path(__file__).with_name("supervisor.py")
NODE = "this machine"
LOOPBACK = "127.0.0.1"
LOG_FILE, WORK_FOLDER, INPUT_FOLDER, OUTPUT_FOLDER = "output.log", "work", "inputs", "outputs"
# All that a job inherits. The portal's own environment holds its secrets.
_INHERITED = ("LANG", "LC_ALL", "TZ")


class LocalPod:
    def __init__(
        self,
        launch: LaunchSpec,
        group: str,
        index: int,
        run_dir: Path,
        program: Program,
        temp_dir: Path,
        on_change: Callable[[], None],
    ) -> None:
        name = f"{launch.name}-{group}-{index}"
        self.launch = launch
        self.dir = run_dir / name
        self.status = PodStatus(name, launch.name, group, index, Phase.PENDING, reason=AWAITING_UPLOAD, node=NODE)
        self._program, self._temp_dir, self._on_change = program, temp_dir, on_change
        self.is_stopped = False
        self.awaited = {*[WORK_FOLDER] * bool(launch.spec.code.upload), *[INPUT_FOLDER] * launch.has_inputs}
        self._starting = threading.Lock()

    def unpack_and_start(self, folder: str, parts: Iterable[bytes]) -> None:
        """It starts once it has all that it awaits."""
        with self._starting:
            if self.status.phase != Phase.PENDING or self.is_stopped:
                return
            try:
                self.dir.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=self.dir) as archive:  # so a transfer that breaks off leaves nothing
                    archive.writelines(parts)
                    archive.seek(0)
                    with tarfile.open(fileobj=archive) as tar:
                        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none
                        tar.extractall(self.dir / folder)
                (self.dir / INPUT_FOLDER / pod_volumes.LAST_INPUT).unlink(missing_ok=True)
                self.awaited.discard(folder)
                if not self.awaited:
                    self.start()
            except (OSError, tarfile.TarError) as error:
                message = str(error).replace(f"{self.dir}/", "")
                if folder == INPUT_FOLDER:
                    raise Refused(message) from None
                self.status = replace(self.status, phase=Phase.FAILED, reason=UNPACK_FAILED, message=message)
        self._on_change()

    def start(self) -> None:
        program, temp_dir = self._program, self._temp_dir
        work, home = self.dir / WORK_FOLDER, self.dir / "home"
        for folder in (work, home, temp_dir, self.dir / INPUT_FOLDER, self.dir / OUTPUT_FOLDER):
            folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.launch.spec.files.items():
            (work / name).write_text(text, "utf-8")
            (work / name).chmod(0o755)
        # Without this file in its home, a Ray head asks the clouds' metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")

        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        env |= {"HOME": str(home), "TMPDIR": str(temp_dir)}
        if site.ENABLE_USER_SITE:  # after `pip install --user`, packages would be lost with the home folder
            env["PYTHONUSERBASE"] = site.getuserbase()
        if program.token_variable:
            program = replace(program, env=program.env | {program.token_variable: self.launch.token, "HOME": str(home)})
        env |= self.launch.environment(self.status.group) | program.env
        env |= {name: self.launch.secret_values[name] for name in self.launch.stored_variables(program)}
        env |= {"JOBDECK_INDEX": str(self.status.index), "JOBDECK_TERMINATION_LOG": str(self.dir / "last-words")}
        if self.launch.spec.takes_inputs:
            env[pod_volumes.INPUT_VARIABLE] = str(self.dir / INPUT_FOLDER)
        self._env = env | {POD_VARIABLE: str(self.dir), output_sidecar.OUTPUT_VARIABLE: str(self.dir / OUTPUT_FOLDER)}
        self._folder = self.launch.spec.code.image_dir or work

        with (self.dir / LOG_FILE).open("ab") as log:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-EP",
                    SUPERVISOR,
                    str(self.launch.spec.grace_period_s),
                    "first" if program.relays_stop else "all",
                    *self.launch.command(program),
                ],
                stdin=subprocess.PIPE,
                stdout=log,
                cwd=self._folder,
                env=self._env,
                start_new_session=True,  # Ctrl-C is for the portal, which then stops its jobs in good order
            )
        self._measured = time.monotonic(), 0.0
        self.status = replace(
            self.status, phase=Phase.RUNNING, reason="", ready=not program.ready_port, started_at=datetime.now(UTC)
        )
        self._waiter = threading.Thread(target=self._attend, args=(program.ready_port, self._on_change), daemon=True)
        self._waiter.start()

    def open_exec(self, command: list[str], *, tty: bool) -> ProcessStream:
        (self.dir / ENTERED_FILE).touch()
        own = " ".join(str(process.pid) for process in self.processes())
        return ProcessStream(command, self._folder, self._env | {PROCESSES_VARIABLE: own}, tty=tty)

    def processes(self) -> set[psutil.Process]:
        """With those that were started from a terminal."""
        found = set[psutil.Process]()
        with contextlib.suppress(psutil.Error):
            found.update(psutil.Process(self._process.pid).children(recursive=True))
        return found | {each for each in entered_processes(self.dir) if each.pid != self._process.pid}

    def address_of(self, port: int) -> str | None:
        """Where one of its own processes listens. All local jobs share one machine's ports."""
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                for each in process.net_connections("tcp"):
                    if each.status == psutil.CONN_LISTEN and each.laddr.port == port:
                        return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(each.laddr.ip, each.laddr.ip)
        return None

    def measure(self) -> dict[str, float]:
        """Its CPU is the mean since the last measurement."""
        busy_s, memory, now = 0.0, 0, time.monotonic()
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                busy_s += sum(process.cpu_times()[:4])  # with that of its children which have ended
                memory += process.memory_info().rss
        (since, before), self._measured = self._measured, (now, busy_s)
        return {CPU: 1000 * max(0, busy_s - before) / max(1, now - since), MEMORY: memory}

    def stop(self) -> None:
        with self._starting:
            self.is_stopped = True
        if self.status.started_at and self._process.stdin:
            with contextlib.suppress(OSError, ValueError):  # it has ended, or was abandoned
                os.write(self._process.stdin.fileno(), b"\n")

    def abandon(self) -> None:
        """Stop it as the portal's death would, which cuts its grace period short."""
        self.stop()
        if self.status.started_at and self._process.stdin:
            self._process.stdin.close()

    def wait(self) -> None:
        if self.status.started_at:
            self._waiter.join(ORPHAN_GRACE_SECONDS + 5)

    def _attend(self, ready_port: int | None, on_change: Callable[[], None]) -> None:
        while not self.status.ready and self._process.poll() is None:
            try:
                socket.create_connection((LOOPBACK, ready_port), timeout=1).close()
            except OSError:
                time.sleep(0.25)
            else:
                self.status = replace(self.status, ready=True)
                on_change()
        exit_code = self._process.wait()
        last_words = self.dir / "last-words"
        has_outputs = output_sidecar.is_wanted(self.launch) and LocalFolder(self.dir / OUTPUT_FOLDER).has_any()
        self.status = replace(
            self.status,
            outputs=Outputs.PRESENT if has_outputs else Outputs.NONE,
            phase=Phase.FAILED if exit_code else Phase.SUCCEEDED,
            ready=False,
            reason=TOLD_TO_STOP if self.is_stopped else "Error" if exit_code else "Completed",
            message=clean_message(last_words.read_text(errors="replace")) if last_words.exists() else "",
            exit_code=exit_code,
            finished_at=datetime.now(UTC),
        )
        on_change()
