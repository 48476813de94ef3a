import html
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from django import template
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from jobdeck.text.amounts import say_money, say_part
from portal.text.money import from_millionths
from quotas.charts.base import Cell, Link
from quotas.engine import resources
from quotas.engine.borrowing import ResourceStatus

register = template.Library()


@register.filter
def amount(value: int, resource: str) -> str:
    return resources.say_amount(resource, value)


@register.filter
def size(demand: resources.Resources) -> str:
    """`2 CPU · 4 GiB · 3 pods`, leaving out what is zero."""
    say = {resources.MEMORY: resources.say_amount}
    parts = (
        say.get(name, resources.say)(name, demand[name])
        for name in resources.names_in(demand)
        if demand.get(name) and not resources.is_subtotal(name)
    )
    return " · ".join(parts)


@register.filter
def money(value: Decimal | float) -> str:
    return say_money(value)


@register.filter
def millionths(value: int) -> str:
    return say_money(from_millionths(value))


@register.filter
def part_of(value: int, whole: int) -> str:
    """Both are in millionths."""
    return say_part(from_millionths(value), from_millionths(whole))


@register.filter
def quantity(value: float) -> str:
    """A small one is not shown as nothing, nor as a power of ten."""
    return "0" if not value else "< 0.001" if value < 0.001 else f"{value:,.{3 if value < 0.1 else 1}f}"


@register.filter
def cells(row: Sequence[Cell]) -> str:
    # Django's own escaping is slower, and a page has thousands of these.
    texts = (cell(value) if isinstance(value, Link) else html.escape(cell(value)) for value in row)
    return mark_safe("".join(f"<td>{text}</td>" for text in texts))


@register.filter
def cell(value: Cell) -> str:
    if isinstance(value, Link):
        return format_html('<a href="{}">{}</a>', value.url, value.text)
    if isinstance(value, datetime):
        return f"{timezone.localtime(value):%Y-%m-%d %H:%M:%S}"
    if isinstance(value, Decimal):
        return say_money(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


@register.simple_tag
@lru_cache(5000)  # an open page asks for hundreds at every change, and most are as they were
def gauge(status: ResourceStatus, purpose: str = "", with_free: bool = False) -> str:
    """A small bar. For `headroom` it is labelled and says what is free; for a `table` the column has the label."""

    def say(amount: int) -> str:
        return resources.say_amount(status.resource, amount)

    words = say(status.used)
    if status.maximum is not None:
        most = say(status.maximum)
        words = f"{words.removesuffix(most.lstrip('0123456789.'))} of {most}"
    parts = [
        f"{say(size)} {part}"
        for part in ("guaranteed", "borrowed", "lent", "waiting")
        if (size := getattr(status, part))
    ]
    if status.maximum is not None and status.guaranteed > status.maximum:
        parts[0] = f"{say(status.guaranteed)} promised, more than there is"
    headroom = ["no limit" if status.free is None else f"{say(status.free)} free"]
    if unused := max(0, status.guaranteed - status.used):
        headroom.append(f"{say(unused)} still guaranteed")
    scale = max(
        status.used,
        status.guaranteed,
        status.maximum or status.used + max(status.waiting, status.free or 0),
        1,
    )
    own = status.used - status.borrowed
    spans = {
        "lent": (status.guaranteed - status.lent, status.lent),
        "waiting": (status.used, min(status.waiting, scale - status.used)),
        "own": (0, own),
        "borrowed": (own, status.borrowed),
    }
    context = {
        "label": resources.label(status.resource),
        "is_labelled": purpose != "table",
        "words": words,
        "parts": parts,
        "notes": headroom if purpose == "headroom" else headroom[:with_free] + parts,
        "spans": {name: [f"{100 * each / scale:.2f}%" for each in span] for name, span in spans.items() if span[1] > 0},
        "guarantee": f"{100 * status.guaranteed / scale:.2f}%" if status.guaranteed else "",
    }
    return render_to_string("quotas/_gauge.html", context)
