"""Pages of a list. The first ones go by number. Later ones go by a cursor, since an offset reads every row before it:
`?page=after-CURSOR`, `?page=before-CURSOR` and `?page=last`.

A cursor has the values that a row was sorted by, so it keeps its place when that row changes or leaves the list.
"""

from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any

from django.core.paginator import Page, Paginator
from django.core.signing import BadSignature, Signer
from django.db.models import QuerySet
from django.http import HttpRequest

from portal.core.db.slicing import MOST_KEYS, following, keys_up_to, sliced

PAGE_SIZE = 50
PAGES_AHEAD = 10


class Pages(Paginator):  # type: ignore[type-arg]
    """It counts only a little past the page that is asked for, since counting a million rows takes long."""

    def __init__(self, rows: QuerySet[Any], number: int) -> None:
        super().__init__(rows, PAGE_SIZE)
        self._rows, self.most_counted = rows, ((number - 1) // PAGES_AHEAD + 1) * PAGES_AHEAD * PAGE_SIZE
        self._keys, self._reads_keys = keys_up_to(rows, self.most_counted + 1), self.most_counted <= MOST_KEYS

    @cached_property
    def count(self) -> int:
        return len(self._keys) if self._reads_keys else self._keys.count()

    @property
    def has_uncounted(self) -> bool:
        return self.count > self.most_counted

    def page(self, number: int | str) -> "NumberedPage":
        number = self.validate_number(number)
        has_all_keys = self._reads_keys and not self.has_uncounted  # then a slow search need not be repeated
        rows = self._rows.filter(pk__in=list(self._keys)) if has_all_keys else self._rows
        return NumberedPage(sliced(rows, (number - 1) * PAGE_SIZE, number * PAGE_SIZE), number, self)


class NumberedPage(Page):  # type: ignore[type-arg]
    @property
    def next_page(self) -> str:
        order = self.paginator.object_list.query.order_by  # type: ignore[attr-defined]
        return str(self.number + 1) if self.number < PAGES_AHEAD else f"after-{_cursor_at(self[-1], order)}"


class KeyedPage(list[Any]):
    def __init__(self, rows: list[Any], order: list[str], *, has_previous: bool, has_next: bool) -> None:
        super().__init__(rows)
        self.has_previous, self.has_next = has_previous, has_next
        self.previous_page = f"before-{_cursor_at(rows[0], order)}"
        self.next_page = f"after-{_cursor_at(rows[-1], order)}"


def page_of(rows: QuerySet[Any], request: HttpRequest) -> NumberedPage | KeyedPage:
    text, order = request.GET.get("page", ""), [*map(str, rows.query.order_by or rows.model._meta.ordering)]
    if not {"pk", "-pk"} & set(order):
        order.append("-pk" if order[-1].startswith("-") else "pk")
    rows, (direction, _, cursor) = rows.order_by(*order), text.partition("-")
    if direction in ("after", "before", "last") and (page := _keyed(rows, order, direction, cursor)):
        return page
    number = max(1, int(text)) if text.isdecimal() and len(text) < 10 else 1
    return Pages(rows, number).get_page(number)  # type: ignore[return-value]


def _keyed(rows: QuerySet[Any], order: list[str], direction: str, cursor: str) -> KeyedPage | None:
    """None where the first page says it better."""
    backwards = [name[1:] if name.startswith("-") else f"-{name}" for name in order]
    ordered = rows if direction == "after" else rows.order_by(*backwards)
    parts: Iterable[QuerySet[Any]]
    try:
        parts = [ordered] if direction == "last" else following(ordered, _signer(order).unsign_object(cursor))
    except BadSignature:
        return None
    found, has_more = list[Any](), False
    for part in parts:
        found += sliced(part, 0, PAGE_SIZE + 1 - len(found))
        if has_more := len(found) > PAGE_SIZE:
            break
    if direction != "after":
        return KeyedPage(found[-2::-1], order, has_previous=True, has_next=direction == "before") if has_more else None
    if not found:
        return _keyed(rows, order, "last", "")
    return KeyedPage(found[:PAGE_SIZE], order, has_previous=True, has_next=has_more)


def _cursor_at(row: Any, order: list[str]) -> str:
    return _signer(order).sign_object([str(attrgetter(name.lstrip("-").replace("__", "."))(row)) for name in order])


def _signer(order: list[str]) -> Signer:
    """Only the values of that order are then ever put into a query."""
    return Signer(salt=f"page by {','.join(order)}")
