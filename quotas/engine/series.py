"""An amount over time, from the spans during which parts of it were held."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate, pairwise

Span = tuple[datetime, datetime | None, int]  # from, until (None: still held), amount
Step = tuple[datetime, int]  # the amount from this moment to the next step


def steps(spans: Iterable[Span], start: datetime, end: datetime) -> list[Step]:
    """Every change between `start` and `end`, so that even a two-second job shows."""
    changes: Counter[datetime] = Counter({start: 0, end: 0})
    for since, until, amount in spans:
        if amount and since <= end and (until is None or until > start):
            changes[max(since, start)] += amount
            if until is not None and until <= end:
                changes[until] -= amount
    moments = sorted(changes)
    return list(zip(moments, accumulate(changes[moment] for moment in moments), strict=True))


def peaks(exact: list[Step], most: int) -> list[Step]:
    """About `most` steps, each the highest amount in its interval of time, so that no burst is averaged away."""
    if len(exact) <= most:
        return exact
    return [*((since, peak) for since, _, peak in intervals(exact, most)), exact[-1]]


def intervals(exact: list[Step], count: int) -> list[tuple[datetime, float, int]]:
    """For each of `count` equal intervals of time: its start, its amount × seconds, and its peak."""
    start, width = exact[0][0], (exact[-1][0] - exact[0][0]) / count
    areas, highest = [0.0] * count, [0] * count
    for (since, amount), (until, _) in pairwise(exact):
        for index in range(min(count - 1, (since - start) // width), min(count, -((start - until) // width))):
            end = until if index == count - 1 else min(until, start + (index + 1) * width)
            areas[index] += amount * (end - max(since, start + index * width)).total_seconds()
            highest[index] = max(highest[index], amount)
    return [(start + index * width, areas[index], highest[index]) for index in range(count)]


def percentile_of_counts(counts: Counter[float], percent: float) -> float:
    values, rank = sorted(counts), math.ceil(counts.total() * percent / 100)
    return values[bisect_left(list(accumulate(counts[each] for each in values)), rank)]


def percentile(ordered: list[float], percent: float) -> float:
    """The smallest value that this percentage of them do not exceed."""
    return ordered[max(0, math.ceil(len(ordered) * percent / 100) - 1)]
