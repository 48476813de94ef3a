"""A chart is a Plotly figure with the table behind it. static/js/charts.js draws it in the page's colours."""

import html
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from django.http import Http404, HttpResponse
from django.utils import timezone

from portal.text.quantities import GIB
from portal.text.spreadsheets import write_csv
from quotas.engine.resources import CPU, MEMORY, PODS, label, pool_of

ROWS_SHOWN = 50
BLUE, ORANGE, TEAL, YELLOW, RED, GREY = "#4263eb", "#f76707", "#0ca678", "#f59f00", "#d6336c", "#868e96"
SLATE = "#5c6670"  # white text can be read on it
# For departments. Orange, green and yellow are left out: on these pages they mean borrowed, lent and waiting.
SERIES = [BLUE, "#ae3ec9", "#15aabf", RED, "#8d6e63", "#74c0fc", "#5f3dc4", "#f783ac"]


class Link(NamedTuple):
    text: str
    url: str


Trace = dict[str, Any]
Cell = str | Link | float | Decimal | datetime | None


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    figure: dict[str, Any]
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    when_empty: str = ""  # said in place of the chart, if there are no rows

    @property
    def shown_rows(self) -> Sequence[Sequence[Cell]]:
        return self.rows[:ROWS_SHOWN]


def download(charts: Sequence[Chart], key: str, filename: str = "") -> HttpResponse:
    chart = next((each for each in charts if each.key == key), None)
    if chart is None:
        raise Http404
    text = write_csv([chart.columns, *([_for_csv(cell) for cell in row] for row in chart.rows)])
    headers = {"Content-Disposition": f'attachment; filename="{filename or chart.key}.csv"'}
    return HttpResponse(text.encode("utf-8-sig"), content_type="text/csv; charset=utf-8", headers=headers)


def _for_csv(cell: Cell) -> object:
    if isinstance(cell, datetime):
        return timezone.localtime(cell).isoformat(timespec="seconds")
    return cell.text if isinstance(cell, Link) else Decimal(f"{cell:.12g}") if isinstance(cell, float) else cell


class Unit(NamedTuple):
    size: int
    name: str
    hours: str

    def of(self, amount: float | None) -> float | None:
        return None if amount is None else amount / self.size


def unit_of(resource: str) -> Unit:
    known = {
        CPU: Unit(1000, "cores", "Core-hours"),
        MEMORY: Unit(GIB, "GiB", "GiB-hours"),
        PODS: Unit(1, "pods", "Pod-hours"),
    }
    return known.get(PODS if pool_of(resource) else resource) or Unit(
        1, label(resource) + "s" * ("/" not in resource), f"{label(resource)}-hours"
    )


def trace(kind: str, **attributes: Any) -> Trace:
    return {"type": kind, **attributes}


def figure(traces: list[Trace], **layout: Any) -> dict[str, Any]:
    """Plain data, since Plotly's classes took a third of a page's time. The tests check each figure with those."""
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"}
    defaults = {"height": 280, "margin": {"l": 8, "r": 8, "t": 32, "b": 8}}
    return {"data": traces, "layout": defaults | layout | {"legend": legend | layout.get("legend", {})}}


def amount_axis(title: str, highest: float, *, is_count: bool = False) -> dict[str, Any]:
    whole_steps = {"dtick": 1} if is_count and highest < 6 else {}
    span = [0, (highest or 1) * 1.08]
    return {"title": {"text": title, "standoff": 8}, "range": span, "automargin": True, **whole_steps}


def name_axis(names: Sequence[str]) -> dict[str, Any]:
    """For bars at y = 0, 1, 2…, so that two of one name stay apart."""
    ticks = [as_text(name if len(name) <= 28 else f"{name[:27]}…") + " " for name in names]
    span = [max(len(names), 3) - 0.4, -0.6]
    return {
        "tickvals": list(range(len(names))),
        "ticktext": ticks,
        "range": span,
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
    }


def bars(name: str, amounts: Sequence[float | None], colour: str, unit: str, **options: Any) -> Trace:
    settings = {"orientation": "h", "marker": {"color": colour}, "hovertemplate": f"%{{x:,.4~g}} {unit}"}
    return trace("bar", name=name, x=list(amounts), y=list(range(len(amounts))), **settings | options)


def height_for(count: int) -> int:
    return max(280, 90 + 30 * count)


def as_text(text: str) -> str:
    """Plotly would read tags in a label."""
    return html.escape(text, quote=False)


def local(moments: Iterable[datetime]) -> list[str]:
    zone = timezone.get_current_timezone()
    return [_digits(each, zone) for each in moments]


@lru_cache(5000)  # the curves of a long span share their moments
def _digits(moment: datetime, zone: tzinfo) -> str:
    # plotly.js knows no time zones; it draws the digits it is given.
    return moment.astimezone(zone).replace(tzinfo=None).isoformat(timespec="milliseconds")


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """Of no more departments than there are colours. Each has the same one on every chart, unless another has it."""
    found: dict[str, str] = {}
    for name in sorted(names):
        first = zlib.crc32(name.encode()) % len(SERIES)
        found[name] = next(each for each in SERIES[first:] + SERIES[:first] if each not in found.values())
    return found


def faded(colour: str, opacity: float) -> str:
    return f"rgba({', '.join(str(int(colour[start : start + 2], 16)) for start in (1, 3, 5))}, {opacity})"
