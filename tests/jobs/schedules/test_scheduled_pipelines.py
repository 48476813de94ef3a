import pytest
from django.urls import reverse

from jobs import actions, tasks
from jobs.models import JobSet
from jobs.ops import retention
from jobs.schedules import requests
from jobs.schedules.actions import ScheduleSettings, create
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from tests.helpers import admit_all, browser_of, job_file, submit
from tests.jobs.lifecycle.test_dependencies import HANDLED, SWEPT, Run, pipeline_file
from tests.jobs.notices.test_notices import FAILURE
from tests.jobs.schedules.conftest import later, make, states, told
from tests.jobs.uploads.helpers import members_of

pytestmark = pytest.mark.usefixtures("cluster")


def next_run(clock):
    later(clock, hours=1)
    admit_all()
    return Run.of(JobSet.objects.latest("created_at"))


def test_each_run_has_its_own_outcome_and_a_step_that_was_not_needed_is_no_failure(developer, clock):
    schedule = make(developer, SubmitRequest(pipeline_file(HANDLED)))
    first = next_run(clock)
    first.end("prepare", how=FAILURE)
    first.end("alert", "page", "clean")
    next_run(clock).end("prepare", "train", "evaluate", "clean")
    tasks.schedules()
    assert (states(schedule), told(developer)) == (["failed", "succeeded"], [f"Schedule {schedule} has failed"])
    assert schedule.runs.last().reason == "prepare: Pod main-0 exited with code 3."

    actions.retry_failed(first.job_set, actor=developer)
    admit_all()
    first.end("prepare", "train", "evaluate", "clean")
    tasks.schedules()
    assert states(schedule) == ["succeeded", "succeeded"]


def test_a_run_is_skipped_while_a_step_of_the_last_still_waits(developer, clock):
    schedule = make(developer, SubmitRequest(pipeline_file(HANDLED)))
    next_run(clock).end("prepare")
    later(clock, hours=1)
    assert states(schedule) == ["running", "skipped"]


@pytest.mark.parametrize("sweep", [{}, {"lr": "3..5"}])
def test_a_schedule_from_any_page_of_a_pipeline_runs_all_of_it(developer, clock, sweep):
    run = Run(developer, SWEPT, sweep=sweep, after=[submit(developer).pk], job_set="nightly")
    request = requests.of_set(run.job_set, developer)
    assert [requests.of_job(job, developer) for job in run.job_set.jobs.all()] == [request] * run.progress.total
    assert make(developer, request).name == "nightly"
    first, second = ({(job.name, job.reason) for job in each.job_set.jobs.all()} for each in (run, next_run(clock)))
    assert (first, JobSet.objects.count()) == (second, 2)


def test_a_run_knows_its_schedule_and_its_time_and_says_when_it_is_replaced(developer, clock):
    make(
        developer,
        SubmitRequest(pipeline_file(HANDLED)),
        name="night",
        timezone="Europe/Berlin",
        concurrency_policy="Replace",
    )
    first = next_run(clock)
    assert first.job_set.name.startswith("night-0130-")
    assert first["train"].spec.env == {"JOBDECK_SCHEDULE": "night", "JOBDECK_SCHEDULED_AT": "2031-01-30T14:00:00+01:00"}
    next_run(clock)
    assert first["train"].reason == "Replaced by the run of Thu 2031-01-30 15:00 CET of schedule night."


def test_replacing_a_schedule_keeps_the_settings_that_are_not_given(developer, clock):
    request = SubmitRequest(pipeline_file(HANDLED), Inputs(after=[submit(developer, name="model").pk]))
    make(developer, request, name="night", timezone="Europe/Berlin", concurrency_policy="Allow")
    changed, warnings = create(ScheduleSettings("0 0 31 * *", name="night"), request, replaces=True, actor=developer)
    assert (changed.timezone, changed.concurrency_policy) == ("Europe/Berlin", "Allow")
    assert "the 31st day" in changed.cron.in_words
    assert warnings == ["Every run waits for the same earlier model, and gets its outputs."]


def test_a_colleagues_clone_and_schedule_give_each_step_its_own_folder(developer, colleague, clock):
    upload = store.save(members_of({"prep/a.sh": b"", "train/b.sh": b"", "notes.txt": b""}), "app", actor=developer)
    steps = {"prepare": {"working_dir": "prep"}, "train": {"working_dir": "train"}, "tell": {"after": ["train"]}}
    jobs, _ = submitting.submit(SubmitRequest(pipeline_file(steps), upload=upload.pk), actor=developer)
    clock.advance(days=3)
    retention.sweep()
    submitting.submit(SubmitRequest(job_file(working_dir="prep"), upload=upload.pk), actor=developer)

    def folders(job_set):
        return [job.upload and job.upload.file_names for job in job_set.jobs.order_by("created_at")]

    browser, wanted = browser_of(colleague), [["a.sh"], ["b.sh"], None]
    for job in jobs:
        clock.advance(seconds=1)
        form = browser.get(address := reverse("job-from-file") + f"?clone={job.pk}").context["form"]
        assert browser.post(address, {field.name: field.value() or "" for field in form}).status_code == 302
        assert folders(JobSet.objects.latest("created_at")) == wanted
    make(colleague, requests.of_set(jobs[0].job_set, colleague))
    assert folders(next_run(clock).job_set) == wanted
