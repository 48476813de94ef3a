"""All that a month's report says of departments and people. A closed month's is stored, names and all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone

from portal.core import audit
from portal.core.models import User
from portal.text.money import to_millionths
from quotas.accounting import charges, ledger
from quotas.billing import current_charges
from quotas.billing.current_charges import ChargeEntry
from quotas.billing.resource_hours import split_hours
from quotas.models import ClosedStatement, Department, Month
from quotas.models.statement import Statement, StatementLine, Total

# Time for late news from Kueue, and for operators to correct a cost centre.
CLOSES_AFTER = timedelta(days=1)
CLOSES_AT_THE_LATEST = timedelta(days=14)  # while a cluster that had jobs at its end cannot be asked


def total_of(entries: Sequence[ChargeEntry]) -> Total:
    return Total(
        sum(each.amount for each in entries),
        sum(each.amount for each in entries if each.is_lost),
        sum(each.seconds for each in entries if each.price is None),
        len({each.subject for each in entries}),
    )


def statement_of(month: Month, entries: Sequence[ChargeEntry]) -> Statement:
    if month.closed_at:
        return ClosedStatement.objects.get(month=month).data
    grouped: defaultdict[tuple[str, int | None], list[ChargeEntry]] = defaultdict(list)
    days: defaultdict[str, Counter[date]] = defaultdict(Counter)
    zone = ZoneInfo(month.time_zone)
    for entry in entries:
        grouped[entry.lineage, entry.user].append(entry)
        for day, amount in _by_day(entry, zone):
            days[entry.lineage][day] += amount
    departments = list(Department.objects.only("name", "cost_centre", "budget"))
    return Statement(
        [StatementLine(*key, total_of(own)) for key, own in grouped.items()],
        {lineage: dict(each) for lineage, each in days.items()},
        split_hours(entries, month),
        {each.pk: each.name for each in departments},
        {each.pk: each.cost_centre for each in departments if each.cost_centre},
        {each.pk: to_millionths(each.budget) for each in departments if each.budget is not None},
        dict(User.objects.filter(pk__in={user for _, user in grouped if user}).values_list("pk", "username")),
    )


def _by_day(entry: ChargeEntry, zone: ZoneInfo) -> Iterator[tuple[date, int]]:
    day, given = entry.since.astimezone(zone).date(), 0
    while (midnight := _end_of(day, zone)) < entry.until:
        so_far = charges.amount_of(entry.price, entry.since, midnight)
        yield day, so_far - given
        day, given = midnight.date(), so_far
    yield day, entry.amount - given


@lru_cache(100)
def _end_of(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day + timedelta(days=1), time(), zone)


def close_due_months() -> None:
    current_charges.current_month()
    now = timezone.now()
    for name in Month.objects.filter(closed_at=None, until__lte=now - CLOSES_AFTER).values_list("pk", flat=True):
        with transaction.atomic():
            ledger.lock()
            month = Month.objects.filter(pk=name, closed_at=None).first()
            if month and (now >= month.until + CLOSES_AT_THE_LATEST or not charges.await_news(month)):
                data = statement_of(month, current_charges.entries(month, now))
                ClosedStatement.objects.create(month=month, data=data)
                Month.objects.filter(pk=name).update(closed_at=now)
                audit.record(None, "month.close", month)
