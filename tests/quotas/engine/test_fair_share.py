import itertools
import random
from collections import Counter

import pytest

from quotas.engine.fair_share import decayed
from quotas.engine.machines import PodSet
from tests.quotas.engine.builders import World, node, tree

HOUR = 3600


def run_with_backlog(world, queues, hours, pod_of=lambda queue: {"cpu": 1}):
    """Each queue's share of the CPU-hours in this time."""
    dice, names = random.Random(hours), itertools.count()
    before = {queue: world.seconds_used[queue]["cpu"] for queue in queues}
    for _ in range(hours * 6):
        waiting = Counter(each.queue for each in world.requests.values())
        for queue in queues:
            for _ in range(10 - waiting[queue]):
                world.submit(f"{next(names)}", queue, [PodSet(pod_of(queue), 1)], run_s=600 * dice.randint(1, 4))
        world.advance(600)
    used = {queue: world.seconds_used[queue]["cpu"] - before[queue] for queue in queues}
    return {queue: amount / sum(used.values()) for queue, amount in used.items()}


def test_five_equal_queues_get_a_fifth_each_whatever_the_size_of_their_jobs():
    world = World(tree(*map(node, "abcde")), half_life_s=HOUR, cpu=12)
    shares = run_with_backlog(world, "abcde", 12, lambda queue: {"cpu": 2 if queue in "ab" else 1})
    assert shares == pytest.approx(dict.fromkeys("abcde", 0.2), abs=0.02)


def test_priority_factors_of_1_and_10_share_10_to_1():
    world = World(tree(node("a"), node("b", priority_factor=10)), half_life_s=6 * HOUR, cpu=16)
    shares = run_with_backlog(world, "ab", 24)
    assert shares["a"] / shares["b"] == pytest.approx(10, rel=0.1)


def test_a_queue_that_had_the_cluster_to_itself_gets_less_until_that_is_forgotten():
    world = World(tree(node("a"), node("b")), half_life_s=2 * HOUR, cpu=8)
    run_with_backlog(world, "a", 4)
    assert run_with_backlog(world, "ab", 2)["a"] < 0.3
    assert run_with_backlog(world, "ab", 6)["a"] == pytest.approx(0.5, abs=0.05)


def test_a_department_gains_nothing_by_having_more_queues():
    world = World(tree(node("a"), node("d"), *(node(name, "d") for name in "xyz")), half_life_s=HOUR, cpu=6)
    assert run_with_backlog(world, "axyz", 8)["a"] == pytest.approx(0.5, abs=0.03)


def test_the_dominant_resource_is_what_counts():
    world = World(tree(node("a"), node("b")), half_life_s=HOUR, cpu=9, memory=9)
    shares = run_with_backlog(world, "ab", 8, lambda queue: {"cpu": 1, "memory": 2 if queue == "a" else 0})
    assert shares["a"] == pytest.approx(1 / 3, abs=0.03)


def test_an_average_is_the_same_however_often_it_is_brought_up_to_date():
    at_once = decayed({"cpu": 8}, 2 * HOUR, [({"cpu": 4}, HOUR)], HOUR)
    in_steps = decayed(decayed({"cpu": 8}, HOUR, [], HOUR), HOUR, [({"cpu": 4}, HOUR)], HOUR)
    assert at_once == in_steps == {"cpu": 4}
