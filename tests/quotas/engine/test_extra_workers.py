"""Workers that running jobs ask for are admitted like jobs, after them, and are evicted before them."""

import random

import pytest

from quotas.engine.admission import decide
from quotas.engine.decision import Why
from quotas.engine.simulation import EPOCH
from quotas.engine.snapshot import ClusterSnapshot, Snapshot
from quotas.engine.tree import QueueingStrategy
from tests.quotas.engine.builders import LONG, admitted, decisions, holding, node, request, tree, victims
from tests.quotas.engine.test_properties import SEEDS, random_tree

HALVES = tree(node("a", min={"cpu": 4}), node("b", min={"cpu": 4}))


def wanted(id, of, queue="a", *, is_first=False, **demand):
    return request(id, queue, waited=10 * LONG, **demand)._replace(part_of=of, is_first=is_first)


def extra(id, of, queue="a", *, is_idle=False, **amounts):
    return holding(id, queue, **amounts)._replace(part_of=of, is_idle=is_idle)


def test_workers_borrow_as_far_as_the_quota_allows():
    workers = [wanted(number, 1, cpu=2) for number in range(2, 7)]
    assert admitted(HALVES, *workers, held=[holding(1, "a", cpu=1)], cpu=8) == [2, 3, 4]


def test_a_reclaim_takes_workers_before_a_job_that_is_newer_or_has_a_lower_priority():
    held = [holding(1, "a", cpu=2, priority=9), extra(2, 1, cpu=2, priority=9), holding(3, "a", cpu=4)]
    assert victims(HALVES, request(9, "b", cpu=2), held=held, cpu=8) == [2]


def test_an_idle_worker_goes_before_a_newer_one_that_is_busy():
    held = [holding(1, "a", cpu=4), extra(2, 1, cpu=2, is_idle=True), extra(3, 1, cpu=2)]
    assert victims(HALVES, request(9, "b", cpu=2), held=held, cpu=8) == [2]


def test_workers_all_over_the_tree_go_before_any_job():
    thirds = tree(*(node(name, min={"cpu": 4}) for name in "abc"))
    held = [holding(1, "a", cpu=4), extra(2, 1, cpu=1), holding(3, "c", cpu=4), extra(4, 3, "c", cpu=1)]
    assert victims(thirds, request(9, "b", cpu=2), held=[*held, holding(5, "c", cpu=2)], cpu=12) == [2, 4]


def test_a_worker_is_spared_if_a_job_has_to_go_in_any_case():
    held = [holding(1, "a", cpu=3), extra(2, 1, cpu=1), holding(3, "a", cpu=4)]
    assert victims(HALVES, request(9, "b", cpu=4), held=held, cpu=8) == [3]


def test_a_worker_reclaims_its_own_guarantee():
    held = [holding(1, "a", cpu=1), holding(2, "b", cpu=4), holding(3, "b", cpu=3)]
    assert victims(HALVES, wanted(9, 1, cpu=2), held=held, cpu=8) == [3]


def test_a_job_goes_before_an_older_worker_of_its_queue():
    held = [holding(1, "a", cpu=2), holding(2, "b", cpu=4)]
    assert admitted(HALVES, wanted(8, 1, cpu=2), request(9, "a", cpu=2), held=held, cpu=8) == [9]


def test_a_worker_leaves_the_guarantee_to_a_job_that_waits_for_another_to_end():
    held = [holding(1, "a", cpu=1), holding(2, "a", cpu=1), holding(3, "b", cpu=4)]
    decided = decisions(HALVES, wanted(8, 1, cpu=1), request(9, "a", cpu=3), held=held, cpu=8)
    assert (decided[8].wait.why, decided[9].wait.why) == (Why.JOB_GOES_FIRST, Why.IN_USE)


@pytest.mark.parametrize("order", QueueingStrategy)
def test_nothing_is_kept_for_a_job_that_can_start_only_once_the_growing_job_has_ended(order):
    alone = tree(node("a", min={"cpu": 4}, order=order))
    asking = wanted(8, 1, cpu=1), request(9, "a", cpu=4, waited=2 * LONG)
    assert admitted(alone, *asking, held=[holding(1, "a", cpu=1)], cpu=4) == [8]


def test_a_paused_queue_grants_only_the_worker_without_which_a_job_cannot_end():
    paused = tree(node("a", is_paused=True))
    asking = wanted(8, 1, is_first=True, cpu=1), wanted(9, 1, cpu=1)
    decided = decisions(paused, *asking, held=[holding(1, "a", cpu=1)], cpu=4)
    assert (decided[8].wait, decided[9].wait.why) == (None, Why.PAUSED)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_waiting_job_stalls_a_job_that_needs_one_more_worker_and_runs_alone(seed):
    dice = random.Random(seed)
    departments = random_tree(dice, is_plain=False)
    cluster = ClusterSnapshot("c", {"cpu": departments.root.quota.minimum.get("cpu", 0) + 2})
    queues = [each.name for each in departments if not departments.children(each.name)]
    for _ in range(30):
        queue = dice.choice(queues)
        held, worker = [holding(1, queue, cpu=1)], wanted(2, 1, queue, cpu=dice.randint(1, 3))
        jobs = [
            request(id, dice.choice(queues), cpu=dice.randint(1, cluster.capacity["cpu"]), waited=2 * LONG)
            for id in range(3, dice.randint(4, 7))
        ]
        without, beside = (
            decide(Snapshot(departments, [cluster], held, [worker, *others]), EPOCH).moves for others in ([], jobs)
        )
        assert beside or not without
