from datetime import UTC, datetime

from jobs.kinds.base import PodStatus
from jobs.kinds.pytorch import PyTorch

TRACEBACK = "[rank1]: Traceback (most recent call last):"
first_to_fail = PyTorch().first_to_fail


def rank(index, exit_code=1):
    ended = datetime(2026, 1, 1, 0, 0, 9, tzinfo=UTC)
    return PodStatus(f"p{index}", "run", "rank", index, "failed", exit_code=exit_code, finished_at=ended)


def printed(second, *lines):
    return [(f"2026-01-01T00:00:0{second}.000000000Z", line) for line in lines]


def test_a_rank_that_only_lost_another_is_not_blamed():
    lines = {"p0": printed(1, TRACEBACK, "RuntimeError: Connection closed by peer"), "p1": printed(2, TRACEBACK)}
    assert first_to_fail([rank(0), rank(1)], lines).name == "p1"
    assert first_to_fail([rank(0)], lines) is None


def test_of_ranks_that_end_in_the_same_second_the_earlier_traceback_decides():
    lines = {"p0": printed(5, TRACEBACK), "p1": printed(4, TRACEBACK), "p2": printed(1, "step 1")}
    assert first_to_fail([rank(0), rank(1), rank(2)], lines).name == "p1"
