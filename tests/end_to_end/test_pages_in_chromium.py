import re

import pytest
from playwright.sync_api import expect

from portal.text.durations import say_duration
from tests.helpers import job_file


@pytest.fixture
def page(local_portal, sign_in):
    return sign_in(local_portal)


def gate(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"


def shown_lines(page):
    return page.locator("#log .text").all_text_contents()


def test_the_list_follows_jobs_and_keeps_its_filter_and_focus(local_portal, page, tmp_path):
    search = page.get_by_label("Search by name or id")
    search.fill("wanted")
    expect(page.get_by_text("No job matches")).to_be_visible()
    local_portal.submit(job_file(name="other"))
    local_portal.submit(job_file(gate(tmp_path / "go"), name="wanted"))
    expect(page.locator("#jobs .state")).to_have_text(["Running"])
    (tmp_path / "go").touch()
    expect(page.locator("#jobs .state")).to_have_text(["Succeeded"])
    expect(search).to_be_focused()
    assert page.url.endswith("/?search=wanted")


def test_an_uploaded_script_runs_and_can_be_cloned_run_again_and_cancelled(page, tmp_path):
    script = tmp_path / "greet.py"
    script.write_text("import sys, time\nprint('hello', sys.argv[1])\ntime.sleep(600)\n")
    page.goto("/new/template/python/")
    page.locator("[data-fills]").set_input_files(script)
    expect(page.get_by_label("Script")).to_have_value(script.read_text())
    page.get_by_label("Arguments").fill("'big world'")
    page.get_by_label("Memory per pod").fill("1GB")
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#id_p-memory_error")).to_contain_text("Did you mean 1Gi?")
    page.get_by_label("Memory per pod").fill("1Gi")
    page.get_by_role("button", name="Submit job").click()

    for button in ("Run again", "Clone"):
        expect(page.locator("#log")).to_contain_text("hello big world")
        expect(page.locator("#details")).to_contain_text("The image is not used.")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#status .state")).to_have_text("Cancelled")
        with page.expect_navigation():
            page.locator("#buttons").get_by_text(button).click()
    expect(page.get_by_label("Arguments")).to_have_value("'big world'")


def test_a_form_survives_being_signed_out(local_portal, page):
    page.goto("/new/template/shell/")
    page.context.clear_cookies(name="jobdeck_session")
    page.get_by_label("Command").fill("echo precious")
    expect(page.locator("#preview")).to_contain_text("You are signed out")
    page.get_by_role("button", name="Submit", exact=True).click()
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(local_portal.password("admin"))
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("Command")).to_have_value("echo precious")


def test_a_menus_labels_sit_beside_their_own_boxes(page):
    groups = [{"name": name, "min_nodes": 0, "max_nodes": 3} for name in ("small", "large")]
    page.goto("/new/file/")
    page.get_by_label("YAML or JSON").fill(job_file(compute_config={"worker_nodes": groups}))
    page.get_by_label("large").fill("1")
    expect(page.locator("#preview")).to_contain_text("1 × large")
    label, box = (each.bounding_box() for each in (page.locator("[for=menu-2]"), page.get_by_label("large")))
    assert box["y"] < label["y"] + label["height"] / 2 < box["y"] + box["height"]


def test_the_suggested_change_is_applied_with_one_click(page, local_portal):
    local_portal.api.post("queues/", json={"name": "tight", "maximum": {"cpu": "0.14"}, "members": ["admin"]})
    page.goto("/new/file/")
    page.get_by_label("YAML or JSON").fill(text := job_file(pods=20, queue="tight"))
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"never start.*14 pods instead of 20", re.DOTALL))
    page.get_by_role("button", name="Use that").click()
    expect(page.locator("#verdict")).to_contain_text("It starts now")
    expect(page.get_by_label("YAML or JSON")).to_have_value(text.replace("max_nodes: 20", "max_nodes: 14"))


def test_a_job_files_error_leads_to_its_line(page):
    page.goto("/new/file/")
    page.get_by_label("YAML or JSON").fill("entrypoint: x\nmax_retries: many\n")
    page.get_by_role("button", name="Submit job").click()
    page.get_by_role("link", name="Line 2").click()
    assert (
        page.evaluate("(box => box.value.slice(box.selectionStart, box.selectionEnd))(document.activeElement)")
        == "max_retries: many"
    )
    expect(page.locator(".line-numbers .is-wrong")).to_have_text("2")
    page.get_by_label("YAML or JSON").fill("entrypoint: x\n")
    expect(page.locator(".problems, .line-numbers .is-wrong")).to_have_count(0)


def test_the_log_has_colour_folds_bars_and_keeps_markup_as_text(local_portal, page):
    printed = r"printf '\033[31mred\033[0m\n10%%\r50%%\r100%%\n<img src=x> pod %s\n' $JOBDECK_INDEX"
    page.goto(f"/jobs/{local_portal.submit(job_file(printed, pods=2))}/")
    expect(page.locator("#log .line")).to_have_count(6)
    page.get_by_label("Pod", exact=True).select_option(label="main-1")
    expect(page.locator("#log .text")).to_have_text(["red", "100%", "<img src=x> pod 1"])
    expect(page.locator("#log").get_by_text("red")).to_have_css("color", "rgb(255, 123, 114)")
    with page.expect_download() as download:
        page.get_by_label("Download the log").click()
    assert download.value.path().read_text().endswith("[main-1] <img src=x> pod 1\n")


def test_pause_holds_the_log_and_follow_catches_up(local_portal, page, tmp_path):
    job_id = local_portal.submit(job_file(f"seq 3; {gate(tmp_path / 'go')}; seq 4 9; {gate(tmp_path / 'end')}"))
    page.goto(f"/jobs/{job_id}/")
    expect(page.locator("#log .line")).to_have_count(3)
    page.get_by_role("button", name="Pause").click()
    (tmp_path / "go").touch()
    expect(page.locator("#log-state")).to_have_text("9 lines · paused, 6 more below")
    assert shown_lines(page) == ["1", "2", "3"]
    page.get_by_role("button", name="Follow").click()
    expect(page.locator("#log .text")).to_have_text([str(n) for n in range(1, 10)])
    (tmp_path / "end").touch()


@pytest.mark.full
def test_a_long_log_opens_at_its_end_and_can_be_searched_linked_and_scrolled(local_portal, page):
    job_id = local_portal.submit(job_file("seq -f 'row %g.' 50000"))
    local_portal.wait_for_state(job_id, "succeeded")
    page.goto(f"/jobs/{job_id}/")
    log, marked = page.locator("#log"), page.locator("#log .is-marked .text")
    expect(log.get_by_text("row 50000.")).to_be_in_viewport()

    page.get_by_label("Search the log").fill("ROW 17.")
    page.keyboard.press("Enter")
    expect(marked).to_have_text("row 17.")
    expect(page.locator("#log-matches")).to_have_text("1 of 1")
    page.get_by_label("Search the log").fill("0.")
    for button, line in [(None, 10), ("Previous match", 50000), ("Previous match", 49990), ("Next match", 50000)]:
        page.get_by_label(button).click() if button else page.keyboard.press("Enter")
        expect(marked).to_have_text(f"row {line}.")
    for key, line in [("Home", 1), ("End", 50000)]:
        log.press(key)
        expect(log.get_by_text(f"row {line}.", exact=True)).to_be_in_viewport()

    page.goto("/")
    page.goto(f"/jobs/{job_id}/?attempt=1#L25000")
    expect(marked).to_have_text("row 25000.")
    expect(marked).to_be_in_viewport()
    log.get_by_role("link", name="25001").click()
    assert page.url.endswith("?attempt=1#L25001")

    for _ in range(7):
        first = shown_lines(page)[0]
        log.evaluate("log => log.scrollTop = 0")
        expect(log.locator(".text").first).not_to_have_text(first)
    numbers = [int(re.search(r"\d+", text)[0]) for text in shown_lines(page)]
    assert numbers == list(range(numbers[0], numbers[0] + 1500))


def test_scrolling_up_leaves_a_flood_and_fills_in_what_was_skipped(local_portal, page, tmp_path):
    flood = f"n=0; until [ -e {tmp_path}/end ]; do seq $((n + 1)) $((n + 400)); n=$((n + 400)); sleep 0.05; done"
    page.goto(f"/jobs/{local_portal.submit(job_file(flood))}/")
    expect(page.locator("#log .text").last).to_have_text(re.compile(r"\d{5}"))
    page.locator("#log").evaluate("log => log.scrollTop = 0")
    expect(page.locator("#log-state")).to_contain_text("paused")
    expect(page.locator("#log .line").nth(300)).to_be_attached()
    (tmp_path / "end").touch()
    numbers = list(map(int, shown_lines(page)))
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    page.get_by_label("Go to the end").click()
    expect(page.locator("#log-state")).to_contain_text("complete")
    expect(page.locator("#log .text").last).to_have_text(page.inner_text("#log-state").split()[0].replace(",", ""))


@pytest.mark.full
def test_an_open_page_says_it_is_stale_and_recovers_without_repeats(start_portal, sign_in):
    portal = start_portal().up()
    page = sign_in(portal)
    job_id = portal.submit(job_file("seq 3; trap 'echo 4; exit' TERM; sleep 600 & wait"))
    page.goto(f"/jobs/{job_id}/")
    expect(page.locator("#log .line")).to_have_count(3)
    portal.process.kill()
    portal.process.wait()
    expect(page.locator("#live")).to_contain_text("Not live since")
    portal.up()
    expect(page.locator("#status .state")).to_have_text("Failed")
    expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#log .text")).to_have_text(["1", "2", "3", "4"])


@pytest.mark.full
def test_no_page_is_wider_than_a_phone(local_portal, sign_in):
    job_id = local_portal.submit(job_file("seq -s, 200", name="a-long-name-" * 8, job_set="a-long-set-" * 8))
    page = sign_in(local_portal, viewport={"width": 375, "height": 700}, color_scheme="dark")
    settings = [
        f"/settings/{name}/"
        for name in (
            "departments",
            "departments/default/edit",
            "departments/import",
            "people",
            "defaults",
            "groups",
            "users",
            "tokens",
            "password",
        )
    ]
    for path in [
        "/",
        "/new/",
        "/new/file/",
        "/new/compute-configs/",
        "/join/",
        "/new/template/ray/",
        "/quotas/",
        "/quotas/default/",
        "/clusters/",
        *(f"/clusters/{rest}" for rest in ("new/", "local/", "local/settings/")),
        "/job-sets/",
        f"/job-sets/{local_portal.job(job_id)['job_set']['id']}/",
        *settings,
        "/settings/templates/",
        "/settings/templates/new/",
        "/clusters/local/machines/",
        f"/jobs/{job_id}/",
    ]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path


def test_a_running_clock_is_worded_as_the_server_words_it(page):
    lengths = [3600, 3720, 90000, 86400 + 60]
    page.evaluate(
        "all => all.forEach(each => document.body.appendChild(document.createElement('i')).dataset.seconds = each)",
        lengths,
    )
    expect(page.locator("body > i")).to_have_text([say_duration(each) for each in lengths])


def test_on_a_phone_the_verdict_and_the_button_stay_in_sight(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("link", name="New job").first.click()
    page.get_by_role("link", name="Shell").click()
    page.get_by_label("CPU per pod").fill("4000")
    expect(page.locator("#gist")).to_contain_text("never")
    expect(page.locator("#gist")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Submit job")).to_be_in_viewport()
