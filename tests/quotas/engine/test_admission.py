from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from quotas.engine.admission import RESERVE_AFTER, Holding, Request, Snapshot, decide
from quotas.engine.explain import explain
from quotas.engine.resources import total

NOW = datetime(2026, 1, 1, tzinfo=UTC)
LONG = RESERVE_AFTER.total_seconds()


def request(id, queue="a", *, priority=0, waited=0, **demand):
    return Request(id, queue, demand, priority, NOW - timedelta(seconds=waited))


def decisions(*requests, held=(), capacity=None, **maxima):
    holdings = [Holding(queue, "c", amounts) for queue, amounts in held]
    snapshot = Snapshot({"c": capacity or {}}, maxima, holdings, requests)
    return {decision.request.id: decision for decision in decide(snapshot, NOW)}


def admitted(*requests, **options):
    return sorted(id for id, decision in decisions(*requests, **options).items() if decision.cluster)


def test_a_job_that_does_not_fit_is_told_what_is_short():
    [decision] = decisions(request(1, cpu=3000, gpu=1), held=[("a", {"cpu": 2500})], a={"cpu": 4000, "gpu": 1}).values()
    assert not decision.can_never_run
    assert explain(decision) == "The job needs 3 CPU, and queue a has 1.5 of its 4 CPU free."


def test_a_job_larger_than_the_maximum_or_the_cluster_can_never_run():
    result = decisions(request(1, gpu=2), request(2, "b", memory=2**32), a={"gpu": 1}, capacity={"memory": 2**31})
    assert result[1].can_never_run and result[2].can_never_run
    assert explain(result[1]) == "The job needs 2 GPUs, but queue a may use at most 1 GPU."
    assert explain(result[2]) == "The job needs 4 GiB of memory, but cluster c has 2 GiB of memory."


def test_a_queue_goes_by_priority_then_age():
    assert admitted(request(1, waited=9, pods=1), request(2, priority=1, pods=1), a={"pods": 1}) == [2]
    assert admitted(request(1, pods=1), request(2, waited=9, pods=1), a={"pods": 1}) == [2]


def test_priority_does_not_count_between_queues():
    assert admitted(request(1, "a", waited=9, pods=1), request(2, "b", priority=99, pods=1), capacity={"pods": 1}) == [
        1
    ]


def test_a_small_job_passes_until_the_large_one_has_waited_long():
    options = {"held": [("a", {"gpu": 1})], "a": {"gpu": 4}}
    assert admitted(request(1, waited=LONG - 1, gpu=4), request(2, gpu=1), **options) == [2]
    result = decisions(request(1, waited=LONG, gpu=4), request(2, gpu=1), request(3, cpu=1, gpu=0), **options)
    assert explain(result[2]) == "The free GPU of queue a is kept for a job that has waited longer."
    assert result[3].cluster == "c"


def test_a_job_held_by_its_own_queue_does_not_block_another_queue():
    waiting = [request(1, waited=LONG, gpu=4), request(2, "b", gpu=1)]
    assert admitted(*waiting, held=[("a", {"gpu": 2})], a={"gpu": 4}, capacity={"gpu": 5}) == [2]


def test_a_job_that_can_never_run_reserves_nothing():
    assert admitted(request(1, waited=LONG, gpu=9), request(2, gpu=1), a={"gpu": 4}) == [2]


def test_a_lowered_maximum_holds_back_only_jobs_that_need_that_resource():
    assert admitted(request(1, gpu=1), request(2, cpu=1, gpu=0), held=[("a", {"gpu": 3})], a={"gpu": 2}) == [2]


def test_the_first_cluster_with_room_is_chosen():
    snapshot = Snapshot({"one": {"pods": 1}, "two": {"pods": 1}}, {}, requests=[request(n, pods=1) for n in range(3)])
    assert [decision.cluster for decision in decide(snapshot, NOW)] == ["one", "two", None]


def test_an_elastic_request_gets_the_largest_size_that_fits_and_its_groups_take_turns():
    stretch = [({"cpu": 2}, 10), ({"cpu": 1, "gpu": 1}, 10), ({"cpu": 1}, 0)]
    elastic = Request(1, "a", {"cpu": 1}, 0, NOW, stretch)
    result = decisions(elastic, request(2, cpu=1), held=[("b", {"gpu": 1})], a={"cpu": 11}, capacity={"gpu": 3})
    assert (result[1].extra_pods, result[1].granted) == ((4, 2, 0), {"cpu": 11, "gpu": 2})
    assert result[2].cluster is None
    assert decisions(elastic)[1].extra_pods == (10, 10, 0)


amounts = st.dictionaries(st.sampled_from(["cpu", "gpu"]), st.integers(0, 8))
drafts = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.integers(0, 1200), amounts), max_size=12)


@given(drafts, amounts, amounts, amounts, st.randoms())
def test_no_ceiling_is_exceeded_whatever_the_order_of_the_snapshot(drafts, a, b, capacity, random):
    requests = [request(n, queue, priority=p, waited=w, **demand) for n, (queue, p, w, demand) in enumerate(drafts)]
    ids = admitted(*requests, capacity=capacity, a=a, b=b)
    for queues, limits in [("a", a), ("b", b), ("ab", capacity)]:
        used = total(each.demand for each in requests if each.id in ids and each.queue in queues)
        assert all(used.get(resource, 0) <= limit for resource, limit in limits.items())
    assert admitted(*random.sample(requests, len(requests)), capacity=capacity, a=a, b=b) == ids
