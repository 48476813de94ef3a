from datetime import UTC, datetime

import pytest

from jobdeck.errors import InputError
from jobs import actions as job_actions
from jobs import tasks
from jobs.models import Job, Schedule, ScheduleRun
from jobs.notices import actions as notices
from jobs.schedules import actions, runs, starting, upkeep
from jobs.spec.submission import Inputs
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.core.files.storages import StoreError
from quotas.billing.actions import set_rates
from tests.helpers import admit, admit_all, at_once, finish, job_file
from tests.jobs.schedules.conftest import fail, later, make, states, told

SWEEP = SubmitRequest(job_file("echo ${n}"), Inputs(sweep={"n": "1..3"}))


def test_a_run_is_made_at_its_time_and_followed_to_its_outcome_and_cost(hourly, clock, cluster, operator, developer):
    set_rates(cluster, {"cpu": "100", "memory": "0"}, actor=operator)
    later(clock, minutes=59)
    assert states(hourly) == []
    later(clock, minutes=1)
    later(clock, seconds=5)
    job = Job.objects.get()
    assert (states(hourly), job.owner, runs.of_job(job).schedule) == (["queued"], developer, hourly)
    assert runs.outdated() == []
    admit(job)
    tasks.schedules()
    assert states(hourly) == ["running"]
    later(clock, minutes=30)
    assert hourly.runs.get().cost.amount > 0
    finish(job)
    tasks.schedules()
    run = hourly.runs.get()
    assert (run.state, run.is_open, run.ended_at, run.cost) == ("succeeded", False, job.ended_at, job.cost)
    assert run.cost.amount > 0 and told(developer) == []


@pytest.mark.parametrize(
    ("policy", "expected", "job_count"),
    [
        ("", ["queued", "skipped", "skipped"], 1),
        ("allow", ["queued", "queued", "queued"], 3),
        ("Replace", ["cancelled", "cancelled", "queued"], 3),
    ],
)
def test_the_policy_decides_while_the_last_run_goes_on(cluster, developer, clock, policy, expected, job_count):
    schedule = make(developer, concurrency_policy=policy)
    for _ in range(3):
        later(clock, hours=1)
    assert (states(schedule), Job.objects.count()) == (expected, job_count)
    assert told(developer) == ["Schedule test is held up"] * (not policy)
    reason = {"": "The run of Thu 2031-01-30 13:00 UTC was still going.", "Replace": "Replaced by the run of Thu"}
    assert schedule.runs.all()[1].reason.startswith(reason.get(policy, ""))


def test_a_run_that_is_refused_replaces_none(cluster, developer, clock, settings):
    schedule = make(developer, concurrency_policy="Replace")
    later(clock, hours=1)
    settings.MAX_WAITING_JOBS = 1
    later(clock, hours=1)
    assert states(schedule) == ["queued", "refused"]


def test_after_an_outage_only_the_latest_run_is_made(cluster, developer, clock):
    schedule = make(developer, cron="* * * * *", concurrency_policy="Allow")
    later(clock, days=400, seconds=30)
    assert (states(schedule), Job.objects.count()) == (["missed", "queued"], 1)
    assert schedule.runs.first().scheduled_at == clock.now.replace(second=0)


@pytest.mark.parametrize(("day", "due"), [((3, 30), "03:00 CEST"), ((10, 26), "02:30 CEST")])
def test_a_night_in_which_the_clocks_change_has_one_run(cluster, developer, clock, day, due):
    clock.now = datetime(2031, *day, tzinfo=UTC)
    schedule = make(developer, cron="30 2 * * *", timezone="Europe/Berlin", concurrency_policy="Allow")
    for _ in range(20):
        later(clock, minutes=10)
        actions.pause(schedule, actor=developer)  # so that the next time is also found anew from each moment
        actions.resume(schedule, actor=developer)
    assert [str(run)[15:] for run in schedule.runs.all()] == [due]


@pytest.fixture
def commits(transactional_db, monkeypatch):
    """Each transaction is a real one, and no task is sent."""
    monkeypatch.setattr("jobs.send_task._send", lambda *_: None)


def test_workers_that_all_hold_the_lease_make_one_run(commits, cluster, developer, clock):
    schedule = make(developer, SWEEP, concurrency_policy="Allow")
    for hour in range(1, 4):
        clock.advance(hours=1)
        at_once(4, lambda: upkeep._advance(schedule.pk))
        assert (states(schedule), Job.objects.count()) == (["queued"] * hour, 3 * hour)
    assert [run.jobs.count() for run in schedule.runs.all()] == [3, 3, 3]


class Killed(BaseException):
    pass


def die_at(monkeypatch, clock, module, name, **length):
    def die(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(module, name, die)
        later(clock, **length)
    assert ScheduleRun.objects.get().state == "pending"


@pytest.mark.parametrize("step", [(submitting, "submit"), (starting, "adopt_jobs"), (runs, "refresh")])
def test_a_run_is_completed_once_after_a_kill_even_if_the_file_has_changed(
    commits, hourly, developer, clock, monkeypatch, step
):
    die_at(monkeypatch, clock, *step, hours=1)
    actions.change(hourly, actions.ScheduleSettings.of(hourly), SubmitRequest(job_file("date")), actor=developer)
    later(clock, minutes=3)
    assert (states(hourly), list(hourly.runs.get().jobs.all())) == (["queued"], [Job.objects.get()])


def test_a_kill_that_begins_an_outage_leaves_only_the_latest_run(commits, hourly, clock, monkeypatch):
    die_at(monkeypatch, clock, submitting, "submit", hours=1)
    later(clock, hours=5)
    assert (states(hourly), Job.objects.count()) == (["refused", "missed", "queued"], 1)


def test_a_run_waits_for_the_file_store(hourly, clock, monkeypatch):
    def be_away(*_, **__):
        raise StoreError("The bucket does not answer.")

    with monkeypatch.context() as patch:
        patch.setattr(submitting, "submit", be_away)
        later(clock, hours=1)
    assert states(hourly) == ["pending"] and "does not answer" in hourly.runs.get().reason
    later(clock, minutes=3)
    assert states(hourly) == ["queued"]


def test_one_broken_schedule_stalls_no_other(hourly, developer, clock):
    sound = make(developer, name="sound")
    Schedule.objects.filter(pk=hourly.pk).update(inputs={"values": 5})
    later(clock, hours=1)
    assert (states(hourly), states(sound), told(developer)) == (
        ["refused"],
        ["queued"],
        ["Schedule test could not run"],
    )


def test_a_failure_is_told_once_and_a_retry_takes_its_place(cluster, developer, clock):
    notices.subscribe("d@example.com", [("failed", "browser")], actor=developer)
    schedule = make(developer, SWEEP)
    later(clock, hours=1)
    admit_all()
    for job, outcome in zip(Job.objects.order_by("created_at"), ["succeeded", "failed", "succeeded"], strict=True):
        fail(job) if outcome == "failed" else finish(job)
    later(clock, seconds=5)
    tasks.notify()
    run = schedule.runs.get()
    assert (run.state, run.counts) == ("failed", {"succeeded": 2, "failed": 1}) and run.reason.startswith("test n=2: ")
    assert told(developer) == ["Schedule test has failed"]

    [retry] = job_actions.retry_failed(run.job_set, actor=developer)
    later(clock, hours=1)
    assert (states(schedule), runs.of_job(retry)) == (["running", "skipped"], run)
    finish(admit(retry))
    later(clock, hours=1)
    assert states(schedule) == ["succeeded", "skipped", "queued"]
    assert schedule.runs.first().job_set not in (None, run.job_set)


def test_runs_that_share_the_files_set_are_judged_apart(cluster, developer, clock):
    schedule = make(developer, SubmitRequest("---\n".join([job_file(job_set="all")] * 2)))
    for outcome in ("failed", "succeeded"):
        later(clock, hours=1)
        admit_all()
        for job in Job.objects.unfinished():
            fail(job) if outcome == "failed" else finish(job)
    tasks.schedules()
    assert states(schedule) == ["failed", "succeeded"]
    assert all(run.jobs_path == f"/?run={run.pk}" for run in schedule.runs.all())


def test_a_pause_is_not_made_up_for_and_run_now_follows_the_policy(hourly, developer, clock):
    actions.pause(hourly, actor=developer)
    later(clock, hours=3, minutes=30)
    assert actions.run_now(hourly, actor=developer).state == "queued"
    with pytest.raises(InputError, match="still going"):
        actions.run_now(hourly, actor=developer)
    actions.resume(hourly, actor=developer)
    tasks.schedules()
    assert (states(hourly), hourly.next_run_at) == (["queued"], datetime(2031, 1, 30, 16, tzinfo=UTC))
