"""Copying one pod's output from its cluster into the store. A failure here never touches the job's state."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from jobs import send_task
from jobs.backends.base import Refused, Unavailable
from jobs.clusters.connections import connect
from jobs.kinds.base import ContainerState
from jobs.logs import store
from jobs.logs.batch_writer import BatchWriter
from jobs.logs.leases import Leases
from jobs.logs.parser import LogLine, LogParser, unfinished_line
from jobs.models import Attempt, PodLog
from jobs.secrets import delivery
from jobs.secrets.encryption import WrongKey
from portal.core import log_context

COPY_SECONDS = 30  # of one step, so that it stays within its lease

logger = logging.getLogger(__name__)

REOPEN_SECONDS = 0.2
RETRY_SECONDS = 2
# A follow can go quiet for good at a rotation, and the next rotation can come 10 s later. A reader of a fast log
# is behind by the time it meets the silence, so it has less time to lose.
IDLE_SECONDS = 6.0
IDLE_SECONDS_WHEN_FAST = 1.0
FAST_CHARACTERS, FAST_SECONDS = 400_000, 10
SHORT_LINES, SHORT_PATIENCE = 2000, 3  # a log this short is far from its first rotation, so it may be quiet for longer
LOST_NOTE = "The rest of this pod's log could not be read. Lines may be missing here."
CUT_NOTE = "A node can drop what a container prints just before it exits. Lines may be missing here."
KILLED = 137  # a wrapper that was killed marks no end

_turns = threading.Semaphore(6)
_batch_writer = BatchWriter()


class _Access(NamedTuple):
    """How a reader gets at the database."""

    turn: Callable[[], contextlib.AbstractContextManager[None]]
    add: Callable[[store.Addition], None]


def unread() -> QuerySet[PodLog]:
    """Logs with more to store, that nobody is reading. A node that is down would only keep a reader waiting."""
    return PodLog.objects.filter(PodLog.unleased(), is_complete=False, pod__node_down_at=None)


def catch_up(pod_log_id: int) -> None:
    """Store what there is now."""
    leases, access = Leases(), _Access(contextlib.nullcontext, store.add)
    leases.take(PodLog.objects.filter(pk=pod_log_id))
    with _collector_of(pod_log_id, leases, access) as collector, contextlib.suppress(Unavailable):
        if collector:
            collector.read_stream()


def follow(pod_log_id: int, leases: Leases, stop: threading.Event) -> None:
    """Store lines as they are printed, to the last. The caller takes the lease, and renews it.

    A stream's end means nothing: a rotation looks the same.
    """
    with _collector_of(pod_log_id, leases, _Access(_followers_turn, _batch_writer.add)) as collector:
        while collector and not collector.pod_log.is_complete and not stop.is_set():
            # A container that keeps crashing lies stopped for minutes.
            pause = RETRY_SECONDS if collector.pod_log.pod.reason == "CrashLoopBackOff" else REOPEN_SECONDS
            try:
                collector.read_stream(follow_until=stop)
            except Unavailable as error:
                logger.info("The log of %s is unavailable: %s", collector.pod_log.pod.name, error)
                pause = RETRY_SECONDS
            if collector.pod_log.is_complete:
                with _followers_turn():
                    send_task.step(collector.pod_log.log_id)  # its objects may be waiting to be removed
            else:
                stop.wait(pause)


def abandon(pod_log: PodLog) -> None:
    with contextlib.suppress(store.StaleCursor):
        cursor = pod_log.cursor
        lines = unfinished_line(cursor) + ([] if cursor.ends_left == 0 else [_lost_note()])
        store.append(pod_log, lines, cursor, is_complete=True)


def _lost_note() -> LogLine:
    return LogLine(timezone.now().isoformat(), LOST_NOTE, is_note=True)


@contextlib.contextmanager
def _followers_turn() -> Iterator[None]:
    """A thousand followers share a few connections. They wait here: at the pool they would starve the rest."""
    with _turns:
        try:
            yield
        finally:
            connection.close()


@contextlib.contextmanager
def _collector_of(pod_log_id: int, leases: Leases, access: _Access) -> Iterator["_Collector | None"]:
    if pod_log_id not in leases:
        yield None
        return
    try:
        with access.turn():
            pod_log = PodLog.objects.select_related("pod__attempt__job", "pod__attempt__cluster").get(pk=pod_log_id)
        with log_context.about(job=pod_log.pod.attempt.job_id), contextlib.suppress(store.StaleCursor):
            yield _Collector(pod_log, leases, access)
    finally:
        with access.turn():
            leases.drop(pod_log_id)


class _Collector:
    def __init__(self, pod_log: PodLog, leases: Leases, access: _Access) -> None:
        self.pod_log = pod_log
        self._leases, self._access = leases, access
        self._recent_characters, self._counted_since = 0, time.monotonic()
        self._fast_at: float | None = None
        self._is_of_kubelet = not pod_log.pod.attempt.is_local
        self._parser, self._has_masker = LogParser(pod_log.cursor), False

    def read_stream(self, follow_until: threading.Event | None = None) -> None:
        pod, parser = self.pod_log.pod, self._parser
        self._require_lease()
        with self._access.turn():
            pod.refresh_from_db(fields=["phase", "reason", "containers", "exit_code", "finished_at"])
            if pod.attempt.cluster and pod.attempt.cluster.trouble:
                pod.attempt.cluster.refresh_from_db()
            backend, launch_spec = connect(pod.attempt)
            self._load_masker()
        container = self.pod_log.container or (pod.containers[0].name if pod.containers else "")
        # Only a read that began after the container had ended is sure to reach the last line.
        is_last = pod.has_ended or (len(pod.containers) > 1 and (container, ContainerState.DONE) in pod.containers)
        is_following = follow_until is not None and not is_last
        stream = backend.read_log(launch_spec, pod.name, container, parser.open(timezone.now()), follow=is_following)
        try:
            with contextlib.closing(stream):
                for data in self._until_idle(stream) if is_following else stream:
                    self._store(parser.feed(data))
                    if follow_until is None:
                        self._leases.renew_if_due()
                    elif follow_until.is_set():
                        return
                    self._require_lease()
        except Refused:  # the pod is gone, or has no log
            if is_last:
                lines, ends_left = parser.give_up(), parser.cursor.ends_left
                is_whole = ends_left == 0 or (parser.is_drained and (ends_left is None or pod.exit_code == KILLED))
                self._store(lines + ([] if is_whole else [_lost_note()]), is_complete=True)
        except Unavailable:
            parser.close(drained=False)
            raise
        else:
            lines = parser.close(drained=True, is_last=is_last)
            if is_last and self._is_of_kubelet and pod.exit_code != KILLED and parser.may_be_cut(pod.finished_at):
                lines.append(LogLine(timezone.now().isoformat(), CUT_NOTE, is_note=True))
            self._store(lines, is_complete=is_last)

    def _load_masker(self) -> None:
        """Without its key the log stays on the cluster, and is never stored unmasked."""
        try:
            if not self._has_masker:
                self._parser.masker, self._has_masker = delivery.masker_of(self.pod_log.pod.attempt), True
        except WrongKey:
            raise Unavailable("Its secrets cannot be read, so they could not be masked.") from None

    def _until_idle(self, stream: Iterator[bytes]) -> Iterator[bytes]:
        quiet_since = time.monotonic()
        for data in stream:
            yield data
            if data:
                quiet_since = time.monotonic()
            elif self._is_of_kubelet and time.monotonic() - quiet_since > self._idle_seconds(quiet_since):
                return

    def _idle_seconds(self, quiet_since: float) -> float:
        if self._fast_at is None:
            return IDLE_SECONDS * (SHORT_PATIENCE if self.pod_log.line_count < SHORT_LINES else 1)
        return IDLE_SECONDS_WHEN_FAST if quiet_since - self._fast_at < FAST_SECONDS else IDLE_SECONDS

    def _store(self, lines: list[LogLine], *, is_complete: bool = False) -> None:
        if lines or is_complete or self._parser.cursor != self.pod_log.cursor:
            self._access.add(store.Addition(self.pod_log, lines, self._parser.cursor, is_complete))
            if time.monotonic() - self._counted_since > FAST_SECONDS:
                self._recent_characters, self._counted_since = 0, time.monotonic()
            self._recent_characters += sum(len(line.text) + len(line.time) for line in lines)
            if self._recent_characters > FAST_CHARACTERS:
                self._fast_at = time.monotonic()

    def _require_lease(self) -> None:
        if self.pod_log.pk not in self._leases:
            raise store.StaleCursor


def catch_up_attempt(attempt: Attempt) -> None:
    """Store what the pods have printed, where no watcher is following them."""
    deadline = time.monotonic() + COPY_SECONDS
    for pod_log in unread().filter(log=attempt.pk):
        if time.monotonic() < deadline:
            catch_up(pod_log.pk)
