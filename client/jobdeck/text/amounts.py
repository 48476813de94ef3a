"""Sizes, counts and money in words."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext

BINARY_UNITS = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTP", start=1)}


def say_memory(size: float) -> str:
    for unit, factor in reversed(BINARY_UNITS.items()):
        if size >= factor:
            return f"{round(size / factor, 1):g} {unit}B"
    return f"{size:g} B" if size else "0"


def say_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def say_figure(number: float | None) -> str:
    """A measured value, to five digits. Blank for none."""
    if number is None:
        return ""
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 or (abs(number) < 1e4 and number % 1 == 0) else f"{number:.5g}"


def say_some(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def say_money(amount: float | Decimal) -> str:
    """With enough places that a small one is not shown as nothing."""
    return _rounded(Decimal(str(amount)), _places(amount))


def say_part(amount: Decimal, whole: Decimal) -> str:
    """All parts of one whole have the same places, so that they line up in a column."""
    places = _places(whole / 10)
    least = Decimal(1).scaleb(-places)
    return f"< {least}" if 0 < amount < least else _rounded(amount, places)


def _rounded(amount: Decimal, places: int) -> str:
    """A half goes up, as on an invoice. Python would take a Decimal's to the even digit, and a float's either way."""
    with localcontext() as context:
        context.rounding = ROUND_HALF_UP
        return f"{amount:,.{places}f}"


def _places(amount: float | Decimal) -> int:
    return 6 if 0 < amount < 0.001 else 4 if 0 < amount < 0.1 else 2
