import json
import re

import pytest
from playwright.sync_api import expect

from tests.helpers import TORCH_IMAGE, samples, wait_for

pytestmark = pytest.mark.full


ONE_RANK_FAILS = """\
import torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 1:
    raise ValueError("a bad batch")
dist.all_reduce(torch.ones(1))
"""


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


def test_two_pytorch_pods_add_up_their_ranks(portal, provide):
    provide("torch-image")
    result = portal.cli(
        "submit", "--template=pytorch", f"--set=image={TORCH_IMAGE}", "--set=cpu=0.2", "--follow", "--raw"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert {f"rank {rank} of 2: the ranks add up to 3" for rank in (0, 1)} <= set(result.stdout.splitlines())


def test_the_page_points_at_the_rank_that_failed_first(portal, provide, sign_in):
    provide("torch-image")
    page = sign_in(portal)
    page.goto("/new/template/pytorch/")
    page.get_by_label("Training script").fill(ONE_RANK_FAILS)
    page.get_by_label("CPU per pod").fill("0.2")
    page.get_by_label("Image").fill(TORCH_IMAGE)
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#status .state")).to_have_text("Failed")
    expect(page.locator("#status")).to_contain_text(
        "Rank 1 failed first. Pod rank-1 exited with code 1. ValueError: a bad batch"
    )
    page.locator("#culprit").click()
    expect(page.locator("#log")).to_contain_text("ValueError: a bad batch")
    expect(page.locator("#log")).not_to_contain_text("Connection")


def test_a_flat_armada_file_runs_and_its_set_can_be_watched(portal):
    [path] = samples("own/armada-flat-job.yaml")
    job_id = portal.cli("submit", path).stdout.strip()
    watched = portal.cli("watch", "nightly", "--json")
    events = [json.loads(line) for line in watched.stdout.splitlines()]
    assert (watched.returncode, portal.log(job_id)) == (0, ["hello from a job set"])
    assert (events[0]["job_state"], events[-1]["job_state"]) == ("queued", "succeeded")
    resumed = portal.cli("watch", "nightly", "--json", f"--after={len(events) - 1}")
    assert [json.loads(line) for line in resumed.stdout.splitlines()] == events[-1:]


def test_a_sweep_of_fifty_is_cancelled_as_one(portal, sign_in, kube):
    portal.set_queue(
        maximum={"pods": 3}, pod_profile={"namespace": kube.namespace, "default_image": "test.local/busybox:1"}
    )
    page = sign_in(portal)
    page.goto("/new/template/shell/")
    page.get_by_label("Sweep").fill("command=true, false\npriority=1..25")
    expect(page.locator("#total")).to_contain_text(re.compile(r"50 jobs.*50 pods in all.*USD", re.DOTALL))
    page.get_by_label("Command", exact=True).fill("sleep 600")
    page.get_by_label("Sweep").fill("timeout=1001..1050")
    page.get_by_label("CPU per pod").fill("10m")
    page.get_by_role("button", name="Submit 50 jobs").click()
    expect(page.locator("#progress")).to_contain_text(re.compile(r"3\s*running.*47\s*queued", re.I | re.S))
    expect(page.locator("#events")).to_contain_text("All pods have started.")
    page.get_by_role("button", name="Cancel all").click()
    expect(page.locator("#progress")).to_contain_text(re.compile(r"50\s*cancelled", re.I))
    wait_for(lambda: not kube.leftovers())
    jobs = portal.api.get("jobs/", params={"job_set": page.url.split("/")[-2]}).json()["results"]
    assert sum(job["started_at"] is not None for job in jobs) == 3
    portal.set_queue(maximum={"pods": None}, pod_profile={"namespace": None})
