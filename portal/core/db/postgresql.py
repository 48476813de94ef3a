"""A time limit on PostgreSQL's answers. A frozen server keeps neither to statement_timeout nor to TCP's limits."""

from typing import Any

import psycopg
from django.conf import settings


class Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        seconds = settings.DATABASE_TIMEOUT_SECONDS
        if timeout is not None or not seconds:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, seconds)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()  # or the late answer would be taken for that of the next statement
            raise psycopg.OperationalError(f"PostgreSQL did not answer within {seconds} s.") from None
