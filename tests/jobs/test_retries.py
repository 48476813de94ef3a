import pytest

from jobdeck.errors import InputError
from jobs import actions, job_sets
from jobs.clusters import machines
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Attempt, Job
from portal.core.models import AuditEntry, User
from portal.text import yaml
from quotas.departments import actions as quota_actions
from quotas.spec.departments import Role
from tests.helpers import admit, api_of, at_once, browser_of, finish, pod_spec, post_json, submit
from tests.jobs.diagnosis.test_failures_and_delays_are_named import NO_OFFERING
from tests.jobs.lifecycle.test_states_under_races import show
from tests.jobs.notices.test_notices import FAILURE, opt_in, told
from tests.jobs.test_job_sets import armada, gang

pytestmark = pytest.mark.usefixtures("cluster")


def fail(job):
    finish(admit(job), *FAILURE)
    return job


def again(job, actor, **options):
    return actions.run_again(job, actor=actor, **options)[0][0]


def by_set(job, actor):
    return actions.retry_failed(job.job_set, actor=actor)[0]


def current(job):
    return set(job_sets.current_jobs(job.job_set))


def test_running_a_sets_failed_job_again_leaves_nothing_to_retry(developer):
    job = fail(submit(developer, job_set="s"))
    retry = again(job, developer)
    assert (current(job), actions.retry_failed(job.job_set, actor=developer)) == ({retry}, [])
    assert f'href="{retry.get_absolute_url()}">See its retry' in browser_of(developer).get(job.get_absolute_url()).text


def test_running_the_first_job_again_replaces_its_retry_only_if_that_failed_too(developer):
    job = fail(submit(developer, job_set="s"))
    second = fail(again(job, developer))
    third = again(job, developer)
    assert (third.retry_of, current(job)) == (second, {third})
    fourth = again(job, developer)
    assert current(job) == {third, fourth}


def test_a_cancelled_job_gives_up_its_place_and_one_that_succeeded_does_not(developer):
    done, cancelled = admit(submit(developer, job_set="s")), submit(developer, job_set="s")
    finish(done)
    actions.cancel(cancelled, actor=developer)
    cancelled.refresh_from_db()
    assert [again(job, developer).retry_of for job in (done, cancelled)] == [None, cancelled]


def test_one_job_of_a_gang_runs_again_alone_and_replaces_nothing(developer):
    first, _ = armada(developer, *gang(2))
    alone = again(fail(first), developer)
    assert (alone.retry_of, alone.spec.gang) == (None, None)


def test_retries_at_the_same_moment_make_one_job(transactional_db, developer):
    job = fail(submit(developer, job_set="s"))

    def retry():
        try:
            return len(actions.retry_failed(job.job_set, actor=developer))
        except InputError as error:
            assert "just retried" in str(error)
            return 0

    assert (sum(at_once(4, retry)), Job.objects.count()) == (1, 2)


@pytest.mark.parametrize("retry", [again, by_set])
def test_a_colleagues_retry_stays_the_owners(developer, colleague, retry):
    new = retry(fail(submit(developer, job_set="s")), colleague)
    opt_in(developer), opt_in(colleague)
    finish(admit(new))
    assert (told(developer), told(colleague)) == (["The jobs of developer in set s have ended"], [])
    assert Job.objects.get(pk=new.pk).owner == developer
    assert AuditEntry.objects.get(action="job.submit", target_id=new.pk).actor == colleague


@pytest.mark.parametrize("retry", [again, by_set])
@pytest.mark.parametrize("how", ["left", "deactivated"])
def test_a_retry_is_the_colleagues_once_the_owner_may_not_submit(developer, colleague, research, operator, retry, how):
    job = fail(submit(developer, job_set="s"))
    if how == "left":
        quota_actions.change_department(research, members={"colleague": Role.MEMBER}, actor=operator)
    else:
        User.objects.filter(pk=developer.pk).update(is_active=False)
    assert retry(Job.objects.get(pk=job.pk), colleague).owner == colleague


def test_a_run_that_replaces_nothing_belongs_to_whoever_asked(developer, colleague):
    assert again(fail(submit(developer)), colleague).owner == colleague
    job = fail(submit(developer, job_set="s"))
    runs = [again(job, colleague) for _ in range(2)]
    assert [(each.retry_of, each.owner) for each in runs] == [(job, developer), (None, colleague)]


def test_a_colleagues_key_repeats_their_retry_and_is_not_the_owners_key(developer, colleague):
    job = fail(submit(developer, job_set="s"))
    first, second = (again(job, colleague, key="k") for _ in range(2))
    assert first == second != again(job, developer, key="k")


def test_a_key_repeats_a_run_although_the_job_has_failed_since(developer, colleague):
    job = submit(developer, job_set="s")
    first = again(job, colleague, key="k")
    assert again(fail(job), colleague, key="k") == first


@pytest.fixture
def particular(cluster, developer, operator):
    machines.change(cluster, policy={"mode": "machines"}, source="aws", actor=operator)
    nodes = [{"name": "main", "instance_type": "m5.large", "market_type": "SPOT"}]
    job = submit(developer, job_set="s", compute_config={"worker_nodes": nodes})
    admit_waiting()
    show(job, "pending", reason="Unschedulable")
    attempt = job.attempts.get()
    attempt.events.create(subject=attempt.pods.get().name, reason="FailedScheduling", message=NO_OFFERING)
    show(job, "pending", reason="Unschedulable")
    job.refresh_from_db()
    assert actions.can_widen(job)
    return job


def test_widening_leaves_a_job_that_has_got_its_machine_running(particular, developer):
    show(Job.objects.get(), "running")
    refused = post_json(api_of(developer), f"jobs/{particular.pk}/widen/")
    assert refused.status_code == 400 and "not short of a machine" in refused.text
    with pytest.raises(InputError, match="not short of a machine"):
        actions.widen(particular, actor=developer)  # as it was read before
    assert (Job.objects.get().state, Attempt.objects.get().outcome) == ("running", "")


def test_a_widened_job_keeps_its_place_and_its_owner(particular, developer, colleague):
    [wider], _ = actions.widen(particular, actor=colleague)
    assert (wider.owner, current(particular)) == (developer, {wider})
    assert actions.widen(particular, actor=developer) == ([wider], False)


@pytest.mark.parametrize("ids", ["ab", "ba", "bab", "bb", "a"])
def test_a_repeated_request_gets_the_same_answer_where_client_ids_were_known(developer, ids):
    armada(developer, {"clientId": "a"})
    entries = [{"podSpec": pod_spec(), "clientId": each} for each in ids]
    body = {"text": yaml.dump({"queue": "research", "jobSetId": "s", "jobs": entries})}
    first, second = (post_json(api_of(developer), "jobs/", body, **{"Idempotency-Key": "k"}) for _ in range(2))
    assert [job["was_known"] for job in first.json()["jobs"]] == [each == "a" for each in ids]
    assert (second.status_code, second.json()) == (200, first.json())
