"""What the parts measure on. Each gets a portal, a database and a namespace of its own."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from tests.helpers import BUSYBOX, job_file, wait_for
from tests.services.cluster import Kube, started
from tests.services.installation import Installation
from tests.services.portal import BIN, Portal
from tests.services.servers import postgres

_ADD_USERS = """
from portal.core.auth import tokens
for number in range({count}):
    user = User.objects.create_user(f"{role}-{{number}}")
    Membership.objects.create(department=Department.objects.get(name="default"), user=user, role="{role}")
    print(tokens.create_token(actor=user, name="bench", lifetime=None))
"""


class Site(Installation):  # type: ignore[misc]
    kube: Any

    def shell(self, code: str) -> str:
        """Run Python with the portal's settings and models."""
        command = [BIN / "jobdeck", "manage", "shell", "-v0", "-c", code]
        return subprocess.check_output(command, env=self.env, text=True)

    def add_users(self, count: int, role: str) -> list[str]:
        """In the default queue. Returns their tokens."""
        return self.shell(_ADD_USERS.format(count=count, role=role)).split()


class Rig(contextlib.ExitStack):
    @cached_property
    def _script(self) -> Any:
        return self.enter_context(started(9))

    @property
    def kubeconfig(self) -> Path:
        return Path(os.environ.get("JOBDECK_TEST_KUBECONFIG") or self._script.kubeconfig)

    def provide(self, image_command: str) -> None:
        """A cluster that is given has its images already."""
        if not os.environ.get("JOBDECK_TEST_KUBECONFIG"):
            self._script(image_command)

    @contextlib.contextmanager
    def namespace(self) -> Iterator[Any]:
        kube = Kube(self.kubeconfig)
        kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": kube.namespace}})
        try:
            yield kube
        finally:
            # At once, and to the end, or the cluster would tidy up while the next part is measured.
            for plural in ("jobs", "pods", "events"):
                kube.delete_all(kube.path(plural))
            kube.request("DELETE", f"/api/v1/namespaces/{kube.namespace}")
            wait_for(lambda: kube.request("GET", f"/api/v1/namespaces/{kube.namespace}").status == 404, 900, 0.5)

    @contextlib.contextmanager
    def site(self, through: Path | None = None) -> Iterator[Site]:
        """PostgreSQL with its default settings, Redis, and one each of web, worker, beat and watcher."""
        with self.namespace() as kube, _portal() as portal, postgres(is_durable=True) as (port, _):
            site = Site(portal, port, through or self.kubeconfig)
            try:
                site.kube = kube
                site.set_up()
                portal.api.patch("clusters/test/", json={"default_namespace": kube.namespace}).raise_for_status()
                yield site
            finally:
                site.kill(*site.processes)

    @contextlib.contextmanager
    def local(self) -> Iterator[Any]:
        """`jobdeck up`, with SQLite and the local runner."""
        with _portal() as portal:
            yield portal.up()

    @cached_property
    def ray(self) -> dict[str, list[float]]:
        """Milliseconds of Ray's own Jobs API. The local runner starts the head, since it keeps it on loopback."""
        head = {"head_node": {"required_resources": {"CPU": "0.5", "memory": "2Gi"}}, "worker_nodes": []}
        files = {"baseline.py": Path(__file__).with_name("ray_baseline.py").read_text()}
        with self.local() as portal:
            job_id = portal.submit(job_file("python baseline.py", kind="ray", compute_config=head, files=files))
            wait_for(lambda: portal.job(job_id)["ended_at"], 600)
            return dict(json.loads(next(line for line in portal.log(job_id) if line.startswith('{"'))))


@contextlib.contextmanager
def _portal() -> Iterator[Any]:
    with tempfile.TemporaryDirectory(prefix="jobdeck-bench-") as folder:
        portal = Portal(Path(folder))
        with portal.processes:
            yield portal


def bare_job(name: str, script: str, *, has_sidecar: bool = False, **spec: Any) -> dict[str, Any]:
    names = ["main", "sidecar"] if has_sidecar else ["main"]
    containers = [{"name": each, "image": BUSYBOX, "command": ["sh", "-c", script]} for each in names]
    pod = {"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": containers}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": pod} | spec}


def pod_changes(kube: Any, query: str = "") -> Iterator[dict[str, Any]]:
    with contextlib.closing(kube.request("GET", f"{kube.path('pods')}?watch=true&{query}")) as response:
        for line in lines_of(response):
            yield json.loads(line)["object"]


def follow_bare_job(kube: Any, name: str, script: str, *, timestamps: bool = False, **job: Any) -> Iterator[bytes]:
    """Create it, watch for its pod and follow that, with the Kubernetes client alone."""
    kube.create("jobs", bare_job(name, script, **job))
    changes = pod_changes(kube, f"labelSelector=job-name%3D{name}")
    pod = next(each for each in changes if each["status"]["phase"] != "Pending")
    path = kube.path(
        f"pods/{pod['metadata']['name']}/log?container=main&follow=true&timestamps={json.dumps(timestamps)}"
    )
    with contextlib.closing(kube.request("GET", path)) as log:
        yield from lines_of(log)


def lines_of(response: Any) -> Iterator[bytes]:
    unfinished = b""
    for data in response.stream(2**16):
        *lines, unfinished = (unfinished + data).split(b"\n")
        yield from lines
