"""PostgreSQL plans a query by its last sample of each table. If no job waited then, it expects none now, and joins
thousands of them by comparing each with each."""

from collections.abc import Mapping, Sequence

from django.db import connection
from django.db.models import Model


def refresh(columns: Mapping[type[Model], Sequence[str]]) -> None:
    """It sees the rows of the current transaction, and takes effect when they do."""
    if connection.vendor == "postgresql":
        tables = ", ".join(f"{model._meta.db_table} ({', '.join(names)})" for model, names in columns.items())
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {tables}")
