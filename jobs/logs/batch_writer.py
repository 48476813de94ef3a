"""Stores the lines of many followers in one transaction, since that costs little more than those of one."""

import threading
import time
from concurrent.futures import Future

from django.db import connection

from jobs.logs import store

PAUSE_FOR_EACH_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 0.1  # after a crowd, so that the next one can gather


class BatchWriter:
    def __init__(self) -> None:
        self._waiting: list[tuple[store.Addition, Future[None]]] = []
        self._joining, self._writing = threading.Lock(), threading.Lock()
        self._rests_until = 0.0

    def add(self, addition: store.Addition) -> None:
        """As `store.add`. The first to wait writes for all who join before the previous writer is done."""
        outcome = Future[None]()
        with self._joining:
            self._waiting.append((addition, outcome))
            is_first = len(self._waiting) == 1
        if is_first:
            with self._writing:
                time.sleep(max(0, self._rests_until - time.monotonic()))
                self._write()
        outcome.result()

    def _write(self) -> None:
        with self._joining:
            crowd, self._waiting = self._waiting, []
        try:
            stored = store.add_each([addition for addition, _ in crowd])
        except Exception as error:
            for _, outcome in crowd:
                outcome.set_exception(error)
        else:
            for addition, outcome in crowd:
                if addition in stored:
                    outcome.set_result(None)
                else:
                    outcome.set_exception(store.StaleCursor())
        finally:
            connection.close()
        self._rests_until = time.monotonic() + min((len(crowd) - 1) * PAUSE_FOR_EACH_SECONDS, LONGEST_PAUSE_SECONDS)
