import pytest

from quotas.engine.borrowing import QuotaStatus
from tests.quotas.engine.builders import node, tree

NODES = tree(
    node("a", min={"cpu": 4}), node("d", min={"cpu": 6}), node("b", "d", min={"cpu": 2}), node("c", "d", min={"cpu": 4})
)


@pytest.mark.parametrize(
    ("capacity", "used", "borrowed", "lent"),
    [
        (10, {"a": 4}, {}, {}),
        (10, {"a": 7}, {"a": 3}, {"d": 3, "b": 1, "c": 2}),
        (10, {"b": 5}, {"b": 3}, {"c": 3}),
        (12, {"a": 6}, {"a": 2}, {}),
        (None, {"a": 50}, {"a": 46}, {}),
        (0, {}, {}, {}),
    ],
    ids=["within", "from another department", "from a sibling", "from nobody", "autoscaled", "overpromised"],
)
def test_what_is_borrowed_is_lent_by_the_nearest_idle_guarantees(capacity, used, borrowed, lent):
    sizes = {} if capacity is None else {"cpu": capacity}
    statuses = QuotaStatus(NODES, sizes, {queue: {"cpu": cpu} for queue, cpu in used.items()}, {})
    found = {each.name: statuses.of(each.name, ["cpu"])[0] for each in NODES}
    assert {name: each.borrowed for name, each in found.items() if each.borrowed} == borrowed
    assert {name: each.lent for name, each in found.items() if each.lent} == lent
