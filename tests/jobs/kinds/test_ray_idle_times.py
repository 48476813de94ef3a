import pytest

from jobs.kinds.ray_reporter import IdleTimes

BUSY = None


@pytest.mark.parametrize(
    ("rays", "drains", "expected"),
    [
        ([20, 59, 1, 2], {2}, [20, 59, 60, 61]),
        ([20, 59, 1, 2], set(), [20, 59, 1, 2]),  # a task came and went between two reports
        ([59, 1, 8, 0.5], {1}, [59, 60, 67, 0.5]),
        ([59, 1, BUSY, 3], {1, 2, 3}, [59, 60, 0, 3]),
    ],
)
def test_only_work_starts_a_workers_idle_time_anew(rays, drains, expected):
    times, reported = IdleTimes(), []
    for number, idle_s in enumerate(rays):
        node = {"pod": "w-0", "status": "RUNNING" if idle_s is BUSY else "IDLE", "idle_s": idle_s or 0}
        times.correct([node], is_after_drain=number in drains)
        reported.append(node["idle_s"])
    assert reported == expected
