"""CPU and memory as people write them. Inside Jobdeck CPU is in millicores and memory in bytes."""

import math
import re
from decimal import Decimal

from jobdeck.text.amounts import BINARY_UNITS

MIB = 2**20
GIB = 2**30
MAX_MILLICORES = 10**10
MAX_BYTES = 2**60

_QUANTITY = re.compile(r"(\d{1,24}(?:\.\d{0,24})?|\.\d{1,24})([eE]\+?\d{1,2})? ?([A-Za-z]*)", re.ASCII)
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTP", start=1)}


def _split(text: str, example: str) -> tuple[Decimal, str]:
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"“{text}” is not an amount. Write it like {example}.")
    return Decimal(match[1] + (match[2] or "")), match[3]


def parse_cpu(text: str) -> int:
    number, unit = _split(text, "2, 0.5 or 250m")
    if unit not in ("", "m"):
        raise ValueError(f"CPU has no unit “{unit}”. Write cores (2, 0.5) or millicores (250m).")
    millicores = number if unit else number * 1000
    if millicores != int(millicores):
        raise ValueError("CPU comes in steps of one millicore (0.001).")
    if millicores > MAX_MILLICORES:
        raise ValueError(f"{text} is more CPU than any cluster has.")
    return int(millicores)


def parse_memory(text: str) -> int:
    number, unit = _split(text, "512Mi or 8Gi")
    # GiB has one meaning however it is typed. GB and m do not, so those are questioned below.
    factor = 1 if not unit else _DECIMAL.get(unit) or BINARY_UNITS.get(unit.lower().removesuffix("b").capitalize())
    if factor is None:
        likely = f"{unit[0].upper()}i"
        hint = f"Did you mean {number:f}{likely}?" if likely in BINARY_UNITS else "Use Mi, Gi or Ti."
        raise ValueError(f"“{unit}” is not a unit of memory that Kubernetes reads that way. {hint}")
    size = math.ceil(number * factor)
    if 0 < size < MIB:
        hint = "" if unit else f" A bare number counts bytes: did you mean {number:f}Mi or {number:f}Gi?"
        raise ValueError(f"{text} is less than 1 MiB.{hint}")
    if size > MAX_BYTES:
        raise ValueError(f"{text} is more memory than any cluster has.")
    return size


def parse_quantity(text: str) -> Decimal:
    """Any amount as Kubernetes itself reads it, where `m` is a thousandth even of a byte."""
    number, unit = _split(text, "8, 500m or 16Gi")
    factors = {"": 1, "m": Decimal("1e-3"), "u": Decimal("1e-6"), "n": Decimal("1e-9"), "E": 1000**6, "Ei": 1024**6}
    factor = (factors | _DECIMAL | BINARY_UNITS).get(unit)
    if factor is None:
        raise ValueError(f"Kubernetes has no unit “{unit}”. Write it like 8, 500m or 16Gi.")
    return number * Decimal(str(factor))


def cpu_quantity(millicores: int) -> str:
    """Exact cores, in a form that both Kubernetes and `parse_cpu` read."""
    return f"{Decimal(millicores) / 1000:f}"


def memory_quantity(size: int) -> str:
    """Exact bytes, in a form that both Kubernetes and `parse_memory` read."""
    for unit, factor in reversed(BINARY_UNITS.items()):
        if size and size % factor == 0:
            return f"{size // factor}{unit}"
    return str(size)
