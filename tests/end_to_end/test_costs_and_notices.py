import pytest
from playwright.sync_api import expect

from tests.helpers import job_file

pytestmark = pytest.mark.full


def test_a_budget_is_spent_told_of_and_raised_in_the_browser(local_portal, sign_in):
    page = sign_in(local_portal)
    page.goto("/settings/billing/")
    page.get_by_label("A core").fill("360000")
    page.get_by_label("A GiB of memory").fill("0")
    page.get_by_role("button", name="Save rates").click()
    page.goto("/settings/departments/default/edit/")
    page.get_by_label("Monthly budget").fill("0.50")
    page.get_by_label("Hold new jobs").check()
    page.get_by_role("button", name="Save department").click()
    page.goto("/settings/notices/")
    for occasion in ("A job succeeds", "A budget reaches its threshold, or is spent"):
        page.get_by_label(f"{occasion}: browser").check()
    page.get_by_role("button", name="Save notices").click()

    page.goto(f"/jobs/{local_portal.submit(job_file('sleep 1', name='<b>dear</b>'))}/")
    notices = page.locator("#notices")
    expect(notices).to_contain_text("<b>dear</b> succeeded")
    expect(notices).to_contain_text("default has spent its budget of 0.50 USD")
    expect(page.locator("#cost")).to_contain_text("USD")
    page.reload()
    notices.get_by_title("Unread notices").click()
    notices.get_by_role("button", name="Dismiss").click()
    expect(notices).to_be_hidden()

    page.goto(f"/jobs/{local_portal.submit(job_file())}/")
    expect(page.locator("#reason")).to_have_text("This month's budget of queue default is spent.")
    local_portal.set_queue(budget=None)
    expect(page.locator("#reason")).to_contain_text("Succeeded")
    page.get_by_role("link", name="Costs").click()
    expect(page.locator("#jobs")).to_contain_text("<b>dear</b>")


def test_a_draft_is_replayed_edited_and_applied_in_the_browser(local_portal, sign_in):
    local_portal.wait_for_state(local_portal.submit(job_file(cpu="500m")), "succeeded")
    page = sign_in(local_portal)
    page.goto("/settings/departments/")
    for maximum, refused in [("0.1", "0 → 1"), ("1", "0")]:
        page.get_by_label("CPU maximum for default").fill(maximum)
        page.get_by_role("button", name="Replay first").click()
        expect(page.get_by_role("row", name="default").first.locator("td").nth(5)).to_have_text(refused)
        if maximum == "0.1":
            page.get_by_role("link", name="Edit the draft").click()
            expect(page.get_by_label("CPU maximum for default")).to_have_value("0.1")
    assert local_portal.api.get("queues/default/").json()["maximum"] == {}
    page.get_by_role("button", name="Apply 1 change").click()
    expect(page.get_by_text("1 change applied.")).to_be_visible()
    assert local_portal.api.get("queues/default/").json()["maximum"] == {"cpu": 1}
