"""Python's tracebacks at the end of a log. One that was caught looks the same, so only what follows it tells."""

import re
from collections.abc import Sequence
from typing import NamedTuple

HEADER = "Traceback (most recent call last):"
MOST_MESSAGE_LINES = 15

_EXCEPTION = re.compile(r"[\w.]+(\(\w+\))?(:( .*)?)?")
_HARMLESS = ("Exception ignored", "Exception in thread", "future: <")  # none of these ends a process
# Nothing marks where a message ends. These are known to go on for some lines, and these to go on with mere advice.
_GOES_ON = re.compile(r"^[\w.]+:$|^yaml\.|ValidationError: \d+ validation")
_GIVES_ADVICE = re.compile(r"^ray\.exceptions\.OutOfMemoryError|: (CUDA|NCCL) error|: Weights only load failed")
_RANK = re.compile(r"\[rank(\d+)\]: ?")
_TORCHRUN_SPEAKS = re.compile(r"[WE]\d{4} \S+ \d+ \S*torch/distributed/|torch\.distributed\.elastic.{,60}(failed|Send)")
_ROOT_CAUSE = re.compile(r"^  rank +: (\d{1,9}) .*\n  exitcode +: (-?\d{1,3}) ", re.MULTILINE)


class Traceback(NamedTuple):
    start: int
    exception: int  # the place of the line that names it


def last(lines: Sequence[str]) -> Traceback | None:
    """Where Ray or a DataLoader quotes another process's traceback in its own, that is the inner one."""
    for place in reversed(range(1, len(lines))):
        start = place
        while start and lines[start - 1][0].isspace() and _EXCEPTION.fullmatch(lines[place]):
            start -= 1
        if any(line.startswith('  File "') for line in lines[start:place]):
            return Traceback(start - (start > 0 and lines[start - 1].endswith(HEADER)), place)
    return None


def message(lines: Sequence[str], traceback: Traceback) -> list[str]:
    """The exception's, if the log can be taken to end with it."""
    first, *rest = lines[traceback.exception :]
    if not rest or _GIVES_ADVICE.search(first):
        return [first]
    is_list = first.endswith(":") and all(line[0].isspace() for line in rest)
    raising = "".join(lines[traceback.start : traceback.exception]).rpartition('  File "')[2]
    is_one_message = is_list or _GOES_ON.search(first) or raising.count("\\n") >= len(rest)
    return [first, *rest] if is_one_message and len(rest) <= MOST_MESSAGE_LINES else []


def without_harmless(lines: Sequence[str]) -> Sequence[str]:
    while (found := last(lines)) and found.start and lines[found.start - 1].startswith(_HARMLESS):
        lines = [*lines[: found.start - 1], *lines[found.exception + 1 :]]
    return lines


def under_torchrun(exit_code: int, lines: Sequence[str]) -> tuple[int, list[str]]:
    """The exit code and the lines of the process that failed first, in place of torchrun's own."""
    _, has_report, report = "\n".join(lines).rpartition("Root Cause (first observed failure):")
    root = _ROOT_CAUSE.search(report) if has_report and report.endswith("====") else None
    spoken = [place for place, line in enumerate(lines) if _TORCHRUN_SPEAKS.search(line)]
    if root and spoken:
        exit_code, lines = int(root[2]), lines[: spoken[0]]
        lines = [line for line in lines if not (rank := _RANK.match(line)) or rank[1] == root[1]]
    unprefixed = (line[rank.end() :] if (rank := _RANK.match(line)) else line for line in lines)
    return exit_code if exit_code >= 0 else 128 - exit_code, [line for line in unprefixed if line]
