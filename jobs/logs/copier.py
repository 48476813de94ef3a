"""Copying one pod's output from its cluster into the store. A failure here never touches the job's state."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from jobs.backends.base import Refused, Unavailable
from jobs.clusters import connect
from jobs.kinds.base import ContainerState
from jobs.lifecycle import wake
from jobs.logs import store
from jobs.logs.reader import Cursor, Line, LogReader
from jobs.models import PodLog
from portal.core import logs

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)
RENEW_SECONDS = 10
REOPEN_SECONDS = 0.2
RETRY_SECONDS = 2
# A follow can go quiet for good at a rotation, and the next rotation can come 10 s later. A reader of a fast log
# is behind by the time it meets the silence, so it has less time to lose.
IDLE_SECONDS = 6.0
IDLE_SECONDS_WHEN_FAST = 1.0
FAST_CHARACTERS = 400_000  # within one RENEW_SECONDS
SHORT_LINES, SHORT_PATIENCE = 2000, 3  # a log this short is far from its first rotation, so it may be quiet for longer
LOST_NOTE = "The rest of this pod's log could not be read. Lines may be missing here."

Turn = Callable[[], contextlib.AbstractContextManager[None]]
_turns = threading.Semaphore(12)


def unread() -> QuerySet[PodLog]:
    """Logs with more to store, that nobody is reading."""
    return PodLog.objects.filter(PodLog.unleased(), is_complete=False)


def catch_up(pod_log_id: int) -> None:
    """Store what there is now."""
    with _copy_of(pod_log_id, contextlib.nullcontext) as copy, contextlib.suppress(Unavailable, store.Overtaken):
        if copy:
            copy.read_stream()


def follow(pod_log_id: int, stop: threading.Event) -> None:
    """Store lines as they are printed, to the last. A stream's end means nothing: a rotation looks the same."""
    with _copy_of(pod_log_id, _followers_turn) as copy, contextlib.suppress(store.Overtaken):
        while copy and not copy.is_complete and not stop.is_set():
            # A container that keeps crashing lies stopped for minutes.
            pause = RETRY_SECONDS if copy.pod_log.pod.reason == "CrashLoopBackOff" else REOPEN_SECONDS
            try:
                copy.read_stream(follow_until=stop)
            except Unavailable as error:
                logger.info("The log of %s is unavailable: %s", copy.pod_log.pod.name, error)
                pause = RETRY_SECONDS
            if copy.is_complete:
                with _followers_turn():
                    wake.step(copy.pod_log.log_id)  # its objects may be waiting to be removed
            else:
                stop.wait(pause)


def abandon(pod_log: PodLog) -> None:
    with contextlib.suppress(store.Overtaken):
        store.append(pod_log, [_lost_note()], Cursor(**pod_log.cursor), is_complete=True)


def _lost_note() -> Line:
    return Line(timezone.now().isoformat(), LOST_NOTE, is_note=True)


@contextlib.contextmanager
def _followers_turn() -> Iterator[None]:
    """A thousand followers share a few connections. They wait here: at the pool they would starve the rest."""
    with _turns:
        try:
            yield
        finally:
            connection.close()


@contextlib.contextmanager
def _copy_of(pod_log_id: int, turn: Turn) -> Iterator["_Copy | None"]:
    # One reader at a time: a second would jump to the newest file while the first still drains a rotated one.
    lease = PodLog(pk=pod_log_id)
    with turn():
        is_ours = lease.take_lease(LEASE)
    if not is_ours:
        yield None
        return
    try:
        with turn():
            pod_log = PodLog.objects.select_related("pod__attempt__job", "pod__attempt__cluster").get(pk=pod_log_id)
        with logs.about(job=pod_log.pod.attempt.job_id):
            yield _Copy(pod_log, lease, turn)
    finally:
        with turn():
            lease.drop_lease()


class _Copy:
    def __init__(self, pod_log: PodLog, lease: PodLog, turn: Turn) -> None:
        self.pod_log = pod_log
        self.is_complete = pod_log.is_complete
        self._lease, self._turn = lease, turn
        self._renewed = time.monotonic()
        self._recent_characters = 0
        self._fast_at: float | None = None
        self._can_stall = not pod_log.pod.attempt.is_local
        self._reader = LogReader(Cursor(**pod_log.cursor))

    def read_stream(self, follow_until: threading.Event | None = None) -> None:
        pod, reader = self.pod_log.pod, self._reader
        self._keep_lease()
        with self._turn():
            pod.refresh_from_db(fields=["phase", "reason", "containers"])
            if pod.attempt.cluster and pod.attempt.cluster.trouble:
                pod.attempt.cluster.refresh_from_db()
            backend, run = connect(pod.attempt)
        container = self.pod_log.container or (pod.containers[0][0] if pod.containers else "")
        # Only a read that began after the container had ended is sure to reach the last line.
        is_last = pod.has_ended or [container, ContainerState.DONE] in pod.containers
        is_following = follow_until is not None and not is_last
        stream = backend.read_log(run, pod.name, container, reader.open(timezone.now()), follow=is_following)
        try:
            with contextlib.closing(stream):
                for data in self._until_idle(stream) if is_following else stream:
                    self._store(reader.feed(data))
                    self._keep_lease()
                    if follow_until and follow_until.is_set():
                        return
        except Refused:  # the pod is gone, or has no log
            if is_last:
                self._store(reader.give_up() + ([] if reader.is_drained else [_lost_note()]), is_complete=True)
        except Unavailable:
            reader.close(drained=False)
            raise
        else:
            self._store(reader.close(drained=True, is_last=is_last), is_complete=is_last)

    def _until_idle(self, stream: Iterator[bytes]) -> Iterator[bytes]:
        quiet_since = time.monotonic()
        for data in stream:
            yield data
            if data:
                quiet_since = time.monotonic()
            elif self._can_stall and time.monotonic() - quiet_since > self._idle_seconds(quiet_since):
                return

    def _idle_seconds(self, quiet_since: float) -> float:
        if self._fast_at is None:
            return IDLE_SECONDS * (SHORT_PATIENCE if self.pod_log.line_count < SHORT_LINES else 1)
        return IDLE_SECONDS_WHEN_FAST if quiet_since - self._fast_at < RENEW_SECONDS else IDLE_SECONDS

    def _store(self, lines: list[Line], *, is_complete: bool = False) -> None:
        if lines or is_complete:
            with self._turn():
                store.append(self.pod_log, lines, self._reader.cursor, is_complete=is_complete)
            self.is_complete = is_complete
            self._recent_characters += sum(len(line.text) + len(line.time) for line in lines)
            if self._recent_characters > FAST_CHARACTERS:
                self._fast_at = time.monotonic()

    def _keep_lease(self) -> None:
        if time.monotonic() - self._renewed > RENEW_SECONDS:
            with self._turn():
                if not self._lease.renew_lease(LEASE):
                    raise store.Overtaken
            self._renewed, self._recent_characters = time.monotonic(), 0
