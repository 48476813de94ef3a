"""An attempt's whole life, by the poll, on a scripted backend and a clock that the tests move."""

from datetime import timedelta

import pytest

from jobs import actions, tasks
from jobs.backends.base import Unavailable, Unreachable
from jobs.kinds import pod_reasons, ray
from jobs.lifecycle import retries, stopping
from jobs.logs import collector
from quotas.models import Claim
from tests.helpers import log_of, story, submit

RAY = {
    "head_node": {"required_resources": {"CPU": 1, "memory": "4Gi"}},
    "worker_nodes": [{"name": "main", "required_resources": {"CPU": 1, "memory": "4Gi"}, "max_nodes": 1}],
}


@pytest.fixture
def poll_after(clock, backend):
    """Two polls, since one may only notice what the next acts on."""

    def poll(job, length=timedelta(seconds=11)):
        clock.now += length
        for _ in range(2):
            clock.advance(milliseconds=1)
            tasks.poll()
        job.refresh_from_db()
        return job.state

    return poll


@pytest.fixture
def run(developer, backend, poll_after):
    def run(**keys):
        tasks.bill()  # as beat does from the portal's start, which opens the month
        job = submit(developer, **keys)
        backend.start(*(pod.label for pod in backend.pods.values()))
        assert poll_after(job) == "running"
        return job

    return run


@pytest.mark.parametrize(
    ("ending", "state", "outcome"),
    [
        ({}, "succeeded", ("succeeded", None)),
        ({"exit_code": 3}, "starting", ("failed", "failed")),
        ({"exit_code": 137, "reason": "OOMKilled"}, "failed", ("failed", "out-of-memory")),
    ],
)
def test_a_pods_own_ending_decides_whether_a_retry_is_used(run, backend, poll_after, ending, state, outcome):
    job = run(max_retries=1)
    backend.end("main-0", **ending)
    assert (poll_after(job), story(job)[0], log_of(job)) == (state, outcome, ["up"])
    assert job.attempts.first().claim.state == Claim.State.RELEASED
    assert len(backend.pods) == (state == "starting")


@pytest.mark.parametrize(
    ("reason", "attempts", "state"), [(pod_reasons.DRAINED, 4, "starting"), (pod_reasons.NODE_RESTARTED, 2, "failed")]
)
def test_announced_disruptions_are_always_free_and_others_up_to_a_bound(
    run, backend, poll_after, clock, monkeypatch, reason, attempts, state
):
    monkeypatch.setattr(retries, "FREE_LOSSES", 1)
    job = run()
    while job.attempt_count < 4 and not job.is_final:
        backend.start("main-0")
        backend.end("main-0", 0, reason=reason, disrupted_at=clock.now)
        poll_after(job)
    assert (job.attempt_count, job.state) == (attempts, state)


def test_a_rank_that_fails_because_another_is_being_evicted_costs_no_retry(run, backend, poll_after, clock):
    job = run(kind="pytorch", pods=2)
    backend.obeys_stop = False
    backend.change("main-0", reason=pod_reasons.DRAINED, disrupted_at=clock.now)
    backend.end("main-1", 1)
    assert poll_after(job) == "stopping"
    backend.end("main-0", 143, reason=pod_reasons.DRAINED)
    assert (poll_after(job), story(job)[0]) == ("starting", ("evicted", "node-lost"))


@pytest.mark.parametrize("was_seen", [True, False])
@pytest.mark.parametrize(("exit_code", "state"), [(0, "succeeded"), (3, "failed")])
def test_a_job_whose_pod_was_collected_does_not_run_again(developer, backend, poll_after, was_seen, exit_code, state):
    job = submit(developer)
    backend.start("main-0")
    if was_seen:
        poll_after(job)
    backend.end("main-0", exit_code)
    backend.collect("main-0")
    assert (poll_after(job, timedelta(days=2)), job.attempt_count) == (state, 1)


def test_a_job_on_a_dead_node_runs_again_and_is_charged_only_until_then(run, backend, poll_after, clock, settings):
    job = run()
    backend.node_down_since = died_at = clock.now
    assert (poll_after(job), "has stopped answering" in job.reason) == ("running", True)
    assert poll_after(job, timedelta(seconds=settings.NODE_LOST_SECONDS)) == "starting"
    first = job.attempts.first()
    assert (story(job)[0], first.claim.released_at) == (("failed", "node-lost"), died_at)
    assert set(backend.killed) == {first.pods.get().name}


def test_a_pod_whose_node_died_before_it_told_of_a_start_says_that_lines_may_be_missing(
    developer, backend, poll_after, clock, settings
):
    job = submit(developer)
    poll_after(job)
    backend.change("main-0", node="node-1", placed_at=clock.now)
    poll_after(job)
    backend.node_down_since = clock.now
    poll_after(job, timedelta(seconds=settings.NODE_LOST_SECONDS))
    assert log_of(job) == [collector.LOST_NOTE]


def test_a_node_that_comes_back_in_time_harms_no_job(run, backend, poll_after, clock):
    job = run()
    backend.node_down_since = clock.now
    poll_after(job)
    backend.node_down_since = None
    assert (poll_after(job, timedelta(hours=1)), job.reason, backend.killed) == ("running", "Running in 1 pod.", [])


def test_an_outage_fails_nothing_and_is_not_charged(run, backend, poll_after, clock):
    job = run(timeout_s=60)
    backend.end("main-0")
    finished_at, backend.error = clock.now, Unreachable("No answer.")
    assert (poll_after(job, timedelta(days=1)), job.findings[0]["code"]) == ("running", "cluster-unreachable")
    backend.error = None
    assert poll_after(job) == "succeeded"
    assert job.attempts.get().claim.charges.get().until == job.ended_at == finished_at


@pytest.mark.parametrize(
    ("keys", "starts", "code"),
    [({"start_timeout": "1m"}, False, "start-timeout"), ({"timeout_s": 60}, True, "timeout")],
)
def test_a_time_limit_ends_a_job_and_not_before(developer, backend, poll_after, keys, starts, code):
    job = submit(developer, **keys)
    if starts:
        backend.start("main-0")
    assert poll_after(job, timedelta(seconds=59)) == ("running" if starts else "starting")
    assert (poll_after(job, timedelta(seconds=2)), story(job), backend.pods) == ("failed", [("failed", code)], {})


def test_a_pod_that_ignores_a_cancel_holds_its_quota_until_it_is_removed(run, developer, backend, poll_after):
    job = run(grace_period_s=30)
    backend.obeys_stop = False
    actions.cancel(job, actor=developer)
    assert poll_after(job, stopping.STOP_PATIENCE) == "stopping"
    assert job.attempts.get().claim.state == Claim.State.RELEASING
    assert (poll_after(job, timedelta(seconds=30)), backend.pods) == ("cancelled", {})
    assert job.attempts.get().claim.state == Claim.State.RELEASED


def test_a_log_that_cannot_be_read_delays_the_end_briefly_and_the_removal_longer(run, backend, poll_after):
    job = run(grace_period_s=1)
    backend.log_error = Unavailable("The kubelet does not answer.")
    backend.end("main-0")
    assert poll_after(job) == "stopping"
    assert (poll_after(job, stopping.END_PATIENCE + timedelta(seconds=1)), len(backend.pods)) == ("succeeded", 1)
    poll_after(job, stopping.LOG_PATIENCE)
    assert (backend.pods, log_of(job)) == ({}, ["up", collector.LOST_NOTE])


def test_a_ray_job_ends_with_its_head_and_its_workers_are_stopped(run, backend, poll_after):
    job = run(kind="ray", compute_config=RAY)
    backend.end("head")
    assert poll_after(job) == "succeeded"
    assert dict(job.attempts.get().pods.values_list("group", "phase")) == {"head": "succeeded", "main": "stopped"}


def test_a_ray_job_fails_once_its_last_worker_has_not_been_replaced(run, backend, poll_after):
    job = run(kind="ray", compute_config=RAY)
    backend.end("main-0", 1)
    assert poll_after(job) == "running"
    assert (poll_after(job, ray.REPLACEMENT_WAIT), "Pod main-0 exited with code 1" in job.reason) == ("failed", True)
