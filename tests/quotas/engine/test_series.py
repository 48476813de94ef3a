from datetime import UTC, datetime, timedelta

from quotas.engine.series import peaks, steps


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def test_every_change_within_the_window_is_a_step():
    spans = [(at(-9), at(-1), 7), (at(-5), at(20), 1), (at(10), at(12), 2), (at(30), None, 4)]
    assert steps(spans, at(0), at(60)) == [(at(0), 1), (at(10), 3), (at(12), 1), (at(20), 0), (at(30), 4), (at(60), 4)]


def test_thinning_keeps_a_short_burst():
    spans = [(at(n), at(n + 0.5), 1) for n in range(1000)] + [(at(512.1), at(512.2), 50)]
    thinned = peaks(steps(spans, at(0), at(2000)), most=20)
    assert [amount for _, amount in thinned] == [1] * 5 + [51] + [1] * 4 + [0] * 11
