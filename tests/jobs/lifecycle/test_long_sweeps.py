"""An admission pass reads only the start of a long sweep, and has to decide as if it had read all of it."""

import json
import random
from itertools import islice

import pytest
from django.db import connection
from django.utils import timezone

from jobs import actions
from jobs.lifecycle import admission
from jobs.models import Attempt, Job
from jobs.spec.submission import Inputs
from jobs.submit import create, submitting
from jobs.submit.request import SubmitRequest
from quotas.departments import actions as quota_actions
from quotas.engine import admission as engine
from quotas.engine.tree import Quota
from quotas.engine_input import snapshots
from quotas.models import Claim, Cluster, Department
from quotas.spec.departments import Role
from tests.helpers import admit, admit_all, finish, job_file, submit

STARTS, RECLAIMS, EXPLAINED = 3, 1, 2


def sweep(user, count, **keys):
    return submitting.submit(SubmitRequest(job_file("x ${n}", **keys), Inputs(sweep={"n": f"1..{count}"})), actor=user)[
        0
    ]


def decided(now, most_alike):
    snapshot = snapshots.take(now, {}, most_alike=most_alike)
    decisions = engine.decide(snapshot, now)
    heads = [list(islice(each, EXPLAINED)) for each in decisions.pending_queues]
    return len(snapshot.requests), (decisions.moves, heads, decisions.is_unfinished)


@pytest.mark.parametrize("seed", range(4))
def test_it_decides_the_same(cluster, developer, operator, research, monkeypatch, clock, seed):
    monkeypatch.setattr(engine, "MOST_STARTS", STARTS)
    monkeypatch.setattr(engine, "MOST_RECLAIMS", RECLAIMS)
    chance, left_out = random.Random(seed), 0
    quota_actions.change_department(Department.root(), quota=Quota({"cpu": 8000}, {"cpu": 8000}), actor=operator)
    quota_actions.change_department(research, quota=Quota({"cpu": 2000}, {}), actor=operator)
    members = {"developer": Role.MEMBER}
    quota_actions.create_department("other", quota=Quota({"cpu": 6000}, {}), members=members, actor=operator)
    for turn in range(24):
        clock.advance(minutes=chance.randint(0, 10))
        if turn % 5 == 0:
            size = {"cpu": chance.choice(["500m", "1", "2"]), "priority": chance.randint(0, 1)}
            jobs = sweep(developer, 20, queue=["research", "other"][turn % 2], **size)
        if turn % 7 == 6:
            actions.reprioritise_set(jobs[0].job_set, chance.randint(0, 2), actor=developer)
        for job in Job.objects.filter(state__in=["starting", "stopping"]).order_by("created_at", "position"):
            if chance.random() < 0.3:
                finish(job, chance.choice([Attempt.Outcome.SUCCEEDED, Attempt.Outcome.EVICTED]))
        (whole, wanted), (read, found) = (decided(timezone.now(), most) for most in (0, STARTS + RECLAIMS + EXPLAINED))
        assert found == wanted
        left_out += whole - read
        admit_all()
    assert left_out > 100


def test_it_reads_on_when_the_room_of_one_victim_is_promised_to_all_that_it_has_read(cluster, operator, monkeypatch):
    monkeypatch.setattr(admission, "MOST_ALIKE", admission.EXPLAINED + 4)
    quota_actions.change_department(Department.root(), quota=Quota({}, {"cpu": 40_000}), actor=operator)
    for name, cpu in [("owner", 40_000), ("borrower", 0)]:
        quota_actions.create_department(name, quota=Quota({"cpu": cpu}), actor=operator)
    borrowers = [admit(submit(operator, queue="borrower", cpu=cpu)) for cpu in ("10", "30")]
    sweep(operator, 40, queue="owner", cpu="1")
    admit_all()
    assert [Job.objects.get(pk=each.pk).state for each in borrowers] == ["stopping", "stopping"]


def test_the_jobs_that_it_does_not_read_still_say_why_they_wait(cluster, developer, operator, research, monkeypatch):
    monkeypatch.setattr(admission, "MOST_ALIKE", 25)
    quota_actions.change_department(research, quota=Quota({}, {"pods": 1}), actor=operator)
    last = sweep(developer, 40)[-1]
    for state, words in [(Cluster.State.DRAINED, "test"), (Cluster.State.OPEN, "Waiting its turn.")]:
        Cluster.objects.update(state=state)
        admit_all()
        last.refresh_from_db()
        assert words in last.reason


def test_postgresql_knows_of_a_sweep_as_soon_as_it_is_stored(cluster, developer, monkeypatch):
    """If it expected no waiting jobs, the next pass would take a time that grows with their square."""
    if connection.vendor != "postgresql":
        pytest.skip("Only its plans go by statistics.")
    actions.cancel_set(sweep(developer, 200)[0].job_set, actor=developer)
    Attempt.objects.update(cluster=cluster)
    connection.cursor().execute("ANALYZE jobs_job, jobs_attempt, quotas_claim")
    monkeypatch.setattr(create, "BATCH", 100)
    sweep(developer, 100)
    waiting = (
        Job.objects.filter(state="queued"),
        Attempt.objects.filter(cluster=None),
        Claim.objects.filter(state="waiting"),
    )
    assert [json.loads(each.explain(format="json"))[0]["Plan"]["Plan Rows"] for each in waiting] == [100] * 3
