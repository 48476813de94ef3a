"""Locks that last until the transaction ends. On SQLite every transaction already holds them all."""

from django.db import connection

_EVERYTHING, _PARTS = 1, 2  # two spaces of PostgreSQL's advisory locks


def lock_everything() -> None:
    _execute("SELECT pg_advisory_xact_lock(%s, 0)", [_EVERYTHING])


def lock_parts(*names: str) -> None:
    """Others may hold other parts meanwhile, but nobody everything. Its holder must not go on to lock everything."""
    _execute("SELECT pg_advisory_xact_lock_shared(%s, 0)", [_EVERYTHING])
    for name in sorted(names):
        _execute("SELECT pg_advisory_xact_lock(%s, hashtext(%s))", [_PARTS, name])


def _execute(statement: str, values: list[int | str]) -> None:
    assert connection.in_atomic_block
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(statement, values)
