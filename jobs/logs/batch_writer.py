"""Stores the lines of many followers in one transaction, since that costs little more than those of one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from channels.db import database_sync_to_async

from jobs.logs import store

PAUSE_FOR_EACH_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 0.1  # after a crowd, so that the next one can gather


class BatchWriter:
    def __init__(self) -> None:
        self._waiting: dict[store.Addition, asyncio.Future[None]] = {}
        self._has_work = asyncio.Event()

    async def add(self, addition: store.Addition) -> None:
        """As `store.add`, together with all who come before the previous transaction is done."""
        outcome = self._waiting[addition] = asyncio.Future()
        self._has_work.set()
        await outcome

    async def run(self) -> None:
        """Until it is cancelled."""
        with ThreadPoolExecutor(1, "log-writer") as thread:
            while True:
                await self._has_work.wait()
                self._has_work.clear()
                count = await self._write(thread)
                await asyncio.sleep(min((count - 1) * PAUSE_FOR_EACH_SECONDS, LONGEST_PAUSE_SECONDS))

    async def _write(self, thread: ThreadPoolExecutor) -> int:
        crowd, self._waiting = self._waiting, {}
        stored, failure = set[store.Addition](), None
        try:
            stored = await database_sync_to_async(store.add_each, thread_sensitive=False, executor=thread)(list(crowd))
        except Exception as error:
            failure = error
        for addition, outcome in crowd.items():
            if outcome.cancelled():
                continue
            if addition in stored:
                outcome.set_result(None)
            else:
                outcome.set_exception(failure or store.StaleCursor())
        return len(crowd)
