"""Amounts of money. What is summed is kept in millionths of the currency, as whole numbers, so that sums are exact."""

import re
from decimal import Decimal

MILLIONTHS = 10**6
MOST_AMOUNT = Decimal(10**12 - 1)


def parse_amount(text: str, places: int = 6) -> Decimal:
    """With a decimal point, and with or without commas between the thousands."""
    match = re.fullmatch(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.(\d+))?", text.strip(), re.ASCII)
    if not (match and match[0]):
        raise ValueError(f"“{text}” is not an amount. Write it like 1500 or 0.04, with a point and no currency.")
    if places >= 3 and re.fullmatch(r"\d+,\d{3}", match[0]):
        raise ValueError(
            f"“{text}” can be read in two ways. Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    if len((match[1] or "").rstrip("0")) > places:
        raise ValueError(f"Use at most {places} decimal places.")
    if (amount := Decimal(match[0].replace(",", ""))) > MOST_AMOUNT:
        raise ValueError(f"That is more than the limit of {MOST_AMOUNT:,}.")
    return amount


def write_amount(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def to_millionths(amount: Decimal) -> int:
    return round(amount * MILLIONTHS)


def from_millionths(amount: int) -> Decimal:
    return Decimal(amount).scaleb(-6)
