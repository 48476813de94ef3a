"""Schedules with the real clock, real processes and real pods."""

import contextlib
import json
import re
import textwrap

import psycopg
import pytest
from playwright.sync_api import expect

from jobs.schedules.runs import KEY_PREFIX
from tests.helpers import job_file, wait_for
from tests.services.browser import SCREENSHOTS
from tests.services.installation import Installation
from tests.services.servers import postgres

pytestmark = pytest.mark.full


def runs_of(portal, name):
    return portal.api.get(f"schedules/{name}/runs/").raise_for_status().json()["results"][::-1]


def keep(page, name):
    page.screenshot(path=SCREENSHOTS / f"schedule-{name}.png", full_page=True)


@pytest.fixture
def site(start_portal, kubeconfig):
    with postgres() as (port, _), contextlib.ExitStack() as stack:
        site = Installation(start_portal(is_migrated=False), port, kubeconfig)
        stack.callback(lambda: site.kill(*site.processes))
        site.commands |= {f"second {name}": site.commands[name] for name in ("beat", "worker")}
        site.set_up()
        yield site


def test_two_beats_and_killed_workers_give_one_run_on_the_cluster_for_each_due_time(site, kube, tmp_path):
    portal = site.portal
    portal.set_queue(pod_profile={"namespace": kube.namespace})
    site.start("second beat", "second worker")
    (tmp_path / "note.txt").write_text("from the upload\n")
    job = textwrap.indent(job_file("cat note.txt", name="minutely", working_dir="."), "  ")
    (tmp_path / "schedule.yaml").write_text(f"cron_expression: '* * * * *'\ntimezone: local\njob_config:\n{job}")
    env = portal.client_environment() | {"TZ": "Asia/Tokyo"}
    made = portal.cli("schedule", "create", "schedule.yaml", "--concurrency-policy=Allow", cwd=tmp_path, env=env)
    assert (made.stdout, "Every minute, in Asia/Tokyo" in made.stderr) == ("minutely\n", True), made.stderr
    wait_for(lambda: [run for run in runs_of(portal, "minutely") if run["state"] == "succeeded"], 180, every=0.5)

    # A locked table holds the worker at one write: the jobs of a run, and then the links to them.
    for table in ("jobs_source", "jobs_schedulerun_jobs"):
        with psycopg.connect(host="127.0.0.1", port=site.database_port, user="postgres") as holder:
            holder.execute(f"LOCK TABLE {table} IN SHARE MODE")
            held = f"pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'INSERT INTO \"{table}\"%'"
            wait_for(lambda held=held: site.count(held), every=0.2)
            site.kill("worker", "second worker")
        [(run_id,)] = site.ask("SELECT id FROM jobs_schedulerun WHERE state = 'pending'")
        assert site.count(f"jobs_job WHERE idempotency_key = '{KEY_PREFIX}{run_id}'") == (table != "jobs_source")
        site.ask("UPDATE jobs_schedule SET leased_until = now() RETURNING id")  # in place of two minutes' wait
        site.start("worker", "second worker")
        wait_for(lambda: not site.count("jobs_schedulerun WHERE state = 'pending'"), every=0.2)

    assert portal.cli("schedule", "pause", "minutely").stdout == "minutely is paused.\n"
    wait_for(lambda: all(run["ended_at"] for run in runs_of(portal, "minutely")), 180, every=0.5)
    runs = runs_of(portal, "minutely")
    assert [run["state"] for run in runs] == ["succeeded"] * len(runs) and len(runs) >= 3
    [(minutes,)] = site.ask(
        "SELECT extract(epoch FROM max(scheduled_at) - min(scheduled_at)) / 60 FROM jobs_schedulerun"
    )
    assert site.count("jobs_job") == len(runs) == minutes + 1
    assert [portal.log(run["job"]) for run in runs] == [["from the upload"]] * len(runs)


def test_the_commands_make_run_replace_and_delete_a_schedule(local_portal, tmp_path):
    def cli(*arguments):
        done = local_portal.cli("schedule", *arguments, cwd=tmp_path, input="")
        return done.stdout if done.returncode == 0 else f"{done.returncode}: {done.stderr}"

    (tmp_path / "job.yaml").write_text(job_file("cat note.txt; echo ${n}", name="By Hand", working_dir="."))
    assert cli("create", "job.yaml").startswith("2: Say when it runs")
    assert cli("create", "job.yaml", "--cron", "0 0 * * * *").startswith("2: cron_expression: This line has six")
    for note in ("old", "new"):
        (tmp_path / "note.txt").write_text(f"{note}\n")
        assert cli("create", "job.yaml", "--cron=@yearly", "--sweep=n=1..2", "--replace") == "by-hand\n"
    ids = cli("run", "by-hand").split()
    assert [local_portal.log(local_portal.wait_for_state(each, "succeeded")["id"]) for each in ids] == [
        *(["new", "1"], ["new", "2"])
    ]
    wait_for(lambda: runs_of(local_portal, "by-hand")[0]["state"] == "succeeded", every=0.5)
    assert "2 succeeded" in cli("status", "by-hand")
    assert "is paused" in cli("pause", "by-hand") and re.search(r"by-hand .* paused +succeeded", cli("list"))
    assert "The next run is at" in cli("resume", "by-hand")
    assert "Nothing was deleted" in cli("delete", "by-hand")
    assert cli("delete", "by-hand", "--yes") == "by-hand is deleted.\n"
    assert json.loads(cli("list", "--json")) == {"schedules": []}


def test_a_template_is_scheduled_followed_and_edited_in_the_browser(local_portal, sign_in):
    page = sign_in(local_portal, timezone_id="Europe/Berlin")
    page.get_by_role("link", name="Schedules").click()
    keep(page, "none")
    page.goto("/new/template/shell/")
    page.locator("[name=p-command]").fill("echo from a schedule; exit 3")
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#gist")).to_have_text("It starts now.")
    page.screenshot(path=SCREENSHOTS / "schedule-job-form.png")
    page.set_viewport_size({"width": 1360, "height": 860})
    page.get_by_role("button", name="Schedule").click()
    expect(page.locator("#times")).to_contain_text("At 02:00 every day in Europe/Berlin")
    page.get_by_label("Cron line").fill("0 0 * * * *")
    expect(page.locator("#times")).to_contain_text("six fields")
    page.get_by_label("Cron line").fill("* * * * *")
    expect(page.locator("#times")).to_contain_text("Every minute")
    expect(page.locator("#times li")).to_have_count(5)
    page.get_by_label("Schedule's name").fill("report")
    expect(page.locator("#preview")).to_contain_text("Resolved config")
    keep(page, "form")
    page.get_by_role("button", name="Create schedule").click()
    expect(page.get_by_role("heading", name="report")).to_be_visible()
    keep(page, "new")

    expect(page.locator("#runs .state-failed").first).to_be_visible()
    expect(page.locator("#notices")).to_be_visible()
    page.reload()  # a new notice opens over the buttons
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("link", name="Edit").click()
    page.locator("[name=p-command]").fill("echo mended")
    page.get_by_label("Cron line").fill("30 6 * * MON-FRI")
    page.get_by_role("button", name="Save schedule").click()
    expect(page.locator("#runs :is(.state-queued, .state-running)")).to_have_count(0)
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#runs .state-succeeded")).to_be_visible()
    keep(page, "paused")
    page.get_by_role("button", name="Resume").click()
    keep(page, "page")
    page.locator("#runs a").first.click()
    expect(page.locator("#log")).to_contain_text("mended")
    keep(page, "job")
    page.locator("#details").get_by_role("link", name="report").click()
    page.get_by_role("link", name="Schedules").click()
    keep(page, "list")
    page.get_by_role("link", name="report").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_a_pasted_schedule_file_and_a_sweep_run_on_the_cluster_and_show_their_cost(
    start_portal, kubeconfig, kube, sign_in, tmp_path
):
    portal = start_portal().up("--kubeconfig", kubeconfig)
    portal.set_queue(pod_profile={"namespace": kube.namespace})
    [cluster] = portal.api.get("clusters/").json()
    portal.api.patch(f"clusters/{cluster['name']}/", json={"rates": {"cpu": "90000", "memory": "0"}}).raise_for_status()
    page = sign_in(portal, timezone_id="Asia/Tokyo")

    (tmp_path / "note.txt").write_text("from the folder\n")
    job = textwrap.indent(job_file("cat note.txt; sleep 600", name="<b>slow</b>", working_dir="."), "  ")
    page.goto("/schedules/new/")
    page.get_by_label("YAML or JSON").fill(f"cron_expression: '* * * * *'\ntimezone: local\njob_config:\n{job}")
    page.get_by_label("Choose a folder").set_input_files(tmp_path)
    expect(page.locator("#working-dir output")).to_contain_text("1 file")
    page.get_by_role("button", name="Create schedule").click()
    expect(page.locator("#times")).to_contain_text("Every minute in Asia/Tokyo")
    keep(page, "pasted")
    page.get_by_role("button", name="Create schedule").click()
    page.get_by_role("button", name="Run now").click()
    slow = page.url

    failing = portal.submit(job_file("exit ${code}", name="evaluate"), sweep={"code": "0, 3"})
    page.goto(portal.job(failing)["job_set"]["url"])
    page.get_by_role("link", name="Schedule", exact=True).click()
    page.get_by_role("button", name="Create schedule").click()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#runs .state-failed")).to_be_visible()
    expect(page.locator("#runs")).to_contain_text(re.compile(r"1 succeeded.*1 failed.*evaluate code=3.*USD", re.DOTALL))
    keep(page, "sweep")
    page.locator("#runs a").click()
    expect(page.locator("#progress")).to_contain_text("by schedule evaluate")
    keep(page, "set")

    page.goto(slow)
    expect(page.locator("#runs .state-skipped").first).to_be_visible()
    expect(page.locator("#text")).to_contain_text("<b>slow</b>")
    page.reload()  # a new notice opens over the buttons
    page.get_by_role("button", name="Pause").click()
    keep(page, "skipped")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    keep(page, "narrow")
    page.locator("#runs a").click()
    expect(page.locator("#log")).to_contain_text("from the folder")
    page.get_by_role("button", name="Cancel").click()
    page.goto(slow)
    expect(page.locator("#runs .state-cancelled")).to_be_visible()
    page.get_by_role("link", name="Edit").click()
    expect(page.locator("#preview")).to_contain_text("Resolved config")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
