"""Two departments share the real cluster, while an operator watches in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.end_to_end.flows import chart
from tests.helpers import BUSYBOX, ROOT, job_file, wait_for

pytestmark = pytest.mark.full


COUNTING = """\
n=$(cat $JOBDECK_CHECKPOINT_DIR/count 2>/dev/null || echo 0)
trap 'sleep 1; echo $((n + 41)) > $JOBDECK_CHECKPOINT_DIR/count; echo saved; exit 0' TERM
echo "from $n"
[ $n != 0 ] || { sleep 600 & wait; }
"""


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


def bars(page, name):
    """The length of one kind of bar, for the departments that have any."""
    traces, names = (
        chart(page, "now-chart"),
        page.evaluate("document.getElementById('now-chart').layout?.yaxis.ticktext"),
    )
    return {tick.strip(): x for tick, x in zip(names or [], traces.get(name, {}).get("x", []), strict=False) if x}


def test_queueing_priority_and_reclaim_with_real_pods(portal, sign_in, kube, claim):
    tree = re.sub(r"cpu: (\d+)", r"cpu: \g<1>0m", (ROOT / "examples/two-departments.yaml").read_text())
    tree = tree.replace("user-a", kube.namespace).replace("user-c", "default")
    assert portal.cli("quota", "import", "-", input=tree).returncode == 1
    assert "Department-a: CPU guarantee: none → 0.6" in portal.cli("quota", "import", "-", "--yes", input=tree).stdout
    exported = portal.cli("quota", "export", "--as", "kueue").stdout
    assert "nominalQuota: 600m" in exported
    assert portal.cli("quota", "import", "-", input=exported).stdout.endswith("Nothing changes.\n")
    portal.set_queue("Department-a", pod_profile={"volumes": {"data": {"claim": claim}}, "checkpoint_volume": "data"})
    page = sign_in(portal)
    page.goto("/quotas/")
    page.evaluate("window.neverReloaded = true")

    def submit(queue, cpu, entrypoint="sleep 600", **keys):
        return portal.submit(job_file(entrypoint, cpu=cpu, queue=f"Department-{queue}", **keys))

    own = submit("a", "300m", pods=2, priority=1, name="own")
    borrower = submit("a", "400m", COUNTING, name="borrower")
    wait_for(lambda: portal.log(borrower) == ["from 0"])
    later, urgent = submit("a", "400m", "true"), submit("a", "600m", "true", priority=5)
    assert [portal.job(each)["position"] for each in (urgent, later)] == [1, 2]
    wait_for(lambda: bars(page, "Borrowed") == {"Department-a": 0.4} and bars(page, "Lent") == {"Department-b": 0.4})
    wait_for(lambda: bars(page, "Waiting").get("Department-a") == 1)

    owner = submit("b", "100m", name="owner")
    portal.wait_for_state(owner, "running")
    wait_for(lambda: bars(page, "In use") == {"root": 0.7, "Department-a": 0.6, "Department-b": 0.1})
    assert bars(page, "Borrowed") == {} and page.evaluate("window.neverReloaded")
    assert [portal.job(each)["position"] for each in (urgent, borrower, later)] == [1, 2, 3]
    page.goto("/quotas/Department-a/")
    expect(page.locator("#line tbody tr").nth(1)).to_contain_text("borrower")
    wait_for(lambda: chart(page, "evictions-chart").get("Its jobs were evicted", {}).get("x") == [1, 0])
    page.goto(f"/jobs/{borrower}/")
    expect(page.locator("#eviction")).to_contain_text("evicted for a job of admin in queue Department-b")

    kube.enforce("baseline")
    stray = {"name": "c", "image": BUSYBOX, "command": ["sleep", "600"], "resources": {"requests": {"cpu": "20m"}}}
    kube.create(
        "pods", {"metadata": {"name": "stray"}, "spec": {"containers": [stray], "terminationGracePeriodSeconds": 0}}
    )
    page.goto("/clusters/")
    page.get_by_role("link", name="Pods by job").click()
    expect(page.locator("#pods-table")).to_contain_text(
        re.compile(r"own\s*Department-a\s*Jobdeck\s*2\s*0.6.*Pod stray", re.DOTALL)
    )

    for each in (own, owner):
        portal.api.post(f"jobs/{each}/cancel/")
    jobs = [portal.wait_for_state(each, "succeeded") for each in (urgent, borrower, later)]
    assert sorted(jobs, key=lambda job: job["attempts"][-1]["admitted_at"])[-1]["id"] == later
    assert portal.cli("logs", borrower, "--attempt", "1", "--raw").stdout == "from 0\nsaved\n"
    assert portal.log(borrower) == ["from 41"]


def test_an_operator_edits_the_tree_and_adds_a_department_that_is_tested(portal, sign_in):
    page = sign_in(portal)
    page.goto("/settings/departments/new/")
    page.get_by_label("Name", exact=True).fill("vision")
    page.get_by_label("CPU maximum").fill("0.5")
    page.get_by_role("button", name="Another").click()
    page.get_by_label("User or group").last.fill("group:scientists")
    page.get_by_label("Default image").fill(BUSYBOX)
    page.get_by_role("button", name="Save, then test it").click()
    page.get_by_role("button", name="Run a test job").click()
    expect(page.locator("#log")).to_contain_text("The queue works.")

    page.goto("/settings/departments/")
    maximum = page.get_by_label("CPU maximum for vision")
    maximum.fill("lots")
    expect(page.locator("#verdict")).to_contain_text("“lots” is not an amount")
    expect(maximum).to_have_class(re.compile("is-invalid"))
    maximum.fill("750m")
    expect(page.locator("#verdict tbody")).to_have_text(re.compile(r"vision\s*CPU maximum\s*0.5\s*0.75"))
    expect(maximum).not_to_have_class(re.compile("is-invalid"))
    page.get_by_text("Advanced").click()
    page.get_by_role("link", name="Show lending limits").click()
    expect(page.get_by_label("CPU lends at most for vision")).to_be_visible()
    expect(maximum).to_have_value("750m")
    portal.set_queue("vision", maximum={"pods": 7})  # someone else, meanwhile
    page.get_by_role("button", name="Save limits").click()
    expect(page.get_by_text("1 change saved.")).to_be_visible()
    saved = portal.api.get("queues/vision/").json()
    assert (saved["maximum"], saved["members"]) == ({"cpu": 0.75, "pods": 7}, ["group:scientists"])
