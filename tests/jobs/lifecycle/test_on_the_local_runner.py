"""Real processes, moved on by the poll alone."""

import sys

import psutil
import pytest

from jobdeck.errors import InputError
from jobs import actions
from jobs.clusters import connections
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from quotas.models import Claim
from tests.helpers import log_of, poll_until, poll_until_cleared, submit
from tests.services.proxy import watching

pytestmark = pytest.mark.usefixtures("local_cluster")


def until_printed(job, count):
    with watching():
        poll_until(job, lambda: len(log_of(job)) >= count)
    return log_of(job)


def test_each_pod_runs_the_entrypoint_beside_its_files(developer, settings):
    job = submit(
        developer, 'cat note && echo " $JOBDECK_JOB_ID $JOBDECK_ATTEMPT $JOBDECK_INDEX"', pods=2, files={"note": "hi"}
    )
    poll_until_cleared(job)
    assert job.state == "succeeded"
    assert sorted(log_of(job)) == [f"hi {job.pk} 1 0", f"hi {job.pk} 1 1"]
    assert list((settings.DATA_DIR / "runs").iterdir()) == []


def test_pytorch_pods_get_their_rank_and_one_address(developer):
    job = submit(developer, "echo $RANK $PET_NODE_RANK $WORLD_SIZE $MASTER_ADDR:$MASTER_PORT", kind="pytorch", pods=2)
    poll_until_cleared(job)
    address = log_of(job)[0].split()[-1]
    assert sorted(log_of(job)) == [f"0 0 2 {address}", f"1 1 2 {address}"] and address.startswith("127.")


@pytest.mark.parametrize("kind", ["tensorflow", "jax", "mpi", "spark"])
def test_the_other_frameworks_are_refused(developer, kind):
    with pytest.raises(InputError, match=f"The kind {kind} needs a Kubernetes cluster"):
        submit(developer, kind=kind, memory="1Gi")


def test_a_pytorch_job_is_warned_when_the_machine_has_no_pytorch(developer, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert ["has no PyTorch" in each for each in submit(developer, kind="pytorch").warnings] == [True]
    assert submit(developer).warnings == []


def test_a_job_does_not_inherit_the_portals_environment(developer, research, operator, monkeypatch):
    for name in ("JOBDECK_SECRET_KEY", "JOBDECK_DATABASE_URL", "AWS_SECRET_ACCESS_KEY", "KUBECONFIG"):
        monkeypatch.setenv(name, "portal-secret")
    quota_actions.change_department(research, pod_profile={"env": {"A": "profile", "B": "profile"}}, actor=operator)
    job = submit(developer, "env", env_vars={"B": "job"})
    poll_until_cleared(job)
    assert {"A=profile", "B=job"} <= set(log_of(job))
    assert "portal-secret" not in "".join(log_of(job))


def test_bad_bytes_do_not_stop_the_log_or_the_job(developer):
    job = submit(
        developer,
        r"printf 'a\000b\377\303'; sleep 0.1; printf '\251\nnext\n'; printf 'x\000y' >$JOBDECK_TERMINATION_LOG; exit 1",
    )
    poll_until(job, "failed")
    assert log_of(job) == ["a�b�é", "next"]
    assert job.reason == "Pod main-0 exited with code 1. x y"


def test_retries_run_out_and_the_first_cause_is_kept(developer):
    job = submit(developer, "exit $((JOBDECK_ATTEMPT + 40))", max_retries=2)
    poll_until_cleared(job)
    assert (
        job.reason
        == "All 3 attempts failed. The first: Pod main-0 exited with code 41. The last: Pod main-0 exited with code 43."
    )
    assert list(Claim.objects.values_list("state", flat=True)) == ["released"] * 3


def test_a_retry_can_succeed(developer):
    job = submit(developer, '[ "$JOBDECK_ATTEMPT" = 2 ]', max_retries=5)
    poll_until_cleared(job)
    assert (job.state, job.attempt_count, job.findings) == ("succeeded", 2, [])


def test_a_job_past_its_time_limit_is_stopped(developer):
    job = submit(developer, "sleep 600", timeout_s=1)
    poll_until_cleared(job)
    assert (job.state, job.findings[0]["code"]) == ("failed", "timeout")


def test_one_failed_pod_stops_the_others(developer):
    job = submit(developer, '[ "$JOBDECK_INDEX" = 1 ] && exit 3; sleep 600', pods=2)
    poll_until_cleared(job)
    assert job.reason == "Pod main-1 exited with code 3."
    assert [each.phase for each in job.attempts.get().pods.all()] == ["stopped", "failed"]


def test_cancel_ends_daemons_and_processes_that_ignore_it(developer):
    # The shell writes a line at once, where `print` would let another process in before its newline.
    daemon = "python3 -c 'import os; os.fork() and os._exit(0); os.setsid(); os.system(\"echo $PPID; sleep 600\")'"
    job = submit(
        developer, f"{daemon}; sh -c 'trap \"\" TERM; echo $$; sleep 600' & sleep 600 & echo $!; wait", grace_period_s=1
    )
    pids = [int(line) for line in until_printed(job, 3)]
    assert all(map(psutil.pid_exists, pids))
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert job.state == "cancelled"
    assert not any(map(psutil.pid_exists, pids))


def test_a_finished_job_leaves_no_process_behind(developer):
    job = submit(developer, "sleep 600 & echo $!")
    poll_until_cleared(job)
    assert not psutil.pid_exists(int(log_of(job)[0]))


def test_a_job_waits_for_quota_and_starts_by_itself(developer, research, operator, tmp_path):
    quota_actions.change_department(research, quota=Quota(maximum={"cpu": 1000}), actor=operator)
    first = submit(developer, f"until [ -e {tmp_path}/go ]; do sleep 0.05; done", cpu="0.75")
    second = submit(developer, cpu="0.5")
    assert (first.state, second.state, second.findings[0]["code"]) == ("running", "queued", "quota-wait")
    assert second.reason == "The job needs 0.5 CPU, and queue research has 0.25 of its 1 CPU free."

    (tmp_path / "go").touch()
    poll_until(second, "succeeded")
    assert first.attempts.get().claim.released_at <= second.attempts.get().claim.admitted_at


def test_raising_the_maximum_admits_without_waiting_for_a_poll(developer, research, operator):
    quota_actions.change_department(research, quota=Quota(maximum={"pods": 1}), actor=operator)
    submit(developer, "sleep 600")
    job = submit(developer, "sleep 600")
    quota_actions.change_department(research, quota=Quota(maximum={"pods": 2}), actor=operator)
    job.refresh_from_db()
    assert job.state == "running"


def test_the_runner_refuses_jobs_when_it_is_off(developer, settings):
    settings.LOCAL_RUNNER = False
    job = submit(developer, max_retries=3)
    assert (job.state, job.attempt_count) == ("failed", 1)
    assert connections.local_backend().list_pods("default").items == []
