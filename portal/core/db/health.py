"""What is wrong with the database, in words for whoever meets it."""

from pathlib import Path

from django.db import connection

from portal.core import disk

DISK_FULL, NO_ANSWER = "The database's disk is full", "The database does not answer"
_FULL_DISK = ("53100", "SQLITE_FULL")
BROKEN_FOREIGN_KEY = ("23503", "SQLITE_CONSTRAINT_FOREIGNKEY")


def code_of(error: BaseException) -> str:
    """PostgreSQL's or SQLite's own. The message would be in the server's language."""
    return getattr(error.__cause__, "sqlstate", "") or getattr(error.__cause__, "sqlite_errorname", "")


def has_full_disk() -> bool:
    """Of SQLite. PostgreSQL tells of its disk only when a write fails."""
    if connection.vendor != "sqlite" or connection.is_in_memory_db():  # type: ignore[attr-defined]
        return False
    return disk.is_full(Path(connection.settings_dict["NAME"]).parent)


def trouble(error: BaseException) -> str:
    """SQLite gives back the room of a write that failed, and has several errors for a full disk: so both are asked."""
    return DISK_FULL if code_of(error) in _FULL_DISK or has_full_disk() else NO_ANSWER


def explain(error: BaseException) -> str:
    found = trouble(error)
    return f"{found}. {'An operator has to make room.' if found == DISK_FULL else 'Try again.'}"
