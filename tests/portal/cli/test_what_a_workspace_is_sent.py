import pytest

from portal.cli.workspace_sync import SyncPlan, plan


@pytest.mark.parametrize(
    "here, there, sent, outcome",
    [
        ("a", None, None, "send"),
        ("b", "a", "a", "send"),
        ("a", None, "a", "send"),
        ("a", "a", None, None),
        ("b", "b", "a", None),
        (None, "a", "a", "remove"),
        (None, None, "a", None),
        (None, "a", None, None),
        ("a", "b", "a", "keep"),
        (None, "b", "a", "keep"),
        ("b", "c", "a", "conflicts"),
        ("a", "b", None, "conflicts"),
    ],
)
def test_no_change_that_was_made_there_is_lost(here, there, sent, outcome):
    hashes = [{"file": each} if each else {} for each in (here, there, sent)]
    assert plan(*hashes) == SyncPlan(**{outcome: ["file"]} if outcome else {})
