"""The portal's own log: each record names the request and the job that it is about."""

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

_subjects: ContextVar[Mapping[str, str]] = ContextVar("subjects", default=MappingProxyType({}))


@contextlib.contextmanager
def about(**ids: str) -> Iterator[None]:
    before = _subjects.set({**_subjects.get(), **ids})
    try:
        yield
    finally:
        _subjects.reset(before)


def _ids(record: logging.LogRecord) -> dict[str, str]:
    """Django logs a failed request after its middleware has returned, and so passes the request along."""
    own = {"job": record.job} if hasattr(record, "job") else {}
    return {**_subjects.get(), **getattr(getattr(record, "request", None), "log_ids", {}), **own}


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(), "level": record.levelname}
        entry |= {"logger": record.name, "message": record.getMessage(), **_ids(record)}
        return json.dumps(entry | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {}))


class Plain(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        ids = "".join(f" {name}={value}" for name, value in _ids(record).items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}{ids}: {record.message}"
