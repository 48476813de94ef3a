from dataclasses import replace

import pytest

from quotas.engine import admission
from quotas.engine.admission import decide
from quotas.engine.explain import explain
from quotas.engine.machines import PodSet
from quotas.engine.snapshot import ClusterSnapshot, Snapshot
from quotas.engine.tree import DepartmentQuota, QueueingStrategy, Quota, Tree
from tests.quotas.engine.builders import LONG, NOW, World, admitted, decisions, holding, node, request, tree

FLAT = tree(node("a"), node("b"))


def capped(**maximum):
    return tree(node("a", max=maximum), node("b"))


def test_a_job_that_does_not_fit_is_told_what_is_short_and_its_position():
    result = decisions(
        capped(cpu=4000, gpu=1), request(1, cpu=3000, gpu=1), request(2, cpu=2000), held=[holding(9, "a", cpu=2500)]
    )
    assert explain(result[1]) == "The job needs 3 CPU, and queue a has 1.5 of its 4 CPU free."
    assert [(each.position, each.can_never_run) for each in result.values()] == [(1, False), (2, False)]


@pytest.mark.parametrize(
    ("departments", "asked", "reason"),
    [
        ([node("a", max={"gpu": 1})], {"gpu": 2}, "The job needs 2 GPUs, but queue a may use at most 1 GPU."),
        (
            [node("d", max={"gpu:T4": 1}), node("a", "d")],
            {"gpu:T4": 2},
            "The job needs 2 T4 GPUs, but department d may use at most 1 T4 GPU.",
        ),
        ([node("a")], {"gpu": 9}, "The job needs 9 GPUs, but cluster c has 8 GPUs."),
        (
            [node("a"), node("b", min={"gpu": 4}, lends={"gpu": 1})],
            {"gpu": 6},
            "The job needs 6 GPUs, but only 5 GPUs of cluster c is not kept back by lending limits.",
        ),
        (
            [node("a", min={"gpu": 2})],
            {"gpu": 3, "may_borrow": False},
            "The job may not borrow and needs 3 GPUs, but queue a is guaranteed 2 GPUs.",
        ),
    ],
)
def test_a_job_that_can_never_run_is_told_why(departments, asked, reason):
    [decision] = decisions(tree(*departments), request(1, **asked), gpu=8).values()
    assert (decision.can_never_run, explain(decision)) == (True, reason)


def test_a_queue_goes_by_priority_then_age_and_priority_does_not_count_between_queues():
    assert admitted(FLAT, request(1, waited=9, cpu=1), request(2, priority=1, cpu=1), cpu=1) == [2]
    assert admitted(FLAT, request(1, cpu=1), request(2, waited=9, cpu=1), cpu=1) == [2]
    assert admitted(FLAT, request(1, "a", waited=9, cpu=1), request(2, "b", priority=99, cpu=1), cpu=1) == [1]


def test_work_within_a_guarantee_goes_before_older_work_that_would_borrow():
    departments = tree(node("a"), node("d", min={"cpu": 2}), node("b", "d"), node("c", "d", min={"cpu": 1}))
    line = [request(1, "a", waited=9, cpu=1), request(2, "b", waited=5, cpu=1), request(3, "c", cpu=1)]
    assert [admitted(departments, *line, cpu=size) for size in (1, 2)] == [[3], [2, 3]]


def test_a_small_job_passes_until_the_large_one_has_waited_long():
    held = [holding(9, "a", gpu=1)]
    assert admitted(capped(gpu=4), request(1, waited=LONG - 1, gpu=4), request(2, gpu=1), held=held) == [2]
    result = decisions(capped(gpu=4), request(1, waited=LONG, gpu=4), request(2, gpu=1), request(3, cpu=1), held=held)
    assert explain(result[2]) == "The free GPU of queue a is kept for a job that has waited longer or has reclaimed it."
    assert result[3].wait is None


def test_a_large_job_starts_within_ten_minutes_of_reserving_and_blocks_only_what_it_needs():
    world = World(FLAT, gpu=8, cpu=64)
    for minute in range(31):
        for number in range(8 if minute == 0 else 1):
            world.add(f"small-{minute}-{number}", "ab"[minute % 2], {"gpu": 1, "cpu": 1}, run_s=600 - 60 * number)
        if minute == 1:
            world.add("large", "a", {"gpu": 8, "cpu": 8})
        if minute == 15:
            world.add("cpu-only", "a", {"cpu": 4})
            assert "cpu-only" in world.running and "large" not in world.running
        if "large" in world.running:
            break
        world.advance(60)
    assert 11 < minute <= 21


def test_a_job_held_by_its_own_queue_does_not_block_another_queue():
    line = [request(1, waited=LONG, gpu=4), request(2, "b", gpu=1)]
    assert admitted(capped(gpu=4), *line, held=[holding(9, "a", gpu=2)], gpu=4) == [2]


def test_a_long_line_reserves_only_for_its_first_job():
    line = [request(n, "ab"[n % 2], waited=LONG + n, gpu=8, cpu=30) for n in range(1, 6)]
    assert admitted(FLAT, *line, request(6, cpu=30), held=[holding(9, "a", gpu=1)], gpu=8, cpu=64) == [6]


def test_a_reservation_does_not_keep_another_queue_from_its_guarantee():
    departments = tree(node("a"), node("b", min={"gpu": 2}))
    line = [request(1, waited=LONG, gpu=8), request(2, "b", waited=1, gpu=3), request(3, "b", gpu=2)]
    assert admitted(departments, *line, held=[holding(9, "a", gpu=1)], gpu=8) == [3]


@pytest.mark.parametrize("order", QueueingStrategy)
def test_a_job_that_can_never_run_blocks_nothing(order):
    departments = tree(node("a", max={"gpu": 4}, order=order))
    assert admitted(departments, request(1, waited=LONG, gpu=9), request(2, gpu=1)) == [2]


def test_a_lowered_quota_stops_nothing_and_holds_back_only_jobs_that_need_that_resource():
    result = decisions(capped(gpu=2), request(1, gpu=1), request(2, cpu=1, gpu=0), held=[holding(9, "a", gpu=3)])
    assert [(each.wait is None, each.victims) for each in (result[1], result[2])] == [(False, ()), (True, ())]


def test_a_lending_limit_holds_back_part_of_an_idle_guarantee_for_its_owner():
    departments = tree(node("a"), node("b", min={"cpu": 6}, lends={"cpu": 2}))
    assert admitted(departments, *(request(n, cpu=1) for n in range(10)), cpu=10) == list(range(6))
    assert admitted(departments, request(1, "b", cpu=4), held=[holding(9, "a", cpu=6)], cpu=10) == [1]


def test_a_job_that_a_lending_limit_holds_back_is_told_so():
    departments = tree(node("a"), node("b", min={"cpu": 4000}, lends={"cpu": 1000}))
    [decision] = decisions(departments, request(1, cpu=1000), held=[holding(9, "a", cpu=5000)], cpu=8000).values()
    assert explain(decision).endswith("has 0 of its 8 CPU free. Lending limits keep back 3 CPU.")


def test_nested_lending_limits_hold_back_the_larger_amount():
    departments = tree(
        node("a"), node("d", min={"cpu": 8}, lends={"cpu": 0}), node("b", "d", min={"cpu": 4}, lends={"cpu": 0})
    )
    assert admitted(departments, *(request(n, cpu=1) for n in range(10)), cpu=10) == [0, 1]


def test_a_job_that_may_not_borrow_waits_for_its_own_guarantee():
    departments, held = tree(node("a", min={"cpu": 4000})), [holding(9, "a", cpu=3000)]
    result = decisions(
        departments, request(1, waited=LONG, cpu=2000, may_borrow=False), request(2, cpu=2000), held=held
    )
    assert (
        explain(result[1])
        == "The job may not borrow and needs 2 CPU, and the guarantee of queue a has 1 of its 4 CPU free."
    )
    assert (result[2].wait, result[2].borrows) == (None, True)


def test_a_resource_with_no_guarantee_below_the_root_never_makes_a_borrower():
    root = DepartmentQuota("root", quota=Quota({"pods": 10}, {"pods": 10}))
    departments = Tree([root, node("a", min={"cpu": 4})])
    [decision] = decisions(departments, request(1, pods=[PodSet({"cpu": 1, "pods": 1}, 4)], may_borrow=False)).values()
    assert (decision.wait, decision.borrows) == (None, False)


def test_a_pause_holds_for_everything_below():
    result = decisions(
        tree(node("d", is_paused=True), node("a", "d"), node("b")), request(1, cpu=1), request(2, "b", cpu=1)
    )
    assert (explain(result[1]), result[2].wait) == ("Department d is paused.", None)


def test_limits_apply_on_each_cluster_and_the_first_with_room_is_chosen():
    queue = replace(node("a", max={"cpu": 1}), overrides={"two": Quota(maximum={"cpu": 2})})
    snapshot = Snapshot(
        tree(queue), [ClusterSnapshot("one"), ClusterSnapshot("two")], requests=[request(n, cpu=1) for n in range(4)]
    )
    assert [decision.cluster for decision in decide(snapshot, NOW)] == ["one", "two", "two", None]


def test_an_elastic_request_gets_the_largest_size_that_fits_and_its_groups_take_turns():
    elastic = request(1, pods=[PodSet({"cpu": 2}, 0, 10), PodSet({"cpu": 1, "gpu": 1}, 0, 10), PodSet({"cpu": 1}, 1)])
    result = decisions(capped(cpu=11), elastic, request(2, cpu=1), held=[holding(9, "b", gpu=1)], gpu=3)
    assert (result[1].extra_pods, result[1].granted) == ((4, 2, 0), {"cpu": 11, "gpu": 2})
    assert result[2].wait
    assert decisions(FLAT, elastic)[1].extra_pods == (10, 10, 0)
    modest = elastic._replace(may_borrow=False)
    assert decisions(tree(node("a", min={"cpu": 4})), modest)[1].granted["cpu"] == 4


def test_a_pass_that_reaches_its_bound_leaves_the_rest_to_the_next(monkeypatch):
    monkeypatch.setattr(admission, "MOST_STARTS", 3)
    assert admitted(FLAT, *(request(n, cpu=1) for n in range(5))) == [0, 1, 2]
    world = World(FLAT)
    for number in range(5):
        world.submit(str(number), "a", [PodSet({"cpu": 1}, 1)])
    world.settle()
    assert len(world.running) == 5
