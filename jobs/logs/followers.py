"""The logs that one watcher follows. Each is a task of one event loop, and they share a few threads for queries."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from channels.db import database_sync_to_async
from django.db.models import QuerySet

from jobs import send_task
from jobs.backends.base import Unavailable
from jobs.logs import store
from jobs.logs.batch_writer import BatchWriter
from jobs.logs.collector import Collector
from jobs.logs.leases import Leases
from jobs.models import PodLog
from portal.core import log_context

logger = logging.getLogger(__name__)

DATABASE_THREADS = 6  # followers wait for these: at the pool of connections they would starve the rest of the watcher
REOPEN_SECONDS, RETRY_SECONDS = 0.2, 2
OPENINGS_PER_SECOND = 200  # each is a TLS handshake here, and a request to the API server and a kubelet
REOPENINGS_AT_ONCE = 50  # of quiet streams. While the API server is slow, the others stay open.

Result = TypeVar("Result")


class _Turns:
    """Lets callers go on in the order that they came, at `OPENINGS_PER_SECOND`."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        await self._lock.acquire()
        asyncio.get_running_loop().call_later(1 / OPENINGS_PER_SECOND, self._lock.release)


class Followers:
    """Its public methods are for the watcher's threads."""

    def __init__(self) -> None:
        self._leases, self._writer = Leases(), BatchWriter()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._turns = {reason: _Turns() for reason in ("quiet", "ended", "failed")}  # so that none delays another kind
        self._reopening = asyncio.Semaphore(REOPENINGS_AT_ONCE)
        # These leave some of the threads to fast logs, which could fall behind a rotation if they waited.
        self._starting, self._refreshing = asyncio.Semaphore(2), asyncio.Semaphore(2)
        self._database_threads = ThreadPoolExecutor(DATABASE_THREADS, "log-queries")
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, name="logs", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def follow(self, logs: QuerySet[PodLog]) -> None:
        """Those of them that nobody is reading."""
        self._ensure(self._leases.take(logs))

    def renew(self) -> None:
        self._leases.renew_if_due()
        self._ensure(self._leases.held())

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _ensure(self, pod_log_ids: list[int]) -> None:
        if missing := [each for each in pod_log_ids if each not in self._tasks]:
            with contextlib.suppress(RuntimeError):  # the loop has just been stopped
                self._loop.call_soon_threadsafe(self._create_tasks, missing)

    def _run_loop(self) -> None:
        with self._database_threads, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._run())

    async def _run(self) -> None:
        writing = asyncio.create_task(self._writer.run())
        await self._stop.wait()
        tasks = [*self._tasks.values(), writing]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await self._drop(self._leases.held())

    def _create_tasks(self, pod_log_ids: list[int]) -> None:
        for pod_log_id in pod_log_ids:
            if pod_log_id not in self._tasks and not self._stop.is_set():
                self._tasks[pod_log_id] = asyncio.create_task(self._follow(pod_log_id))

    async def _follow(self, pod_log_id: int) -> None:
        """If it fails, the watcher's next round takes the log again."""
        try:
            if pod_log_id in self._leases:
                create = partial(Collector, pod_log_id, self._leases, self._query, self._writer.add)
                async with self._starting:
                    collector = await self._query(create)
                with log_context.about(job=collector.job_id), contextlib.suppress(store.StaleCursor):
                    await self._read_to_the_end(collector)
        except Exception:
            logger.exception("Following log %s failed", pod_log_id)
            await asyncio.sleep(RETRY_SECONDS)
        await self._drop([pod_log_id])
        del self._tasks[pod_log_id]

    async def _read_to_the_end(self, collector: Collector) -> None:
        """A stream's end means nothing: a rotation looks the same."""
        pod_log = collector.pod_log
        while True:
            try:
                async with contextlib.nullcontext() if collector.is_fast else self._refreshing:
                    backend = await self._query(collector.refresh)
                await collector.follow(backend, self._turn_to_reopen)
                # A container that keeps crashing lies stopped for minutes.
                reason, pause = "ended", RETRY_SECONDS if pod_log.pod.reason == "CrashLoopBackOff" else REOPEN_SECONDS
            except Unavailable as error:
                logger.info("The log of %s is unavailable: %s", pod_log.pod.name, error)
                reason, pause = "failed", RETRY_SECONDS
            if pod_log.is_complete:
                await self._query(partial(send_task.step, pod_log.log_id))  # its objects may be waiting to be removed
                return
            await asyncio.sleep(pause)
            if not collector.is_fast:
                await self._turns[reason].wait()

    async def _turn_to_reopen(self) -> Callable[[], None]:
        await self._turns["quiet"].wait()
        await self._reopening.acquire()
        return self._reopening.release

    async def _drop(self, pod_log_ids: list[int]) -> None:
        try:
            await self._query(partial(self._leases.drop, *pod_log_ids))
        except Exception:
            logger.exception("The leases of logs could not be dropped, and are left to expire")

    async def _query(self, work: Callable[[], Result]) -> Result:
        result: Result = await database_sync_to_async(work, thread_sensitive=False, executor=self._database_threads)()
        return result
