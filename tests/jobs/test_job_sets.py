import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobdeck.errors import InputError
from jobs import actions
from jobs.diagnosis import startup
from jobs.lifecycle import transitions
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Attempt, Job, JobSet
from jobs.submit import create, submitting
from jobs.submit.request import SubmitRequest
from portal.core.models import AuditEntry
from portal.text import yaml
from quotas.departments import actions as quota_actions
from quotas.engine.tree import Quota
from quotas.models import Claim
from tests.helpers import api_of, at_once, browser_of, job_file, pod_spec, post_json, submit

pytestmark = pytest.mark.usefixtures("cluster")


def sweep(user, values="1..3", path="jobs/", **keys):
    return post_json(api_of(user), path, {"text": job_file("echo ${n}", **keys), "sweep": {"n": values}})


def armada(user, *jobs, queue="research"):
    entries = [{"podSpec": pod_spec(cpu="1")} | job for job in jobs]
    return submitting.submit(SubmitRequest(yaml.dump({"queue": queue, "jobSetId": "s", "jobs": entries})), actor=user)[
        0
    ]


def gang(size):
    return [{"annotations": {"armadaproject.io/gangId": "g", "armadaproject.io/gangCardinality": str(size)}}] * size


def states(jobs):
    admit_waiting()
    return [Job.objects.get(pk=job.pk).state for job in jobs]


def finish(job, outcome=Attempt.Outcome.SUCCEEDED):
    with transitions.locked(job=job, cleared_at=None) as attempt:
        transitions.stop(attempt, outcome, startup.refused("no") if outcome == "failed" else None)
        transitions.give_up_on(attempt)
        transitions.clear(attempt)


def limit(queue, operator, cpu):
    quota_actions.change_department(queue, quota=Quota({}, {"cpu": cpu}), actor=operator)


def test_a_sweep_is_counted_and_priced_before_it_becomes_a_set(developer):
    machine = {"compute_config": {"worker_nodes": [{"instance_type": "m5.large"}]}}
    one, many = (sweep(developer, values, "jobs/preview/", **machine).json() for values in ("1", "1..5000"))
    assert (many["count"], many["demand"]["pods"], Job.objects.count()) == (5000, 5000, 0)
    assert many["price"] == pytest.approx(5000 * one["price"]) and one["price"] > 0

    jobs = sweep(developer).json()["jobs"]
    assert [job["name"] for job in jobs] == ["test n=1", "test n=2", "test n=3"]
    assert {job["job_set"]["id"] for job in jobs} == {JobSet.objects.get().pk}


def test_a_sweep_is_all_or_none(developer, research, operator):
    limit(research, operator, 2000)
    refused = sweep(developer, "1..3", cpu="${n}")
    assert refused.status_code == 400 and "With n=3" in refused.text
    assert (Job.objects.count(), JobSet.objects.count()) == (0, 0)


@pytest.mark.parametrize("keys", [{}, {"cpu": "${n}m"}, {"priority": "${n}"}, {"timeout_s": "${n}"}])
def test_a_sweep_and_its_cancelling_take_no_query_per_job(developer, keys):
    def queries(values):
        with CaptureQueriesContext(connection) as asked:
            set_id = sweep(developer, values, **keys).json()["jobs"][0]["job_set"]["id"]
            post_json(api_of(developer), f"job-sets/{set_id}/cancel/")
        return len(asked)

    queries("1")  # the first fills caches
    assert queries("1..2") == queries("1..20")


def test_a_set_is_cancelled_as_one_and_starts_nothing_meanwhile(developer, research, operator):
    limit(research, operator, 10)
    other = submit(developer, priority=-1)
    sweep(developer)
    admit_waiting()
    assert actions.cancel_set(JobSet.objects.get(), actor=developer) == 3
    assert states([*Job.objects.exclude(job_set=None).order_by("position"), other]) == [
        *("stopping", "cancelled", "cancelled", "queued")
    ]
    assert Claim.objects.filter(state="waiting").count() == 1


def test_a_set_is_reprioritised_as_one(developer):
    earlier = submit(developer)
    sweep(developer)
    changed = post_json(api_of(developer), f"job-sets/{JobSet.objects.get().pk}/reprioritise/", {"priority": 5})
    assert (changed.json(), earlier.queue_position) == ({"count": 3}, 4)


def test_each_failed_job_is_retried_once_and_gives_its_place_to_the_retry(developer):
    first, second, _ = (job["id"] for job in sweep(developer).json()["jobs"])
    admit_waiting()
    finish(first), finish(second, Attempt.Outcome.FAILED)
    api, path = api_of(developer), f"job-sets/{JobSet.objects.get().pk}/"
    assert "Retry 1 failed" in browser_of(developer).get(f"/{path}").text
    retries = [post_json(api, f"{path}retry-failed/").json()["jobs"] for _ in range(2)]
    assert [[job["name"] for job in jobs] for jobs in retries] == [["test n=2"], []]
    counts = api.get(f"/api/v1/{path}").json()["progress"]["counts"]
    assert {state: count for state, count in counts.items() if count} == {"succeeded": 1, "starting": 1, "queued": 1}


def test_events_resume_by_cursor_without_a_gap_or_a_repeat(transactional_db, developer):
    sweep(developer)
    api, job_set = api_of(developer), JobSet.objects.get()

    def after(number):
        return api.get(f"/api/v1/job-sets/{job_set.pk}/events/?after={number}&limit=4").json()

    pages = at_once(4, lambda: after(0))
    actions.cancel_set(job_set, actor=developer)
    first, second = after(0), after(4)
    assert all(page["events"] == first["events"][: len(page["events"])] for page in pages)
    assert (first["more"], second["more"], second["progress"]["is_finished"]) == (True, False, True)
    seen = [(event["number"], event["job_state"]) for event in first["events"] + second["events"]]
    assert seen == list(enumerate(["queued"] * 3 + ["cancelled"] * 3, start=1))


def test_in_an_armada_file_the_lower_number_runs_first(developer):
    jobs = armada(developer, {"priority": 2}, {"priority": 0.5}, {"priority": 1})
    assert [job.queue_position for job in jobs] == [3, 1, 2]
    assert {job.job_set.name for job in jobs} == {"s"}


def test_a_client_id_gives_one_job_in_each_queue(transactional_db, developer, outsider):
    twins = at_once(4, lambda: armada(developer, {"clientId": "a"}, {"clientId": "a"}))
    assert {job.pk for jobs in twins for job in jobs} == {Job.objects.get().pk}
    armada(developer, {"clientId": "a"}, {"clientId": "b"})
    armada(outsider, {"clientId": "a"}, queue="elsewhere")
    assert Job.objects.count() == 3


def test_a_gang_is_admitted_together_or_refused_as_too_large(developer, research, operator):
    limit(research, operator, 3000)
    [running] = armada(developer, {})
    admit_waiting()
    members = armada(developer, *gang(3))
    assert states(members) == ["queued"] * 3
    finish(running)
    assert states(members) == ["starting"] * 3

    with pytest.raises(InputError, match="4 jobs of a gang start together"):
        armada(developer, *gang(4))
    with pytest.raises(InputError, match="Gang g has 2 jobs in this file"):
        armada(developer, *gang(3)[:2])


def test_a_gang_is_evicted_together(developer, outsider, research, operator):
    limit(research.parent, operator, 2000)
    quota_actions.change_department(outsider.memberships.get().department, quota=Quota({"cpu": 1000}), actor=operator)
    members = armada(developer, *gang(2))
    admit_waiting()
    submit(outsider, cpu="1")
    assert states(members) == ["stopping"] * 2


def test_a_waiting_gang_is_cancelled_whole_and_a_running_one_is_not(developer):
    running = armada(developer, *gang(2))
    admit_waiting()
    waiting = armada(developer, *gang(3))
    for job in (running[0], waiting[1]):
        actions.cancel(job, actor=developer)
    assert states(running + waiting) == ["stopping", "starting", *["cancelled"] * 3]


def test_a_gang_is_not_split_by_its_client_ids(developer):
    def hand_in(*ids):
        return armada(developer, *(job | {"clientId": each} for job, each in zip(gang(2), ids, strict=True)))

    assert [job.was_known for job in hand_in("a", "b") + hand_in("a", "b")] == [False, False, True, True]
    for ids in ("ac", "dd"):
        with pytest.raises(InputError, match="Only some jobs of a gang"):
            hand_in(*ids)


def test_a_gang_is_retried_whole_once_it_has_ended(developer, research, operator):
    first, second = armada(developer, *gang(2))
    admit_waiting()
    finish(first, Attempt.Outcome.FAILED)
    with pytest.raises(InputError, match="retried whole"):
        actions.retry_failed(first.job_set, actor=developer)
    finish(second)
    again = actions.retry_failed(first.job_set, actor=developer)
    limit(research, operator, 1000)
    assert ([job.retry_of for job in again], states(again)) == ([first, second], ["queued"] * 2)


def test_a_sweep_in_several_batches_is_answered_as_it_is_listed_and_audited_once(developer, monkeypatch):
    monkeypatch.setattr(create, "BATCH", 25)
    body = {"text": job_file("echo ${n}", priority="${p}"), "sweep": {"n": "1..30", "p": "0,1"}}
    answered = post_json(api_of(developer), "jobs/", body).json()["jobs"]
    listed = api_of(developer).get("/api/v1/jobs/?sort=submitted&limit=100").json()["results"]
    assert answered == [job | {"was_known": False} for job in listed]
    assert Claim.objects.count() == len(answered) == 60
    entry = AuditEntry.objects.get(action__endswith=".submit")
    assert (entry.target_id, entry.details) == (answered[0]["job_set"]["id"], {"queue": "research", "jobs": 60})
