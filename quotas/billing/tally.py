"""Adding up charges. Past days are stored as sums, so a report reads only the latest charges one by one."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet, Sum
from django.utils import timezone

from portal.core.db import bulk
from quotas.accounting import days
from quotas.accounting.days import DAY, Stretch, last_of_month
from quotas.accounting.summaries import SETTLES_AFTER
from quotas.billing import current_charges
from quotas.billing.current_charges import ChargeEntry
from quotas.billing.resource_hours import split_hours
from quotas.models import Charge, Day, DayJob, DayLine, Month
from quotas.models.statement import Split, StatementLine, Total

Hours = dict[str, dict[str, Split]]  # by lineage and resource
_TICK = timedelta(microseconds=1)
_SUMS = {f"all_{name}": Sum(name) for name in ("cost", "lost", "unpriced_s")}


class JobKey(NamedTuple):
    subject: str
    lineage: str
    user: int | None


class JobSum(NamedTuple):
    cost: int
    seconds: float
    lost: int
    unpriced_s: float

    def plus(self, other: "JobSum") -> "JobSum":
        return JobSum(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[arg-type]

    @property
    def total(self) -> Total:
        return Total(self.cost, self.lost, self.unpriced_s, 1)


@dataclass
class FreshSums:
    """Of one stretch, straight from its charges."""

    stretch: Stretch
    now: datetime

    @cached_property
    def entries(self) -> list[ChargeEntry]:
        return current_charges.entries(self.stretch, self.now)

    @cached_property
    def jobs(self) -> dict[JobKey, JobSum]:
        found: dict[JobKey, JobSum] = {}
        for each in self.entries:
            key = JobKey(each.subject, each.lineage, each.user)
            own = JobSum(each.amount, each.seconds, each.amount * each.is_lost, each.seconds * (each.price is None))
            found[key] = found[key].plus(own) if key in found else own
        return found

    @cached_property
    def ran_before_at(self) -> dict[JobKey, datetime]:
        """The last charged moment before the stretch, of those of its jobs that have one."""
        start, subjects = self.stretch.since, current_charges.during(self.stretch).values("claim__subject")
        earlier = Charge.objects.filter(claim__subject__in=subjects, since__lt=start)
        found: dict[JobKey, datetime] = {}
        for subject, lineage, user, since, until in earlier.values_list(
            "claim__subject", "claim__lineage", "claim__user", "since", "until"
        ):
            key, last = JobKey(subject, lineage, user), max(since, min(until or start, start) - _TICK)
            if key in self.jobs:
                found[key] = max(last, found.get(key, last))
        return found


class Tally:
    """Of some stretches that follow each other."""

    def __init__(self, stretches: Sequence[Stretch], now: datetime) -> None:
        self._since = stretches[0].since if stretches else now
        stored = Day.objects.filter(
            Q(date__range=(stretches[0].first, stretches[-1].last)) if stretches else Q(pk=None)
        )
        self._stored: dict[date, Hours] = dict(stored.values_list("date", "hours"))
        self._fresh: dict[str, FreshSums] = {}
        for each in stretches:
            first = max((day + DAY for day in self._stored if each.first <= day <= each.last), default=each.first)
            if first <= each.last:
                self._fresh[each.month.name] = FreshSums(replace(each, first=first), now)

    @property
    def is_intact(self) -> bool:
        """False if late news has dropped one of its stored days, so that what was read since may lack it."""
        return Day.objects.filter(date__in=self._stored).count() == len(self._stored)

    def lines(self, month: Month) -> list[StatementLine]:
        """A job counts once, in the first of the months in which it ran."""
        totals = defaultdict[tuple[str, int | None], Total](Total)
        stored = self._in(DayLine, month).values_list("lineage", "user").annotate(**_SUMS, all_jobs=Sum("jobs"))
        for lineage, user, *sums in stored:
            totals[lineage, user] = Total(*sums)
        continued = self._in(DayJob, month).filter(ran_before_at__gte=self._since)
        for lineage, user, count in continued.values_list("lineage", "user").annotate(Count("pk")):
            totals[lineage, user] += Total(jobs=-count)
        if fresh := self._fresh.get(month.name):
            again = self._continued(fresh)
            for key, own in fresh.jobs.items():
                totals[key.lineage, key.user] += Total(own.cost, own.lost, own.unpriced_s, int(key not in again))
        return [StatementLine(*key, total) for key, total in totals.items()]

    def days(self, month: Month, users: Collection[int | None] | None = None) -> dict[str, dict[date, int]]:
        """The cost by the lineage of a queue."""
        found = defaultdict[str, Counter[date]](Counter)
        stored = self._in(DayLine, month).filter(_of_users(users)).values_list("lineage", "day")
        for lineage, day, cost in stored.annotate(Sum("cost")):
            found[lineage][day] = cost
        if fresh := self._fresh.get(month.name):
            for entry in (each for each in fresh.entries if users is None or each.user in users):
                for part in current_charges.by_day(entry, fresh.stretch):
                    found[entry.lineage][part.day] += part.amount
        return {lineage: dict(each) for lineage, each in found.items()}

    def hours(self, month: Month) -> Hours:
        parts = [self._stored[day] for day in self._stored_days(month)]
        if fresh := self._fresh.get(month.name):
            parts.append(split_hours(fresh.entries, fresh.stretch))
        return added_hours(parts)

    def jobs(
        self, lineages: Collection[str], users: Collection[int | None] | None, count: int | None
    ) -> list[tuple[JobKey, JobSum]]:
        """The dearest first. Without a count, all of them."""
        stored = self._in(DayJob).filter(_of_users(users), lineage__in=lineages)
        found = _by_job(stored) if count is None else self._stored_candidates(stored, count)
        for fresh in self._fresh.values():
            for key, own in fresh.jobs.items():
                if key.lineage in lineages and (users is None or key.user in users):
                    found[key] = found[key].plus(own) if key in found else own
        return sorted(found.items(), key=lambda pair: (-pair[1].cost, -pair[1].seconds, pair[0].subject))[:count]

    def _stored_candidates(self, stored: QuerySet[DayJob], count: int) -> dict[JobKey, JobSum]:
        """Most jobs have one row, so an index finds the dearest. Only those of several days have to be added up."""
        rows = stored.order_by("-cost", "-seconds", "subject").values_list(*JobKey._fields, *JobSum._fields)
        found = {JobKey(*row[:3]): JobSum(*row[3:]) for row in rows[:count]}
        continued = stored.filter(ran_before_at__gte=self._since).values("subject")
        found |= _by_job(stored.filter(subject__in=continued), count)
        # A month that is partly stored may come before another, so a fresh job's other days may lie on either side.
        fresh = [each for each in self._fresh.values() if each.stretch.first < max(self._stored, default=date.min)]
        subjects = {key.subject for each in fresh for key in each.jobs}
        subjects |= {key.subject for each in self._fresh.values() for key in self._continued(each)}
        return found | _by_job(stored.filter(subject__in=subjects))

    def _continued(self, fresh: FreshSums) -> set[JobKey]:
        if fresh.stretch.since <= self._since:
            return set()
        return {key for key, moment in fresh.ran_before_at.items() if moment >= self._since}

    def _stored_days(self, month: Month | None) -> list[date]:
        whole = month and Stretch.whole(month)
        return [day for day in self._stored if not whole or whole.first <= day <= whole.last]

    def _in(self, table: Any, month: Month | None = None) -> QuerySet[Any]:
        """By the days as they were first read, so that one which is stored meanwhile is not counted twice."""
        rows: QuerySet[Any] = table.objects.filter(day__in=self._stored_days(month))
        return rows


def _of_users(users: Collection[int | None] | None) -> Q:
    if users is None:
        return Q()
    return Q(user__in=[each for each in users if each]) | (Q(user=None) if None in users else Q())


def _by_job(rows: QuerySet[Any], count: int | None = None) -> dict[JobKey, JobSum]:
    sums: QuerySet[Any] = rows.values_list(*JobKey._fields).annotate(
        **{f"all_{name}": Sum(name) for name in JobSum._fields}
    )
    first = sums.order_by("-all_cost", "-all_seconds", "subject")[:count]
    return {JobKey(*row[:3]): JobSum(*row[3:]) for row in first}


def added_hours(parts: Iterable[Hours]) -> Hours:
    splits = defaultdict[str, defaultdict[str, list[Split]]](lambda: defaultdict(list))
    for part in parts:
        for lineage, by_resource in part.items():
            for resource, split in by_resource.items():
                splits[lineage][resource].append(split)
    return {
        lineage: {resource: Split(*map(sum, zip(*each, strict=True))) for resource, each in by_resource.items()}
        for lineage, by_resource in splits.items()
    }


def store_due_days(most_seconds: float = 5) -> None:
    """The latest month first, since that is the one which people look at."""
    current_charges.current_month()
    deadline = time.monotonic() + most_seconds
    latest = dict(Day.objects.values_list("month").annotate(Max("date")))
    for name in Month.objects.reverse().values_list("pk", flat=True):
        is_due = name not in latest or latest[name] < last_of_month(latest[name])
        while is_due and time.monotonic() < deadline:
            is_due = _store_next_day(name)


@transaction.atomic
def _store_next_day(month_name: str) -> bool:
    days.lock()
    whole, now = Stretch.whole(Month.objects.get(pk=month_name)), timezone.now()
    latest = Day.objects.filter(month=month_name).aggregate(latest=Max("date"))["latest"]
    day = latest + DAY if latest else whole.first
    fresh = FreshSums(Stretch(whole.month, day, day), now)
    if day > whole.last or fresh.stretch.until > now - SETTLES_AFTER:
        return False
    hours = split_hours(fresh.entries, fresh.stretch)
    Day.objects.create(date=day, month=whole.month, until=fresh.stretch.until, hours=hours)
    totals, jobs = defaultdict[tuple[str, int | None], Total](Total), []
    for key, own in fresh.jobs.items():
        totals[key.lineage, key.user] += own.total
        whose = {"subject": key.subject, "lineage": key.lineage, "user_id": key.user}
        jobs.append(DayJob(day_id=day, ran_before_at=fresh.ran_before_at.get(key), **whose, **own._asdict()))
    bulk.insert(jobs)
    bulk.insert([DayLine(day_id=day, lineage=key[0], user_id=key[1], **vars(total)) for key, total in totals.items()])
    return True
