"""Ray's messages here are as real versions print them."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from jobs.diagnosis import failure_causes
from jobs.kinds import ray_launcher
from jobs.kinds.ray import LAUNCHER
from tests.helpers import free_port, from_file
from tests.jobs.kinds.test_manifests_and_results import pod

SPEC = from_file("entrypoint: x").spec
ABORT = (
    "[2026-01-01 10:00:00,000 I 316 316] (raylet) main.cc:283: Setting cluster ID to: 7a1c\n"
    "[2026-01-01 10:00:19,074 C 316 316] (raylet) node_manager.cc:3607:  An unexpected system state has occurred. "
    "Check failed: port.has_value() Timed out waiting for file /tmp/ray/port\n*** StackTrace Information ***\n"
)


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (
            "Traceback (most recent call last):\n  File 'a'\nValueError: Failed to bind to 0.0.0.0:8265\n"
            "2026-01-01 10:00:00,000\tINFO utils.py:307 -- Get all modules by type: DashboardHeadModule",
            "ValueError: Failed to bind to 0.0.0.0:8265",
        ),
        (
            "Some Ray subprocesses exited unexpectedly:\n  raylet [exit code=-9]\nRemaining processes will be killed.",
            "its raylet exited with code -9",
        ),
        ("Usage: ray start\nError: No such option: --x\nINFO done", "Error: No such option: --x"),
        ("2026-01-01 10:00:00,000\tINFO usage_lib.py:449 -- Usage stats collection is disabled.", "it gave no reason"),
    ],
)
def test_the_error_is_picked_from_what_ray_start_printed(output, error):
    assert ray_launcher.real_error(output) == error


def test_a_process_that_aborted_is_quoted_from_its_own_log(tmp_path, monkeypatch):
    monkeypatch.setattr(ray_launcher, "RAY_DIR", tmp_path)
    (logs := tmp_path / "session_2026" / "logs").mkdir(parents=True)
    (logs / "raylet.out").write_text(ABORT.partition("\n")[0])
    assert ray_launcher.fatal_error() == ""
    (logs / "raylet.out").write_text(ABORT)
    assert ray_launcher.fatal_error() == (
        "its raylet failed with Check failed: port.has_value() Timed out waiting for file /tmp/ray/port"
    )


def test_a_worker_does_not_wait_for_its_head_for_ever(tmp_path):
    last_words = tmp_path / "last-words"
    env = os.environ | {"JOBDECK_START_TIMEOUT_S": "1", "JOBDECK_TERMINATION_LOG": last_words, "TMPDIR": tmp_path}
    command = [sys.executable, shutil.copy(LAUNCHER, tmp_path), "worker", f"127.0.0.1:{free_port()}"]
    assert subprocess.run(command, env=env, timeout=60).returncode == 1
    found = failure_causes.failure(
        SPEC, pod("head", "failed", exit_code=1, message=last_words.read_text()), local=False
    )
    assert (found.code, "waiting for its head" in found.message, "DNS" in found.fix) == ("start-timeout", True, True)


@pytest.mark.parametrize(
    ("message", "reason", "code"),
    [
        ("Ray could not start: ValueError: the memory available for tasks is less than 0%", "Error", "out-of-memory"),
        ("Ray could not start: its raylet exited with code -9", "OOMKilled", "out-of-memory"),
        ("Ray could not start: its raylet exited with code 1", "Error", "ray-not-started"),
        ("Ray stopped: its raylet exited with code 1", "Error", "failed"),
        ("Ray stopped: its raylet exited with code 1", "DeadlineExceeded", "timeout"),
    ],
)
def test_each_ending_has_its_finding(message, reason, code):
    assert (
        failure_causes.failure(
            SPEC, pod("head", "failed", exit_code=1, reason=reason, message=message), local=False
        ).code
        == code
    )


@pytest.mark.parametrize(
    ("addresses", "chosen"), [(["fd00::8"], "fd00::8"), (["10.0.0.8"], ""), (["fd00::8", "10.0.0.8"], "")]
)
def test_ray_uses_ipv6_only_in_a_pod_that_has_nothing_else(monkeypatch, addresses, chosen):
    found = [socket.getaddrinfo(each, None)[0] for each in addresses]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)
    assert ray_launcher.ipv6_address() == chosen
