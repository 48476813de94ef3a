"""Resource-hours, split into guaranteed, borrowed and lost to eviction."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise
from math import inf
from operator import itemgetter

from django.db.models import Q

from quotas.accounting.days import Stretch
from quotas.accounting.history import quota_at
from quotas.billing.current_charges import ChargeEntry
from quotas.engine import series
from quotas.engine.resources import PODS, is_subtotal
from quotas.models import Limit
from quotas.models.claim import ids_in
from quotas.models.statement import Split


@cache
def lineages_in(lineage: str) -> list[str]:
    """Those of the root, of each department on the way, and its own."""
    return [lineage[: place + 1] for place in range(1, len(lineage)) if lineage[place] == "/"]


def split_hours(entries: Sequence[ChargeEntry], stretch: Stretch) -> dict[str, dict[str, Split]]:
    """By lineage and resource. A department is held to its own guarantee, and the root is the sum of those in it."""
    by_place: defaultdict[tuple[str, int], list[ChargeEntry]] = defaultdict(list)
    for entry in entries:
        for lineage in lineages_in(entry.lineage)[1:]:
            by_place[lineage, entry.cluster].append(entry)
    splits: defaultdict[str, defaultdict[str, Split]] = defaultdict(lambda: defaultdict(Split))
    guarantees = _Guarantees(stretch)
    for (lineage, cluster), own in by_place.items():
        used = {name for entry in own for name, amount in entry.resources.items() if amount}
        for resource in (name for name in sorted(used) if name != PODS and not is_subtotal(name)):
            allowed = list(guarantees.steps(ids_in(lineage)[-1], cluster, resource))
            splits[lineage][resource] = splits[lineage][resource].plus(_split(own, resource, allowed, stretch))
    for lineage in [each for each in splits if len(lineages_in(each)) == 2]:
        of_root = splits[lineages_in(lineage)[0]]
        for resource, split in splits[lineage].items():
            of_root[resource] = of_root[resource].plus(split)
    return {lineage: dict(each) for lineage, each in splits.items()}


def _split(
    entries: Sequence[ChargeEntry], resource: str, allowed: list[tuple[datetime, float]], stretch: Stretch
) -> Split:
    lost, kept = _hours([each for each in entries if each.is_lost], resource), [it for it in entries if not it.is_lost]
    # Mostly all of it is one or the other, and then it does not matter what ran at the same time.
    if all(limit == inf for _, limit in allowed):
        return Split(guaranteed=_hours(kept, resource), lost=lost)
    if all(limit == 0 for _, limit in allowed):
        return Split(borrowed=_hours(kept, resource), lost=lost)
    spans = ((each.since, each.until, each.resources.get(resource, 0)) for each in kept)
    guaranteed = borrowed = 0.0
    amounts, limits, amount, limit = dict(series.steps(spans, stretch.since, stretch.until)), dict(allowed), 0, 0.0
    for since, until in pairwise(sorted(amounts | limits)):
        amount, limit = amounts.get(since, amount), limits.get(since, limit)
        within, hours = min(amount, limit), (until - since).total_seconds() / 3600
        guaranteed, borrowed = guaranteed + within * hours, borrowed + (amount - within) * hours
    return Split(guaranteed, borrowed, lost)


def _hours(entries: Sequence[ChargeEntry], resource: str) -> float:
    return sum(each.resources.get(resource, 0) * each.seconds for each in entries) / 3600


def _at(steps: Sequence[tuple[datetime, float]], moment: datetime) -> float:
    return steps[bisect_right(steps, moment, key=itemgetter(0)) - 1][1]


class _Guarantees:
    """As they were during the stretch."""

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch
        during = Limit.objects.filter(Q(until=None) | Q(until__gt=stretch.since), since__lt=stretch.until)
        self._limits: defaultdict[int, list[Limit]] = defaultdict(list)
        for limit in during.exclude(department__parent=None):
            self._limits[limit.department_id].append(limit)
        self._promised = cache(self._promised_to_anyone)

    def steps(self, department: int, cluster: int, resource: str) -> Iterator[tuple[datetime, float]]:
        """What is guaranteed to nobody cannot be borrowed, so all its use counts as guaranteed."""
        own = [each for each in self._limits[department] if each.cluster_id in (None, cluster)]
        promised = self._promised(cluster, resource)
        changes = (moment for each in own for moment in (each.since, each.until) if moment)
        during = (moment for moment in changes if self._stretch.since < moment < self._stretch.until)
        for moment in sorted({*during, *(moment for moment, _ in promised)}):
            yield moment, quota_at(own, moment).minimum.get(resource, 0) if _at(promised, moment) else inf

    def _promised_to_anyone(self, cluster: int, resource: str) -> list[series.Step]:
        limits = (each for own in self._limits.values() for each in own if each.cluster_id in (None, cluster))
        spans = ((each.since, each.until, each.minimum.get(resource, 0)) for each in limits)
        return series.steps(spans, self._stretch.since, self._stretch.until)
