import os
import shutil
import signal

import pytest
from playwright.sync_api import expect

from tests.helpers import job_file, wait_for

pytestmark = pytest.mark.full


def test_jobs_spill_to_the_second_cluster_and_go_on_when_the_first_stops(
    start_portal, spare_cluster, kubeconfig, kube, sign_in, tmp_path
):
    # A copy, since stopping the cluster deletes its kubeconfig, and that is another trouble than the one tested here.
    portal = start_portal().up("--kubeconfig", shutil.copy(spare_cluster.kubeconfig, tmp_path))
    page = sign_in(portal)
    page.goto("/clusters/")
    page.get_by_role("link", name="Add cluster").click()
    page.get_by_label("Name", exact=True).fill("second")
    page.get_by_label("Kubeconfig").fill(str(kubeconfig))
    page.get_by_role("button", name="Add, then test it").click()
    expect(page.get_by_text("second was added, and takes jobs.")).to_be_visible()
    portal.api.patch("clusters/second/", json={"default_namespace": kube.namespace}).raise_for_status()
    portal.set_queue(overrides={"test": {"maximum": {"pods": 8}}})

    def ran_on(job_id, state="succeeded"):
        return portal.wait_for_state(job_id, state)["attempts"][-1]["cluster"]

    first = portal.submit(job_file("sleep 600", pods=2))
    assert ran_on(first, "running") == "test"
    assert ran_on(portal.submit(job_file(pods=7))) == "second"

    assert portal.cli("cluster", "drain", "test").stdout == "test is drained.\n"
    assert ran_on(portal.submit(job_file())) == "second"
    assert portal.cli("cluster", "open", "test").stdout == "test is open.\n"

    # First it takes connections and never answers, which is worse than being down.
    forwarder = int(spare_cluster.kubeconfig.with_name("forward.pid").read_text())
    os.killpg(forwarder, signal.SIGSTOP)
    stuck = [portal.submit(job_file(), cluster="test") for _ in range(6)]
    assert ran_on(portal.submit(job_file())) == "second"

    os.killpg(forwarder, signal.SIGKILL)
    wait_for(lambda: portal.api.get("clusters/test/").json()["trouble"] == "unreachable")
    assert portal.job(first)["state"] == "running"
    page.goto("/clusters/")
    expect(page.locator(".alert")).to_contain_text("does not answer")
    for job_id in stuck:
        portal.api.post(f"jobs/{job_id}/cancel/")
    assert portal.cli("cluster", "remove", "test").returncode == 2
    assert portal.cli("cluster", "remove", "test", "--force").returncode == 0
    wait_for(lambda: portal.job(first)["attempt_count"] == 2)
    assert ran_on(first, "running") == "second"
