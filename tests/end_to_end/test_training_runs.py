"""Bars, metrics, hangs and bad nodes, on the real cluster and in Chromium."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tqdm
from playwright.sync_api import expect

from tests.end_to_end.flows import chart
from tests.helpers import RAY_IMAGE, job_file, wait_for
from tests.services.browser import SCREENSHOTS
from tests.services.portal import BIN

pytestmark = pytest.mark.full

TRAIN = """
import math, os, time
from tqdm import tqdm

def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.05)

for step in (bar := tqdm(range(100), desc="Training", mininterval=0)):
    bar.set_postfix(loss=float("nan") if step == 70 else 2 * math.exp(-step / 30), accuracy=1 - 1 / (2 + step / 9))
    time.sleep(0.02)
    if step in (40, 80):
        wait_for(f"/tmp/go-{step}")
print("test_accuracy=0.91")
"""
CURVE = """awk 'BEGIN { for (n = 1; n <= 60; n++) {
  left = 1 / (1 + n * ${lr}); print "step=" n, "val_loss=" ${lr} + left, "accuracy=" 1 - left } }'"""


@pytest.fixture(scope="module")
def portal(cluster_portal):
    return cluster_portal


@pytest.fixture
def queue(portal, kube):
    settings = {"name": kube.namespace, "pod_profile": {"namespace": kube.namespace}}
    portal.api.post("queues/", json=settings).raise_for_status()
    return kube.namespace


def test_a_bar_in_a_ray_task_shows_in_the_list_and_leaves_one_line(local_portal, sign_in, tmp_path):
    program = f"""
import os, time, ray, tqdm
@ray.remote
def train():
    for step in tqdm.tqdm(range(40), desc="train", mininterval=0):
        time.sleep(0.15)
        while step == 20 and not os.path.exists("{tmp_path}/go"):
            time.sleep(0.05)
ray.get(train.remote())
time.sleep(2)
"""
    head = {"head_node": {"required_resources": {"CPU": 1, "memory": "2Gi"}}, "worker_nodes": []}
    job_id = local_portal.submit(
        job_file("python main.py", kind="ray", files={"main.py": program}, compute_config=head)
    )
    expect(sign_in(local_portal).locator("table")).to_contain_text("50% of train")
    (tmp_path / "go").touch()
    local_portal.wait_for_state(job_id, "succeeded")
    assert [line[:12] for line in local_portal.log(job_id) if "%|" in line] == ["train: 100%|"]


def test_a_real_tqdm_bar_moves_everywhere_and_its_values_are_charted(portal, kube, queue, sign_in, tmp_path):
    shutil.copytree(Path(tqdm.__file__).parent, tmp_path / "tqdm")
    (tmp_path / "train.py").write_text(TRAIN)
    keys = {"image_uri": RAY_IMAGE, "working_dir": ".", "queue": queue, "name": "train"}
    (tmp_path / "job.yaml").write_text(job_file("python train.py", **keys))
    job_id = portal.cli("submit", "job.yaml", cwd=tmp_path).stdout.split()[0]
    page, streams = sign_in(portal), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    page.goto(f"/jobs/{job_id}/")

    def go_on(step):
        kube.execute(kube.items("pods")[0]["metadata"]["name"], "touch", f"/tmp/go-{step}")

    with subprocess.Popen(
        [BIN / "jobdeck", "logs", "-f", "--raw", job_id], env=portal.client_environment(), **streams
    ) as cli:
        expect(page.locator("#log-unfinished")).to_contain_text("40/100")
        assert any("40/100" in line for line in cli.stderr)
        page.screenshot(path=SCREENSHOTS / "progress-bar.png")
        page.goto("/")
        expect(page.locator(f"#job-{job_id}")).to_contain_text(re.compile(r"40% of Training, \d+ s left"))
        page.screenshot(path=SCREENSHOTS / "progress-in-the-list.png")

        page.goto(f"/jobs/{job_id}/")
        page.get_by_role("tab", name="Metrics").click()
        expect(page.get_by_role("img", name="loss by step")).to_be_visible()
        wait_for(lambda: chart(page, "metric-loss:chart").get("main-0", {}).get("x", [])[-2:-1] == [40])
        go_on(40)
        wait_for(lambda: chart(page, "metric-loss:chart").get("nan", {}).get("x") == [70])
        go_on(80)
        expect(page.locator("#other-metrics")).to_contain_text("test_accuracy0.91")
        page.screenshot(path=SCREENSHOTS / "metrics-page.png")
        page.locator("#metrics-panel").screenshot(path=SCREENSHOTS / "metrics.png")
        printed = cli.communicate()[0].splitlines()

    assert printed == portal.log(job_id)
    assert [line.split("|")[0] for line in printed] == ["Training: 100%", "test_accuracy=0.91"]
    assert re.search(r"(?m)^loss +0.0738 +0.0738 +99 +100$", portal.cli("metrics", job_id).stdout)


def test_a_sweeps_page_tells_which_was_best(portal, queue, sign_in):
    text = job_file(CURVE, name="fit", queue=queue, job_set="rates")
    first = portal.submit(text, sweep={"lr": "0.3,0.01,0.03,0.1"})
    page = sign_in(portal)
    page.goto(f"/job-sets/{portal.job(first)['job_set']['id']}/")
    followed = portal.cli("logs", "--follow", "rates").stdout.splitlines()
    assert len(followed) == 4 * 60
    assert sum(f"[{first} main-0] step=" in line for line in followed) == 60

    rates = page.locator(".results tbody td:nth-child(3)")
    expect(rates).to_have_text(["0.1", "0.3", "0.03", "0.01"])
    wait_for(lambda: list(chart(page, "overlay-chart")) == ["lr=0.1", "lr=0.3", "lr=0.03", "lr=0.01"])
    page.screenshot(path=SCREENSHOTS / "set-results-page.png", full_page=True)
    page.locator("#results-card").screenshot(path=SCREENSHOTS / "set-results.png")
    page.get_by_role("link", name="accuracy", exact=True).click()
    expect(rates).to_have_text(["0.3", "0.1", "0.03", "0.01"])
    page.get_by_role("link", name="lr", exact=True).click()
    expect(rates).to_have_text(["0.01", "0.03", "0.1", "0.3"])
    header, best, *_ = portal.cli("set", "results", "rates").stdout.splitlines()
    assert re.search(r"lr +last val_loss +best val_loss", header) and re.search(r" 0\.1 +0\.24286 ", best)


def test_a_hung_job_is_retried_and_a_quiet_busy_one_is_left_alone(portal, queue, sign_in):
    keys = {"queue": queue, "stall_timeout_s": 60, "max_retries": 1, "grace_period_s": 1}
    busy = portal.submit(
        job_file("while :; do head -c 20000000 /dev/zero | md5sum >/dev/null; sleep 0.2; done", **keys)
    )
    hung = portal.submit(job_file('echo begun; [ "$JOBDECK_ATTEMPT" = 2 ] || sleep 900', name="hangs", **keys))
    attempts = portal.wait_for_state(hung, "succeeded")["attempts"]
    assert [each["cause"] and each["cause"]["code"] for each in attempts] == ["stalled", None]
    assert [portal.job(busy)[key] for key in ("state", "attempt_count")] == ["running", 1]
    portal.api.post(f"jobs/{busy}/cancel/")
    expect(sign_in(portal).locator("#notices")).to_contain_text("hangs seems to hang")


def test_retries_leave_a_node_with_a_faulty_gpu_and_an_operator_keeps_jobs_off_it(portal, queue, sign_in):
    """A line in the log stands in for the fault."""

    def nodes_of(script, **keys):
        job = portal.wait_for_state(portal.submit(job_file(script, queue=queue, **keys)), "succeeded")
        return [pod["node"] for attempt in job["attempts"] for pod in attempt["pods"]]

    fails_once = '[ "$JOBDECK_ATTEMPT" = 2 ] || { echo "CUDA error: uncorrectable ECC error encountered"; exit 1; }'
    runs = [nodes_of(fails_once, name=name) for name in ("pretrain", "finetune", "evaluate")]
    assert all(sorted(each) == ["node-1", "node-2"] for each in runs)

    faulty, other = max(runs, key=runs.count)
    page = sign_in(portal)
    page.goto("/clusters/test/")
    expect(page.locator("#failing-nodes")).to_contain_text(re.compile(rf"{faulty}\s+\d unrelated jobs failed there"))
    page.get_by_role("button", name="Keep jobs off", exact=True).click()
    expect(page.locator("#failing-nodes")).to_contain_text("Gets no new jobs")
    page.screenshot(path=SCREENSHOTS / "failing-nodes.png", full_page=True)
    assert nodes_of("true", pods=6) == [other] * 6
    page.get_by_role("button", name="Allow jobs again").click()
    expect(page.locator("#failing-nodes")).not_to_contain_text("Gets no new jobs")
