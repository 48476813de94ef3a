"""Printing a job's log. Only the job's output goes to standard output; Jobdeck's words go to standard error."""

import contextlib
import shutil
import sys
from typing import Any

from jobdeck import logs
from jobdeck.cli.common import say
from jobdeck.client import Client
from jobdeck.handles import JobHandle
from jobdeck.text.colour import without_colour
from jobdeck.text.times import parse_time


def show(client: Client, job_id: str, attempt: int | None, pod: str | None, raw: bool, tail: int | None) -> None:
    for page in logs.read(client, job_id, attempt, pod, tail):
        print_lines(page["lines"], raw)


def follow(
    client: Client, job_id: str, attempt: int | None, pod: str | None, raw: bool, tail: int | None = None
) -> JobHandle:
    """Print from `attempt` (or the latest) through every retry. Returns the job once it has ended."""
    job = client.job(job_id)
    if (build := job.data["build"]) and not client.job(build).has_ended:
        say("Building its image.")
        with contextlib.redirect_stdout(sys.stderr):  # that is not the job's output
            follow(client, build, None, None, raw)
    last_reason, bars = "", _Bars(raw)
    for page in logs.follow(client, job_id, attempt or job.data["attempt_count"], pod, tail):
        bars.erase()
        print_lines(page["lines"], raw)
        if page["waits_for"] not in ("", last_reason):
            say(last_reason := page["waits_for"])
        bars.draw(page["unfinished"])
    return job.refresh()


class _Bars:
    """The lines that are still being drawn. They go to standard error, so that the output is the log and no more."""

    def __init__(self, raw: bool) -> None:
        self._raw, self._shown = raw, list[str]()

    def erase(self) -> None:
        if sys.stderr.isatty():
            print("\x1b[A\x1b[2K" * len(self._shown), end="", file=sys.stderr, flush=True)
            self._shown = []

    def draw(self, lines: list[dict[str, Any]]) -> None:
        texts = [("" if self._raw else f"[{line['pod']}] ") + without_colour(line["text"]) for line in lines]
        width = shutil.get_terminal_size().columns - 1 if sys.stderr.isatty() else None  # so that none wraps
        for text in texts:
            if text not in self._shown:
                say(text[:width])
        self._shown = texts


def print_lines(lines: list[dict[str, Any]], raw: bool) -> None:
    for line in lines:
        if line["is_note"]:
            sys.stdout.flush()
            say(f"[jobdeck, about {line['pod']}] {line['text']}")
        elif raw:
            print(line["text"])
        else:
            reset = "\x1b[0m" * ("\x1b" in line["text"])  # so that no colour runs on into the next line's label
            print(f"{parse_time(line['time']).astimezone():%H:%M:%S} [{line['pod']}] {line['text']}{reset}")
    sys.stdout.flush()
