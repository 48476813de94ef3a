"""What is wrong with the database, in words for whoever meets it."""

from pathlib import Path

from django.db import connection

from portal.core import disk

DISK_FULL, NO_ANSWER = "The database's disk is full", "The database does not answer"
_POSTGRESQL_DISK_FULL = "53100"


def has_full_disk() -> bool:
    """Of SQLite. PostgreSQL tells of its disk only when a write fails."""
    if connection.vendor != "sqlite" or connection.is_in_memory_db():  # type: ignore[attr-defined]
        return False
    return disk.is_full(Path(connection.settings_dict["NAME"]).parent)


def trouble(error: BaseException) -> str:
    """SQLite gives back the room of a write that failed, and has several errors for a full disk: so both are asked."""
    codes = (getattr(error.__cause__, name, "") for name in ("sqlstate", "sqlite_errorname"))
    return DISK_FULL if {_POSTGRESQL_DISK_FULL, "SQLITE_FULL"} & {*codes} or has_full_disk() else NO_ANSWER


def explain(error: BaseException) -> str:
    found = trouble(error)
    return f"{found}. {'An operator has to make room.' if found == DISK_FULL else 'Try again.'}"
