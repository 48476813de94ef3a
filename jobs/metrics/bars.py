"""One drawing of a progress bar: tqdm's, Keras's, or Rich's under Lightning."""

import re
from typing import NamedTuple

_TQDM = re.compile(
    r"(?P<label>.*?):? *(?P<percent>\d{1,3})%\|[^|]*\| *(?P<done>\S+)/(?P<total>\S+) "
    r"\[[\d:]+<(?P<left>[\d:?]+)(?P<rest>.*)"
)
_KERAS = re.compile(r" *(?P<done>\d{1,15})/(?P<total>\d{1,15}) (?:━+ |\[[=>.]+\] - |- )(?P<rest>(?:ETA: )?\d.*)")
_KERAS_LEFT = re.compile(r"(?:ETA: )?(\d[\d:]*)s? ")
_RICH = re.compile(
    r"(?P<label>Epoch \d+)/\d+ +[━╸╺]+ +(?P<done>\d{1,15})/(?P<total>\d{1,15}) +[\d:]+ • (?P<left>[-\d:]+)(?P<rest>.*)"
)
_LONGEST = 2000


class Bar(NamedTuple):
    label: str
    percent: int
    done: int | None  # None where it is rounded, as in 1.20G
    total: int | None
    seconds_left: int | None
    rest: str  # where its values are
    library: str


def read(text: str) -> Bar | None:
    """`text` has no colours."""
    if "/" not in text or len(text) > _LONGEST:
        return None
    if "%|" in text and (found := _TQDM.match(text)):
        done, total = _count(found["done"]), _count(found["total"])
        label, left = found["label"].strip(), _seconds(found["left"])
        return Bar(label, min(100, int(found["percent"])), done, total, left, found["rest"], "tqdm")
    if (found := _KERAS.match(text)) and ("/step" in text or "ETA: " in text):
        left_text = _KERAS_LEFT.match(found["rest"])
        return _counted("", found, left_text[1] if left_text else "", "keras")
    if found := _RICH.match(text):
        return _counted(found["label"], found, found["left"], "rich")
    return None


def _counted(label: str, found: re.Match[str], left: str, library: str) -> Bar:
    done, total = int(found["done"]), int(found["total"])
    return Bar(label, min(100, 100 * done // max(1, total)), done, total, _seconds(left), found["rest"], library)


def _count(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 15 else None


def _seconds(clock: str) -> int | None:
    if not re.fullmatch(r"\d{1,9}(:\d\d){0,2}", clock):
        return None
    return sum(int(part) * unit for part, unit in zip(reversed(clock.split(":")), (1, 60, 3600), strict=False))
