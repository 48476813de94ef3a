"""A pipeline from the command line to its graph, on real pods."""

import re

import pytest
from playwright.sync_api import expect

from tests.end_to_end.test_outputs import add_queue
from tests.helpers import BUSYBOX, ROOT, job_file
from tests.jobs.lifecycle.test_dependencies import pipeline_file
from tests.services.browser import SCREENSHOTS

GATE = "until [ -e /tmp/go ]; do sleep 0.1; done"


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


def test_the_graph_follows_a_run_through_a_failure_and_its_retry(portal, kube, sign_in):
    steps = {
        "prepare": {"entrypoint": "echo data >$JOBDECK_OUTPUT_DIR/data"},
        "lint": {},
        "train": {
            "entrypoint": f"[ ${{lr}} != 0.1 ] || {{ {GATE}; exit $(cat /tmp/go); }}",
            "sweep": {"lr": ["0.1", "0.01", "0.001"]},
            "after": ["prepare"],
        },
        "evaluate": {"entrypoint": "cat $JOBDECK_INPUT_DIR/prepare/data", "after": ["prepare", "train", "lint"]},
        "publish": {"after": ["evaluate"]},
        "alert": {"after": {"evaluate": "failed"}},
        "clean up": {"after": {"evaluate": "ended"}},
    }
    page = sign_in(portal)
    body = {"text": pipeline_file(steps), "queue": add_queue(portal, kube), "name": "nightly"}
    job_set = portal.api.post("jobs/", json=body).json()["jobs"][0]["job_set"]
    page.goto(job_set["url"])

    def step(name):
        return page.locator(f'#graph [data-step="{name}"]')

    def end_training(status, screenshot):
        expect(step("train")).to_contain_text("Running2 of 3", timeout=90_000)
        [job] = portal.api.get("jobs/", params={"job_set": job_set["id"], "state": "running"}).json()["results"]
        page.screenshot(path=SCREENSHOTS / screenshot)
        script = f"echo {status} >/tmp/status; mv /tmp/status /tmp/go"
        kube.execute(portal.job(job["id"])["attempts"][0]["pods"][0]["name"], "sh", "-c", script)

    expect(step("evaluate")).to_contain_text("Waiting")
    end_training(3, "pipeline.png")
    expect(page.locator("#progress")).to_contain_text("The pipeline did not succeed", timeout=90_000)
    expect(step("train")).to_contain_text("1 failed")
    expect(step("alert")).to_contain_text("Succeeded")
    page.screenshot(path=SCREENSHOTS / "pipeline-failed.png")
    expect(page.get_by_role("button", name="Reprioritise")).to_be_hidden()
    wide = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    expect(step("train")).to_be_in_viewport(ratio=0.9)
    page.screenshot(path=SCREENSHOTS / "pipeline-phone.png")
    page.set_viewport_size(wide)
    step("evaluate").click()
    expect(page.locator("#reason")).to_contain_text("it waited for train to succeed, but train lr=0.1 failed.")
    page.screenshot(path=SCREENSHOTS / "pipeline-step.png")
    page.locator("#dependencies").get_by_role("link", name="train").click()
    expect(page.locator("#jobs tbody tr")).to_have_count(3)

    page.goto(job_set["url"])
    page.get_by_role("button", name="Retry 1 failed").click()
    end_training(0, "pipeline-retried.png")
    expect(page.locator("#progress")).to_contain_text("The pipeline succeeded", timeout=90_000)
    expect(step("alert")).to_contain_text("Not needed")
    step("evaluate").click()
    expect(page.locator("#log-panel")).to_contain_text("data")
    assert len(portal.api.get("jobs/", params={"job_set": job_set["id"], "step": "prepare"}).json()["results"]) == 1


@pytest.mark.full
def test_the_manuals_pipeline_runs_and_a_job_waits_for_it_by_id(portal, kube, tmp_path):
    example = (ROOT / "examples/pipeline.yaml").read_text()
    assert example in (ROOT / "docs/developers/pipelines.md").read_text()
    (tmp_path / "pipeline.yaml").write_text(example.replace("debian:12-slim", BUSYBOX))
    options = ("--queue", add_queue(portal, kube), "--follow", "--raw")
    done = portal.cli("submit", tmp_path / "pipeline.yaml", "--name", "nightly", *options)
    assert (done.returncode, bool(re.search(r"50 size=50/model.txt", done.stdout))) == (0, True), done.stderr

    set_id = re.search(r"/(\w{12})/", done.stderr)[1]
    (tmp_path / "job.yaml").write_text(job_file("cd $JOBDECK_INPUT_DIR/nightly-*; ls train"))
    done = portal.cli("submit", tmp_path / "job.yaml", "--after", set_id, *options)
    assert (done.returncode, done.stdout.split()) == (0, ["size=10", "size=50"])
