import pytest

from jobdeck.errors import InputError
from jobs import tasks
from jobs.models import Notice, PodLog
from jobs.models.log import Cursor
from quotas.departments import actions
from quotas.models import Cluster
from tests.helpers import from_file, job_file, poll_until, story, submit

IDLE, BUSY = {"cpu": 2}, {"cpu": 900}


@pytest.fixture
def run(backend, developer, clock):
    """Starts a job. What it returns lets minutes pass, in which the job's last pod prints and works, or not."""

    def run(pods=1, **keys):
        job = submit(developer, pods=pods, cpu="32", **keys)
        poll_until(job, lambda: backend.pods)
        backend.start(*(f"main-{index}" for index in range(pods)))
        poll_until(job, "running")

        def pass_minutes(minutes, *, prints=False, uses=IDLE):
            readings = zip(reversed(backend.pods), [uses, *[IDLE] * pods], strict=False)
            measured = {("default", name): reading for name, reading in readings if reading}
            backend.measure_pods = lambda *_: measured
            for _ in range(2 * minutes):
                clock.advance(seconds=30)
                if prints:
                    PodLog.objects.update(cursor=Cursor(latest=clock.now.isoformat()))
                tasks.sample_cluster(Cluster.objects.get().pk)
            job.refresh_from_db()
            return [each["code"] for each in job.findings]

        return job, pass_minutes

    return run


def test_a_job_that_printed_steadily_is_stalled_soon_and_its_owner_is_told_once(run, developer):
    job, pass_minutes = run()
    assert pass_minutes(2, prints=True, uses=BUSY) == pass_minutes(2) == []
    assert pass_minutes(1) == pass_minutes(1) == ["stalled"]
    assert "For 3 min it has printed nothing and done no work." in job.reason
    assert [(each.user, each.title) for each in Notice.objects.all()] == [(developer, "test seems to hang")]
    tasks.poll()
    assert pass_minutes(0) == ["stalled"]
    assert pass_minutes(1, prints=True) == []


def test_a_stall_outlasts_a_restart_of_the_portal(run, clock):
    job, pass_minutes = run()
    assert pass_minutes(11) == ["stalled"]
    clock.advance(minutes=10)
    assert (pass_minutes(1), Notice.objects.count()) == (["stalled"], 1)
    assert "For 21 min it has printed nothing" in job.reason


def test_long_pauses_in_the_past_make_for_patience(run):
    _, pass_minutes = run()
    pass_minutes(2, prints=True)
    pass_minutes(2)
    pass_minutes(1, prints=True)
    assert (pass_minutes(12), pass_minutes(1)) == ([], ["stalled"])


def test_a_job_that_never_printed_is_stalled_after_ten_minutes(run):
    _, pass_minutes = run()
    assert (pass_minutes(10), pass_minutes(1)) == ([], ["stalled"])


@pytest.mark.parametrize("uses", [BUSY, {"cpu": 2, "gpu": 0.8}, None], ids=["one core of 64", "a GPU", "unmeasured"])
def test_a_quiet_job_is_left_alone_while_any_pod_may_be_working(run, uses):
    job, pass_minutes = run(pods=2, stall_timeout_s="2m")
    assert (pass_minutes(11, uses=uses), job.state) == ([], "running")


def test_a_gap_in_the_samples_is_not_counted_as_a_stall(run, clock):
    job, pass_minutes = run(stall_timeout_s="2m")
    pass_minutes(1)
    clock.advance(hours=1)
    assert (pass_minutes(1), job.state) == ([], "running")


@pytest.mark.parametrize(
    ("keys", "of_queue", "is_stopped"),
    [
        ({"stall_timeout_s": "2m"}, 0, True),
        ({}, "2m", True),
        ({"stall_timeout_s": "never"}, "2m", False),
        ({"ports": {"web": 8000}}, "2m", False),
    ],
)
def test_a_stall_timeout_retries_the_job(run, research, operator, keys, of_queue, is_stopped):
    actions.change_department(research, pod_profile={"stall_timeout_s": of_queue}, actor=operator)
    job, pass_minutes = run(max_retries=1, **keys)
    pass_minutes(3)
    tasks.poll()
    assert story(job) == ([("failed", "stalled"), ("", None)] if is_stopped else [("", None)])


def test_a_timeout_shorter_than_samples_can_tell_is_refused():
    with pytest.raises(InputError, match="a minute or more"):
        from_file(job_file(stall_timeout_s=20))
