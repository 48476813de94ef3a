"""Lengths of time, in seconds."""

import math
import re

MAX_SECONDS = 366 * 86400

_SPELLINGS = {
    1: ("", "s", "sec", "secs", "second", "seconds"),
    60: ("m", "min", "mins", "minute", "minutes"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    86400: ("d", "day", "days"),
}
_UNITS = {spelling: seconds for seconds, spellings in _SPELLINGS.items() for spelling in spellings}
_PART = re.compile(r"(\d{1,12}(?:\.\d+)?) *([a-z]*) *", re.ASCII)


def parse_duration(text: str) -> int:
    """Read `90`, `90s`, `1h30m` or `2 days`."""
    typed = text.strip().lower()
    parts = _PART.findall(typed)
    ambiguous = len(parts) > 1 and not all(unit for _, unit in parts)
    if not parts or ambiguous or _PART.sub("", typed) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"“{text}” is not a length of time. Write it like 90s, 15m or 1h30m.")
    seconds = math.ceil(sum(float(number) * _UNITS[unit] for number, unit in parts))
    if not 0 < seconds <= MAX_SECONDS:
        raise ValueError("A length of time must be between one second and one year.")
    return seconds


def say_duration(seconds: float, parts: int = 2) -> str:
    """The largest `parts` units, as in `3 min 20 s`."""
    left = max(0, int(seconds))
    amounts: list[tuple[int, str]] = []
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        amount, left = divmod(left, size)
        if amount or amounts:
            amounts.append((amount, unit))
    return " ".join(f"{amount} {unit}" for amount, unit in amounts[:parts] if amount) or "0 s"
