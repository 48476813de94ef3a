"""A replay's passes share their work and end early. Neither may change what they decide."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from quotas.engine import admission, dry_run
from quotas.engine.admission import decide
from quotas.engine.machines import Machine, PodSet
from quotas.engine.replay import PastAttempt, PastSubmission, PastWorker, ReplayInput, replay
from quotas.engine.resources import times
from quotas.engine.snapshot import ClusterSnapshot, Option, Snapshot
from quotas.engine.tree import Tree
from tests.helpers import seeds
from tests.quotas.engine.builders import NOW, holding, node, request, tree
from tests.quotas.engine.test_properties import RESOURCES, random_tree


def random_history(seed):
    dice = random.Random(seed)
    departments = Tree(
        replace(each, reserve_after_s=dice.choice([0, 20])) for each in random_tree(dice, is_plain=False)
    )
    queues = [each.name for each in departments if not departments.children(each.name)]
    size = {each: departments.root.quota.minimum.get(each, 0) // 3 + 2 for each in RESOURCES}
    machines = [Machine(f"m{number}", size) for number in range(3)]
    clusters = [ClusterSnapshot(name, times(size, 3), dice.choice([machines, ()])) for name in dice.choice(["c", "cd"])]
    is_elastic, has_workers, submissions = dice.random() < 0.3, dice.random() < 0.3, []
    for number in range(1, 60):
        pod = {"cpu": dice.randint(1, 4), "gpu": dice.choice([0, 0, 1, 2])}
        pods = [PodSet(pod, dice.randint(1, 3), dice.choice([0, 2]) * is_elastic)]
        terms = {"priority": dice.randint(0, 2), "waited": -dice.randrange(300), "may_borrow": dice.random() < 0.9}
        job = request(number, dice.choice(queues), pods=pods, **terms)
        places = dice.sample(clusters, dice.randint(0, len(clusters)))
        job = job._replace(options=[Option(each.name, job.demand, pods) for each in places])
        worker = request(100 + number, job.queue, cpu=1)._replace(options=[Option("c", {"cpu": 1})])
        changes = [PastWorker(5, worker, 10, 30)] * (has_workers and dice.random() < 0.2)
        run = [[PastAttempt(dice.randint(10, 200), dice.choice([0, 10]), changes)]]
        submissions.append(PastSubmission(job, run))
    for number in (201, 202):  # they run already, and nobody knows on which machine
        running = holding(number, dice.choice(queues), cpu=1)._replace(admitted_at=NOW)
        submissions.append(PastSubmission(request(number, running.queue, cpu=1), [[PastAttempt(150)]], None, running))
    return Snapshot(departments, clusters), ReplayInput(NOW, NOW + timedelta(seconds=900), submissions, 100)


@pytest.mark.parametrize("seed", seeds(12))
def test_each_pass_moves_what_a_whole_pass_from_scratch_would(monkeypatch, seed):
    quick, moves = dry_run.decide_again, []

    def compared(snapshot, now, *arguments, **options):
        ours, whole = quick(snapshot, now, *arguments, **options), decide(snapshot, now)
        assert (ours.moves, ours.is_unfinished) == (whole.moves, whole.is_unfinished)
        moves.extend(ours.moves)
        return ours

    monkeypatch.setattr(dry_run, "decide_again", compared)
    replay(*random_history(seed))
    assert moves


def with_sweeps(history, dice):
    """Some jobs become twelve, at once or one by one, of which some are cancelled or join late."""
    submissions = list(history.submissions)
    for each in dice.sample([it for it in submissions if not (it.holding or it.runs[0][0].changes)], 8):
        apart = timedelta(seconds=dice.choice([0, 7]))
        for number in range(12):
            since = each.request.since + number * apart
            late = timedelta(seconds=dice.choice([0, 0, 0, 0, 40]))
            alike = each.request._replace(id=1000 * each.request.id + number, since=since, queued_at=since + late)
            cancelled = dice.choice([None, None, None, alike.queued_at + timedelta(seconds=dice.randrange(1, 300))])
            submissions.append(each._replace(request=alike, withdrawn_at=cancelled, batch=each.request.id))
    return history._replace(submissions=submissions)


@pytest.mark.parametrize("seed", seeds(12))
def test_leaving_out_the_tails_of_sweeps_changes_no_result(monkeypatch, seed):
    monkeypatch.setattr(admission, "MOST_STARTS", 3)
    monkeypatch.setattr(admission, "MOST_RECLAIMS", 1)
    origin, history = random_history(seed)
    history = with_sweeps(history, random.Random(seed))
    whole = history._replace(submissions=[each._replace(batch=None) for each in history.submissions])
    assert replay(origin, history) == replay(origin, whole)


def test_a_tail_is_read_when_a_pass_promises_the_room_of_one_victim_to_all_before_it():
    def job(number, queue, at, cpu, batch=None):
        return PastSubmission(
            request(number, queue, waited=-at, cpu=cpu), [[PastAttempt(5000, stop_s=30)]], batch=batch
        )

    small = [job(10 + number, "a", 100, 1, batch="alike") for number in range(400)]
    history = ReplayInput(NOW, NOW + timedelta(hours=1), [job(1, "b", 0, 150), job(2, "b", 1, 250), *small], 3600)
    claims = replay(
        Snapshot(tree(node("a", min={"cpu": 400}), node("b")), [ClusterSnapshot("c", {"cpu": 400})]), history
    )
    assert [(each.admitted_at - NOW).seconds for each in claims if each.queue == "a"] == [130] * 400


def test_a_long_backlog_starts_each_job_the_moment_that_there_is_room():
    submissions = [PastSubmission(request(number, cpu=1), [[PastAttempt(10)]]) for number in range(300)]
    history = ReplayInput(NOW, NOW + timedelta(days=7), submissions, 3600)
    claims = replay(Snapshot(tree(node("a")), [ClusterSnapshot("c", {"cpu": 1})]), history)
    assert [(each.admitted_at - NOW).seconds for each in claims] == list(range(0, 3000, 10))


@pytest.mark.parametrize(("jobs", "before_s", "after_s"), [(20, 0, 200), (20, 9000, 9000), (2000, 9000, 200)])
def test_progress_is_even_while_a_sweep_that_arrived_at_once_is_worked_off(jobs, before_s, after_s):
    asked = [request(number, "a", cpu=1)._replace(queued_at=NOW) for number in range(1, jobs + 1)]
    sweep = [PastSubmission(each, [[PastAttempt(10)]]) for each in asked]
    origin, reported = Snapshot(tree(node("a")), [ClusterSnapshot("c", {"cpu": 1})]), []
    start, end = NOW - timedelta(seconds=before_s), NOW + timedelta(seconds=after_s)
    replay(origin, ReplayInput(start, end, sweep, 100), reported.append)
    assert reported == sorted(reported)
    assert sorted(set(reported))[:20] == pytest.approx([number / 20 for number in range(20)])
