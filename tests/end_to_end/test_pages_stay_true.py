"""Pages after Back, a failed request, a slow answer, or a job that moved on."""

import pytest
from playwright.sync_api import expect

from tests.helpers import job_file, wait_for

pytestmark = pytest.mark.full


MENU = job_file(
    compute_config={
        "worker_nodes": [
            {"name": name, "min_nodes": 0, "max_nodes": 20, "required_resources": {"CPU": "10m", "memory": "8Mi"}}
            for name in ("small", "large")
        ]
    }
)
BADGES = [
    *("badge", *(f"badge bg-{hue}-lt" for hue in ("green", "yellow", "orange", "red"))),
    *(f"state state-{each}" for each in ("queued", "starting", "evicted", "running", "succeeded", "failed", "none")),
]
# Painting the colours on a canvas, from the page's background up, mixes them as the screen does.
CONTRAST = """classes => {
  const badge = Object.assign(document.createElement("span"), { className: classes, textContent: "Waiting" });
  const card = document.querySelector(".card");
  const canvas = document.createElement("canvas").getContext("2d");
  const luminance = (...colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const style = getComputedStyle(card.appendChild(badge));
  const pair = [luminance(getComputedStyle(card).backgroundColor, style.backgroundColor), luminance(style.color)];
  return Math.max(...pair) / Math.min(...pair);
}"""


@pytest.fixture
def page(local_portal, sign_in):
    return sign_in(local_portal)


def gate(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"


def open_menu(page):
    page.goto("/new/file/")
    page.get_by_label("YAML or JSON").fill(MENU)
    page.get_by_label("large").fill("2")
    expect(page.locator("#preview")).to_contain_text("2 × large")


def test_after_back_the_preview_is_of_what_the_form_holds(page):
    open_menu(page)
    page.get_by_role("link", name="Quotas").click()
    page.go_back()
    expect(page.locator("#preview")).to_contain_text("2 × large")
    expect(page.locator(".line-numbers div")).to_have_count(MENU.count("\n") + 1)


def test_a_failed_preview_says_so_and_keeps_the_menu(page):
    open_menu(page)
    page.route("**/new/file/", lambda route: route.fulfill(status=503), times=1)
    page.get_by_label("large").fill("3")
    expect(page.locator("#preview")).to_contain_text("gave no preview")
    expect(page.locator("#preview")).not_to_contain_text("2 × large")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#preview")).to_contain_text("3 × large")


def test_a_slow_preview_does_not_replace_what_was_typed_since(page):
    open_menu(page)
    held = []
    page.route("**/new/file/", lambda route: held.append((route, route.fetch())), times=1)
    page.get_by_label("large").fill("1")
    wait_for(lambda: page.title() and held)
    page.keyboard.type("2")
    held[0][0].fulfill(response=held[0][1])
    expect(page.locator("#preview")).to_contain_text("12 × large")
    expect(page.get_by_label("large")).to_be_focused()


@pytest.mark.full
def test_a_draft_of_the_tree_lasts_until_it_is_applied(local_portal, page):
    limit, editor = page.get_by_label("CPU maximum for default"), "/settings/departments/"
    page.goto(editor)
    limit.fill("1.50")
    page.get_by_role("button", name="Replay first").click()
    page.wait_for_url("**/what-if/*/")
    page.go_back()
    expect(limit).to_have_value("1.50")
    page.go_forward()
    page.get_by_role("link", name="Edit the draft").click()
    expect(limit).to_have_value("1.50")
    page.go_back()
    page.get_by_role("button", name="Apply 1 change").click()
    expect(page.get_by_text("1 change applied")).to_be_visible()
    local_portal.set_queue(maximum={"cpu": "3"})
    page.goto(editor)
    expect(limit).to_have_value("3")

    limit.fill("5")
    local_portal.set_queue(maximum={"cpu": "4"})
    page.reload()
    page.get_by_role("button", name="Save limits").click()
    expect(page.get_by_role("alert")).to_contain_text("is now “4”")
    page.get_by_role("button", name="Save limits").click()
    expect(page.get_by_text("1 change saved")).to_be_visible()


def test_a_paused_log_shows_its_end_and_a_failed_search_says_so(local_portal, page, tmp_path):
    job = local_portal.submit(job_file(f"echo first; {gate(tmp_path / 'go')}; echo last"))
    page.goto(f"/jobs/{job}/")
    expect(page.locator("#log")).to_contain_text("first")
    page.get_by_role("button", name="Pause").click()
    (tmp_path / "go").touch()
    expect(page.locator("#log .text")).to_have_text(["first", "last"])
    expect(page.locator("#log-state")).to_have_text("2 lines · complete")

    page.route("**/log/search/**", lambda route: route.fulfill(status=503, json={"detail": "Busy."}), times=1)
    page.get_by_label("Search the log").fill("last")
    for words in ("The search failed. Try again.", "1 of 1"):
        page.keyboard.press("Enter")
        expect(page.locator("#log-matches")).to_have_text(words)


def test_an_open_config_tab_follows_a_retry(local_portal, page, tmp_path):
    job = local_portal.submit(job_file(f"{gate(tmp_path / 'go')}; false", max_retries=1))
    page.goto(f"/jobs/{job}/")
    page.get_by_role("tab", name="Config").click()
    expect(page.locator("#job-text")).to_be_visible()
    with page.expect_response("**/attempts/2/config/", timeout=90_000):
        (tmp_path / "go").touch()


def test_every_badge_can_be_read_in_both_themes(page):
    for theme in ("light", "dark"):
        page.evaluate("theme => document.documentElement.dataset.bsTheme = theme", theme)
        ratios = {each: page.evaluate(CONTRAST, each) for each in BADGES}
        assert {each: ratio for each, ratio in ratios.items() if ratio < 4.5} == {}, theme


def test_sweeping_a_choice_shows_the_fields_of_all_its_values(page):
    page.goto("/new/template/ray-cpu/")
    expect(page.get_by_label("Allow similar machines")).to_be_hidden()
    page.get_by_label("Sweep").fill("sized_by=resources, instance type")
    expect(page.get_by_label("Allow similar machines")).to_be_visible()
    expect(page.get_by_label("CPU per worker")).to_be_visible()
    expect(page.locator("#preview")).to_contain_text("2 jobs")


def test_a_binary_line_is_shown_in_part(local_portal, page):
    page.goto(f"/jobs/{local_portal.submit(job_file('head -c 300000 /dev/zero'))}/")
    expect(page.locator("#log .text")).to_contain_text("the download has its other 298,000 characters")
