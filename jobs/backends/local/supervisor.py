"""Stands in for a container: `supervisor.py GRACE_SECONDS all|first COMMAND...`.

It runs the command, stamps its output as the kubelet would, and leaves no descendant behind. It stops the command
when a byte arrives on its own standard input, or that closes because the portal died. SIGTERM goes to all processes,
or to the first alone.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import psutil

PR_SET_CHILD_SUBREAPER = 36
ORPHAN_GRACE_SECONDS = 10  # so that Ctrl-C ends the portal soon
# The portal starts a terminal's processes, so they are known by this variable. The file says that there may be some.
POD_VARIABLE, ENTERED_FILE = "JOBDECK_POD_DIR", "entered"


def entered_processes(pod_dir: Path) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids() if (pod_dir / ENTERED_FILE).exists() else ():
        with contextlib.suppress(psutil.Error):
            if (process := psutil.Process(pid)).environ().get(POD_VARIABLE) == str(pod_dir):
                found.add(process)
    return found


def relay(source: int) -> Iterator[bytes]:
    """As `kinds.relay`, it breaks a line that is being redrawn once a second."""
    is_due = is_bar = False
    second = 0
    while True:
        if select.select([source], [], [], 0.1 if is_due else None)[0]:
            if not (data := os.read(source, 2**16)):
                return
            yield data
            _, ended, line = data.rpartition(b"\n")
            is_due = is_bar = b"\r" in line or (is_bar and not ended)
        if is_due and int(time.time()) != second:
            yield b"[jobdeck:more]\n"
            is_due, second = False, int(time.time())


def stamp_output(source: int) -> None:
    at_line_start = True
    for data in relay(source):
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()
        stamped = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
        sys.stdout.buffer.write(stamp + stamped if at_line_start else stamped)
        sys.stdout.buffer.flush()
        at_line_start = data.endswith(b"\n")


def signal_descendants(number: int) -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def stop_when_told(grace_seconds: float, first_alone: int | None, stopping: threading.Event) -> None:
    os.read(0, 1)
    stopping.set()
    if first_alone:
        os.kill(first_alone, signal.SIGTERM)
    else:
        signal_descendants(signal.SIGTERM)
    deadline = time.monotonic() + grace_seconds
    while (left := deadline - time.monotonic()) > 0:
        if select.select([0], [], [], left)[0] and not os.read(0, 1):
            time.sleep(max(0, min(ORPHAN_GRACE_SECONDS, deadline - time.monotonic())))
            break
    while True:
        signal_descendants(signal.SIGKILL)
        time.sleep(0.1)


def main(grace_seconds: float, whom: str, command: list[str]) -> int:
    if sys.platform == "linux":
        # Adopt orphans, so that a process cannot leave the tree by turning itself into a daemon.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    output, command_output = os.pipe()
    # In a session of its own, the job's `kill 0` does not reach this process.
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=command_output, stderr=command_output, start_new_session=True
    )
    os.close(command_output)
    stamper = threading.Thread(target=stamp_output, args=(output,), daemon=True)
    stamper.start()
    stopping = threading.Event()
    first_alone = child.pid if whom == "first" else None
    threading.Thread(target=stop_when_told, args=(grace_seconds, first_alone, stopping), daemon=True).start()

    while (ended := os.wait())[0] != child.pid:  # adopted orphans are reaped on the way
        pass
    # Where the stop simply killed the command, as it does a shell, its children have the rest of the grace period.
    is_patient = stopping.is_set() and os.WIFSIGNALED(ended[1])
    while has_children():
        if not is_patient:
            signal_descendants(signal.SIGKILL)
        time.sleep(0.02)
    for process in entered_processes(Path(os.environ[POD_VARIABLE])) - {psutil.Process()}:
        with contextlib.suppress(psutil.Error):
            process.kill()
    stamper.join(timeout=5)
    exit_code = os.waitstatus_to_exitcode(ended[1])
    return exit_code if exit_code >= 0 else 128 - exit_code


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2], sys.argv[3:]))
