"""The days that a report covers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from django.http import Http404

from jobdeck.errors import InputError
from quotas.accounting import days
from quotas.accounting.days import DAY, Stretch, last_of_month
from quotas.models import Month

MOST_DAYS = 3660  # any ten years
PRESETS = {
    "this-week": "This week",
    "last-week": "Last week",
    "this-month": "This month",
    "last-month": "Last month",
    "last-30-days": "Last 30 days",
}


@dataclass(frozen=True)
class Period:
    """In the billing time zone, with both days included."""

    first: date
    last: date

    @staticmethod
    def read(asked: Mapping[str, str]) -> "Period":
        """From `month`, from `range`, or from `from` and `to`. With none of them, it is this month."""
        month, preset, first, last = (asked.get(key, "") for key in ("month", "range", "from", "to"))
        if sum(map(bool, (month, preset, first or last))) > 1:
            raise InputError("Give a month, a named range or two dates, but only one of them.")
        if month:
            return Period.of_month(month)
        if not (first or last):
            return Period.preset(preset or "this-month", days.today())
        period = Period(_read_date(first, "from"), _read_date(last, "to") if last else days.today())
        if period.last < period.first:
            raise InputError(f"The range ends on {period.last}, before it begins.", "to")
        if (length := period.length) > MOST_DAYS:
            raise InputError(f"A range has at most {MOST_DAYS:,} days, or ten years. This one has {length:,}.", "to")
        return period

    @staticmethod
    def of_month(name: str) -> "Period":
        days.today()  # which adds the months that have begun
        if not (month := Month.objects.filter(pk=name).first()):
            raise Http404("There is no such month.")
        return Period.whole_month(month.first_moment.date())

    @staticmethod
    def whole_month(day: date) -> "Period":
        return Period(day.replace(day=1), last_of_month(day))

    @staticmethod
    def preset(name: str, today: date) -> "Period":
        """Weeks begin on Monday."""
        monday = today - today.weekday() * DAY
        match name:
            case "this-week":
                return Period(monday, monday + 6 * DAY)
            case "last-week":
                return Period(monday - 7 * DAY, monday - DAY)
            case "this-month":
                return Period.whole_month(today)
            case "last-month":
                return Period.whole_month(today.replace(day=1) - DAY)
            case "last-30-days":
                return Period(today - 29 * DAY, today)
        raise InputError(f"The named ranges are {', '.join(PRESETS)}.", "range")

    @property
    def length(self) -> int:
        """In days."""
        return (self.last - self.first).days + 1

    @property
    def is_month(self) -> bool:
        return self == Period.whole_month(self.first)

    @property
    def name(self) -> str:
        """For a file's name, or a cell."""
        return f"{self.first:%Y-%m}" if self.is_month else f"{self.first}_{self.last}"

    @property
    def query(self) -> str:
        return f"from={self.first}&to={self.last}"

    def __str__(self) -> str:
        first, last = self.first, self.last
        if self.is_month:
            return f"{first:%B %Y}"
        end = f"{last.day} {last:%b %Y}"
        start = f"{first.day} {first:%b}" + f" {first.year}" * (first.year != last.year)
        return end if first == last else f"{start} to {end}"

    def stretches(self) -> list[Stretch]:
        """Its part of each month that there is."""
        wholes = map(Stretch.whole, Month.objects.filter(pk__range=(f"{self.first:%Y-%m}", f"{self.last:%Y-%m}")))
        return [Stretch(each.month, max(each.first, self.first), min(each.last, self.last)) for each in wholes]

    def in_one_currency(self) -> list[Stretch]:
        """Its stretches, provided that their amounts can be added up."""
        stretches = self.stretches()
        runs = [list(run) for _, run in groupby(stretches, lambda each: each.month.currency)]
        if len(runs) > 1:
            raise SeveralCurrencies({Period(run[0].first, run[-1].last): run[0].month.currency for run in runs})
        return stretches


class SeveralCurrencies(InputError):
    def __init__(self, parts: dict[Period, str]) -> None:
        listed = ", and ".join(f"{period.first} to {period.last} is in {code}" for period, code in parts.items())
        super().__init__(f"The currency changed within this range: {listed}. Ask for one part at a time.")
        self.parts = parts


def _read_date(text: str, field: str) -> date:
    try:
        if re.fullmatch(r"2\d{3}-\d\d-\d\d", text, re.ASCII):
            return date.fromisoformat(text)
    except ValueError:
        pass
    raise InputError(f"Write the {'first' if field == 'from' else 'last'} day like 2027-01-31.", field)
