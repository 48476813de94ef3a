"""The rows of the table."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from quotas.engine.series import percentile


def p50(values: Iterable[float]) -> float:
    return percentile(sorted(values), 50)


def p95(values: Iterable[float]) -> float:
    return percentile(sorted(values), 95)


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def peak_mib(pid: int) -> float:
    """The most memory that the process has had so far."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def ratio(
    name: str, ours: float, base: float, unit: str, *, most: float = 0, least: float = 0, under: float = 0
) -> str:
    is_met = (ours <= most * base if most else ours >= least * base) and (not under or ours < under)
    target = (f"≤ {most:g}×" if most else f"≥ {least:g}×") + (f", under {under:g} {unit}" if under else "")
    return row(name, _say(ours, unit), _say(base, unit), f"{ours / base:.2f}×", target, is_met=is_met)


def bounded(name: str, ours: float, unit: str, *, under: float) -> str:
    return row(name, _say(ours, unit), "", "", f"under {under:,g} {unit}".strip(), is_met=ours < under)


def row(*cells: str, is_met: bool) -> str:
    return f"| {' | '.join(cells)} | {'yes' if is_met else '**no**'} |"


def _say(amount: float, unit: str) -> str:
    return f"{amount:,.{0 if amount >= 10 or amount == int(amount) else 1}f} {unit}".strip()
