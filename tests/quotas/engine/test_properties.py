"""Random trees and random histories. Each seed is one example, so a failure can be run again by itself."""

import os
import random
from dataclasses import replace

import pytest

from quotas.engine.admission import decide
from quotas.engine.machines import Machine, PodSet
from quotas.engine.resources import times, total
from quotas.engine.snapshot import ClusterSnapshot
from quotas.engine.tree import DepartmentQuota, QueueingStrategy, Quota, Tree
from tests.quotas.engine.builders import World

HARD_SEEDS = [133, 148, 154, 456, 1283]  # elastic jobs at odds, nested lending limits, a node being cleared
SEEDS = sorted({*range(int(os.environ.get("JOBDECK_TEST_SEEDS", 20))), *HARD_SEEDS})
RESOURCES = ("cpu", "gpu")


def random_tree(dice, *, is_plain):
    departments = []

    def grow(name, parent, depth):
        count = dice.choice([2, 3] if depth == 0 else [0, 0, 2] if depth < 3 else [0])
        below = total(grow(f"{name}{number}", name, depth + 1) for number in range(count))
        minimum = {each: below.get(each, 0) + dice.choice([0, 0, 2] if count else [0, 2, 4]) for each in RESOURCES}
        maximum = {each: minimum[each] + dice.choice([0, 3, 9]) for each in RESOURCES if parent and dice.random() < 0.3}
        lends = {"cpu": dice.randint(0, minimum["cpu"])} if parent and dice.random() < 0.2 else {}
        order = QueueingStrategy.BEST_EFFORT if is_plain else dice.choice(list(QueueingStrategy))
        departments.append(
            DepartmentQuota(
                name, parent, Quota(minimum, maximum, lends), order=order, reserve_after_s=10**9 if is_plain else 60
            )
        )
        return minimum

    grow("n", None, 0)
    return Tree(departments)


def history(seed, *, is_plain=False):
    """A world after each of some random steps. A plain one has only quotas to hold a job back."""
    dice = random.Random(seed)
    tree = random_tree(dice, is_plain=is_plain)
    cluster = ClusterSnapshot(
        "c", {each: tree.root.quota.minimum.get(each, 0) + dice.choice([0, 0, 3]) for each in RESOURCES}
    )
    if not is_plain and dice.random() < 0.5:
        size = {each: amount // 3 + 1 for each, amount in cluster.capacity.items()}
        cluster = ClusterSnapshot("c", times(size, 3), [Machine(str(number), size) for number in range(3)])
    world, queues = World(tree, cluster, half_life_s=600), [each.name for each in tree if not tree.children(each.name)]
    for number in range(25):
        if world.jobs and dice.random() < 0.2:
            world.finish(dice.choice(list(world.jobs.values())).name)
        else:
            pods = [
                PodSet(
                    {"cpu": dice.randint(1, 3), "gpu": dice.choice([0, 0, 1, 2])},
                    dice.randint(1, 2),
                    dice.choice([0, 0, 2]),
                )
            ]
            options = {
                "priority": dice.randint(0, 2),
                "may_borrow": dice.random() < 0.9,
                "stop_s": dice.choice([0, 20]),
            }
            world.submit(f"job{number}", dice.choice(queues), pods, **options)
        world.advance(dice.choice([1, 30]))
        yield world


def used_within(world, name):
    held = world.holdings.values()
    return total(each.resources for each in held if world.tree.is_within(each.queue, name))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_maximum_is_ever_exceeded_and_a_steady_state_has_no_evictions(seed):
    for world in history(seed):
        for name, limits in [
            ("n", world.clusters[0].capacity),
            *((each.name, each.quota.maximum) for each in world.tree),
        ]:
            used = used_within(world, name)
            assert all(used.get(resource, 0) <= limit for resource, limit in limits.items())
    world.advance(600)
    settled = list(world.evictions)
    for _ in range(5):
        world.advance(600)
    assert world.evictions == settled


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_that_fits_its_queues_guarantee_is_left_waiting(seed):
    *_, world = history(seed, is_plain=True)
    world.advance(600)
    for request in world.snapshot().requests:
        used, minimum = used_within(world, request.queue), world.tree[request.queue].quota.minimum
        assert any(
            amount and used.get(name, 0) + amount > minimum.get(name, 0) for name, amount in request.demand.items()
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_no_victim_is_readmitted_by_evicting_another_in_the_same_instant(seed):
    dice = random.Random(seed)
    for resources in (RESOURCES[:1], RESOURCES[1:], RESOURCES):
        tree = random_tree(dice, is_plain=True)
        world = World(tree, **{each: tree.root.quota.minimum.get(each, 0) for each in RESOURCES})
        queues = [each.name for each in tree if not tree.children(each.name)]
        for number in range(30):
            pods = [PodSet({each: dice.randint(1, 3) for each in resources}, 1)]
            world.submit(f"job{number}", dice.choice(queues), pods, priority=dice.randint(0, 2))
            world.evictions.clear()
            world.settle()
            assert not {victim for victim, _ in world.evictions} & {job for _, job in world.evictions}


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_the_same_snapshot_gives_the_same_decisions_in_any_order(seed):
    dice = random.Random(seed)
    *_, world = history(seed)
    for job in list(world.jobs.values()):  # a burst that no pass has seen yet
        world.submit(f"{job.name}-twin", job.request.queue, job.request.pods)
    world.finish(next(iter(world.running), ""))
    snapshot = world.snapshot()
    shuffled = {
        name: dice.sample(getattr(snapshot, name), len(getattr(snapshot, name))) for name in ("holdings", "requests")
    }
    decisions = list(decide(snapshot, world.now))
    assert list(decide(replace(snapshot, **shuffled), world.now)) == decisions
    assert sorted(each.request.id for each in decisions) == sorted(each.id for each in snapshot.requests)
