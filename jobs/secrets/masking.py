"""Taking the values of secrets out of what pods say. It works on bytes, since a line can be cut inside a character."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from jobdeck.text.secret_rules import SHORTEST_MASKED
from jobs.kinds import ray_launcher, relay
from portal.text.terminal import clean_message

MASK = b"***"

_OWN_MARKS = f"{ray_launcher.FILE_MARK}{ray_launcher.KEPT_MARK}{relay.MORE}"  # a database may well be named jobdeck
# What a terminal does not show, as when a highlighter colours the digits of a value.
_INVISIBLE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32), 127])

HeldStart = tuple[int, int]  # which of a masker's texts, and how many of its first bytes


class Masker:
    def __init__(self, values: Iterable[str]) -> None:
        spellings = {each for value in values for each in _spellings(value)}
        kept = (each for each in spellings if len(each) >= SHORTEST_MASKED and each not in _OWN_MARKS)
        self._texts = sorted(each.encode() for each in kept)  # a `HeldStart` counts on this order

    def occurs_in(self, data: bytes) -> bool:
        views = {data, _visible(data)}
        return any(text in view for text in self._texts for view in views)

    def mask(self, line: bytes) -> bytes:
        """A line keeps its colours, unless they are inside a value."""
        line = _covered(line, self._spans(line))
        if (visible := _visible(line)) != line and (spans := self._spans(visible)):
            return _covered(visible, spans)
        return line

    def mask_excerpt(self, line: bytes) -> bytes:
        """Of a text that someone has cut, perhaps in the middle of a value."""
        line = self.mask(line)
        start = max((_overlap(text, line) for text in self._texts), default=0)
        end = max((_overlap(line, text) for text in self._texts), default=0)
        spans = [(0, start), (len(line) - end, len(line))]
        return _covered(line, [(begin, stop) for begin, stop in spans if stop - begin >= SHORTEST_MASKED])

    def mask_message(self, message: str) -> str:
        return self.mask_excerpt(message.encode(errors="replace")).decode(errors="replace")

    def hold_back(self, part: bytes) -> tuple[bytes, HeldStart | None]:
        """Of a line that will go on: the masked part, without an end that may turn out to begin a value."""
        part = self.mask(part)
        length, index = max(((_overlap(part, text), index) for index, text in enumerate(self._texts)), default=(0, 0))
        return (part[:-length], (index, length)) if length else (part, None)

    def held_text(self, held: HeldStart) -> bytes:
        index, length = held
        return self._texts[index][:length]

    def _spans(self, line: bytes) -> list[tuple[int, int]]:
        spans = []
        for text in self._texts:
            at = line.find(text)
            while at >= 0:
                spans.append((at, at + len(text)))
                at = line.find(text, at + len(text))
        return spans


def _spellings(value: str) -> Iterator[str]:
    """Each line by itself, since logs are lines: as it is, and as JSON, Python, an address and a message have it."""
    for line in map(str.strip, value.splitlines()):
        if len(line) >= SHORTEST_MASKED:
            yield from (line, json.dumps(line)[1:-1], repr(line)[1:-1], quote(line, safe=""))
            yield clean_message(line, len(line))


def _visible(data: bytes) -> bytes:
    has_controls = len(data.translate(None, _CONTROLS)) < len(data)  # far quicker than the pattern
    return _INVISIBLE.sub(b"", data) if has_controls else data


def _overlap(left: bytes, right: bytes) -> int:
    """The length of the longest end of `left` that `right` begins with."""
    at = left.find(right[:1], max(0, len(left) - len(right))) if right else -1
    while at >= 0 and not right.startswith(memoryview(left)[at:]):
        at = left.find(right[:1], at + 1)
    return len(left) - at if at >= 0 else 0


def _covered(line: bytes, spans: Sequence[tuple[int, int]]) -> bytes:
    """Values that overlap get one mask."""
    pieces, done = [], 0
    for begin, end in sorted(spans):
        if begin >= done:
            pieces += [line[done:begin], MASK]
        done = max(done, end)
    return b"".join([*pieces, line[done:]])
