from dataclasses import replace

import pytest

from quotas.engine.explain import explain
from quotas.engine.machines import Machine, Needs, PodSet, PodToleration, Taint
from quotas.engine.snapshot import ClusterSnapshot
from tests.quotas.engine.builders import LONG, admitted, decisions, holding, node, nodes_of, request, tree, victims

FLAT = tree(node("a"), node("b"))


def test_nobody_is_evicted_for_a_pod_that_no_node_could_then_hold():
    departments = tree(node("a", min={"gpu": 8}), node("safe", min={"gpu": 24}), node("borrower"))
    protected = [holding(n, "safe", on=f"n{n}", gpu=6) for n in range(4)]
    held = [*protected, *(holding(10 + n, "borrower", on=f"n{n // 2}", gpu=1) for n in range(8))]
    [decision] = decisions(departments, request(99, gpu=8), held=held, cluster=nodes_of(4, gpu=8)).values()
    assert decision.victims == ()
    assert explain(decision) == (
        "It fits a guarantee, but evicting borrowers would leave no node of cluster c "
        "with room for its pods (1 × 8 GPUs)."
    )
    assert (
        len(victims(departments, request(99, pods=[PodSet({"gpu": 2}, 4)]), held=held, cluster=nodes_of(4, gpu=8))) == 8
    )


def test_the_victims_are_those_that_free_one_node():
    departments = tree(node("a", min={"gpu": 4}), node("b"))
    held = [holding(n, "b", on=f"n{n % 3}", gpu=2) for n in range(5)]  # n2 is half empty
    assert victims(departments, request(99, gpu=4), held=held, cluster=nodes_of(3, gpu=4)) == [2]


def test_a_borrower_is_not_used_up_on_nodes_where_evicting_does_not_help():
    departments = tree(node("a", min={"gpu": 4}), node("b", min={"gpu": 8}))
    held = [holding(n, "b", on=f"n{n % 3}", gpu=1) for n in range(12)]
    assert victims(departments, request(99, gpu=4), held=held, cluster=nodes_of(3, gpu=4)) == [2, 5, 8, 11]


def test_a_job_waits_while_the_free_capacity_is_scattered():
    held = [holding(n, "b", on=f"n{n}", gpu=1) for n in range(2)]
    result = decisions(FLAT, request(1, gpu=4), request(2, gpu=3), held=held, cluster=nodes_of(2, gpu=4))
    assert explain(result[1]) == "The quota has room, but the nodes of cluster c have none for its pods (1 × 4 GPUs)."
    assert result[2].wait is None


def test_a_job_that_has_waited_long_has_a_node_drained_for_it():
    held = [holding(7, "b", on="n0", gpu=1), holding(8, "b", on="n1", gpu=2), holding(9, "b", on="n2", gpu=2)]
    line = [request(1, waited=LONG, gpu=4), request(2, "b", gpu=3), request(3, "b", gpu=2)]
    result = decisions(FLAT, *line, held=held, cluster=nodes_of(3, gpu=4))
    assert [(id, each.avoids) for id, each in result.items() if not each.wait] == [(3, ("n0",))]


def test_pods_that_kubernetes_has_yet_to_place_take_room():
    held = [holding(n, "b", gpu=3) for n in range(2)]
    assert admitted(FLAT, request(8, gpu=2), request(9, gpu=1), held=held, cluster=nodes_of(2, gpu=4)) == [9]


POOL = Needs(any_of=((("pool", ("gpus",)),),))
TAINT = Taint("dedicated", "ml", "NoSchedule")


@pytest.mark.parametrize(
    ("machine", "pods", "verdict"),
    [
        ({}, PodSet({"cpu": 5}, 1), "never"),
        ({}, PodSet({"cpu": 3}, 3), "never"),
        ({}, PodSet({"cpu": 1}, 3, needs=Needs(is_alone=True)), "never"),
        ({}, PodSet({"cpu": 1}, 1, needs=POOL), "never"),
        ({"labels": {"pool": "gpus"}}, PodSet({"cpu": 1}, 1, needs=POOL), "now"),
        ({"labels": {"market": "spot"}}, PodSet({"cpu": 1}, 1, needs=Needs(none_of=(("market", "spot"),))), "never"),
        ({"taints": [TAINT]}, PodSet({"cpu": 1}, 1), "never"),
        (
            {"taints": [TAINT]},
            PodSet({"cpu": 1}, 1, needs=Needs(tolerates=(PodToleration("dedicated", None, None),))),
            "now",
        ),
        ({"is_open": False}, PodSet({"cpu": 1}, 1), "later"),
        ({"taken": {"cpu": 2}}, PodSet({"cpu": 3}, 1), "later"),
    ],
)
def test_not_now_differs_from_never(machine, pods, verdict):
    cluster = ClusterSnapshot("c", {"cpu": 100}, [Machine(name, {"cpu": 4}, **machine) for name in ("one", "two")])
    [decision] = decisions(FLAT, request(1, pods=[pods]), cluster=cluster).values()
    assert ("never" if decision.can_never_run else "later" if decision.wait else "now") == verdict


def test_an_oversold_cluster_admits_more_but_no_pod_larger_than_a_node():
    cluster = replace(nodes_of(1, cpu=4), capacity={"cpu": 8}, oversell=2)
    result = decisions(FLAT, request(0, cpu=5), *(request(n, cpu=4) for n in (1, 2, 3)), cluster=cluster)
    assert result[0].can_never_run and [id for id in result if not result[id].wait] == [1, 2]


def test_an_elastic_job_grows_only_as_far_as_nodes_have_room():
    assert decisions(FLAT, request(1, pods=[PodSet({"cpu": 3}, 1, 9)]), cluster=nodes_of(3, cpu=4))[1].extra_pods == (
        2,
    )


def test_a_pools_cap_takes_nothing_of_a_machine():
    capped = tree(node("a", max={"pool:owned": 3}))
    pair = [PodSet({"gpu": 1, "pool:owned": 1}, 2)]
    assert admitted(capped, request(1, pods=pair), request(2, pods=pair), cluster=nodes_of(2, gpu=4)) == [1]
