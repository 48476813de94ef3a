import pytest

from jobs.kinds.ray_demand import Bundle, PlacementGroup, RayNode, RayReport, plan
from portal.text import yaml
from tests.helpers import from_file

HEAD = RayNode(total={"memory": 2**32})
GROUPS = {
    "small": {"required_resources": {"CPU": 2, "memory": "8Gi"}},
    "large": {"required_resources": {"CPU": 8, "memory": "64Gi"}, "labels": {"disk": "fast"}},
    "gpu": {"required_resources": {"CPU": 8, "memory": "32Gi", "GPU": 1}},
    "licensed": {"required_resources": {"CPU": 2, "memory": "8Gi"}, "resources": {"licence": 1}},
}


def planned(*nodes, starting=(), leaving=(), most=3, groups=GROUPS, **demand):
    workers = [{"name": name, "min_nodes": 0, "max_nodes": most, **GROUPS[name]} for name in groups]
    spec = from_file(yaml.dump({"entrypoint": "x", "compute_config": {"worker_nodes": workers}})).spec
    pods = {node.pod: node.group for node in nodes} | {pod: pod.split("-")[0] for pod in starting}
    return plan(spec.at_its_start, RayReport(nodes=[HEAD, *nodes], **demand), pods, leaving)


def small(number, free):
    status = "IDLE" if free == 2 else "RUNNING"
    return RayNode(pod=f"small-{number}", group="small", status=status, total={"CPU": 2}, available={"CPU": free})


def tasks(count=1, selector=(), **resources):
    return [Bundle(resources=resources, count=count, selector=list(selector))]


@pytest.mark.parametrize(
    ("pending", "groups"),
    [
        (tasks(CPU=1), ["small"]),
        (tasks(8, CPU=1), ["large"]),
        (tasks(10, CPU=1), ["large", "small"]),
        (tasks(2, CPU=1, GPU=1), ["gpu", "gpu"]),
        (tasks(4, GPU=0.25), ["gpu"]),
        (tasks(CPU=1, licence=1), ["licensed"]),
        (tasks(CPU=1, memory=20 * 2**30), ["large"]),
        (tasks(CPU=1, selector=[("disk", True, ["fast"])]), ["large"]),
        (tasks(CPU=1, GPU=1) + tasks(7, CPU=1), ["gpu"]),
    ],
)
def test_work_gets_the_fewest_workers_of_the_groups_that_suit_it(pending, groups):
    assert planned(pending=pending).additions == [(each,) for each in groups]


def test_a_worker_that_is_on_its_way_is_not_asked_for_again():
    found = planned(starting=["small-0"], pending=tasks(2, CPU=1))
    assert (found.additions, found.needed) == ([], {"small-0"})


def test_max_nodes_counts_those_that_are_stopping_and_gpus_are_not_added_for_cpu_work():
    found = planned(small(0, 0), leaving=["small"], groups=["small", "gpu"], pending=tasks(1000, CPU=1))
    assert (found.additions, found.at_maximum) == ([("small",)], {"small"})


def test_work_that_no_group_can_run_is_named():
    found = planned(pending=tasks(CPU=9) + tasks(GPU=2))
    assert (found.additions, sorted(map(str, found.unmet))) == ([], ["2 GPU", "9 CPU"])


@pytest.mark.parametrize(
    ("strategy", "additions"),
    [({}, [("small", "small")]), ({"is_strict_spread": True}, [("small",) * 3]), ({"is_strict_pack": True}, [])],
)
def test_a_placement_groups_workers_come_together(strategy, additions):
    group = PlacementGroup(bundles=tasks(CPU=1) * 3, **strategy)
    assert planned(groups=["small"], placement_groups=[group]).additions == additions


def test_a_placement_group_that_exceeds_max_nodes_gets_none():
    found = planned(groups=["small"], placement_groups=[PlacementGroup(bundles=tasks(CPU=2) * 4)])
    assert (found.additions, found.at_maximum) == ([], {"small"})


def test_tasks_that_wait_within_a_placement_group_add_nothing():
    found = planned(small(0, 0), pending=tasks(5, **{f"CPU_group_{'a' * 36}": 1}))
    assert (found.additions, found.unmet) == ([], [])


def test_request_resources_counts_busy_workers_and_keeps_only_as_many_idle_ones_as_it_needs():
    found = planned(small(0, 2), small(1, 2), small(2, 0), requested=tasks(4, CPU=1))
    assert (found.additions, found.needed) == ([], {"small-2", "small-0"})
