"""Runs inside each Ray pod, on the image's own Python, so it keeps to the standard library of Python 3.8.

    ray_launcher.py head API_PORT COMMAND RUNTIME_ENV RAY_OPTION...
    ray_launcher.py attend ENTRYPOINT RAY_OPTION...    (a head whose job another program submits)
    ray_launcher.py worker HEAD_ADDRESS RAY_OPTION...
    ray_launcher.py driver PID_FILE COMMAND

Only the job's own output is printed, and marked lines for the portal. Ray's banner is shown if starting fails.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

SUBMISSION_ID = "jobdeck"
API_PATIENCE_SECONDS = 300  # once the job runs
RAY_DIR = Path(tempfile.gettempdir(), "ray")
DRIVER_PID_FILE = RAY_DIR / "driver.pid"

# The portal takes lines with these marks out of the job's output: see jobs/logs/control_lines.py.
FILE_MARK, KEPT_MARK = "[jobdeck:file] ", "[jobdeck:kept] "
KEEP_VARIABLE, START_TIMEOUT_VARIABLE = "JOBDECK_KEEP_FAILED_S", "JOBDECK_START_TIMEOUT_S"
AUTOSCALES_VARIABLE = "JOBDECK_AUTOSCALES"
# With this variable at 0, Ray keeps to loopback and never works out its address by way of a public DNS server's.
CLUSTER_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# How a pod's last words begin: see jobs/diagnosis/ray_failures.py.
NOT_STARTED, TOO_SLOW, STOPPED = "Ray could not start: ", "Ray was still waiting for ", "Ray stopped: "
# The most telling first. Of Ray's daemons only the complaints are of use.
SAVED_LOGS = ("worker-*.err", "worker-*.out", "raylet.err", "gcs_server.err", "runtime_env_setup-*.log", "jobdeck_*")
SAVED_COMPLAINTS = ("raylet.out", "gcs_server.out", "python-core-worker-*.log")
MOST_SAVED_FILES, MOST_SAVED_BYTES, MOST_READ_BYTES = 12, 8 * 1024, 2**20  # the bytes are of each file
_COMPLAINT = re.compile(r"\[[-\d]+ [\d:,]+ [WEFC] ")
_RAYS_OWN_MARK = re.compile(r":(job_id|task_name|actor_name|task_attempt_\w+):")
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception): +\S.*", re.MULTILINE)
_ABORT = re.compile(r"\[[-\d]+ [\d:,]+ [FC] [\d ]+\] (?:\(\w+\) )?\S+ +(?:.*(?=Check failed))?(.+)")
_DASHBOARD_ERROR = re.compile(r"dashboard on node \S+ failed with the following error:\n.*\n(?: .*\n)+(\S.*)\n")
_FATAL = {"gcs_server.out": _ABORT, "raylet.out": _ABORT, "dashboard.log": _DASHBOARD_ERROR}
_EXITED = re.compile(r"(\w+) \[exit code=(-?\d+)\]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def fail(message: str, exit_code: int = 1) -> NoReturn:
    print(message, file=sys.stderr, flush=True)
    with contextlib.suppress(OSError):
        Path(os.environ["JOBDECK_TERMINATION_LOG"]).write_text(message[:2000])
    sys.exit(exit_code)


def save_logs() -> None:
    """Print the ends of this node's log files, which go with its pod."""
    left = MOST_SAVED_FILES
    for pattern in (*SAVED_LOGS, *SAVED_COMPLAINTS):
        with contextlib.suppress(OSError):
            paths = sorted(RAY_DIR.glob(f"session_2*/logs/{pattern}"), key=lambda path: -path.stat().st_mtime)
            for path in paths[:200]:
                if left and (lines := _end_of(path, only_complaints=pattern in SAVED_COMPLAINTS)):
                    sys.stdout.buffer.write("".join(f"{FILE_MARK}{path.name} {line}\n" for line in lines).encode())
                    left -= 1
    sys.stdout.buffer.flush()


def _end_of(path: Path, only_complaints: bool) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - MOST_READ_BYTES))
        lines = file.read(MOST_READ_BYTES).decode(errors="replace").splitlines()
    wanted = (line for line in lines if (_COMPLAINT.match(line) if only_complaints else not _RAYS_OWN_MARK.match(line)))
    return "\n".join(wanted)[-MOST_SAVED_BYTES:].splitlines()


def ipv6_address() -> str:
    """The pod's, if it has no IPv4 address. The kubelet writes a pod's addresses into its /etc/hosts."""
    if os.environ.get(CLUSTER_SWITCH) != "0":
        with contextlib.suppress(OSError):
            found = socket.getaddrinfo(socket.gethostname(), None)
            if all(family == socket.AF_INET6 for family, *_ in found):
                return str(found[0][4][0])
    return ""


def start_deadline(timeouts: int = 1) -> float:
    return time.monotonic() + timeouts * int(os.environ[START_TIMEOUT_VARIABLE])


def pause(seconds: float, deadline: float, awaited: str) -> None:
    """Between two looks at something that has yet to start."""
    if time.monotonic() > deadline:
        save_logs()
        fail(TOO_SLOW + awaited)
    time.sleep(seconds)


def fatal_error() -> str:
    """From the log of a process that has given up. `ray start` only notes its absence, or goes on waiting for it."""
    for name, pattern in _FATAL.items():
        for path in RAY_DIR.glob(f"session_2*/logs/{name}"):
            if fatal := pattern.search(path.read_text(errors="replace")):
                return f"its {path.stem} failed with {fatal[1].strip()}"
    return ""


def real_error(output: str) -> str:
    """Why `ray start` failed. Its last line is seldom that, since it goes on to quote logs and give advice."""
    if exited := _EXITED.findall(output):
        return ", ".join(f"its {name} exited with code {code}" for name, code in exited)
    telling = [line for line in output.splitlines() if line.strip() and not re.search(r"\bINFO\b", line)]
    return str((_EXCEPTION.findall(output) or telling or ["it gave no reason"])[-1]).strip()


def _starting_part() -> str:
    """Ray starts its processes in this order, and each opens its log."""
    parts = {"gcs_server.out": "its GCS and dashboard", "raylet.out": "its raylet and agents"}
    begun = [part for name, part in parts.items() if any(RAY_DIR.glob(f"session_2*/logs/{name}"))]
    return begun[-1] if begun else "the command ray start"


def start_ray(options: list[str], deadline: float) -> None:
    """With --block, it returns only when Ray has ended."""
    if address := ipv6_address():  # on EKS, Ray would take the IPv4 address that only leads out of the node
        options = ["--dashboard-host=::" if each == "--dashboard-host=0.0.0.0" else each for each in options]
        options.append(f"--node-ip-address={address}")
    command = [sys.executable, "-u", str(Path(__file__).with_name("ray_start.py")), f"--temp-dir={RAY_DIR}", *options]
    # A file, not a pipe: Ray's daemons keep their output open after `ray start` has returned.
    with tempfile.NamedTemporaryFile("ab") as file:
        process, output = subprocess.Popen(command, stdout=file, stderr=file), Path(file.name)

        def has_started() -> bool:
            return b"Ray runtime started" in output.read_bytes()

        while process.poll() is None and not has_started():
            if fatal_error():
                process.terminate()
            pause(0.2, deadline, _starting_part())
        if exit_code := process.wait():
            text = _COLOUR.sub("", output.read_text(errors="replace")).strip()
            save_logs()
            print(text, file=sys.stderr)
            how = STOPPED if has_started() else NOT_STARTED
            fail(how + (fatal_error() or real_error(text)), 137 if exit_code == -signal.SIGKILL else 1)


def run_worker(head_address: str, options: list[str]) -> None:
    host, _, port = head_address.rpartition(":")
    deadline = start_deadline(2)  # the head has one timeout for its pod, and one for Ray
    while True:
        try:
            with socket.create_connection((host, int(port)), timeout=2) as connection:
                head = connection.getpeername()[:2]
            break
        except OSError as error:
            pause(0.5, deadline, f"its head at {head_address} ({error})")

    def stop() -> None:
        """Serve the driver for as long as its head lasts, or until Ray has drained this node."""
        with contextlib.suppress(OSError):
            while True:
                socket.create_connection(head, timeout=2).close()
                time.sleep(0.2)
        save_logs()
        os._exit(1)

    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop, daemon=True).start())
    # Ray's record of the node then tells which pod it is.
    group, index = os.environ["JOBDECK_GROUP"], os.environ["JOBDECK_INDEX"]
    os.environ.update(RAY_NODE_TYPE_NAME=group, RAY_CLOUD_INSTANCE_ID=f"{group}-{index}")
    start_ray([*options, "--block"], start_deadline())


def run_driver(pid_file: str, command: str) -> None:
    """Ray kills what is left of a job when its entrypoint exits, so this one outlasts all that was told to stop."""
    stopping = threading.Event()
    child = subprocess.Popen(command, shell=True, start_new_session=True)

    def stop(*_: object) -> None:
        stopping.set()
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    Path(pid_file).write_text(str(os.getpid()))
    exit_code = child.wait()
    with contextlib.suppress(OSError):
        # Where the signal simply killed the command, as it does a shell, its children have the rest of the time.
        while stopping.is_set() and exit_code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            os.killpg(child.pid, 0)
            time.sleep(0.1)
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)


def ask(url: str, body: dict[str, Any] | None = None, start_by: float | None = None) -> Any:
    """Ray's job API, tried until it answers: it comes up some seconds after `ray start`, and stalls under load."""
    headers = {"Authorization": "Bearer " + os.environ["RAY_AUTH_TOKEN"], "Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = start_by or time.monotonic() + API_PATIENCE_SECONDS
    while True:
        try:
            with direct.open(request, timeout=60) as response:
                return json.load(response)
        except OSError as error:
            reason = error.read().decode(errors="replace") if isinstance(error, urllib.error.HTTPError) else str(error)
            if "already exists" in reason:  # an earlier try arrived after all
                return None
            if getattr(error, "code", None) == 400:
                fail("Ray refused the job: " + reason.strip().rpartition("\n")[2])
            if time.monotonic() > deadline:
                reason = reason.strip().rpartition("\n")[2]
                fail(f"{TOO_SLOW}its job API ({reason})" if start_by else f"Ray's job API did not answer: {reason}")
            time.sleep(0.25)


def print_output(command: str, ended: threading.Event) -> None:
    """Follow the driver's log file. Ray's own log tail would add a second of delay."""
    path = RAY_DIR / "session_latest" / "logs" / f"job-driver-{SUBMISSION_ID}.log"
    preamble = [b"Runtime env is setting up.\n", f"Running entrypoint for job {SUBMISSION_ID}: {command}\n".encode()]
    while not path.exists():
        if ended.wait(0.05) and not path.exists():
            return
    is_mid_line = False
    with path.open("rb") as log:
        while True:
            had_ended = ended.is_set()
            data = log.read(1 << 20)
            if not data:
                if had_ended:
                    print(end="\n" * is_mid_line, flush=True)
                    return
                ended.wait(0.02)
            for line in [line for line in preamble if line in data]:
                preamble.remove(line)
                before, _, after = data.partition(line)
                data = before[: before.rfind(b"\n") + 1] + after  # one of them follows a logging prefix
            is_mid_line = not data.endswith(b"\n") if data else is_mid_line
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def follow_driver(command: str) -> Callable[[], None]:
    """Print its output, and pass SIGTERM on to it. Returns a function that waits for the last of the output."""
    ended = threading.Event()
    printer = threading.Thread(target=print_output, args=(command, ended), daemon=True)
    printer.start()

    def finish() -> None:
        ended.set()
        printer.join()

    def stop(*_: object) -> None:
        """Tell the driver and print its last words, then leave: Ray's daemons would take much longer."""
        with contextlib.suppress(OSError, ValueError):
            driver = int(DRIVER_PID_FILE.read_text())
            os.kill(driver, signal.SIGTERM)
            while True:
                os.kill(driver, 0)
                time.sleep(0.1)
        finish()
        save_logs()
        sys.exit(1)

    signal.signal(signal.SIGTERM, stop)
    return finish


def attend(command: str, options: list[str]) -> None:
    """KubeRay would replace a head that left, and run the job again."""
    start_ray(options, start_deadline())
    follow_driver(command)
    while True:
        signal.pause()


def keep_reporting() -> None:
    command = [sys.executable, str(Path(__file__).with_name("ray_reporter.py")), str(RAY_DIR)]
    with (RAY_DIR / "session_latest" / "logs" / "jobdeck_reporter.err").open("ab") as log:
        while True:
            subprocess.run(command, stdout=log, stderr=log, check=False)
            time.sleep(5)


def run_head(api_port: str, command: str, runtime_env: str, options: list[str]) -> None:
    deadline = start_deadline()
    start_ray(options, deadline)
    if os.environ.get(AUTOSCALES_VARIABLE):
        threading.Thread(target=keep_reporting, daemon=True).start()
    command = "exec " + shlex.join([sys.executable, __file__, "driver", str(DRIVER_PID_FILE), "exec " + command])
    jobs_url = f"http://{'[::1]' if ipv6_address() else '127.0.0.1'}:{api_port}/api/jobs/"
    submission = {"entrypoint": command, "submission_id": SUBMISSION_ID, "runtime_env": json.loads(runtime_env)}
    ask(jobs_url, submission, start_by=deadline)
    finish = follow_driver(command)
    while ask(jobs_url + SUBMISSION_ID, start_by=deadline)["status"] == "PENDING":
        pause(0.5, deadline, "the job's runtime environment" if submission["runtime_env"] else "the job's supervisor")
    while (job := ask(jobs_url + SUBMISSION_ID))["status"] == "RUNNING":
        time.sleep(0.5)
    finish()
    if job["status"] == "SUCCEEDED":
        return
    save_logs()
    exit_code = job.get("driver_exit_code") or 0
    exit_code = exit_code if exit_code >= 0 else 128 - exit_code
    if keep_s := int(os.environ.get(KEEP_VARIABLE, 0)):
        signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
        print(f"{KEPT_MARK}{exit_code or 1}", flush=True)
        time.sleep(keep_s)
    if exit_code:
        sys.exit(exit_code)
    fail(f"The Ray job {job['status'].lower()}: {job['message']}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))  # so that nobody waits for Ray's daemons
    if sys.argv[1] == "head":
        run_head(sys.argv[2], sys.argv[3], sys.argv[4], sys.argv[5:])
    elif sys.argv[1] == "attend":
        attend(sys.argv[2], sys.argv[3:])
    elif sys.argv[1] == "driver":
        run_driver(sys.argv[2], sys.argv[3])
    else:
        run_worker(sys.argv[2], sys.argv[3:])
