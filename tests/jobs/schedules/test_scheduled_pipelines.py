import pytest

from jobs import actions, tasks
from jobs.models import JobSet
from jobs.schedules import requests
from jobs.submit.request import SubmitRequest
from tests.helpers import admit_all, submit
from tests.jobs.lifecycle.test_dependencies import HANDLED, SWEPT, Run, pipeline_file
from tests.jobs.notices.test_notices import FAILURE
from tests.jobs.schedules.conftest import later, make, states, told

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
