import pytest

from quotas.engine.decision import Why
from quotas.engine.machines import PodSet
from quotas.engine.snapshot import HoldingState
from quotas.spec.rules import FACTORS
from tests.quotas.engine.builders import World, admitted, decisions, holding, node, request, tree, victims

HALVES = tree(node("a", min={"cpu": 4}), node("b", min={"cpu": 4}))


@pytest.mark.parametrize("factor", [1, FACTORS[1]], ids=["equal", "weightless"])
def test_a_reclaim_does_not_loop(factor):
    departments = tree(*(node(name, min={"cpu": 4}, priority_factor=factor) for name in "ab"))
    world = World(departments, half_life_s=60, cpu=8)
    for number in range(4):
        world.add(f"a{number}", "a", {"cpu": 2}, stop_s=5 + 20 * (number % 2))
    world.add("b", "b", {"cpu": 4})
    for _ in range(100):
        world.advance(1)
    assert (sorted(world.evictions), world.running) == ([("a2", "b"), ("a3", "b")], ["a0", "a1", "b"])


def test_no_more_are_evicted_than_needed_and_none_in_vain():
    departments, held = tree(node("a"), node("b", min={"cpu": 12})), [holding(n, "a", cpu=1) for n in range(11)]
    assert victims(departments, request(99, "b", cpu=1), held=held, cpu=11) == [10]
    stuck = holding(50, "a", cpu=1)._replace(state=HoldingState.STUCK)
    assert victims(departments, request(99, "b", cpu=12), held=[*held, stuck], cpu=12) == []


def test_a_victim_that_a_later_one_makes_needless_is_spared():
    held = [holding(1, "a", cpu=6, priority=1), holding(2, "a", cpu=1), holding(3, "a", cpu=1)]
    assert victims(HALVES, request(9, "b", cpu=4), held=held, cpu=8) == [1]


LAB = tree(node("guest"), node("lab", min={"gpu": 8}), node("own", "lab", min={"gpu": 8}), node("extra", "lab"))


def test_a_job_that_its_departments_guarantee_covers_is_not_evicted_in_place_of_a_guest():
    world = World(LAB, gpu=8)
    for name in ("guest", "extra", "own"):
        world.add(name, name, {"gpu": 4})
    assert (world.evictions, world.running) == ([("guest", "own")], ["extra", "own"])


def test_only_as_many_stay_as_the_departments_guarantee_covers():
    held = [holding(1, "guest", gpu=2), holding(2, "guest", gpu=2), *(holding(n, "extra", gpu=2) for n in (3, 4, 5))]
    assert victims(LAB, request(9, "own", gpu=4), held=held, gpu=10) == [2, 5]


def test_a_covered_job_still_makes_way_where_no_other_can():
    stuck = holding(1, "guest", gpu=4)._replace(state=HoldingState.STUCK)
    assert victims(LAB, request(9, "own", gpu=4), held=[stuck, holding(2, "extra", gpu=4)], gpu=8) == [2]


DEPARTMENTS = tree(
    node("ours", min={"gpu": 8}),
    node("a", "ours", min={"gpu": 4}),
    node("b", "ours", min={"gpu": 4}),
    node("theirs", min={"gpu": 8}),
)


def test_a_team_reclaims_from_its_sibling_in_one_pass():
    held = [*(holding(n, "b", gpu=1) for n in range(12)), *(holding(n, "theirs", gpu=1) for n in range(20, 24))]
    assert victims(DEPARTMENTS, request(99, gpu=4), held=held, gpu=16) == [8, 9, 10, 11]


def test_another_department_is_not_pushed_below_its_guarantee_while_ours_is_above():
    theirs = [holding(8, "theirs", gpu=5), holding(9, "theirs", gpu=4)]
    assert victims(DEPARTMENTS, request(99, gpu=4), held=[holding(1, "b", gpu=7), *theirs], gpu=16) == [1]
    assert victims(DEPARTMENTS, request(99, gpu=4), held=[holding(1, "b", gpu=4), *theirs], gpu=16) == [9]


def test_a_team_that_fits_its_departments_guarantee_reclaims_only_from_outside():
    assert victims(
        DEPARTMENTS, request(99, gpu=6), held=[holding(1, "theirs", gpu=8), holding(2, "theirs", gpu=8)], gpu=16
    ) == [2]
    assert (
        victims(DEPARTMENTS, request(99, gpu=6), held=[holding(1, "theirs", gpu=8), holding(2, "b", gpu=8)], gpu=16)
        == []
    )


def test_a_borrower_makes_way_when_a_resource_without_guarantees_is_what_is_short():
    held = [holding(1, "a", cpu=4, memory=5), holding(2, "a", cpu=1, memory=5)]
    assert victims(HALVES, request(9, "b", cpu=1, memory=1), held=held, cpu=8, memory=10) == [2]
    assert victims(HALVES, request(9, "b", cpu=1, memory=6), held=held[:1], cpu=8, memory=10) == []


def test_what_was_freed_is_held_even_against_the_same_queue():
    held = [holding(1, "a", cpu=4), holding(2, "a", cpu=2)._replace(state=HoldingState.LEAVING)]
    line = [
        request(7, "b", cpu=4, reclaims_on="c"),
        request(8, "b", cpu=2, priority=9),
        request(9, "a", cpu=2, waited=99),
    ]
    result = decisions(HALVES, *line, held=held, cpu=8)
    assert [(result[id].wait.why, result[id].victims) for id in (7, 8, 9)] == [
        (Why.RECLAIMING, ()),
        *[(Why.IN_USE, ())] * 2,
    ]
    assert admitted(HALVES, *line, held=held[:1], cpu=8) == [7]


def test_nothing_starts_on_what_a_stopping_job_still_holds():
    world = World(tree(node("a"), node("b", min={"gpu": 4})), gpu=4)
    world.add("victim", "a", {"gpu": 4}, stop_s=30)
    world.add("owner", "b", {"gpu": 4})
    for _ in range(29):
        world.advance(1)
        assert (world.running, world.held("gpu")) == ([], 4)
    world.advance(2)
    assert (world.running, world.held("gpu")) == (["owner"], 4)


def test_a_job_that_is_stuck_stopping_is_not_waited_for():
    held = [holding(1, "a", cpu=6)._replace(state=HoldingState.STUCK)]
    assert admitted(HALVES, request(7, "b", cpu=4, reclaims_on="c"), request(8, "a", cpu=2), held=held, cpu=8) == [8]


def test_a_job_is_not_started_only_to_be_evicted_in_the_same_pass():
    line = [request(1, waited=9, cpu=6), request(2, "b", waited=5, cpu=5), request(3, "b", cpu=4)]
    result = decisions(HALVES, *line, cpu=8)
    assert (result[1].wait.why, result[3].wait, result[3].victims) == (Why.NEXT_PASS, None, ())


def test_an_elastic_job_grows_past_its_guarantee_only_into_what_other_guarantees_leave():
    greedy = request(1, waited=9, pods=[PodSet({"cpu": 1}, 1, 7)])
    result = decisions(HALVES, greedy, request(2, "b", cpu=3), request(3, "b", waited=99, cpu=8), cpu=8)
    assert (result[1].granted, result[1].borrows, result[2].wait) == ({"cpu": 5}, True, None)


def test_a_victim_keeps_its_place_in_its_queue():
    world = World(HALVES, cpu=8)
    for name in ("first", "victim", "later"):
        world.add(name, "a", {"cpu": 4})
    world.add("owner", "b", {"cpu": 4})
    world.finish("owner")
    world.settle()
    assert world.running == ["first", "victim"]
