"""Ray's real client, the oldest and the newest, against real portals."""

import json
import random
import re
import shlex
import signal

import pytest
from playwright.sync_api import expect

from tests.helpers import RAY_IMAGE, free_port, wait_for
from tests.services.portal import BIN
from tests.services.ray_client import VERSIONS, RayCommand, load_balancer
from tests.services.servers import accepts_connections

pytestmark = [pytest.mark.full, pytest.mark.parametrize("version", VERSIONS)]

CONFIG = """
head_node: {required_resources: {CPU: 200m, memory: 3Gi}}
worker_nodes: [{name: helpers, required_resources: {CPU: 200m, memory: 1Gi}, min_nodes: 0, max_nodes: 1}]
"""
MAIN = """
import os, sys, time, ray
print("given", sys.argv[1])
print("task ran in", ray.get(ray.remote(lambda: os.environ["JOBDECK_GROUP"]).remote()))
print("data has", ray.get(ray.remote(lambda: os.path.getsize("data.bin")).remote()))
while not os.path.exists("/tmp/go"):
    time.sleep(0.1)
print("the end")
"""
LITERAL = "$(HOME)$$${name}"  # Kubernetes, a shell and a job file would each change it
PROGRAM = """
import asyncio
name = client.submit_job(entrypoint="echo ${unset}one $WORD; sleep 600", metadata={"team": "a"},
                         runtime_env={"env_vars": {"WORD": "größe"}})
async def follow(until):
    text = ""
    async for lines in client.tail_job_logs(name):
        text += lines
        if until in text:
            break
    return text
assert asyncio.run(follow("\\n")) == client.get_job_logs(name) == "one größe\\n"
info = client.get_job_info(name)
assert (info.status, info.metadata) == ("RUNNING", {"team": "a"}), info
assert client.stop_job(name)
asyncio.run(follow("the end"))
assert client.get_job_status(name) == "STOPPED" and not client.stop_job(name)
assert name in [each.submission_id for each in client.list_jobs()]
assert client.delete_job(name)
print(name)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def job_id_in(output):
    return re.search(r"page is \S+/jobs/(\w+)/", output)[1]


def test_submit_exits_as_its_job_does_and_the_other_commands_tell_of_it(version, local_portal, project):
    ray = RayCommand(version, f"{local_portal.url}/ray/default", local_portal.token, project)
    (project / "main.py").write_text("import sys; print('given', sys.argv[1]); sys.exit(int(sys.argv[1]))")
    name = f"{version}-run"
    output = ray.job("submit", "--working-dir", ".", "--submission-id", name, "--", "python", "main.py", "0")
    assert "given 0\n" in output and local_portal.job(job_id_in(output))["state"] == "succeeded"
    assert "succeeded" in ray.job("status", name)
    assert "given 0\n" in ray.job("logs", name) and "given 0\n" in ray.job("logs", "--follow", name)
    assert f"submission_id='{name}'" in ray.job("list")
    assert "already exists" in ray.job("submit", "--submission-id", name, "--", "true", exits=1)
    ray.job("delete", name)
    assert "does not exist" in ray.job("status", name, exits=1)

    output = ray.job("submit", "--working-dir", ".", "--", "python", "main.py", "3", exits=1)
    assert "already exists, skipping upload" in output and "exited with code 3" in output


def test_a_program_submits_follows_and_stops_a_job(version, local_portal, project):
    ray = RayCommand(version, f"{local_portal.url}/ray/default", local_portal.token, project)
    assert local_portal.job(ray.program(PROGRAM).split()[-1])["state"] == "cancelled"


@pytest.fixture(scope="module")
def paused_portal(start_portal):
    """Its jobs wait for ever, and cost nothing."""
    portal = start_portal().up()
    portal.set_queue(is_paused=True)
    return portal


@pytest.fixture
def balanced(paused_portal):
    """A load balancer before two web processes. Its `web` serves the tails."""
    port, data = free_port(), paused_portal.data
    env = {"JOBDECK_DATA_DIR": str(data), "JOBDECK_SECRET_KEY": (data / "secret-key").read_text()}
    web = paused_portal.spawn(BIN / "uvicorn", "portal.asgi:application", "--port", port, **env)
    wait_for(lambda: accepts_connections(port))
    with load_balancer(paused_portal.port, port) as balancer:
        balancer.web = web
        yield balancer
    web.kill()


@pytest.mark.parametrize("fault", ["SIGTERM", "SIGKILL", "cut"])
def test_submit_fails_when_its_tail_breaks_though_the_portal_answers(version, fault, paused_portal, balanced, project):
    ray = RayCommand(version, f"{balanced.url}/ray/default", paused_portal.token, project)
    with ray.started("submit", "--", "true", until="paused") as submit:
        job_id = job_id_in(submit.printed())
        assert "PENDING" in ray.job("status", job_id)
        balanced.cuts_tails.set() if fault == "cut" else balanced.web.send_signal(signal.Signals[fault])
        assert submit.wait(90) == 1, submit.printed()
        assert re.search("the job goes on|close code 1006", submit.printed())
    assert "PENDING" in ray.job("status", job_id)


def test_submit_fails_when_its_job_is_stopped(version, paused_portal, project):
    ray = RayCommand(version, f"{paused_portal.url}/ray/default", paused_portal.token, project)
    with ray.started("submit", "--", "true", until="paused") as submit:
        job_id = job_id_in(submit.printed())
        assert f"Job '{job_id}' was stopped" in ray.job("stop", job_id)
        assert submit.wait(90) == 1 and "Cancelled by admin" in submit.printed()
    assert f"Job '{job_id}' was stopped" in ray.job("status", job_id)


def test_ctrl_c_leaves_the_job_for_the_next_command(version, paused_portal, project):
    ray = RayCommand(version, f"{paused_portal.url}/ray/default", paused_portal.token, project)
    with ray.started("submit", "--", "true", until="paused") as submit:
        submit.send_signal(signal.SIGINT)
        assert submit.wait(90) != 0
        assert "PENDING" in ray.job("status", job_id_in(submit.printed()))


def test_submit_fails_when_its_token_is_revoked(version, paused_portal, project, sign_in):
    page = sign_in(paused_portal)
    page.goto("/settings/tokens/")
    page.get_by_label("Name").fill(version)
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("row", name=version)).to_be_visible()
    token = re.search(r"jd_[-\w]{40,}", page.content())[0]
    address = re.search(r"--address (\S+)", page.locator("#ray-client").inner_text())[1]
    ray = RayCommand(version, address.replace("QUEUE/COMPUTE_CONFIG", "default"), token, project)
    with ray.started("submit", "--", "true", until="paused") as submit:
        page.get_by_role("row", name=version).get_by_role("button", name="Revoke").click()
        assert submit.wait(90) == 1 and "expired or revoked" in submit.printed()


def test_a_job_with_its_own_cluster_outlives_a_restart(
    version, start_portal, kubeconfig, provide, kube, project, sign_in
):
    provide("ray-image")
    portal = start_portal().up("--kubeconfig", kubeconfig)
    portal.set_queue(pod_profile={"namespace": kube.namespace, "default_image": RAY_IMAGE})
    portal.api.post("compute-configs/", json={"name": "pair", "text": CONFIG}).raise_for_status()
    ray = RayCommand(version, f"{portal.url}/ray/default/pair", portal.token, project)
    (project / "main.py").write_text(MAIN)
    (project / "data.bin").write_bytes(random.Random(0).randbytes(6 * 2**20))  # more than other requests may have
    options = ["--working-dir", ".", "--metadata-json", json.dumps({"team": "a"})]
    command = [
        "python",
        "main.py",
        LITERAL if version == "newest" else shlex.quote(LITERAL),
    ]  # the oldest does not quote
    with ray.started("submit", *options, "--", *command, until=f"data has {6 * 2**20}") as submit:
        job_id = job_id_in(submit.printed())
        assert f"given {LITERAL}\n" in submit.printed() and "task ran in helpers" in submit.printed()
        portal.process.send_signal(signal.SIGTERM if version == "newest" else signal.SIGKILL)
        portal.process.wait()
        portal.up("--kubeconfig", kubeconfig)
        assert submit.wait(90) == 1, submit.printed()

    assert "RUNNING" in ray.job("status", job_id)
    with ray.started("logs", "--follow", job_id, until="data has") as logs:
        [head] = (name for pod in kube.items("pods") if "-head-" in (name := pod["metadata"]["name"]))
        kube.execute(head, "touch", "/tmp/go")
        assert logs.wait(120) == 0
        assert "the end\n" in logs.printed() and f"Job '{job_id}' succeeded" in logs.printed()
    assert len(portal.job(job_id)["attempts"]) == 1
    page = sign_in(portal)
    page.goto(f"/jobs/{job_id}/")
    expect(page.locator("#log")).to_contain_text("task ran in helpers")
