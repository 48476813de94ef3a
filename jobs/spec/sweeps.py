"""Several values for a parameter, which make a job for each. Several such parameters make one for each combination."""

import csv
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from portal.text.problems import InputError, Problem

MAX_JOBS = 10_000
_TOO_MANY = f"One request makes at most {MAX_JOBS:,} jobs"
_NUMBER = r"-?\d{1,15}(?:\.\d{1,15})?"
_RANGE = re.compile(rf"({_NUMBER}) *\.\. *({_NUMBER})(?: +by +({_NUMBER}))?", re.ASCII | re.IGNORECASE)

Sweep = Mapping[str, str | Sequence[str]]  # text is still to be split


def parse(text: str) -> list[str]:
    """`a, b, "c, d"`, `1..10` or `0..1 by 0.25`. A range includes both ends."""
    try:
        [items] = csv.reader([text.strip()], skipinitialspace=True, strict=True)
    except (csv.Error, ValueError):
        raise ValueError("Separate the values by commas, and put one that holds a comma in double quotes.") from None
    values: list[str] = []
    for item in filter(None, map(str.strip, items)):
        values += _range(match) if (match := _RANGE.fullmatch(item)) else [item]
        if len(values) > MAX_JOBS:
            raise ValueError(f"{_TOO_MANY}.")
    return values


def _range(match: re.Match[str]) -> list[str]:
    first, last, step = Decimal(match[1]), Decimal(match[2]), Decimal(match[3] or 1)
    if step <= 0 or last < first or (not match[3] and "." in match[1] + match[2]):
        raise ValueError(f"“{match[0]}” is not a range. Write it like 1..10, or 0..1 by 0.25.")
    width = len(match[1]) if re.fullmatch(r"0\d+", match[1]) else 1  # 001..100
    return [f"{first + index * step:0{width}f}" for index in range(min(int((last - first) / step), MAX_JOBS) + 1)]


def axes(sweep: Sweep) -> dict[str, list[str]]:
    found = {}
    for name, given in sweep.items():
        try:
            found[name] = parse(given) if isinstance(given, str) else list(given)
        except ValueError as error:
            raise InputError(Problem(f"{name}: {error}", "sweep")) from None
        if not found[name]:
            raise InputError(Problem(f"Give {name} at least one value.", "sweep"))
    if (size := math.prod(map(len, found.values()))) > MAX_JOBS:
        raise InputError(Problem(f"{_TOO_MANY}, and this sweep has {size:,}.", "sweep"))
    return found


def combinations(sweep: Sweep) -> list[dict[str, str]]:
    """One, and empty, without a sweep."""
    found = axes(sweep)
    return [dict(zip(found, values, strict=True)) for values in itertools.product(*found.values())]
