"""From an empty portal to a job that resumes, in the browser and without kubectl."""

import re

import pytest
from playwright.sync_api import expect

from tests.helpers import BUSYBOX, ROOT, job_file
from tests.services.browser import SCREENSHOTS

pytestmark = pytest.mark.full

COUNT = 'cd "$JOBDECK_CHECKPOINT_DIR"; n=$(cat n 2>/dev/null); echo $((n + 1)) | tee n'


def test_the_first_page_leads_to_a_job_on_the_cluster_and_then_leaves(
    start_portal, sign_in, kubeconfig, kube, tmp_path
):
    page = sign_in(portal := start_portal().up())
    steps, current = page.locator("#setup"), page.locator("#setup [aria-current]")
    page.screenshot(path=SCREENSHOTS / "first-day-begins.png")
    current.get_by_role("link", name="Add a cluster").click()
    page.get_by_label("Name").fill("east")
    page.get_by_label("Kubeconfig").fill(str(kubeconfig))
    page.get_by_role("button", name="Add, then test it").click()
    page.get_by_role("link", name="Next step").click()
    current.get_by_role("button", name="Run no more jobs here").click()
    page.get_by_role("link", name="Next step: add departments").click()
    steps.screenshot(path=SCREENSHOTS / "first-day.png")

    steps.get_by_role("link", name="place for checkpoints").click()
    page.get_by_label("Storage class").fill("typo")
    page.get_by_label("Oversell ratio").fill("")
    page.get_by_role("button", name="Save cluster").click()
    expect(page.locator("#checkpoints")).to_contain_text("The cluster has no storage class typo.")
    expect(page.get_by_text("This field is required.")).to_be_visible()
    page.screenshot(path=SCREENSHOTS / "checkpoint-settings.png", full_page=True)
    page.get_by_label("Storage class").fill(kube.add_storage_class(tmp_path / "volume"))
    page.get_by_label("Oversell ratio").fill("1")
    page.get_by_role("button", name="Save cluster").click()
    page.get_by_role("link", name="Next step").click()

    current.get_by_role("link", name="Add a department").click()
    page.get_by_label("Name", exact=True).fill("research")
    page.get_by_label("Namespace", exact=True).fill(kube.namespace)
    page.get_by_label("Default image").fill(BUSYBOX)
    page.get_by_role("button", name="Save, then test it").click()
    page.get_by_role("link", name="Next step: add people").click()
    current.get_by_role("button", name="It is only me").click()
    current.get_by_role("link", name="Run a test job").click()
    page.get_by_role("button", name="Run a test job").click()
    expect(page.locator("#log")).to_contain_text("Checkpoints can be written.")
    page.goto("/")
    expect(page.locator("#jobs")).to_contain_text("Succeeded")
    expect(steps).to_be_hidden()

    portal.wait_for_state(first := portal.submit(job_file(COUNT, name="train"), queue="research"), "succeeded")
    page.goto(f"/jobs/{first}/")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#details")).to_contain_text(f"From the checkpoint of job {first}")
    expect(page.locator("#status .state")).to_have_text("Succeeded")
    second = page.url.split("/")[-2]
    assert portal.log(second) == ["2"]

    assert portal.cli("submit", "--resume", second, "--follow", "--raw").stdout == "3\n"
    changed = job_file('echo "at $(cat $JOBDECK_CHECKPOINT_DIR/n)"')
    assert portal.cli("submit", "-", "--resume", second, "--follow", "--raw", input=changed).stdout == "at 2\n"
    refused = portal.cli("submit", "--resume", second, "--priority", "0")
    assert refused.returncode == 2 and "give its file too" in refused.stderr

    [tidying] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/developers/checkpoints.md").read_text(), re.DOTALL)
    old = "cd $JOBDECK_CHECKPOINT_DIR; touch n; touch -t 202001010000 n ."
    portal.wait_for_state(stale := portal.submit(job_file(old), queue="research"), "succeeded")
    portal.wait_for_state(portal.submit(tidying.replace("debian:12-slim", BUSYBOX), queue="research"), "succeeded")
    left = {each.name for each in (tmp_path / "volume/checkpoints").iterdir()}
    assert {first, second} <= left and stale not in left
