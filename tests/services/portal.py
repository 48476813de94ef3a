"""Portals in processes of their own, used as their users would: by command line, REST and browser."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

from tests.helpers import free_port, wait_for
from tests.services.servers import accepts_connections, running

BIN = Path(sys.executable).parent


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"} | extra


class Portal:
    def __init__(self, folder, migrated=None):
        self._migrated = migrated
        self.folder, self.data, self.port = folder, folder / "data", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.output = folder / "portal.log"
        self.processes = contextlib.ExitStack()

    def spawn(self, *command, **env):
        output = self.processes.enter_context(self.output.open("a"))
        return self.processes.enter_context(
            running(command, stdout=output, cwd=self.folder, env=clean_environment(**env))
        )

    def up(self, *options, command=(BIN / "jobdeck",), **env):
        if self._migrated and not self.data.exists():
            shutil.copytree(self._migrated(), self.data)
        self.process = self.spawn(*command, "up", "--port", self.port, "--data", self.data, *options, **env)
        self.wait_until_ready(self.process)
        return self

    def wait_until_ready(self, process):
        wait_for(lambda: process.poll() is not None or accepts_connections(self.port))
        assert process.poll() is None, self.output.read_text()
        assert httpx.get(f"{self.url}/readyz", timeout=90, trust_env=False).status_code == 200
        self.token = (self.data / "admin-token").read_text().strip()
        headers = {"Authorization": f"Bearer {self.token}"}
        client = httpx.Client(base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False)
        self.api = self.processes.enter_context(client)

    def password(self, username):
        return (self.data / f"{username}-password").read_text().strip()

    def client_environment(self):
        return clean_environment(JOBDECK_URL=self.url, JOBDECK_TOKEN=self.token)

    def cli(self, *arguments, **options):
        options = {"env": self.client_environment()} | options
        return subprocess.run([BIN / "jobdeck", *arguments], capture_output=True, text=True, timeout=300, **options)

    def submit(self, text, **fields):
        return self.api.post("jobs/", json={"text": text, **fields}).raise_for_status().json()["jobs"][0]["id"]

    def job(self, job_id):
        return self.api.get(f"jobs/{job_id}/").raise_for_status().json()

    def log(self, job_id):
        return self.api.get(f"jobs/{job_id}/log/download/?raw=1").raise_for_status().text.splitlines()

    def wait_for_state(self, job_id, state):
        job = wait_for(lambda: (job := self.job(job_id)) and (job["state"] == state or job["ended_at"]) and job, 180)
        assert job["state"] == state, job["reason"]
        return job

    def open_socket(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        return connect(f"ws://127.0.0.1:{self.port}/ws/{path}", additional_headers=headers, max_size=None, proxy=None)

    def set_queue(self, name="default", **changes):
        self.api.patch(f"queues/{name}/", json=changes).raise_for_status()


@pytest.fixture(scope="session")
def migrated_data(tmp_path_factory):
    """Gives a data folder with only empty tables in it. Migrating is most of the time of a portal's first start."""

    @functools.cache
    def folder():
        data = tmp_path_factory.mktemp("migrated")
        env = clean_environment(JOBDECK_DATA_DIR=str(data), JOBDECK_SECRET_KEY="only for this test" * 2)
        subprocess.run([BIN / "jobdeck", "manage", "migrate", "-v0"], env=env, check=True)
        return data

    return folder


@pytest.fixture(scope="module")
def start_portal(tmp_path_factory, migrated_data):
    """Makes portals that end with the module. None of them may have logged a traceback."""
    portals = []

    def new(*, is_migrated=True):
        portals.append(Portal(tmp_path_factory.mktemp("portal"), migrated_data if is_migrated else None))
        return portals[-1]

    yield new
    for portal in portals:
        portal.processes.close()
    for portal in portals:
        output = portal.output.read_text() if portal.output.exists() else ""
        assert "Traceback" not in output, output


@pytest.fixture(scope="module")
def local_portal(start_portal):
    return start_portal().up()


@pytest.fixture(scope="module")
def cluster_portal(start_portal, kubeconfig, provide):
    provide("ray-image")
    return start_portal().up("--kubeconfig", kubeconfig)
