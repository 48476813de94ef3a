"""The main job, as a developer and an operator do it in Chromium."""

import re

from playwright.sync_api import expect

from tests.helpers import RAY_IMAGE, wait_for

DRIVER = """\
import time
import ray

ray.init()
nap = ray.remote(lambda: time.sleep(3))
while ray.cluster_resources().get("CPU", 0) < 2:
    time.sleep(0.5)
print("\\033[32mboth workers are here\\033[0m")
ray.get([nap.remote() for _ in range(12)])
print("all naps taken")
"""


def chart(page, element_id):
    """The traces that Plotly has drawn, by name."""
    return page.evaluate(
        f"Object.fromEntries((document.getElementById('{element_id}').data ?? []).map(t => [t.name, t]))"
    )


def add_department_with_a_developer(operator, namespace):
    operator.goto("/settings/users/")
    operator.get_by_label("Username").fill("developer")
    operator.get_by_role("button", name="Add user").click()
    password = operator.locator("#secret").inner_text()
    operator.goto("/settings/departments/new/")
    operator.get_by_label("Name", exact=True).fill("research")
    operator.get_by_label("User or group").fill("developer")
    operator.get_by_label("CPU maximum").fill("1.5")
    operator.get_by_label("Namespace", exact=True).fill(namespace)
    operator.get_by_label("Default image").fill(RAY_IMAGE)
    operator.get_by_role("button", name="Save, then test it").click()
    expect(operator.get_by_text("research was saved.")).to_be_visible()
    return password


def submit_ray_form_and_watch(portal, sign_in, kube):
    operator = sign_in(portal)
    page = sign_in(portal, "developer", add_department_with_a_developer(operator, kube.namespace))
    operator.goto("/quotas/")
    wait_for(lambda: chart(operator, "now-chart").get("In use", {}).get("x") == [0, 0, 0])

    page.get_by_role("link", name="Submit your first job").click()
    page.get_by_role("link", name="Ray job").click()
    page.get_by_label("Driver script").fill(DRIVER)
    expect(page.locator("#preview")).to_contain_text("1 CPU · 5 GiB · 3 pods")
    page.get_by_role("button", name="Submit job").dblclick()
    page.wait_for_url(re.compile("/jobs/"))
    for each in (page, operator):
        each.evaluate("window.neverReloaded = true")

    expect(page.locator("#pods")).to_contain_text("3 of 3 ready")
    expect(page.locator("#ray-workers")).to_have_text("2 of 2 registered, 2 pods ready")
    expect(page.locator("#log")).to_contain_text("both workers are here")
    expect(page.locator("#ray")).to_contain_text(re.compile(r"2 of 2 in use.*\d+ × 1 CPU", re.DOTALL))
    expect(page.locator("#ray-state")).to_have_text("Running")
    expect(page.locator("#status .state")).to_have_text("Running")
    expect(page.locator("#log")).not_to_contain_text("all naps taken", timeout=1000)

    now = wait_for(lambda: (traces := chart(operator, "now-chart"))["In use"]["x"] == [1, 0, 1] and traces)
    assert now["Maximum"]["x"][1:] == [None, 1.5]

    expect(page.locator("#status .state")).to_have_text("Succeeded")
    expect(page.locator("#log")).to_contain_text("all naps taken")
    expect(page.locator("#ray-state")).to_have_text("Succeeded")
    page.get_by_role("tab", name="Events").click()
    expect(page.locator("#events")).to_contain_text("Successfully assigned")
    expect(page.locator("#events .text-danger")).to_have_count(0)
    page.get_by_role("tab", name="Logs").click()
    wait_for(lambda: chart(operator, "history-chart")["research"]["y"] == [0, 1, 0, 0])
    assert page.evaluate("window.neverReloaded") and operator.evaluate("window.neverReloaded")
    assert portal.api.get("jobs/", params={"queue": "research"}).json()["count"] == 1
    wait_for(lambda: not kube.leftovers())
