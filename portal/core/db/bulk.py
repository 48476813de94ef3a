"""Writing thousands of rows at once."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from django.db import connection
from django.db.models import Field, JSONField, Model
from pydantic_core import to_json

FEW = 20


def insert(rows: Sequence[Model]) -> None:
    """As `bulk_create`, which spends most of its time on preparing each value anew. The rows are of one model."""
    if not rows:
        return
    meta = rows[0]._meta
    if len(rows) <= FEW or connection.vendor != "postgresql":
        meta.model._default_manager.bulk_create(rows, batch_size=500)
        return
    fields, quote = meta.concrete_fields, connection.ops.quote_name
    columns = ", ".join(quote(field.column or "") for field in fields)
    values_of = itemgetter(*(field.attname for field in fields))
    in_json = [index for index, field in enumerate(fields) if isinstance(field, JSONField)]
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if rows[0].pk is None:
            numbers = "SELECT nextval(%s) FROM generate_series(1, %s)"
            cursor.execute(numbers, [f"{meta.db_table}_id_seq", len(rows)])
            for row, (number,) in zip(rows, cursor.fetchall(), strict=True):
                row.pk = number
        with cursor.copy(f"COPY {quote(meta.db_table)} ({columns}) FROM STDIN") as copy:
            for row in rows:
                values = list(values_of(vars(row)))
                for index in in_json:
                    values[index] = _as_json(values[index])
                copy.write_row(values)
        # Or a plan from when the table was small would scan all of it for each foreign key that is checked.
        cursor.execute("DISCARD PLANS")
    for row in rows:
        row._state.adding, row._state.db = False, connection.alias


def update(rows: Sequence[Model], names: Sequence[str], **where: str) -> int:
    """As `bulk_update`, which builds an expression for each value. The rows are of one model, and each comes once.

    Only those change whose columns still have the values in `where`. Returns how many they are.
    """
    if not rows:
        return 0
    meta, quote = rows[0]._meta, connection.ops.quote_name
    fields = [*(field for field in meta.concrete_fields if field.name in names), meta.pk]
    table, (*columns, key) = quote(meta.db_table), (quote(field.column or "") for field in fields)
    values = [[_stored(field, getattr(row, field.attname)) for field in fields] for row in rows]
    conditions = "".join(f" AND {table}.{quote(name)} = %s" for name in where)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            changes = ", ".join(f"{column} = new.{column}" for column in columns)
            # A cast to a type with a length would cut a text short, where storing it fails.
            row = ", ".join(f"%s::{(field.cast_db_type(connection) or '').split('(')[0]}" for field in fields)
            new = f"(VALUES {', '.join([f'({row})'] * len(rows))}) AS new({', '.join(columns)}, {key})"
            statement = f"UPDATE {table} SET {changes} FROM {new} WHERE {table}.{key} = new.{key}{conditions}"
            cursor.execute(statement, [*chain(*values), *where.values()])
        else:
            changes = ", ".join(f"{column} = %s" for column in columns)
            statement = f"UPDATE {table} SET {changes} WHERE {key} = %s{conditions}"
            cursor.executemany(statement, [[*each, *where.values()] for each in values])
        return int(cursor.rowcount)


def _stored(field: "Field[Any, Any]", value: object) -> Any:
    if isinstance(field, JSONField) and connection.vendor == "postgresql":
        return _as_json(value)
    return field.get_db_prep_save(value, connection)


def _as_json(value: object) -> str | None:
    return None if value is None else to_json(value, inf_nan_mode="null").decode()  # as a `json_field` has it
