"""Real PostgreSQL and Redis servers, on loopback, for the length of the test run."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.helpers import free_port, unavailable, wait_for


@contextlib.contextmanager
def running(command, stop_signal=signal.SIGTERM, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL} | options
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.send_signal(stop_signal)
        try:
            process.wait(30)
        finally:
            process.kill()


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def postgres_port():
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if not initdb:
        unavailable("PostgreSQL is not installed.")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()

    def answers():
        with (
            contextlib.suppress(psycopg.OperationalError),
            psycopg.connect(host="127.0.0.1", port=port, user="postgres"),
        ):
            return True

    with tempfile.TemporaryDirectory(prefix="jobdeck-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(setup, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        server = [Path(initdb).with_name("postgres"), "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        with running(server, signal.SIGINT, user=user, cwd=folder):
            wait_for(answers)
            yield port


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    if not shutil.which("redis-server"):
        unavailable("Redis is not installed.")
    port = free_port()
    with running(
        ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], cwd=tmp_path_factory.mktemp("redis")
    ):
        wait_for(lambda: accepts_connections(port))
        yield f"redis://127.0.0.1:{port}/0"
