"""From one container's output to points. It decides which numbers are metrics, and which step each belongs to."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from jobdeck.text.colour import without_colour
from jobs.metrics import bars, formats
from jobs.metrics.bars import Bar
from jobs.metrics.formats import EPOCH, METRIC, OTHER, STEP, Pair
from jobs.models.metrics import ReaderState, Track

MOST_NAMES = 100
MOST_PAIRS = 60  # a line with more is a dump of settings

_RAY_PREFIX = re.compile(r"\([^()]{,200}pid=\d+[^()]{,100}\) ")
_EPOCH_HEADING = re.compile(r"Epoch (\d{1,9})/\d+")  # Keras prints it above each bar
_SETTINGS = re.compile(r"Namespace\(|Arguments\(|Config\(")


class MetricReader:
    def __init__(self, state: ReaderState, names: Collection[str] = ()) -> None:
        """With `names`, it reads those and no others."""
        self.state = state
        self.points = defaultdict[str, list[float]](list)  # by name: the step, time and value of each
        self._names = {name.lower() for name in names}
        self._has_hint = re.compile("|".join([formats.HINT, *map(re.escape, self._names)])).search

    def read(self, time: str, text: str, is_drawing: bool = False) -> None:
        """`is_drawing` is for one that was drawn over later."""
        state = self.state
        text = without_colour(text) if "\x1b" in text else text
        is_repeat, state.drawing = text == state.drawing, text if is_drawing else ""
        if is_repeat or not (self._has_hint(text.lower()) or state.is_in_rich_bar):
            return
        if prefix := _RAY_PREFIX.match(text):
            text = text[prefix.end() :]
        moment = datetime.fromisoformat(time).timestamp()
        is_wrapped, state.is_in_rich_bar = state.is_in_rich_bar and text.startswith(" " * 20), False
        if bar := bars.read(text):
            self._read_bar(bar, moment)
        elif is_wrapped:
            self._read_wrapped(text, moment)
        elif heading := _EPOCH_HEADING.fullmatch(text):
            state.epoch = int(heading[1])
        elif not _SETTINGS.search(text):
            self._read_line(text, moment)

    def close(self) -> None:
        self._release(None)

    def _read_bar(self, bar: Bar, moment: float) -> None:
        state = self.state
        self._release(bar.done)
        state.has_bar = True
        if bar.library == "rich":
            state.is_in_rich_bar, state.wrapped_name = True, ""
        in_label = formats.pairs(bar.label)
        found = [*in_label, *formats.pairs(bar.rest)]
        epoch = state.epoch if bar.library == "keras" else _first(in_label, EPOCH)
        if epoch is not None and state.first_epoch is None:
            is_from_zero = epoch == 0 or bar.library == "rich" or "v_num=" in bar.rest  # Lightning may have resumed
            state.first_epoch = 0 if is_from_zero else 1
        before = max(0, epoch - (state.first_epoch or 0)) * bar.total if epoch is not None and bar.total else None
        state.bar_step = (before or 0) + (bar.done or 0)
        for pair in self._wanted(found, has_position=True):
            track = state.tracks.get(pair.name)
            # tqdm goes on showing a value until there is a new one.
            if track and bar.library == "tqdm" and track.value == repr(pair.value):
                continue
            if before is None:
                self._add_counted(pair, moment, bar.done, bar.total or 0)
            else:
                self._add(pair, moment, state.bar_step)
        if bar.library == "rich":
            self._note_wrapped_name(bar.rest)

    def _read_wrapped(self, text: str, moment: float) -> None:
        """Rich wraps a bar's values into a narrow column, also between a name and its number."""
        text = f"{self.state.wrapped_name} {text.strip()}"
        for pair in self._wanted(formats.pairs(text), has_position=True):
            self._add(pair, moment, self.state.bar_step)
        self.state.is_in_rich_bar = True
        self._note_wrapped_name(text)

    def _note_wrapped_name(self, text: str) -> None:
        self.state.wrapped_name = text.split()[-1] if text.rstrip().endswith(":") else ""

    def _read_line(self, text: str, moment: float) -> None:
        found, state = formats.pairs(text), self.state
        step = next((pair for pair in found if formats.role_of(pair.name) == STEP and pair.is_whole), None)
        epoch = _first(found, EPOCH)
        wanted = self._wanted(found, has_position=step is not None or epoch is not None)
        if not wanted:
            return
        self._release(None)
        if step is None and epoch is not None and state.has_bar and text.startswith("{'"):
            # Hugging Face prints no step. The bar before may be out of date, but it draws that again at once.
            state.held, state.held_at = {pair.name: repr(pair.value) for pair in wanted}, moment
            return
        for pair in wanted:
            if step is None:
                self._add_counted(pair, moment, None, least=epoch)
            elif epoch is None:
                self._add(pair, moment, step.value)
            else:
                self._add_counted(pair, moment, step.value, step.of)

    def _wanted(self, found: Sequence[Pair], *, has_position: bool) -> list[Pair]:
        if self._names:
            return [pair for pair in found if pair.name.lower() in self._names]
        known = self.state.tracks

        def is_metric(pair: Pair) -> bool:
            is_likely = has_position or not pair.is_whole or pair.of or pair.name in known
            return formats.role_of(pair.name) == METRIC and bool(is_likely)

        if len(found) > MOST_PAIRS or not (has_position or any(map(is_metric, found))):
            return []
        return [
            pair
            for pair in found
            if is_metric(pair) or (formats.role_of(pair.name) == OTHER and (not pair.is_whole or pair.name in known))
        ]

    def _release(self, step: int | None) -> None:
        held, self.state.held = self.state.held, {}
        for name, value in held.items():
            pair = Pair(name, float(value), False)
            if step is None:
                self._add_counted(pair, self.state.held_at, None)
            else:
                self._add(pair, self.state.held_at, step)

    def _add_counted(
        self, pair: Pair, moment: float, count: float | None, of: int = 0, least: float | None = None
    ) -> None:
        """For a count that may begin again with each epoch. Without any, the points themselves are counted."""
        track = self.state.tracks.get(pair.name)
        if count is None:
            step = max(math.floor(least or 0), track.step + 1) if track else 1 if least is None else math.floor(least)
            self._add(pair, moment, step)
            return
        before = track.before + (track.of or track.count) * (count < track.count) if track else 0
        if track := self._add(pair, moment, before + count):
            track.before, track.count, track.of = before, count, of

    def _add(self, pair: Pair, moment: float, step: float) -> Track | None:
        tracks = self.state.tracks
        if pair.name not in tracks and len(tracks) >= MOST_NAMES:
            return None
        value = pair.value / pair.of if pair.of else pair.value
        track = tracks.setdefault(pair.name, Track())
        track.step, track.value = step, repr(value)
        self.points[pair.name] += step, moment, value
        return track


def _first(found: Sequence[Pair], role: str) -> float | None:
    return next((pair.value for pair in found if formats.role_of(pair.name) == role and abs(pair.value) < 1e15), None)
