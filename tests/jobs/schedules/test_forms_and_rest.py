import textwrap

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobdeck.uploads.members import Member
from jobs import actions as job_actions
from jobs import library
from jobs.models import Job, Schedule
from jobs.schedules import actions, requests
from jobs.spec.submission import Inputs
from jobs.spec.templates import gallery
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest, from_template
from jobs.uploads import store
from tests.helpers import admit, api_of, browser_of, job_file, post_json, submit
from tests.jobs.schedules.conftest import fail, later, make
from tests.pages import OpenForm

ANYSCALE = f"cron_expression: 15 3 * * *\ntimezone: local\njob_config:\n{textwrap.indent(job_file(), '  ')}"
SWITCHED = "parameters:\n  fast: {type: boolean, default: 'false'}\n" + job_file("echo ${fast}")


def form_at(user, path):
    return OpenForm(browser_of(user), path, "cron_expression")


def as_submitted(job):
    """Without what differs from run to run."""
    env = {name: value for name, value in job.spec.env.items() if not name.startswith("JOBDECK_SCHEDULE")}
    return job.spec.but(env=env, job_set="" if job.spec.swept else job.spec.job_set)


def made_by_a_run(user):
    run = actions.run_now(Schedule.objects.get(), actor=user)
    return list(run.jobs.order_by("created_at"))


def test_a_job_is_scheduled_with_its_code_and_its_choices(cluster, developer):
    upload = store.save([Member.of("src/main.py", b"1")], "project", actor=developer)
    inputs = Inputs("nightly", {"a": "1", "b": "two\nlines"}, job_set="all", priority=3)
    request = SubmitRequest(job_file("echo ${a} ${b}", working_dir="src"), inputs, upload=upload.pk)
    [job], _ = submitting.submit(request, actor=developer)
    assert f"/schedules/new/?job={job.pk}" in browser_of(developer).get(job.get_absolute_url()).text
    assert form_at(developer, f"/schedules/new/?job={job.pk}").save()
    [again] = made_by_a_run(developer)
    assert as_submitted(again) == as_submitted(job)
    assert Schedule.objects.get().get_absolute_url() in browser_of(developer).get(again.get_absolute_url()).text


@pytest.mark.parametrize(
    "request_",
    [
        SubmitRequest(
            job_file("echo ${n} ${c} ${k}"), Inputs(values={"k": "x"}, sweep={"n": "1..4", "c": '"a, b", c'})
        ),
        SubmitRequest(gallery()["shell"], Inputs("s", {"env": "A=1"}, sweep={"env": "SEED=1..2"}), template="shell"),
    ],
)
def test_a_sweep_is_scheduled_from_its_set_and_each_run_gets_a_new_one(cluster, developer, request_):
    jobs, _ = submitting.submit(request_, actor=developer)
    fail(admit(jobs[0]))
    job_actions.retry_failed(job_set := jobs[0].job_set, actor=developer)
    path = f"/schedules/new/?set={job_set.pk}"
    assert path in browser_of(developer).get(job_set.get_absolute_url()).text
    assert form_at(developer, path).save()
    again = made_by_a_run(developer)
    assert list(map(as_submitted, again)) == list(map(as_submitted, jobs))
    assert again[0].job_set != job_set
    assert (
        Schedule.objects.get().get_absolute_url() in browser_of(developer).get(again[0].job_set.get_absolute_url()).text
    )


def test_a_set_of_several_requests_is_not_offered(cluster, developer):
    submit(developer, job_set="mixed")
    job_set = submit(developer, job_set="mixed").job_set
    browser = browser_of(developer)
    assert "/schedules/new/" not in browser.get(job_set.get_absolute_url()).text
    assert "several requests" in browser.get(f"/schedules/new/?set={job_set.pk}", follow=True).text


def test_a_job_of_a_file_of_several_schedules_them_all(cluster, developer):
    upload = store.save([Member.of("main.py", b"1")], "project", actor=developer)
    text = "---\n".join(job_file(name=name, working_dir=".") for name in ("prepare", "train"))
    jobs, _ = submitting.submit(SubmitRequest(text, upload=upload.pk), actor=developer)
    assert form_at(developer, f"/schedules/new/?job={jobs[1].pk}").save()
    assert [job.name for job in made_by_a_run(developer)] == ["prepare", "train"]
    submit(developer, name="unrelated")
    page = browser_of(developer).get(Schedule.objects.get().runs.get().jobs_path)
    assert len(page.context["page"]) == 2 and "Only the run of" in page.text


def test_a_pasted_schedule_file_fills_the_form_and_is_then_saved(cluster, developer):
    browser = browser_of(developer)
    browser.cookies["jobdeck_zone"] = "Asia/Tokyo"
    assert "This is a schedule file" in OpenForm(browser, "/new/file/", "text").preview({"text": ANYSCALE})
    form = OpenForm(browser, "/schedules/new/", "cron_expression")
    assert "Resolved config" in form.preview({"text": ANYSCALE})
    assert not form.save({"text": ANYSCALE, "timezone": "UTC"})
    assert (form["cron_expression"], form["timezone"], form["text"]) == ("15 3 * * *", "Asia/Tokyo", job_file())
    assert form.save() and Schedule.objects.get().timezone == "Asia/Tokyo"


def test_a_refused_form_keeps_what_was_typed(cluster, developer):
    form = form_at(developer, "/schedules/new/")
    assert not form.save({"cron_expression": "0 0 * * * *", "schedule_name": "mine"})
    assert "six fields" in form.page and form["schedule_name"] == "mine"
    assert not form.save({"cron_expression": "@daily", "text": "entrypoint: a\nmax_retrys: 1\n"})
    assert "Did you mean max_retries?" in form.page and not Schedule.objects.exists()


def test_a_stale_form_saves_nothing_and_then_keeps_both_changes(cluster, developer, operator, research):
    library.save("report", SWITCHED, department=research, is_public=False, actor=operator)
    schedule = make(developer, from_template("report", SubmitRequest(""), actor=developer))
    first, second = (form_at(developer, f"/schedules/{schedule.pk}/edit/") for _ in range(2))
    assert first.save({"cron_expression": "@daily", "p-fast": "on"})
    assert "cannot be submitted" not in second.preview()
    assert not second.save({"timezone": "Asia/Tokyo"}) and "changed after you opened it" in second.page
    assert second.save()
    schedule.refresh_from_db()
    assert (schedule.cron_expression, schedule.timezone, schedule.inputs.values) == (
        *("@daily", "Asia/Tokyo", {"fast": "true"}),
    )
    assert schedule.cron.say(schedule.next_run_at).endswith("00:00 JST")


def test_its_owner_moves_it_to_a_newer_version_of_its_template(cluster, developer, operator, research):
    library.save("report", job_file("echo one"), department=research, is_public=False, actor=operator)
    schedule = make(developer, from_template("report", SubmitRequest(""), actor=developer))
    library.save("report", job_file("echo two"), department=research, is_public=False, actor=operator)
    path = f"/schedules/{schedule.pk}/edit/"
    assert form_at(developer, path).save()
    assert f"{path}?version=2" in browser_of(developer).get(schedule.get_absolute_url()).text
    assert form_at(developer, f"{path}?version=2").save()
    assert made_by_a_run(developer)[0].spec.entrypoint == "echo two"


def test_an_edit_that_changes_nothing_leaves_the_request_as_it_was(cluster, developer):
    inputs = Inputs("a", {"k": "two\nlines"}, sweep={"n": "1..3"}, job_set="all", priority=0)
    schedule = make(developer, SubmitRequest(job_file("echo ${n} ${k}"), inputs))
    before = requests.of_schedule(schedule)
    assert form_at(developer, f"/schedules/{schedule.pk}/edit/").save()
    assert requests.of_schedule(Schedule.objects.get()) == before


def test_rest_makes_changes_runs_and_deletes_one(cluster, developer, outsider):
    api = api_of(developer)
    assert "local time zone" in post_json(api, "schedules/", {"job": {"text": ANYSCALE}}).json()["detail"]
    body = {"job": {"text": ANYSCALE}, "timezone": "Asia/Tokyo"}
    wrong = post_json(api, "schedules/", body | {"job": {"text": ANYSCALE + "  max_retrys: 1\n"}}).json()
    assert wrong["errors"][0]["line"] == ANYSCALE.count("\n") + 1
    made = post_json(api, "schedules/", body)
    assert (made.status_code, made.json()["in_words"], made.json()["text"]) == (201, "At 03:15 every day", job_file())
    again = post_json(api, "schedules/", body | {"replace": True, "cron_expression": "@daily"})
    assert (again.status_code, again.json()["id"]) == (200, made.json()["id"])
    changed = api.patch("/api/v1/schedules/test/", {"concurrency_policy": "Allow"}, "application/json").json()
    assert [changed[key] for key in ("cron_expression", "timezone")] == ["@daily", "Asia/Tokyo"]
    run = post_json(api, "schedules/test/run/").json()
    assert api.get("/api/v1/schedules/test/runs/").json()["results"] == [run]
    assert api.get(f"/api/v1/jobs/{run['job']}/").json()["schedule"] == changed["id"]
    assert api.get("/api/v1/schedules/").json()["results"][0]["last_run"] == run
    assert api_of(outsider).get("/api/v1/schedules/?all=true").json()["results"] == []
    assert api.delete("/api/v1/schedules/test/").status_code == 204
    assert (Schedule.objects.count(), Job.objects.get().state) == (0, "queued")


def test_more_schedules_and_runs_take_no_more_queries(hourly, developer, clock):
    browser = browser_of(developer)
    paths = ["/schedules/", hourly.get_absolute_url(), "/api/v1/schedules/", "/api/v1/schedules/test/runs/"]

    def queries():
        with CaptureQueriesContext(connection) as asked:
            assert {browser.get(path).status_code for path in paths} == {200}
        return len(asked)

    later(clock, hours=1)
    few = queries()
    for number in range(5):
        make(developer, name=f"other-{number}")
        later(clock, hours=1)
    assert queries() == few
