import logging
from datetime import timedelta

import pytest
from django.utils import timezone

from jobdeck.errors import InputError
from jobs import actions, tasks
from jobs.lifecycle import transitions
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Job
from quotas.accounting import ledger
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from quotas.models import Claim, Cluster, Department
from tests.helpers import api_of, at_once, browser_of, log_of, poll_until, submit


@pytest.fixture(autouse=True)
def halves(operator, developer, outsider):
    """Both departments are guaranteed half of one CPU."""
    for name, quota in [
        ("root", Quota(maximum={"cpu": 1000})),
        *((each, Quota({"cpu": 500})) for each in ("research", "elsewhere")),
    ]:
        quota_actions.change_department(Department.objects.get(name=name), quota=quota, actor=operator)


@pytest.fixture
def cluster():
    """No task runs, so no pod ever starts or stops."""
    return Cluster.objects.create(name="test", backend="kubernetes")


def after_a_pass(job):
    admit_waiting()
    job.refresh_from_db()
    return job


def finish_stopping(job):
    with transitions.locked(job=job, state="stopping") as attempt:
        transitions.end(attempt)
        transitions.clear(attempt)


def test_a_victim_saves_its_work_is_told_why_and_loses_no_retry(local_cluster, developer, outsider, tmp_path):
    saved = tmp_path / "saved"
    script = f"[ -e {saved} ] && exit $(($JOBDECK_ATTEMPT < 3)); "
    script += f"trap 'sleep 0.3; touch {saved}; echo saved; exit 0' TERM; echo up; sleep 99 & wait"
    victim = submit(developer, script, cpu="1", max_retries=1)
    poll_until(victim, lambda: victim.state == "running" and (tasks.step(victim.attempts.get().pk) or log_of(victim)))
    owner = submit(outsider, f"until [ -e {tmp_path}/go ]; do sleep 0.05; done", cpu="500m")

    poll_until(victim, lambda: victim.attempt_count == 2 and Job.objects.get(pk=owner.pk).state == "running")
    status = api_of(developer).get(f"/api/v1/jobs/{victim.pk}/").json()
    assert (status["position"], status["attempts"][0]["outcome"], log_of(victim)) == (1, "evicted", ["up", "saved"])
    assert (
        status["findings"][0]["message"]
        == "It ran on borrowed capacity, and was evicted for a job of outsider in queue elsewhere."
    )
    assert owner.pk not in browser_of(developer).get(victim.get_absolute_url()).text

    (tmp_path / "go").touch()
    poll_until(victim, "succeeded")
    assert [each.outcome for each in victim.attempts.all()] == ["evicted", "failed", "succeeded"]


def test_a_victim_that_was_cancelled_while_stopping_does_not_come_back(cluster, developer, outsider):
    victim = after_a_pass(submit(developer, cpu="1"))
    after_a_pass(submit(outsider, cpu="500m"))
    actions.cancel(victim, actor=developer)
    finish_stopping(victim)
    assert (after_a_pass(victim).state, victim.attempt_count) == ("cancelled", 1)


def test_a_stuck_victim_raises_an_alert_blocks_nobody_and_can_be_released(
    cluster, developer, outsider, operator, caplog
):
    victim = after_a_pass(submit(developer, cpu="800m"))
    owner, unrelated = after_a_pass(submit(outsider, cpu="500m")), submit(developer, cpu="200m", priority=-1)
    assert (owner.state, owner.reason) == (
        "queued",
        "It fits a guarantee, and starts when the jobs that are making way have stopped.",
    )
    due = victim.attempts.get().claim.release_due
    assert 295 < (due - timezone.now()).total_seconds() <= 300

    Claim.objects.filter(release_due=due).update(release_due=timezone.now() - timedelta(seconds=1))
    with caplog.at_level(logging.WARNING):
        ledger.raise_alerts(), ledger.raise_alerts()
    assert len(caplog.messages) == 1
    assert "should have stopped" in browser_of(operator).get("/quotas/").text
    assert (after_a_pass(unrelated).state, after_a_pass(owner).state) == ("starting", "queued")

    assert browser_of(developer).post(f"/jobs/{victim.pk}/release/").status_code == 403
    browser_of(operator).post(f"/jobs/{victim.pk}/release/")
    assert (after_a_pass(owner).state, after_a_pass(victim).state) == ("starting", "queued")


def test_racing_passes_evict_and_admit_once(transactional_db, cluster, developer, outsider):
    borrowers = [after_a_pass(submit(developer, cpu="250m")) for _ in range(4)]
    owner = submit(outsider, cpu="250m")
    at_once(6, admit_waiting)
    assert list(Job.objects.filter(state="stopping")) == borrowers[-1:]
    finish_stopping(borrowers[-1])
    at_once(6, admit_waiting)
    assert sum(each.resources["cpu"] for each in Claim.objects.filter(state__in=Claim.COUNTED)) == 1000
    assert owner.attempts.get().events.filter(reason="Admitted").count() == 1


def test_a_priority_cap_holds_for_waiting_jobs_too(cluster, developer, operator, research):
    quota_actions.change_department(research, is_paused=True, actor=operator)
    first, second = submit(developer, cpu="1", priority=5), submit(developer, cpu="1", priority=9)
    assert (after_a_pass(first).reason, first.queue_position) == ("Queue research is paused.", 2)
    quota_actions.change_department(research, max_priority=5, is_paused=False, actor=operator)
    assert Job.objects.get(pk=first.pk).queue_position == 1
    assert (after_a_pass(first).state, after_a_pass(second).state) == ("starting", "queued")
    assert "count up to 5" in submit(developer, priority=6).warnings[0]


def test_a_job_that_may_not_borrow_is_refused_above_the_guarantee(cluster, developer):
    with pytest.raises(InputError, match=r"is guaranteed 0\.5 CPU\. It could never start"):
        submit(developer, cpu="600m", borrow=False)


def test_a_member_with_a_namespace_of_their_own_runs_there(cluster, developer, operator, research):
    profile = {"namespace": "shared", "member_namespaces": {"developer": "mine"}}
    quota_actions.change_department(research, pod_profile=profile, actor=operator)
    jobs = [after_a_pass(submit(user, queue="research")) for user in (developer, operator)]
    assert [job.attempts.get().namespace for job in jobs] == ["mine", "shared"]
