"""Printing a job's log. Only the job's output goes to standard output; Jobdeck's words go to standard error."""

import contextlib
import shutil
import sys
from datetime import datetime
from typing import Any

from portal.cli.client import Client, CommandError
from portal.cli.stream import messages, say
from portal.text.terminal import without_colour


def show(client: Client, job_id: str, attempt: int | None, pod: str | None, raw: bool, tail: int | None) -> None:
    after, total = 0, None
    while total is None or after < total:
        page = client.get(f"jobs/{job_id}/log/", attempt=attempt, pod=pod, after=after, limit=10_000, tail=tail)
        after, tail = max(0, page["total"] - tail) if tail else after, None
        attempt, total = page["attempt"], page["total"] if total is None else total
        print_lines(page["lines"], raw)
        after += len(page["lines"])


def follow(
    client: Client, job_id: str, attempt: int | None, pod: str | None, raw: bool, tail: int | None = None
) -> dict[str, Any]:
    """Print from `attempt` (or the latest) through every retry. Returns the job once it has ended."""
    job = client.get(f"jobs/{job_id}/")
    attempt = attempt or job["attempt_count"]
    # A wrong attempt is an error here, not a reconnect.
    total = client.get(f"jobs/{job_id}/log/", attempt=attempt, limit=1)["total"]
    after = max(0, total - tail) if tail else 0
    if job["build"] and not client.get(f"jobs/{job['build']}/")["ended_at"]:
        say("Building its image.")
        with contextlib.redirect_stdout(sys.stderr):  # that is not the job's output
            follow(client, job["build"], None, None, raw)
    last_reason, bars = "", _Bars(raw)
    while True:
        for message in messages(client, f"jobs/{job_id}/log/", "lines", after, attempt=attempt):
            bars.erase()
            if "trouble" in message:
                raise CommandError(message["trouble"])
            print_lines([line for line in message["lines"] if pod in (None, line["pod"])], raw)
            is_waiting = message["attempt_count"] == attempt and message["state"] in ("queued", "starting")
            if is_waiting and message["reason"] != last_reason:
                say(last_reason := message["reason"])
            bars.draw([line for line in message.get("unfinished", []) if pod in (None, line["pod"])])
            if message["is_complete"] and not message["more"]:
                break
        job = client.get(f"jobs/{job_id}/")
        if job["attempt_count"] == attempt:
            return dict(job)
        ended = job["attempts"][attempt - 1]
        how = "failed" if ended["outcome"] == "failed" else "ended"
        say(f"Attempt {attempt} {how}. {ended['cause']['message']} Trying again.")
        attempt, after = attempt + 1, 0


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
            print(f"{datetime.fromisoformat(line['time']).astimezone():%H:%M:%S} [{line['pod']}] {line['text']}{reset}")
    sys.stdout.flush()
