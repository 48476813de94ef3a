from functools import cached_property
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50
PAGES_AHEAD = 10


class Pages(Paginator):  # type: ignore[type-arg]
    """It counts only a little past the page that is asked for, since counting a million rows takes long."""

    def __init__(self, rows: QuerySet[Any], number: int) -> None:
        super().__init__(rows, PAGE_SIZE)
        self._rows, self.most_counted = rows, (number // PAGES_AHEAD + 1) * PAGES_AHEAD * PAGE_SIZE

    @cached_property
    def count(self) -> int:
        return self._rows.values("pk")[: self.most_counted + 1].count()

    @property
    def has_uncounted(self) -> bool:
        return self.count > self.most_counted


def page_of(rows: QuerySet[Any], request: HttpRequest) -> "Page[Any]":
    text = request.GET.get("page", "")
    number = max(1, int(text)) if text.isdecimal() and len(text) < 10 else 1
    return Pages(rows, number).get_page(number)
