"""The past of some departments on one cluster. Nothing is sampled, so totals are exact.

A day or less is read from the claims. A longer span is read from their summaries, up to the last of those.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, FloatField, Q, QuerySet
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.functions import Cast

from portal.core.models import User
from quotas.accounting import summaries
from quotas.accounting.summaries import HOUR_S, LENGTHS, MEDIUM, SHORT, hour_of, moment_of
from quotas.engine import series
from quotas.engine.tree import Quota
from quotas.engine.usage_summary import MOST_JOBS, ClaimUse, UsageSummary
from quotas.models import Claim, Cluster, Department, Limit, Summary
from quotas.models.claim import ids_in

MOST_STEPS = 1000
INTERVALS = 24


class Interval(NamedTuple):
    since: datetime
    seconds: float
    area: float  # amount × seconds
    peak: int


class History:
    def __init__(
        self, departments: list[Department], cluster: Cluster | None, resource: str, start: datetime, end: datetime
    ) -> None:
        """Each department counts with all that was below it at the time. A long span begins with a whole block."""
        self.departments, self.cluster, self.resource, self.end = departments, cluster, resource, end
        self._block = SHORT if end - start <= timedelta(days=31) else MEDIUM
        first = hour_of(start) // self._block * self._block
        last = min(summaries.until_hour(), hour_of(end)) if end - start > timedelta(days=1) else first
        self._summed = range(first, last)  # the hours that are read from summaries
        self.start = moment_of(first) if self._summed else start
        self._exact_since = moment_of(last) if self._summed else start

    def curve(self, department: Department) -> list[series.Step]:
        """Where there are too many changes to draw, it follows the peaks."""
        if not self._summed:
            return series.peaks(self._steps[department.pk], MOST_STEPS)
        peaks = [peak for _, peak in self._amounts[department.pk]]
        turns = [(at, peak) for at, peak, was in zip(self._starts, peaks, [None, *peaks], strict=False) if peak != was]
        return turns + series.peaks(self._steps[department.pk], INTERVALS)

    def intervals(self, department: Department) -> list[Interval]:
        """Equal parts of the span, as near as its blocks allow."""
        if not self._summed:
            seconds = (self.end - self.start).total_seconds() / INTERVALS
            parts = series.intervals(self._steps[department.pk], INTERVALS)
            return [Interval(since, seconds, area, peak) for since, area, peak in parts]
        [(_, *latest)] = series.intervals(self._steps[department.pk], 1)
        amounts, starts = [*self._amounts[department.pk], latest], [*self._starts, self._exact_since, self.end]
        size, found = math.ceil(len(amounts) / INTERVALS), []
        for index in range(0, len(amounts), size):
            areas, peaks = zip(*amounts[index : index + size], strict=True)
            seconds = (starts[index + len(areas)] - starts[index]).total_seconds()
            found.append(Interval(starts[index], seconds, sum(areas), max(peaks)))
        return found

    def quotas(self, department: Department) -> list[tuple[datetime, datetime, Quota]]:
        """As they were on the cluster, each from and until."""
        limits = self._limits[department.pk]
        changes = {moment for limit in limits for moment in (limit.since, limit.until) if moment}
        moments = sorted({self.start, self.end, *(each for each in changes if self.start < each < self.end)})
        return [(since, until, quota_at(limits, since)) for since, until in pairwise(moments)]

    @cached_property
    def summary(self) -> UsageSummary:
        """Of its one department."""
        [department] = self.departments
        summary = UsageSummary.of(self._uses, self._exact_since.timestamp(), self.end.timestamp(), [self.resource])
        summary.evictions = summaries.evictions(self._exact_since, self.end)[
            department.pk, getattr(self.cluster, "pk", 0)
        ]
        for amounts, details in self._summaries(LENGTHS).values_list("amounts", "details") if self._summed else ():
            summary.add_stored({name: each for name, each in amounts.items() if name == self.resource}, details)
        return summary

    def hours_by_user(self) -> list[tuple[str | None, float]]:
        """Resource-hours, the largest first."""
        areas = self.summary.users[self.resource]
        names = dict(User.objects.filter(pk__in=filter(None, areas)).values_list("pk", "username"))
        return [(names.get(int(key or 0)), area / HOUR_S) for key, area in areas.most_common()]

    def hours_by_job(self) -> list[tuple[str, float]]:
        areas = self.summary.jobs[self.resource]
        if self._summed:  # a block names only its own largest, so the leaders are counted again in full
            leaders = self._claims().filter(subject__in=[subject for subject, _ in areas.most_common(MOST_JOBS)])
            uses = list(summaries.uses(leaders, self.start, self.end))
            areas = UsageSummary.of(uses, self.start.timestamp(), self.end.timestamp(), [self.resource]).jobs[
                self.resource
            ]
        return [(subject, area / HOUR_S) for subject, area in areas.most_common(MOST_STEPS)]

    def _claims(self) -> QuerySet[Claim]:
        below = (Q(lineage__contains=f"/{department.pk}/") for department in self.departments)
        return Claim.objects.filter(
            Q(*below, _connector=Q.OR) if self.departments else Q(pk=None), cluster=self.cluster
        )

    def _summaries(self, lengths: Sequence[int]) -> QuerySet[Summary]:
        blocks = summaries.covering(self._summed.start, self._summed.stop, lengths)
        return Summary.objects.filter(blocks, department__in=self.departments, cluster=self.cluster)

    @cached_property
    def _uses(self) -> list[ClaimUse]:
        return list(summaries.uses(self._claims(), self._exact_since, self.end))

    @cached_property
    def _steps(self) -> dict[int, list[series.Step]]:
        """Every change since the last summary, by department."""
        spans = defaultdict[int, list[series.Span]](list)
        for use in (each for each in self._uses if each.started_at < math.inf):
            since = datetime.fromtimestamp(use.started_at, UTC)
            until = None if use.released_at == math.inf else datetime.fromtimestamp(use.released_at, UTC)
            for key in ids_in(use.lineage):
                spans[key].append((since, until, use.resources.get(self.resource, 0)))
        return {each.pk: series.steps(spans[each.pk], self._exact_since, self.end) for each in self.departments}

    @cached_property
    def _hours(self) -> list[int]:
        """The first of each block of the curve."""
        whole = self._summed.stop // self._block * self._block
        return [*range(self._summed.start, whole, self._block), *range(whole, self._summed.stop)]

    @cached_property
    def _starts(self) -> list[datetime]:
        return [moment_of(hour) for hour in self._hours]

    @cached_property
    def _amounts(self) -> dict[int, list[Sequence[Any]]]:
        """By department, the area and the peak of each block."""
        rows = self._summaries([each for each in LENGTHS if each <= self._block])
        # As numbers: reading thousands of small JSON values would take longer than the query.
        area, peak = (KeyTextTransform(index, KeyTransform(self.resource, "amounts")) for index in "01")
        columns = rows.values_list("department", "first_hour", Cast(area, FloatField()), Cast(peak, BigIntegerField()))
        found = {(key, hour): pair for key, hour, *pair in columns if pair[0] is not None}
        return {each.pk: [found.get((each.pk, hour), (0, 0)) for hour in self._hours] for each in self.departments}

    @cached_property
    def _limits(self) -> defaultdict[int, list[Limit]]:
        found, recent = defaultdict(list), Q(until=None) | Q(until__gt=self.start)
        for limit in Limit.objects.filter(
            recent, Q(cluster=None) | Q(cluster=self.cluster), department__in=self.departments
        ):
            found[limit.department_id].append(limit)
        return found


def quota_at(limits: list[Limit], moment: datetime) -> Quota:
    valid = [each for each in limits if each.since <= moment and (each.until is None or moment < each.until)]
    limit = max(valid, key=lambda each: each.cluster_id is not None, default=None)
    return Quota(limit.minimum, limit.maximum) if limit else Quota()
