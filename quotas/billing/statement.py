"""All that a month's report says of departments and people. A closed month's is stored, names and all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone
from pydantic import TypeAdapter

from portal.core import audit
from portal.core.models import User
from portal.text.money import to_millionths
from quotas import ledger
from quotas.billing import charges, reading
from quotas.billing.hours import Split, split_hours
from quotas.billing.reading import Entry
from quotas.models import ClosedStatement, Month, Tenant
from quotas.models.claim import ids_in

# Time for late news from Kueue, and for operators to correct a cost centre.
CLOSES_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class Total:
    """Money is in millionths."""

    cost: int = 0
    lost: int = 0  # the part that went to attempts which were evicted
    unpriced_s: float = 0
    jobs: int = 0

    def __add__(self, other: "Total") -> "Total":
        amounts = (self.cost + other.cost, self.lost + other.lost, self.unpriced_s + other.unpriced_s)
        return Total(*amounts, self.jobs + other.jobs)

    @staticmethod
    def of(entries: Sequence[Entry]) -> "Total":
        return Total(
            sum(each.amount for each in entries),
            sum(each.amount for each in entries if each.is_lost),
            sum(each.seconds for each in entries if each.price is None),
            len({each.subject for each in entries}),
        )


@dataclass(frozen=True)
class Line:
    lineage: str  # of a queue
    user: int | None
    total: Total


@dataclass(frozen=True)
class Statement:
    lines: list[Line]
    days: dict[str, dict[date, int]]  # the cost, by the lineage of a queue
    hours: dict[str, dict[str, Split]]  # by the lineage of any department, and by resource
    departments: dict[int, str]
    cost_centres: dict[int, str]  # of the departments that have their own
    budgets: dict[int, int]
    users: dict[int, str]

    def path(self, lineage: str) -> list[str]:
        return [self.departments[key] for key in ids_in(lineage)]

    def cost_centre(self, lineage: str) -> str:
        """The nearest one, going up."""
        return next((self.cost_centres[key] for key in reversed(ids_in(lineage)) if key in self.cost_centres), "")


_STATEMENT = TypeAdapter(Statement)


def statement_of(month: Month, entries: Sequence[Entry]) -> Statement:
    if month.closed_at:
        return _STATEMENT.validate_python(ClosedStatement.objects.get(month=month).data)
    grouped: defaultdict[tuple[str, int | None], list[Entry]] = defaultdict(list)
    days: defaultdict[str, Counter[date]] = defaultdict(Counter)
    zone = ZoneInfo(month.time_zone)
    for entry in entries:
        grouped[entry.lineage, entry.user].append(entry)
        for day, amount in _by_day(entry, zone):
            days[entry.lineage][day] += amount
    tenants = list(Tenant.objects.only("name", "cost_centre", "budget"))
    return Statement(
        [Line(*key, Total.of(own)) for key, own in grouped.items()],
        {lineage: dict(each) for lineage, each in days.items()},
        split_hours(entries, month),
        {each.pk: each.name for each in tenants},
        {each.pk: each.cost_centre for each in tenants if each.cost_centre},
        {each.pk: to_millionths(each.budget) for each in tenants if each.budget is not None},
        dict(User.objects.filter(pk__in={user for _, user in grouped if user}).values_list("pk", "username")),
    )


def _by_day(entry: Entry, zone: ZoneInfo) -> Iterator[tuple[date, int]]:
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
    reading.current_month()
    now = timezone.now()
    for name in Month.objects.filter(closed_at=None, until__lte=now - CLOSES_AFTER).values_list("pk", flat=True):
        with transaction.atomic():
            ledger.lock()
            if month := Month.objects.filter(pk=name, closed_at=None).first():
                data = _STATEMENT.dump_python(statement_of(month, reading.entries(month, now)), mode="json")
                ClosedStatement.objects.create(month=month, data=data)
                Month.objects.filter(pk=name).update(closed_at=now)
                audit.record(None, "month.close", month)
