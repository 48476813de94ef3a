"""Real pods, read by the kubelet, and the pages and commands that a team lead would use."""

import csv
import json
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from jobdeck.text.amounts import say_money
from tests.helpers import BUSYBOX, job_file, wait_for
from tests.services.browser import SCREENSHOTS

pytestmark = pytest.mark.full
# Its burst comes before the first sample.
FAILS_WITH_LESS = "dd if=/dev/zero of=/dev/null bs=180M count=1 || exit 1; sleep 130"


def test_a_lead_finds_who_wastes_and_runs_a_job_with_the_size_that_would_have_done(start_portal, kubeconfig, sign_in):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    [cluster] = portal.api.get("clusters/").json()
    portal.api.patch(f"clusters/{cluster['name']}/", json={"rates": {"cpu": 900, "memory": 100}}).raise_for_status()
    portal.set_queue(pod_profile={"workspaces": {"idle_s": "1m"}})
    size = {"cpu": "200m", "memory": "256Mi"}
    oversized = portal.submit(job_file(FAILS_WITH_LESS, name="<b>oversized</b>", max_retries=0, **size))
    sweep = portal.submit(job_file("sleep 130 # ${n}", name="sweep", **size), sweep={"n": "1..2"})
    broken = portal.submit(job_file("sleep 5; exit 3", name="broken", **size))
    forgotten = {"name": "forgotten", "image": BUSYBOX, **size}
    portal.api.post("workspaces/", json=forgotten).raise_for_status()
    portal.wait_for_state(broken, "failed")
    for job in (oversized, sweep):
        portal.wait_for_state(job, "succeeded")
    wait_for(lambda: all(each["ended_at"] for each in portal.api.get("jobs/").json()["results"]))

    report = json.loads(portal.cli("waste", "--range", "last-30-days", "--json").stdout)
    rows = {it["name"]: {key: Decimal(amount or 0) for key, amount in it["total"].items()} for it in report["jobs"]}
    sleeper = rows["<b>oversized</b>"]
    assert sleeper["unused"] > sleeper["cost"] / 2 and sleeper["unknown"] > 0  # no sample covers its first seconds
    assert sleeper["unused"] + sleeper["unknown"] == pytest.approx(sleeper["cost"], rel=Decimal("0.05"))
    assert rows["broken"]["failed"] == rows["broken"]["cost"] > 0
    assert rows["forgotten"]["idle"] > 3  # most of a minute, at 205 an hour
    assert "broken" in portal.cli("waste", "--range", "last-30-days").stdout
    printed = portal.cli("costs", "--range", "last-30-days").stdout
    assert f"{say_money(Decimal(report['total']['cost']))} USD spent" in printed
    assert oversized in printed and "<b>oversized</b>" in printed
    assert "the dearest 1 of 5 jobs" in portal.cli("costs", "--range", "last-30-days", "--limit", "1").stdout
    assert portal.cli("costs", "--from", "soon").returncode == 2

    page = sign_in(portal)

    def look(name):
        page.screenshot(path=SCREENSHOTS / f"waste-{name}.png", full_page=True)

    page.get_by_role("link", name="Costs").click()
    page.get_by_role("link", name="Last 30 days").click()
    expect(page.locator("#total")).to_contain_text(say_money(Decimal(report["total"]["cost"])))
    expect(page.locator("#days-chart .bars")).to_be_visible()
    look("costs")
    page.locator("#users").get_by_role("link", name="admin").click()
    page.get_by_role("link", name="This week").click()
    expect(page.get_by_role("heading", name="Costs of admin")).to_be_visible()
    look("costs-of-a-person")
    page.goto("/costs/?range=last-30-days")
    with page.expect_download() as download:
        page.get_by_label("The cost of every job as CSV").click()
    listed = {row["Id"]: row for row in csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())}
    assert float(listed[oversized]["CPU used (%)"]) < 10 and listed[broken]["Outcome"] == "failed"
    page.get_by_role("link", name="Waste", exact=True).click()
    expect(page.locator("#waste")).to_contain_text(say_money(Decimal(report["total"]["waste"])))
    look("page")
    page.set_viewport_size({"width": 390, "height": 800})
    look("phone")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_viewport_size({"width": 1360, "height": 860})
    page.locator("#users").get_by_role("link", name="admin").click()
    page.get_by_role("link", name="The idle limit of default is 1 min").click()
    expect(page.locator("#id_workspaces")).to_be_in_viewport()
    page.go_back()
    page.get_by_role("link", name="See the size that would have done").click()
    expect(page.locator("#size")).to_contain_text("these 2 jobs")
    look("set")
    page.go_back()
    page.get_by_role("row", name="oversized").get_by_role("link", name="would have done").click()
    page.get_by_role("link", name=f"Job {oversized}").click()
    look("job")
    page.get_by_role("link", name="See what that saves").click()
    expect(page.locator("#saving")).to_contain_text("USD")
    look("size")
    page.set_viewport_size({"width": 390, "height": 800})
    look("size-phone")
    assert page.locator("#size .table-responsive").evaluate("table => table.scrollWidth <= table.clientWidth")
    page.set_viewport_size({"width": 1360, "height": 860})
    page.get_by_role("button", name="Run again with this size").click()
    expect(page.locator("#reason")).to_contain_text("likely cause is the smaller size", timeout=90_000)
    look("too-small")
    smaller = portal.job(page.url.split("/")[-2])
    assert smaller["id"] != oversized and smaller["demand"]["cpu"] == 0.1
    page.get_by_role("button", name="Run again with the old size").click()
    expect(page.locator("#reason")).to_contain_text("unning")
    restored = portal.job(page.url.split("/")[-2])
    assert restored["demand"] == portal.job(oversized)["demand"]
    portal.api.post(f"jobs/{restored['id']}/cancel/").raise_for_status()
    portal.wait_for_state(restored["id"], "cancelled")
    page.goto("/costs/waste/?range=last-30-days")
    look("withdrawn")
    page.get_by_role("link", name="the suggestion is withdrawn").click()
    assert smaller["id"] in page.url

    page.goto("/costs/waste/")
    page.get_by_label("From").fill("2010-01-01")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert")).to_contain_text("at most 3,660 days")
    look("refused")
    page.get_by_role("link", name="This week").click()
    page.get_by_role("link", name="Get a weekly summary").click()
    page.get_by_label("A week ends: a summary of spending and waste: browser").check()
    page.get_by_role("button", name="Save notices").click()
    assert portal.api.get("notices/settings/").json()["browser"] == ["weekly"]
    expect(page.locator("#next-summary")).to_contain_text("The next one comes")
    look("notices")
