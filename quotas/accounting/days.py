"""The days of the billing calendar, and dropping their stored sums when the past changes."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone

from quotas.accounting import months
from quotas.accounting.summaries import SETTLES_AFTER
from quotas.models import Billing, Day, Month

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Stretch:
    """Some days of one month. After a change of time zone, a month's first day may be longer or shorter."""

    month: Month
    first: date
    last: date

    @staticmethod
    def whole(month: Month) -> "Stretch":
        first = month.first_moment.date()
        return Stretch(month, first, last_of_month(first))

    @property
    def ends_its_month(self) -> bool:
        return self.last == last_of_month(self.last)

    @cached_property
    def since(self) -> datetime:
        return self.month.since if self.first.day == 1 else self._end_within_month(self.first - DAY)

    @cached_property
    def until(self) -> datetime:
        return self.month.until if self.ends_its_month else self._end_within_month(self.last)

    def end_of(self, day: date) -> datetime:
        return self.until if day == self.last else self._end_within_month(day)

    def day_at(self, moment: datetime) -> date:
        return max(self.first, min(moment.astimezone(ZoneInfo(self.month.time_zone)).date(), self.last))

    def _end_within_month(self, day: date) -> datetime:
        return max(self.month.since, min(_midnight_after(day, self.month.time_zone), self.month.until))


@lru_cache(1000)
def _midnight_after(day: date, zone: str) -> datetime:
    """In UTC, since Python subtracts two times of one zone as if its clocks never changed."""
    return datetime.combine(day + DAY, time(), ZoneInfo(zone)).astimezone(UTC)


def last_of_month(day: date) -> date:
    return (day.replace(day=28) + 4 * DAY).replace(day=1) - DAY


def today() -> date:
    return Stretch.whole(months.current()).day_at(timezone.now())


def lock() -> None:
    """Until the transaction ends, nobody else stores or drops sums of charges."""
    Billing.objects.select_for_update().get_or_create(pk=1)


def forget_from(moment: datetime) -> None:
    """The charges since then have changed. A day is only stored a while after its end, so recent news drops none."""
    if moment < timezone.now() - SETTLES_AFTER / 2 and moment < Stretch(months.current(), today(), today()).since:
        with transaction.atomic(savepoint=False):
            lock()
            Day.objects.filter(until__gte=moment, month__closed_at=None).delete()
