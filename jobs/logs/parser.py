"""From the kubelet's timestamped bytes to clean lines, each exactly once, across any number of reconnects.

A stream can only be reopened at a whole second, and only the newest log file is served. So the reader reopens a
little early and looks for the last line it has: the anchor. Everything up to the anchor is a repeat. With no
anchor the log was rotated, and everything is new. Timestamps alone cannot tell, because they are not in order:
standard output and error, and the two sides of a rotation, are stamped concurrently. The exception is a stream with
lines that the reader knows, which has only ended early: its node died, or lost the end of the file.
"""

import re
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from jobdeck.text.colour import without_colour
from jobs.kinds import ray_launcher, relay, wrapper
from jobs.logs import ray_bars
from jobs.logs.skipped_files import SkipFinder
from jobs.models.log import Cursor
from jobs.secrets.masking import Masker
from portal.text.terminal import clean_line

MAX_LINE_BYTES = 2**20
CUT_MARK = b" [line cut at 1 MiB]"
GAP_NOTE = "The log was rotated before it could be read. Lines may be missing here."
LOST_START_NOTE = "The log was rotated before it could be read. Its first lines are missing here."
LATE_START_NOTE = "The log was first read a while after its start. If it had been rotated, lines are missing here."

_START, _END = wrapper.START.encode(), wrapper.END.encode()
_MORE, _FILE = relay.MORE.encode(), ray_launcher.FILE_MARK.encode()
_CURSOR_UP = "\x1b[A"  # after an inner bar of tqdm's, whose newline then only leads back down
_LONGEST_DRAWING = 4096
_PROMPT = timedelta(seconds=2)  # a first line this close to the container's start is the first that it printed
_BURST_BYTES = 2**14
_DISORDER = timedelta(seconds=1)  # how far out of order timestamps can be
_SECONDS_REPEATED = 3  # at most, by a stream that is reopened
_ROTATION_INTERVAL = timedelta(seconds=10)  # the kubelet rotates no more often
# The kubelet writes its own errors into the stream, without a timestamp. They are not the job's output.
_STAMPED = re.compile(rb"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(?:Z|[+-]\d\d:\d\d)) (.*)\n?", re.MULTILINE)

_Raw = tuple[bytes, bytes]  # timestamp, text


class LogLine(NamedTuple):
    time: str
    text: str
    is_note: bool = False
    is_drawing: bool = False  # it is no line of the log, since it was drawn over or its line has yet to end


class LogParser:
    def __init__(self, cursor: Cursor, masker: Masker | None = None) -> None:
        self.cursor, self.masker = cursor, masker
        self.is_drained = False  # the last stream gave all that its file had
        self._opened_at: datetime | None = None
        self._was_away = False  # for long enough that a whole file may have come and gone
        self._cut: _Raw | None = None  # the unfinished line at the end of a drained stream
        self._unfinished = b""
        self._held: list[_Raw] | None = None  # lines before the anchor, while it is being looked for
        self._ties_left = 0
        self._got_data = False
        self._sizes = Counter[bytes]()  # of the stream's text by second, where there is no wrapper
        self._skips = SkipFinder()

    def open(self, now: datetime) -> datetime | None:
        """Begin a stream. It should start at the returned time."""
        if self.cursor.stamp and self._opened_at:
            # The file we have was still the newest when it was opened, and when its last line was written.
            self._was_away |= now - max(self._opened_at, _moment(self.cursor.stamp)) >= _ROTATION_INTERVAL
        self._opened_at = now
        self._sizes.clear()
        self._skips = SkipFinder()
        self._unfinished, self._held, self._ties_left, self._got_data = b"", [], self.cursor.ties, False
        return _moment(self.cursor.stamp) - _DISORDER if self.cursor.stamp else None

    def feed(self, data: bytes, now: datetime | None = None) -> list[LogLine]:
        """`now` is given for a stream that follows the kubelet, since only that goes from file to file."""
        self._got_data |= bool(data)
        whole, _, unfinished = (self._unfinished + data).rpartition(b"\n")
        self._unfinished = _shortened(unfinished)
        raws = _STAMPED.findall(whole)
        for stamp, text in raws if self.cursor.ends_left is None else ():
            self._sizes[stamp[:19]] += len(text) + 1
        lines, start = list[LogLine](), 0
        for end in self._skips.positions([stamp for stamp, _ in raws], len(data), now) if now else ():
            lines += self._accept(raws[start:end])
            lines += [LogLine(raws[end][0].decode(), GAP_NOTE, is_note=True)] if self._held is None else []
            start = end
        return lines + self._accept(raws[start:])

    def may_be_cut(self, finished_at: datetime | None) -> bool:
        """After the last stream. Without a wrapper's marks, only a burst just before the exit tells of the risk."""
        if self.cursor.ends_left is not None or not self._sizes:
            return bool(self.cursor.ends_left)
        if not self.is_drained:
            return True
        end = finished_at or _moment(self.cursor.latest)
        since = f"{end - _PROMPT:%Y-%m-%dT%H:%M:%S}".encode()
        return sum(size for second, size in self._sizes.items() if second >= since) >= _BURST_BYTES

    def close(self, *, drained: bool, is_last: bool = False) -> list[LogLine]:
        """End a stream. After the last one, a line without its newline counts too."""
        if not drained:
            self.is_drained &= not self._got_data
            return []
        tail = _STAMPED.findall(self._unfinished)
        lines = self._accept(tail) if is_last else []
        before_anchor = [] if self._held is None else self._held + tail
        if has_ended_early := any(stamp.decode() in self.cursor.firsts for stamp, _ in before_anchor):
            self._held, tail = [], []
        if self._held:
            lines += self._begin_new_file()
        if tail and not is_last:
            stamp, text = tail[0]
            continues = self._cut is not None and self._cut[0] != stamp
            self._cut = (stamp, self._cut[1] + text) if self._cut and continues else (stamp, text)
        if is_last:
            lines += self.give_up()
        if self.cursor.ends_left is None:
            lines += self._note_on_start(None)
        self.is_drained = not has_ended_early
        return lines

    def give_up(self) -> list[LogLine]:
        """No more will come: what is left of an unfinished line."""
        cut, self._cut = self._cut, None
        lines = self._deliver([cut]) if cut else []
        if self.masker and self.cursor.held:
            rest = self.masker.mask_excerpt(self.masker.held_text(self.cursor.held))
            self.cursor = replace(self.cursor, held=None)
            lines += self._with_drawings([(self.cursor.stamp.encode(), rest)])
        lines, self.cursor = lines + unfinished_line(self.cursor), replace(self.cursor, unfinished="", ray_drawings={})
        return lines

    def _accept(self, raws: list[_Raw]) -> list[LogLine]:
        if self._held is None:
            return self._deliver(raws)
        anchor, latest = self.cursor.stamp.encode(), self.cursor.latest.encode()
        for position, raw in enumerate(raws):
            if raw[0] == anchor:
                self._ties_left -= 1
                if not self._ties_left:
                    self._held = self._cut = None  # the same file, so a cut line comes again
                    self._was_away = False
                    return self._deliver(raws[position + 1 :])
            self._held.append(raw)
            if raw[0] > latest and (len(self._held) == 1 or _moment(raw[0]) - _moment(latest) > _DISORDER):
                return self._begin_new_file() + self._deliver(raws[position + 1 :])
        return []

    def _begin_new_file(self) -> list[LogLine]:
        raws, cut, self._held, self._cut = self._held or [], self._cut, None, None
        stamp, text = raws[0]
        notes = [LogLine(stamp.decode(), GAP_NOTE, is_note=True)] if self._may_have_gap(stamp) else []
        self._was_away = False
        if cut and cut[0] != stamp:  # the rotation fell inside a line
            raws[0] = (stamp, cut[1] + text)
        return notes + self._deliver(raws)

    def _may_have_gap(self, first_stamp: bytes) -> bool:
        if not self.cursor.stamp:
            return False
        if not self.is_drained:
            return True
        return self._was_away and _moment(first_stamp) - _moment(self.cursor.stamp) >= _ROTATION_INTERVAL

    def _deliver(self, raws: list[_Raw]) -> list[LogLine]:
        if not raws:
            return []
        last = raws[-1][0]
        ties = next((count for count, raw in enumerate(reversed(raws)) if raw[0] != last), len(raws))
        if ties == len(raws) and last.decode() == self.cursor.stamp:
            ties += self.cursor.ties
        latest = max(self.cursor.latest, max(raws)[0].decode())
        notes = self._note_on_start(raws[0])
        firsts = _firsts_of_last_seconds(self.cursor.firsts, raws)
        self.cursor = replace(self.cursor, stamp=last.decode(), ties=ties, latest=latest, firsts=firsts)
        raws = raws if self.cursor.ends_left is None else self._without_marks(raws)
        raws = self._masked(raws, self.masker) if self.masker else raws
        whole = b"".join([text for _, text in raws])
        if self.cursor.unfinished or self.cursor.ray_drawings or b"\r" in whole or _MORE in whole:
            return notes + self._with_drawings(raws)
        return notes + [LogLine(at.decode(), clean_line(_capped(text).decode(errors="replace"))) for at, text in raws]

    def _masked(self, raws: list[_Raw], masker: Masker) -> list[_Raw]:
        """Before anything is drawn, cut or kept in the cursor. Resuming goes by timestamps, which stay as they are."""
        whole, held, masked = b"\n".join([text for _, text in raws]), self.cursor.held, list[_Raw]()
        if not (held or _MORE in whole or _FILE in whole or len(whole) > MAX_LINE_BYTES or masker.occurs_in(whole)):
            return raws
        for stamp, raw in raws:
            text, held = _capped((masker.held_text(held) if held else b"") + raw.removesuffix(_MORE)), None
            if text.endswith(CUT_MARK):
                text = masker.mask_excerpt(text.removesuffix(CUT_MARK))[: MAX_LINE_BYTES - len(CUT_MARK)] + CUT_MARK
            elif raw.endswith(_MORE):
                text, held = masker.hold_back(text)
            elif text.startswith(_FILE):  # of the end of a file, which begins anywhere
                name, _, line = text.removeprefix(_FILE).partition(b" ")
                text = _FILE + masker.mask(name) + b" " + masker.mask_excerpt(line)
            else:
                text = masker.mask(text)
            masked.append((stamp, text + _MORE * raw.endswith(_MORE)))
        self.cursor = replace(self.cursor, held=held)
        return masked

    def _with_drawings(self, raws: list[_Raw]) -> list[LogLine]:
        """It joins the parts of a line that the relay has broken."""
        lines, unfinished, of_ray = list[LogLine](), self.cursor.unfinished, dict(self.cursor.ray_drawings)
        for stamp, raw in raws:
            time, part = stamp.decode(), _capped(raw.removesuffix(_MORE)).decode(errors="replace")
            shown, is_inner = clean_line(unfinished + part), part.endswith(_CURSOR_UP)
            is_open = (raw.endswith(_MORE) or is_inner) and len(shown) <= _LONGEST_DRAWING
            if not (unfinished or raw.endswith(_MORE)) and len(shown) <= _LONGEST_DRAWING:
                last, is_rays = ray_bars.take_line(of_ray, part, shown)
                lines += [LogLine(time, each) for each in last]
                if is_rays:
                    lines += [
                        LogLine(time, text, is_drawing=True) for text in map(clean_line, part.split("\r")[1:]) if text
                    ]
                    continue
            # Unless the part goes on with it, what was unfinished has been given already.
            pieces = (unfinished + part).split("\r")[bool(unfinished and (part[:1] == "\r" or "\r" in unfinished)) :]
            drawings = [text for each in pieces if without_colour(text := clean_line(each[:_LONGEST_DRAWING])).strip()]
            is_last_kept = not is_open and drawings[-1:] == [shown[:_LONGEST_DRAWING]]
            lines += [LogLine(time, each, is_drawing=True) for each in drawings[: -1 if is_last_kept else None]]
            lines += [] if is_open else [LogLine(time, shown)]
            unfinished = shown + "\r" * (is_inner or part.endswith("\r")) if is_open else ""
        self.cursor = replace(self.cursor, unfinished=unfinished, ray_drawings=of_ray)
        return lines

    def _note_on_start(self, first: _Raw | None) -> list[LogLine]:
        """Of a log's first line, or of its having none. Only a wrapper's mark tells for sure that none is missing."""
        if not (self.cursor.unread_since and self._opened_at):
            return []
        started_at, self.cursor = _moment(self.cursor.unread_since), replace(self.cursor, unread_since="")
        time = first[0].decode() if first else self._opened_at.isoformat()
        if self.cursor.ends_left is not None:
            return [] if first and first[1] == _START else [LogLine(time, LOST_START_NOTE, is_note=True)]
        is_prompt = first is not None and _moment(first[0]) - started_at < _PROMPT
        is_late = self._opened_at - started_at >= _ROTATION_INTERVAL
        return [LogLine(time, LATE_START_NOTE, is_note=True)] if is_late and not is_prompt else []

    def _without_marks(self, raws: list[_Raw]) -> list[_Raw]:
        """An end mark shares the job's last line, if that had no newline."""
        if not (marked := [text for _, text in raws if text.endswith((_START, _END))]):
            return raws
        ends = sum(text.endswith(_END) for text in marked)
        self.cursor = replace(self.cursor, ends_left=max(0, (self.cursor.ends_left or 0) - ends))
        return [(stamp, text.removesuffix(_END)) for stamp, text in raws if text not in (_START, _END)]


def unfinished_line(cursor: Cursor) -> list[LogLine]:
    """For a log that ends in the middle of a bar."""
    drawings = [*cursor.ray_drawings.values(), cursor.unfinished.rstrip("\r")]
    return [LogLine(cursor.stamp, each) for each in drawings if each.strip()]


def _firsts_of_last_seconds(earlier: tuple[str, ...], raws: list[_Raw]) -> tuple[str, ...]:
    by_second = {stamp[:19]: stamp for stamp, _ in reversed(raws)} | {it[:19].encode(): it.encode() for it in earlier}
    return tuple(stamp.decode() for stamp in sorted(by_second.values())[-_SECONDS_REPEATED:])


def _shortened(unfinished: bytes) -> bytes:
    """Keeps a progress bar that never ends its line from filling the memory."""
    if len(unfinished) <= 2 * MAX_LINE_BYTES:
        return unfinished
    stamp, _, text = unfinished.partition(b" ")
    return stamp + b" " + _last_drawings(text)[: MAX_LINE_BYTES + 1]


def _capped(text: bytes) -> bytes:
    if len(text) > MAX_LINE_BYTES:
        text = _last_drawings(text)
    return text if len(text) <= MAX_LINE_BYTES else text[:MAX_LINE_BYTES] + CUT_MARK


def _last_drawings(text: bytes) -> bytes:
    return b"\r".join(text.rsplit(b"\r", 3)[-3:])


def _moment(stamp: str | bytes) -> datetime:
    return datetime.fromisoformat(stamp if isinstance(stamp, str) else stamp.decode())
