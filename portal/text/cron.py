"""Cron lines: checking one, saying it in words, and the times that it names in a time zone."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from jobdeck.errors import InputError

MAX_LENGTH = 200
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIVE = "minute, hour, day of the month, month and day of the week"
_ALLOWED = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "1 to 31, on a day that the month has",
    "month": "1 to 12, or JAN to DEC",
    "day-of-week": "0 to 7, or SUN to SAT",
}

_ENDINGS = {"1": "st", "2": "nd", "3": "rd"}


@dataclass(frozen=True)
class Cron:
    expression: str
    timezone: str

    @staticmethod
    def parse(expression: str, timezone: str, now: datetime) -> "Cron":
        """From what was typed. It has a time after `now`."""
        cron = Cron(_checked_expression(expression), _checked_zone(timezone))
        try:
            first = next(cron.times_after(now), None)
        except CronSimError as error:
            field = str(error).removeprefix("Bad ")
            how = f"It takes {_ALLOWED[field]}: as *, a value, a list with commas, a rising range or a step like */2."
            raise _refusal(f"The {field} field is wrong. {how}") from None
        if first is None:
            raise _refusal("No date fits this line, so it would never run.")
        return cron

    @property
    def in_words(self) -> str:
        words = self._simulator(datetime.now(UTC)).explain()
        return re.sub(r"\b([2-5][123])th\b", lambda day: day[1] + _ENDINGS[day[1][1]], words)  # it says "31th"

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """In UTC, since Python takes the two halves of a repeated hour for equal in their own zone."""
        for each in self._simulator(moment):
            # Started in the second half of such an hour, cronsim first gives a time of the first half.
            if (found := each.astimezone(UTC)) > moment:
                yield (moment := found)

    def latest(self, since: datetime, until: datetime) -> datetime:
        """The last time up to `until`, or else `since`. It looks back in growing steps, as an outage may be long."""
        step = timedelta(minutes=1)
        while True:
            start, found = max(since, until - step), since
            for each in self.times_after(start):
                if each > until:
                    break
                found = each
            if found > since or start == since:
                return found
            step *= 8

    def say(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.timezone)):%a %Y-%m-%d %H:%M %Z}"

    def _simulator(self, start: datetime) -> CronSim:
        line = SHORTHANDS.get(self.expression, self.expression)
        return CronSim(line.replace("?", "*"), start.astimezone(ZoneInfo(self.timezone)))


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def _checked_expression(typed: str) -> str:
    if len(typed) > MAX_LENGTH:
        raise _refusal(f"A cron line has at most {MAX_LENGTH} characters.")
    fields = typed.strip().strip("\"'`“”‘’").split()  # noqa: RUF001
    line = " ".join(fields)
    if not fields:
        raise _refusal("Give a cron line, such as 0 2 * * * for 02:00 every day.")
    if line.startswith("@"):
        if line.lower() not in SHORTHANDS:
            raise _refusal(f"Give five fields, or one of {', '.join(SHORTHANDS)}.")
        return line.lower()
    if line.upper().startswith(("TZ=", "CRON_TZ=")):
        raise _refusal("Give the time zone beside the line, and not in it.")
    if len(fields) == 6:
        why = "Some programs take the first for seconds, and others the last for seconds or a year"
        raise _refusal(f"This line has six fields. {why}, so it is unclear. Give five: {_FIVE}.")
    if len(fields) != 5:
        raise _refusal(f"A cron line has five fields with spaces between them: {_FIVE}. This has {len(fields)}.")
    if not line.isascii():
        raise _refusal("This line has a character that cron does not know, such as a long dash. Type it again.")
    return line


def _checked_zone(typed: str) -> str:
    known, name = {each.lower(): each for each in zones()}, typed.strip().lower().replace(" ", "_") or "utc"
    if name in known:
        return known[name]
    if name == "local":
        raise InputError("The portal cannot know your local time zone. Name it, as in Europe/Berlin.", "timezone")
    close = [each for each in known if each.endswith(f"/{name}")] or difflib.get_close_matches(name[:60], known, 1, 0.8)
    hint = f"Did you mean {known[close[0]]}?" if close else "Name one like Europe/Berlin, or UTC."
    raise InputError(f"There is no such time zone. {hint}", "timezone")


def _refusal(message: str) -> InputError:
    return InputError(message, "cron_expression")
