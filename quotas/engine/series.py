"""An amount over time, from the spans during which parts of it were held."""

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
    """About `most` steps, each the highest amount in its stretch of time, so that no burst is averaged away."""
    if len(exact) <= most:
        return exact
    start, width = exact[0][0], (exact[-1][0] - exact[0][0]) / most
    highest = [0] * most
    for (since, amount), (until, _) in pairwise(exact):
        for bucket in range((since - start) // width, min(most, -((start - until) // width))):
            highest[bucket] = max(highest[bucket], amount)
    return [*((start + bucket * width, amount) for bucket, amount in enumerate(highest)), exact[-1]]
