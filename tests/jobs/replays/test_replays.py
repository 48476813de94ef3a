import random
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs import actions as job_actions
from jobs import tasks
from jobs.diagnosis.finding import Finding
from jobs.models import Attempt, Job, Replay
from jobs.replays import actions as replays
from portal.core.models import User
from quotas.billing.actions import set_rates
from quotas.departments import actions, store
from quotas.engine import admission, dry_run
from quotas.engine import replay as engine
from quotas.engine.tree import Quota
from quotas.engine_input.replay_input import ReplayInputBuilder
from quotas.forms.draft import Draft
from quotas.models import Claim, Department
from tests.helpers import admit, admit_all, api_of, browser_of, csv_of, finish, post_json, seeds, submit
from tests.jobs.lifecycle.test_long_sweeps import sweep

STATES = ("stopping", "starting", "queued")


@pytest.fixture
def halves(clock, cluster, operator):
    actions.change_department(Department.root(), quota=Quota(maximum={"cpu": 8000}), actor=operator)
    for name in "ab":
        actions.create_department(name, quota=Quota({"cpu": 4000}), actor=operator)
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)


def live_through(seed, clock, user):
    """Real submissions and admissions, with successes, retries, evictions and cancellations. Returns the moments."""
    dice, moments = random.Random(seed), []
    for _ in range(70):
        clock.advance(seconds=dice.uniform(10, 400))
        moments.append(clock.now)
        stopping, running, waiting = (list(Job.objects.filter(state=it).order_by("created_at")) for it in STATES)
        roll = dice.random()
        if stopping:
            stopping[0].attempts.filter(ended_at=None).update(stopping_at=clock.now)  # its pods ran until now
            finish(stopping[0])
        elif running and roll < 0.35:
            finish(dice.choice(running))
        elif running and roll < 0.4:
            finish(dice.choice(running), Attempt.Outcome.FAILED, Finding("failed", "It failed.", ""))
        elif waiting and roll < 0.45:
            job_actions.cancel(dice.choice(waiting), actor=user)
        else:
            queue = dice.choice(["a", "a", "b1", "b2"])
            submit(user, queue=queue, cpu=str(dice.randint(1, 3)), priority=dice.randint(0, 1), max_retries=1)
        for _ in range(2):
            admit_all()
    clock.advance(seconds=1)
    return moments


@pytest.mark.parametrize("seed", seeds(4))
def test_a_history_under_its_own_tree_repeats_its_admissions(halves, clock, operator, seed):
    for name in ("b1", "b2"):
        actions.create_department(name, parent="b", quota=Quota({"cpu": 2000}), actor=operator)
    clock.tick = timedelta(microseconds=1)
    moments = live_through(seed, clock, operator)
    quiet = next(at for at in moments[15:] if not Claim.objects.filter(evicted_at__lt=at, released_at__gt=at).exists())
    assert Claim.objects.exclude(evicted_at=None).exists()

    for start in (moments[0] - timedelta(seconds=1), quiet - timedelta(seconds=1)):
        past = ReplayInputBuilder(start, clock.now, {})
        claims = engine.replay(past.origin(store.load_tree()), past.history)
        subjects = dict(Claim.objects.values_list("pk", "subject"))
        replayed = sorted((subjects[it.id], it.admitted_at) for it in claims if (it.admitted_at or start) > start)
        real = sorted(Claim.objects.filter(admitted_at__gt=start).values_list("subject", "admitted_at"))
        assert [subject for subject, _ in replayed] == [subject for subject, _ in real]
        assert max(abs(one - other) for (_, one), (_, other) in zip(replayed, real, strict=True)) < timedelta(seconds=1)


@pytest.fixture
def crowded(halves, clock, operator):
    """Queue a may use only its half, so its second job waited two hours beside an idle b."""
    actions.change_department(
        Department.objects.get(name="a"), quota=Quota({"cpu": 4000}, {"cpu": 4000}), actor=operator
    )
    jobs = [admit(submit(operator, queue="a", cpu="4")) for _ in range(2)]
    for job in jobs:
        clock.advance(hours=2)
        finish(admit(job))
        tasks.admit()
    clock.advance(hours=1)


def test_a_draft_is_compared_and_changes_nothing_until_it_is_applied(crowded, operator):
    browser = browser_of(operator)
    page = browser.post("/settings/what-if/", {"a|maximum|cpu": "8", "days": "1"}).url
    assert "Replaying" in browser.get(page).text
    tasks.replay(Replay.objects.get().pk)
    _, row = csv_of(operator, page, csv="comparison")
    assert [row[f"Mean wait (minutes), {side}"] for side in ("now", "proposed")] == ["60", "0"]
    assert [row[f"Cost (USD), {side}"] for side in ("now", "proposed")] == ["16", "16"]
    assert "repeats 100% of the 2 real admissions" in browser.get(page).text
    assert 'value="8"' in browser.get(f"{page}edit/").text
    assert store.load()["a"].quota.maximum == {"cpu": 4000}
    browser.post(f"{page}apply/")
    assert store.load()["a"].quota.maximum == {"cpu": 8000}


def test_a_draft_is_not_applied_over_a_later_change(crowded, operator):
    replay = replays.start(Draft({"a|maximum|cpu": "8"}), 1, actor=operator)
    actions.change_department(
        Department.objects.get(name="a"), quota=Quota({"cpu": 4000}, {"cpu": 6000}), actor=operator
    )
    response = post_json(api_of(operator), f"replays/{replay.pk}/apply/")
    assert (response.status_code, Replay.objects.get().applied_at) == (400, None)
    assert store.load()["a"].quota.maximum == {"cpu": 6000}


def test_a_quota_file_is_replayed_by_rest_and_a_job_too_large_for_it_is_refused(crowded, operator):
    text = api_of(operator).get("/api/v1/quotas/export/?as=elasticquotatree").json()["text"].replace("'4'", "'2'")
    replay = post_json(api_of(operator), "replays/", {"text": text, "days": 7}).json()
    tasks.replay(replay["id"])
    root, _ = api_of(operator).get(f"/api/v1/replays/{replay['id']}/").json()["comparison"]["rows"]
    assert [(root[side]["refused"], root[side]["cost"]) for side in ("now", "proposed")] == [(0, 16), (2, 0)]


@pytest.mark.parametrize(("typed", "message"), [("4", "Change a limit first"), ("lots", "is not an amount")])
def test_a_refused_draft_comes_back_as_it_was_typed(crowded, operator, typed, message):
    page = browser_of(operator).post("/settings/what-if/", {"a|maximum|cpu": typed}).text
    assert message in page and f'value="{typed}"' in page and not Replay.objects.exists()


def test_only_the_job_that_evicts_keeps_its_place_while_the_victim_stops(halves, clock, operator):
    start, clock.tick = clock.now, timedelta(microseconds=1)
    borrower = admit(submit(operator, queue="b", cpu="8"))
    for name, priority in [("evicts", 0), ("overtaken", 0), ("urgent", 1)]:
        clock.advance(seconds=10)
        admit(submit(operator, name=name, queue="a", cpu="2", priority=priority))
    clock.advance(seconds=10)
    actions.change_department(
        Department.objects.get(name="a"), quota=Quota({"cpu": 4000}, {"cpu": 4000}), actor=operator
    )
    borrower.attempts.update(stopping_at=clock.now)
    finish(borrower)
    admit_all()
    clock.advance(seconds=10)
    past = ReplayInputBuilder(start, clock.now, {})
    replayed = {each.id for each in engine.replay(past.origin(store.load_tree()), past.history) if each.admitted_at}
    for attempts in (Attempt.objects.filter(claim__in=replayed), Attempt.objects.exclude(admitted_at=None)):
        assert {each.job.name for each in attempts.filter(job__queue__name="a")} == {"evicts", "urgent"}


def replay_with_short_passes(monkeypatch):
    """The replayed claims, and the most requests that a pass was given."""
    monkeypatch.setattr(admission, "MOST_STARTS", 3)
    monkeypatch.setattr(admission, "MOST_RECLAIMS", 1)
    start, sizes, decide = timezone.now() - timedelta(days=1), [], dry_run.decide_again
    past = ReplayInputBuilder(start, start + timedelta(days=3), {})
    monkeypatch.setattr(
        dry_run,
        "decide_again",
        lambda given, *it, **how: sizes.append(len(given.requests)) or decide(given, *it, **how),
    )
    return engine.replay(past.origin(store.load_tree()), past.history), max(sizes)


def test_a_sweep_arrives_at_once_and_no_pass_is_given_its_tail(cluster, research, operator, monkeypatch):
    actions.change_department(research, quota=Quota({}, {"pods": 2}), actor=operator)
    sweep(operator, 30, queue="research")
    claims, most_given = replay_with_short_passes(monkeypatch)
    assert (sum(bool(each.ended_at) for each in claims), most_given) == (30, 4)
    assert len({each.queued_at for each in claims}) == 1


@pytest.mark.parametrize("difference", [{}, {"cpu": "2"}, {"priority": 1}, {"borrow": False}, {"queue": "other"}])
def test_jobs_that_come_one_by_one_share_a_tail_only_if_they_are_alike(cluster, operator, monkeypatch, difference):
    for name in ("research", "other"):
        actions.create_department(name, quota=Quota({"cpu": 2000}, {"pods": 1}), actor=operator)
    for keys in [{}, difference] * 7:
        submit(operator, **{"queue": "research", "cpu": "1", **keys})
    claims, most_given = replay_with_short_passes(monkeypatch)
    assert (sum(bool(each.ended_at) for each in claims), most_given) == (14, 8 if difference else 4)


def test_a_sweep_that_never_ran_is_priced_with_one_query(halves, clock, operator):
    for cpu in ("1", "2"):
        sweep(operator, 10, queue="a", cpu=cpu)
    clock.advance(hours=10)
    replay = replays.start(Draft({"a|maximum|cpu": "6"}), 1, actor=operator)
    with CaptureQueriesContext(connection) as queries:
        tasks.replay(replay.pk)
    assert sum('"jobs_job"."sizings"' in each["sql"] for each in queries) == 2
    assert Replay.objects.get().comparison.rows[0].now.cost == 30  # an hour each, at 1 for a CPU


def test_a_cancelled_replay_stops_its_worker_makes_room_and_keeps_its_draft(crowded, operator, monkeypatch):
    first, second = (replays.start(Draft({"a|maximum|cpu": "8"}), 1, actor=operator) for _ in range(2))
    browser, page, reached = browser_of(operator), first.get_absolute_url(), []
    assert "2 replays are running" in browser.post("/settings/what-if/", {"a|maximum|cpu": "8"}).text

    def compare(replay, report):
        for done in (0.1, 0.2, 0.3):
            report(done)
            reached.append(done)
            browser.post(f"{page}cancel/")

    with monkeypatch.context() as patch:
        patch.setattr(replays, "REPORT_EVERY_S", 0)
        patch.setattr(replays, "compare", compare)
        tasks.replay(first.pk)
    assert reached == [0.1]
    assert "was cancelled" in browser.get(page).text and 'value="8"' in browser.get(f"{page}edit/").text
    third = replays.start(Draft({"a|maximum|cpu": "8"}), 1, actor=operator)
    tasks.replay(third.pk)
    answers = [post_json(api_of(operator), f"replays/{each.pk}/cancel/").json() for each in (second, third)]
    assert [each["state"] for each in answers] == ["cancelled", "succeeded"]


def test_a_replay_whose_worker_died_is_taken_up_again(crowded, clock, tasks_run_inline, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(replays, "play", lambda key: Replay(pk=key).take_lease(replays.LEASE))
        replays.start(Draft({"a|maximum|cpu": "8"}), 1, actor=User.objects.get(username="operator"))
    replays.resume_abandoned()
    assert Replay.objects.get().state == "running"
    clock.advance(minutes=2)
    replays.resume_abandoned()
    assert Replay.objects.get().state == "succeeded"
