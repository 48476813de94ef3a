"""Copying one pod's output from its cluster into the store. A failure here never touches the job's state."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.db.models import QuerySet
from django.utils import timezone

from jobs.backends.base import Backend, LogSource, Refused, Unavailable
from jobs.clusters.connections import backend_for, require_no_trouble
from jobs.kinds.base import ContainerState
from jobs.logs import store
from jobs.logs.leases import Leases
from jobs.logs.parser import LogLine, LogParser, unfinished_line
from jobs.models import Attempt, PodLog
from jobs.secrets import delivery
from jobs.secrets.encryption import WrongKey
from portal.core import log_context
from portal.core.models import Installation

COPY_SECONDS = 30  # of one step, so that it stays within its lease
# A follow can go quiet for good at a rotation, and the next rotation can come 10 s later. A reader of a fast log
# is behind by the time it meets the silence, so it has less time to lose.
IDLE_SECONDS = 6.0
IDLE_SECONDS_WHEN_FAST = 1.0
FAST_CHARACTERS, FAST_SECONDS = 400_000, 10
SHORT_LINES, SHORT_PATIENCE = 2000, 3  # a log this short is far from its first rotation, so it may be quiet for longer
LOST_NOTE = "The rest of this pod's log could not be read. Lines may be missing here."
CUT_NOTE = "A node can drop what a container prints just before it exits. Lines may be missing here."
KILLED = 137  # a wrapper that was killed marks no end
LAST_LOOK_SECONDS = 0.1  # before an idle stream is closed, for what arrived while this process was busy
LARGE_PIECE_BYTES = 2**14  # one that is larger is parsed in a thread, so that the other logs do not wait for it
_CLUSTER_FIELDS = [
    f"cluster__{each}" for each in ("backend", "kubeconfig", "context", "is_in_cluster", "trouble", "error")
]

Query = Callable[[Callable[[], Any]], Awaitable[Any]]  # calls a function in a thread that may use the database
Turn = Callable[
    [], Awaitable[Callable[[], None]]
]  # waits until a quiet stream may be reopened; its result ends the turn


def unread() -> QuerySet[PodLog]:
    """Logs with more to store, that nobody is reading. A node that is down would only keep a reader waiting."""
    return PodLog.objects.filter(PodLog.unleased(), is_complete=False, pod__node_down_at=None)


def catch_up_attempt(attempt: Attempt) -> None:
    """Store what the pods have printed, where no watcher is following them."""
    deadline = time.monotonic() + COPY_SECONDS
    for pod_log in unread().filter(log=attempt.pk):
        if time.monotonic() < deadline:
            catch_up(pod_log.pk)


def catch_up(pod_log_id: int) -> None:
    """Store what there is now. Every query runs in the caller's thread."""
    leases = Leases()
    if leases.take(PodLog.objects.filter(pk=pod_log_id)):
        try:
            collector = Collector(pod_log_id, leases, lambda work: sync_to_async(work)(), sync_to_async(store.add))
            with log_context.about(job=collector.job_id), contextlib.suppress(store.StaleCursor, Unavailable):
                async_to_sync(collector.catch_up)()
        finally:
            leases.drop(pod_log_id)


def abandon(pod_log: PodLog) -> None:
    with contextlib.suppress(store.StaleCursor):
        cursor = pod_log.cursor
        lines = unfinished_line(cursor) + ([] if cursor.ends_left == 0 else [_lost_note()])
        store.append(pod_log, lines, cursor, is_complete=True)


def _lost_note() -> LogLine:
    return LogLine(timezone.now().isoformat(), LOST_NOTE, is_note=True)


class _Idle(Exception):
    """A followed stream has been quiet for so long that it may have stopped for good."""


class Collector:
    """A watcher has thousands, so none keeps its job or its attempt, whose specs can be large."""

    def __init__(
        self, pod_log_id: int, leases: Leases, query: Query, add: Callable[[store.Addition], Awaitable[None]]
    ) -> None:
        self.pod_log = PodLog.objects.select_related("pod").get(pk=pod_log_id)
        attempts = Attempt.objects.select_related("cluster").only("job", "number", "namespace", *_CLUSTER_FIELDS)
        attempt = attempts.get(pk=self.pod_log.log_id)
        assert attempt.cluster
        self.job_id, self._cluster, self._place = attempt.job_id, attempt.cluster, (attempt.namespace, attempt.name)
        self._installation = Installation.current().uid
        self._leases, self._query, self._add = leases, query, add
        self._recent_characters, self._counted_since = 0, time.monotonic()
        self._fast_at: float | None = None
        self._turn_ender: Callable[[], None] | None = None
        self._parser, self._has_masker = LogParser(self.pod_log.cursor), False

    @property
    def is_fast(self) -> bool:
        return self._fast_at is not None and time.monotonic() - self._fast_at < FAST_SECONDS

    async def catch_up(self) -> None:
        """Read one stream, of what there is now."""
        await self._read_stream(await self._query(self.refresh), None)

    async def follow(self, backend: Backend, turn: Turn) -> None:
        """Store lines as they are printed, until a stream ends. The caller takes the lease, and renews it.

        Reopening a quiet stream needs no query: if the container has ended, the new stream ends too.
        """
        try:
            while await self._read_stream(backend, turn) and not self.is_fast:
                pass
        finally:
            self._end_turn()

    def refresh(self) -> Backend:
        """Read from the database what the next stream needs."""
        self.pod_log.pod.refresh_from_db(fields=["phase", "reason", "containers", "exit_code", "finished_at"])
        if self._cluster.trouble:
            self._cluster.refresh_from_db()
        require_no_trouble(self._cluster)
        self._load_masker()
        return backend_for(self._cluster, self._installation)

    def _load_masker(self) -> None:
        """Without its key the log stays on the cluster, and is never stored unmasked."""
        try:
            if not self._has_masker:
                attempt = Attempt.objects.select_related("job").only("job__spec").get(pk=self.pod_log.log_id)
                self._parser.masker, self._has_masker = delivery.masker_of(attempt), True
        except WrongKey:
            raise Unavailable("Its secrets cannot be read, so they could not be masked.") from None

    async def _read_stream(self, backend: Backend, turn: Turn | None) -> bool:
        """Only a follower has a turn. True if the stream was closed for being idle."""
        pod, parser = self.pod_log.pod, self._parser
        self._require_lease()
        container = self.pod_log.container or (pod.containers[0].name if pod.containers else "")
        # Only a read that began after the container had ended is sure to reach the last line.
        is_last = pod.has_ended or (len(pod.containers) > 1 and (container, ContainerState.DONE) in pod.containers)
        source, since = LogSource(*self._place, pod.name, container), parser.open(timezone.now())
        is_following, is_idle = turn is not None and not is_last, False
        try:
            async with backend.open_log(source, since, follow=is_following) as stream:
                while await self._store_next(stream, turn if is_following else None):
                    if turn is None:
                        await self._query(self._leases.renew_if_due)
                    self._require_lease()
        except _Idle:
            is_idle = True
        except Refused:  # the pod is gone, or has no log
            if is_last:
                lines, ends_left = parser.give_up(), parser.cursor.ends_left
                is_whole = ends_left == 0 or (parser.is_drained and (ends_left is None or pod.exit_code == KILLED))
                await self._store(self._addition(lines + ([] if is_whole else [_lost_note()]), is_complete=True))
            return False
        except Unavailable:
            parser.close(drained=False)
            raise
        lines = parser.close(drained=True, is_last=is_last)
        if is_last and not self._cluster.is_local and pod.exit_code != KILLED and parser.may_be_cut(pod.finished_at):
            lines.append(LogLine(timezone.now().isoformat(), CUT_NOTE, is_note=True))
        await self._store(self._addition(lines, is_complete=is_last))
        return is_idle

    async def _store_next(self, stream: AsyncIterator[bytes], turn: Turn | None) -> bool:
        """False at the stream's end."""
        turn = None if self._cluster.is_local else turn
        data = await (self._unless_idle(stream, turn) if turn else anext(stream, b""))

        def parse() -> store.Addition | None:
            return self._addition(self._parser.feed(data, timezone.now() if turn else None))

        await self._store(await asyncio.to_thread(parse) if len(data) > LARGE_PIECE_BYTES else parse())
        return bool(data)

    async def _unless_idle(self, stream: AsyncIterator[bytes], turn: Turn) -> bytes:
        async def expire(limit: asyncio.Timeout) -> None:
            is_fast = self.is_fast
            await asyncio.sleep(IDLE_SECONDS_WHEN_FAST if is_fast else self._idle_seconds())
            if not is_fast:
                self._turn_ender = await turn()
            await asyncio.sleep(LAST_LOOK_SECONDS)
            limit.reschedule(0)

        self._end_turn()  # the stream is open again
        try:
            async with asyncio.timeout(None) as limit:
                timer = asyncio.create_task(expire(limit))
                try:
                    return await anext(stream, b"")
                finally:
                    timer.cancel()
        except TimeoutError:
            raise _Idle from None

    def _end_turn(self) -> None:
        if self._turn_ender:
            self._turn_ender()
            self._turn_ender = None

    def _idle_seconds(self) -> float:
        is_short = self._fast_at is None and self.pod_log.line_count < SHORT_LINES
        return IDLE_SECONDS * (SHORT_PATIENCE if is_short else 1)

    def _addition(self, lines: list[LogLine], *, is_complete: bool = False) -> store.Addition | None:
        """None if nothing has changed."""
        if not (lines or is_complete or self._parser.cursor != self.pod_log.cursor):
            return None
        if time.monotonic() - self._counted_since > FAST_SECONDS:
            self._recent_characters, self._counted_since = 0, time.monotonic()
        self._recent_characters += sum(len(line.text) + len(line.time) for line in lines)
        return store.Addition(self.pod_log, lines, self._parser.cursor, is_complete)

    async def _store(self, addition: store.Addition | None) -> None:
        if addition:
            await self._add(addition)
            if self._recent_characters > FAST_CHARACTERS:
                self._fast_at = time.monotonic()

    def _require_lease(self) -> None:
        if self.pod_log.pk not in self._leases:
            raise store.StaleCursor
