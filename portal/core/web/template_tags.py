"""Template filters and tags, built into every page."""

from datetime import datetime
from functools import lru_cache

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from jobdeck.text.amounts import say_figure, say_memory
from portal.text.durations import say_duration

register = template.Library()


@register.simple_tag
def icon(name: str) -> str:
    sprite = static("vendor/tabler-icons/sprite.svg")
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name)


@register.filter
def ago(moment: datetime) -> str:
    """`3 min ago`, with the exact time on hover."""
    seconds = (timezone.now() - moment).total_seconds()
    length = say_duration(abs(seconds), parts=1)
    words = "just now" if abs(seconds) < 5 else f"{length} ago" if seconds > 0 else f"in {length}"
    return _time(moment, words)


@register.filter
def clock(moment: datetime) -> str:
    """`14:05:09`, with the day on hover."""
    return _time(moment, f"{timezone.localtime(moment):%H:%M:%S}")


def _time(moment: datetime, words: str) -> str:
    exact = timezone.localtime(moment).strftime("%Y-%m-%d %H:%M:%S %Z")
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)


@register.filter
def duration(seconds: float | None) -> str:
    return "" if seconds is None else say_duration(seconds)


@register.filter
def file_size(size: int) -> str:
    return say_memory(size) if size else "0 B"


@register.filter
def figure(value: float | str | None) -> str:
    return value if isinstance(value, str) else say_figure(value)


@register.filter
@lru_cache(10_000)  # an open list asks for the same ones at every change
def path_as(key: str, route: str) -> str:
    return reverse(route, args=[key])
