"""Reading a part of a long table in an order that no index has, such as by queue and then newest first.

An order ends with a time and the key. A column of a related table has to be unique, as a queue's name is.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

MOST_KEYS = 2000  # further in, the database is left to sort


def sliced(rows: QuerySet[Any], start: int, stop: int) -> list[Any]:
    """As `rows[start:stop]`, for which the database would sort all rows that share the first column's value."""
    if stop > MOST_KEYS or not _is_read_by_value(rows):
        return list(rows[start:stop])
    return list(rows.filter(pk__in=_first_keys(rows, stop))[start:])


def keys_up_to(rows: QuerySet[Any], most: int) -> QuerySet[Any]:
    """Without any order, PostgreSQL would hope to meet rare rows early, and read the whole table."""
    return rows.order_by(*_order_of(rows)[-2:]).values_list("pk", flat=True)[:most]


def following(rows: QuerySet[Any], values: Sequence[Any]) -> Iterator[QuerySet[Any]]:
    """Those after the row that has these values, the nearest first. Joined by OR, the parts could use no index."""
    first, *rest = _order_of(rows)
    if rest:
        yield from following(_where(rows, first, "exact", values[0]).order_by(*rest), values[1:])
    yield _where(rows, first, "lt" if first.startswith("-") else "gt", values[0])


def _where(rows: QuerySet[Any], name: str, lookup: str, value: Any) -> QuerySet[Any]:
    """Related rows are spelt out: only then can the database tell which index will be quick."""
    field, _, column = name.lstrip("-").partition("__")
    if not column:
        return rows.filter(**{f"{field}__{lookup}": value})
    related = _related(rows, field).filter(**{f"{column}__{lookup}": value})
    return rows.filter(**{f"{field}__in": list(related.values_list("pk", flat=True))})


def _first_keys(rows: QuerySet[Any], count: int) -> list[Any]:
    """In no order."""
    order = _order_of(rows)
    field, _, column = order[0].lstrip("-").partition("__")
    values: Iterable[Any]  # of the field, whose rows are then read one value at a time
    if column:
        # With `Exists`, PostgreSQL may read the whole table into a hash. An order keeps it from reading the table
        # too, but under a filter on another field would keep it from an index that has both.
        by_time = order[-2:] if _other_filters(rows) <= {order[-2].lstrip("-")} else []
        first = rows.filter(**{field: OuterRef("pk")}).order_by(*by_time).values("pk")[:1]
        in_use = _related(rows, field).alias(first=Subquery(first)).filter(first__isnull=False)
        keys, values = [], in_use.order_by(order[0].replace(f"{field}__", "")).values_list("pk", flat=True)[:count]
    else:
        found = list(rows.order_by(order[0]).values_list(field, "pk")[:count])
        values = [value for value, _ in found[-1:]]  # only the last may have more rows
        keys = [key for value, key in found if value not in values]
    for value in values:
        if len(keys) < count:
            keys += rows.filter(**{field: value}).order_by(*order[1:]).values_list("pk", flat=True)[: count - len(keys)]
    return keys


def _is_read_by_value(rows: QuerySet[Any]) -> bool:
    """Only if the filters have indexes, or a value that they leave without rows would be searched to its end."""
    if len(order := _order_of(rows)) < 3:
        return False
    suits_an_index = "__" not in order[0] and order[0].startswith("-") == order[1].startswith("-")
    time, others = order[-2].lstrip("-"), _other_filters(rows)
    indexed = {each.fields[0] for each in rows.model._meta.indexes if each.fields[-1] == time and not each.condition}
    return not suits_an_index and (others == {time} or others <= indexed)


def _other_filters(rows: QuerySet[Any]) -> set[str]:
    """Their fields, except the one that the order begins with. A filter on several fields has a blank name."""
    fields = (getattr(getattr(each, "lhs", None), "target", None) for each in rows.query.where.children)
    return {each.name if each else "" for each in fields} - {_order_of(rows)[0].lstrip("-").partition("__")[0]}


def _order_of(rows: QuerySet[Any]) -> list[str]:
    return list(map(str, rows.query.order_by))


def _related(rows: QuerySet[Any], field: str) -> QuerySet[Any]:
    related: QuerySet[Any] = rows.model._meta.get_field(field).related_model._default_manager.all()
    return related
