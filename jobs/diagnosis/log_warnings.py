"""Trouble that a job survives, and that therefore only its log shows. Each kind is kept as one event of the attempt."""

import re
from collections.abc import Sequence

from jobdeck.text.colour import without_colour
from jobs.diagnosis import log_tail
from jobs.diagnosis.finding import Finding

NOT_FOUND, TASK_KILLED = "CommandNotFound", "TaskOutOfMemory"
REASONS = (NOT_FOUND, TASK_KILLED)

_CLUES = ("not found", "No such file", "failed due to oom", "memory pressure (OOM)")
# Ray tells of each task that it retries. Older versions only give a sum each minute.
_KILLED = re.compile(r"\(raylet\b.*(Task \S+ failed due to oom|killed due to memory pressure \(OOM\))")


def find(lines: Sequence[str]) -> dict[str, list[str]]:
    """By reason. Every line of every log comes through here, so most are passed over in one go."""
    found: dict[str, list[str]] = {}
    whole = "\n".join(lines)
    for clue in (each for each in _CLUES if each in whole):
        for line in (without_colour(log_tail.shortened(each)) for each in lines if clue in each):
            if reason := TASK_KILLED if _KILLED.match(line) else NOT_FOUND if log_tail.missing_command(line) else "":
                found.setdefault(reason, []).append(line)
    return found


def finding(reason: str, line: str, count: int) -> Finding:
    if reason == NOT_FOUND:
        message = f"But {log_tail.missing_command(line)} was not found, and the job went on without it."
        fix = "To make that a failure, begin the entrypoint with set -e."
        return Finding("command-not-found", message, fix, evidence=line)
    message = f"Ray has killed its tasks for lack of memory{' again and again' * (count > 1)}."
    fix = "Give the pods more memory, or run fewer tasks at once by asking for more CPUs or memory for each."
    return Finding("task-out-of-memory", message, fix, evidence=line)
