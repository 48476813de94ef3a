"""Where log lines are kept: numbered, compressed chunks in the database, until they move into `blocks`.

Reading the log of an ended attempt may therefore call the network, and raise a `StoreError`.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from operator import attrgetter
from typing import NamedTuple, TypedDict

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.text.amounts import say_count, say_memory
from jobdeck.text.colour import without_colour
from jobs.broadcast_topics import log_topic
from jobs.kinds.base import pod_label
from jobs.logs import blocks
from jobs.logs.control_lines import separate
from jobs.logs.parser import LogLine
from jobs.models import Log, LogChunk, PodLog, Redraws, SavedFile
from jobs.models.log import Cursor
from portal.core.broadcasts import broadcast
from portal.core.db import bulk
from portal.text.quantities import MIB

CHUNK_LINES = 1000
PAGE_LINES, PAGE_CHARACTERS = 10_000, 2**19  # a read stops early beyond these
END_LINES, END_CHARACTERS = 2000, 2**20  # of each container, that a full log still takes
LAST_LINE_WIDTH = 2000
MOST_DRAWINGS = 5000  # of one addition
MOST_UNFINISHED = 8  # that a viewer is shown
_FIRST_CHUNKS, _MOST_CHUNKS, _QUERY_BYTES = 16, 200, 4 * MIB  # of one query
_LINES_PER_STEP_BACK = 20_000


class StaleCursor(Exception):
    """Another reader has stored these lines."""


class NumberedLine(TypedDict):
    number: int
    time: str
    pod: str
    text: str
    is_note: bool


class UnfinishedLine(TypedDict):
    time: str
    pod: str
    text: str


class Addition:
    """One pod's next lines, compressed before any lock is taken."""

    def __init__(self, pod_log: PodLog, lines: Sequence[LogLine], cursor: Cursor, is_complete: bool) -> None:
        self.pod_log, self.cursor, self.is_complete = pod_log, cursor, is_complete
        self.lines, self.control_lines = separate(lines)
        self.drawings: list[tuple[int, str, str]] = []
        if any(line.is_drawing for line in self.lines):
            counts = accumulate((not line.is_drawing for line in self.lines), initial=pod_log.line_count)
            numbered = zip(counts, self.lines, strict=False)
            self.drawings = [(count, line.time, line.text) for count, line in numbered if line.is_drawing]
            self.lines = [line for line in self.lines if not line.is_drawing]
        self.packed = _packed(self.lines)


def append(pod_log: PodLog, lines: Sequence[LogLine], cursor: Cursor, *, is_complete: bool = False) -> None:
    add(Addition(pod_log, lines, cursor, is_complete))


def add(addition: Addition) -> None:
    if not add_each([addition]):
        raise StaleCursor


@transaction.atomic
def add_each(additions: Sequence[Addition]) -> set[Addition]:
    """Those that were stored, since no other reader had overtaken them.

    Lines and the cursor after them commit together, so a crash neither loses nor repeats a line.
    """
    wanted = Log.objects.filter(pk__in={each.pod_log.log_id for each in additions})
    logs = {log.pk: log for log in wanted.select_for_update(no_key=True).order_by("pk")}
    unfinished = PodLog.objects.filter(pk__in=[each.pod_log.pk for each in additions], is_complete=False)
    counts = set(unfinished.select_for_update(no_key=True).order_by("pk").values_list("pk", "line_count", "held_count"))
    latest = {each.pod_log.pk: each for each in additions}.values()
    due = [it for it in latest if (it.pod_log.pk, it.pod_log.line_count, it.pod_log.held_count) in counts]
    LogChunk.objects.bulk_create([chunk for each in due for chunk in _chunks(each, logs[each.pod_log.log_id])])
    bulk.update([each.pod_log for each in due], ["line_count", "cursor", "is_complete"])
    bulk.update(list(logs.values()), ["line_count", "size", "is_moved"])
    Redraws.objects.bulk_create(
        Redraws(pod_log=each.pod_log, last_line=each.pod_log.line_count, drawings=each.drawings[-MOST_DRAWINGS:])
        for each in due
        if each.drawings and not each.pod_log.held_count
    )
    for each in due:
        each.control_lines.store(each.pod_log.log_id, each.pod_log.pod_id)
    broadcast(*map(log_topic, logs))
    return set(due)


def _chunks(addition: Addition, log: Log) -> Iterator[LogChunk]:
    """It moves the counts and the cursor on, for the caller to save."""
    pod_log, packed = addition.pod_log, addition.packed
    if log.size >= settings.MAX_LOG_MIB * MIB:
        notes, held = _past_the_limit(pod_log, addition.lines, addition.is_complete)
        packed, pod_log.held, pod_log.held_count = _packed(notes), _pack(held), pod_log.held_count + len(addition.lines)
        pod_log.save(update_fields=["held", "held_count"])
    pod_log.cursor, pod_log.is_complete = addition.cursor, addition.is_complete
    for count, is_note, data in packed:
        log.line_count, log.size, log.is_moved = log.line_count + count, log.size + len(data), False
        pod_log.line_count += count
        numbers = {"last_line": log.line_count, "last_pod_line": pod_log.line_count}
        yield LogChunk(log_id=log.pk, pod_log_id=pod_log.pk, is_note=is_note, data=data, **numbers)


def _past_the_limit(
    pod_log: PodLog, lines: Sequence[LogLine], is_complete: bool
) -> tuple[list[LogLine], list[LogLine]]:
    """What to store now, and what to hold back. Lines have no gaps in their numbers, so the end has to wait."""
    earlier = (raw.partition(" ") for raw in _unpack(pod_log.held)) if pod_log.held else ()
    held = [*(LogLine(time, text) for time, _, text in earlier), *lines][-END_LINES:]
    sizes = accumulate(len(line.text) for line in reversed(held))
    held = held[len(held) - sum(size <= END_CHARACTERS for size in sizes) :]
    if not is_complete and (pod_log.held_count or not lines):
        return [], held
    if not is_complete:
        limit = f"The log has reached its limit of {say_memory(settings.MAX_LOG_MIB * MIB)}."
        return [LogLine(lines[0].time, f"{limit} This pod's last lines follow when it ends.", is_note=True)], held
    left_out = pod_log.held_count + len(lines) - len(held)
    note = f"{say_count(left_out, 'line')} left out here, past the log's limit."
    return [LogLine(held[0].time if held else timezone.now().isoformat(), note, True)] * bool(left_out) + held, []


def _packed(lines: Sequence[LogLine]) -> list[tuple[int, bool, bytes]]:
    return [(len(batch), is_note, _pack(batch)) for is_note, batch in _batches(lines)]


def _pack(lines: Sequence[LogLine]) -> bytes:
    return zlib.compress("\n".join([f"{time} {text}" for time, text, _, _ in lines]).encode(), 1) if lines else b""


def _unpack(data: bytes | memoryview) -> list[str]:
    return zlib.decompress(data).decode().split("\n")


@transaction.atomic
def note_expiry(attempt_id: int, text: str) -> None:
    """The one line of a log whose chunks have been removed."""
    if Log.objects.filter(pk=attempt_id, is_expired=False).update(is_expired=True):
        for pod_log in PodLog.objects.filter(log=attempt_id).order_by("pk")[:1]:
            PodLog.objects.filter(pk=pod_log.pk).update(is_complete=False)
            append(pod_log, [LogLine(timezone.now().isoformat(), text, is_note=True)], Cursor(), is_complete=True)


def _batches(lines: Sequence[LogLine]) -> Iterator[tuple[bool, list[LogLine]]]:
    """None is much longer than a page, since a read unpacks whole chunks."""
    for is_note, alike in groupby(lines, key=lambda line: line.is_note):
        batch, size = list[LogLine](), 0
        for line in alike:
            if len(batch) == CHUNK_LINES or size > PAGE_CHARACTERS:
                yield is_note, batch
                batch, size = [], 0
            batch.append(line)
            size += len(line.text)
        yield is_note, batch


class _Stored(NamedTuple):
    """A chunk, wherever it is kept."""

    last: int  # the number that its last line has in the view
    data: bytes
    is_note: bool
    pod: str


@dataclass(frozen=True)
class LogView:
    """An attempt's merged log or one pod's part of it, as it stood when opened. Each numbers its lines from 1."""

    owner: Log | PodLog | None  # None: a pod that has not started
    total: int
    is_complete: bool

    def read(self, after: int, limit: int) -> list[NumberedLine]:
        return next(self.pages(after, limit), [])

    def pages(self, after: int, limit: int) -> Iterator[list[NumberedLine]]:
        lines: list[NumberedLine] = []
        size = 0
        for first, raws, pod, is_note in self._chunks(after, min(after + limit, self.total)):
            for number, raw in enumerate(raws, start=first):
                if after < number <= after + limit:
                    time, _, text = raw.partition(" ")
                    lines.append(NumberedLine(number=number, time=time, pod=pod, text=text, is_note=is_note))
                    if (size := size + len(text)) > PAGE_CHARACTERS or len(lines) == PAGE_LINES:
                        yield lines
                        lines, size = [], 0
        if lines:
            yield lines

    def matches(self, wanted: str, after: int, until: int) -> Iterator[int]:
        """The numbers of the lines that hold `wanted`, in any letter case and across colour changes."""
        wanted = wanted.lower()
        for first, raws, _, _ in self._chunks(after, min(until, self.total)):
            text = without_colour("\n".join(raws)).lower()
            if wanted in text:
                numbered = enumerate(text.split("\n"), start=first)
                yield from (n for n, raw in numbered if after < n <= until and wanted in raw.partition(" ")[2])

    def matches_backwards(self, wanted: str, after: int, until: int) -> Iterator[int]:
        for end in range(min(until, self.total), after, -_LINES_PER_STEP_BACK):
            yield from reversed(list(self.matches(wanted, max(after, end - _LINES_PER_STEP_BACK), end)))

    def _chunks(self, after: int, until: int) -> Iterator[tuple[int, list[str], str, bool]]:
        """The first line's number, the lines, the pod, and whether they are notes."""
        count = _FIRST_CHUNKS  # few, since a page of long lines needs only one
        while self.owner and after < until:
            batch = _from_rows(self.owner, after, until, count)
            # Rows are asked first: a block appears in the transaction that deletes them, so no move leaves a gap.
            first = _unpack(batch[0].data) if batch else []
            if (not batch or batch[0].last - len(first) > after) and (moved := _from_block(self.owner, after)):
                batch, first = moved, _unpack(moved[0].data)
            for position, (after, data, is_note, pod) in enumerate(batch):
                raws = _unpack(data) if position else first
                yield after - len(raws) + 1, raws, pod, is_note
                if after >= until:
                    return
            if not batch:
                return
            count = min(_MOST_CHUNKS, 1 + len(batch) * _QUERY_BYTES // sum(len(each.data) for each in batch))


def _from_rows(owner: Log | PodLog, after: int, until: int, count: int) -> list[_Stored]:
    column = _numbered_by(owner)
    # The chunk that holds line `until` ends less than a whole chunk after it.
    chunks = owner.chunks.filter(**{f"{column}__range": (after + 1, until + CHUNK_LINES)}).order_by(column)
    rows = chunks.values_list(
        column, "data", "is_note", "pod_log__pod__group", "pod_log__pod__index", "pod_log__container"
    )
    return [_Stored(last, data, is_note, pod_label(*speaker)) for last, data, is_note, *speaker in rows[:count]]


def _from_block(owner: Log | PodLog, after: int) -> list[_Stored]:
    last_of = attrgetter(_numbered_by(owner))
    chunks = [each for each in blocks.holding(owner, after + 1) if last_of(each) > after]
    pod_logs = PodLog.objects.filter(pk__in={each.pod_log_id for each in chunks})
    speakers = pod_logs.values_list("pk", "pod__group", "pod__index", "container")
    labels = {key: pod_label(group, index, container) for key, group, index, container in speakers}
    return [_Stored(last_of(each), each.data, each.is_note, labels[each.pod_log_id]) for each in chunks]


def _numbered_by(owner: Log | PodLog) -> str:
    return "last_line" if isinstance(owner, Log) else "last_pod_line"


def open_view(attempt_id: int, pod_id: int | None = None, container: str = "") -> LogView:
    log = Log.objects.get(pk=attempt_id)
    owner = PodLog.objects.filter(pod=pod_id, container=container).first() if pod_id else log
    return LogView(owner, owner.line_count if owner else 0, log.is_complete or bool(owner and owner.is_complete))


def unfinished_lines(attempt_id: int, pod_id: int | None = None, container: str = "") -> list[UnfinishedLine]:
    logs = PodLog.objects.filter(log=attempt_id, **({"pod": pod_id, "container": container} if pod_id else {}))
    rows = logs.drawing().order_by("pk").values_list("cursor", "pod__group", "pod__index", "container")
    return [
        UnfinishedLine(time=cursor.stamp, pod=pod_label(group, index, name), text=text)
        for cursor, group, index, name in rows[:MOST_UNFINISHED]
        for text in cursor.drawings
    ][:MOST_UNFINISHED]


def last_lines(attempt_id: int, pod_id: int | None, count: int, container: str = "") -> list[tuple[str, str]]:
    """Of the job's own output, each with its time. Of a long line, only its start."""
    view = open_view(attempt_id, pod_id, container)
    lines = chain.from_iterable(view.pages(max(0, view.total - count), count))
    return [(line["time"], without_colour(line["text"][:LAST_LINE_WIDTH])) for line in lines if not line["is_note"]]


def saved_files(attempt_id: int) -> QuerySet[SavedFile]:
    """In the order that they came, which has each pod's errors first."""
    return SavedFile.objects.filter(pod__attempt=attempt_id).select_related("pod").order_by("pk")
