"""Printing a job's log. Only the job's output goes to standard output; Jobdeck's words go to standard error."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from portal.cli.client import Client, CommandError, Unreachable

SILENCE_SECONDS = 30  # the portal speaks every five seconds
RECONNECT_SECONDS = 300


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(client: Client, job_id: str, attempt: int | None, pod: str | None, raw: bool) -> None:
    after, total = 0, None
    while total is None or after < total:
        page = client.get(f"jobs/{job_id}/log/", attempt=attempt, pod=pod, after=after, limit=10_000)
        attempt, total = page["attempt"], page["total"] if total is None else total
        _print(page["lines"], raw)
        after += len(page["lines"])


def follow(client: Client, job_id: str, attempt: int | None, pod: str | None, raw: bool) -> dict[str, Any]:
    """Print from `attempt` (or the latest) through every retry. Returns the job once it has ended."""
    job = client.get(f"jobs/{job_id}/")
    attempt = attempt or job["attempt_count"]
    client.get(f"jobs/{job_id}/log/", attempt=attempt, limit=1)  # a wrong attempt is an error here, not a reconnect
    last_reason = ""
    while True:
        for message in _messages(client, job_id, attempt):
            _print([line for line in message["lines"] if pod in (None, line["pod"])], raw)
            if message["state"] in ("queued", "starting") and message["reason"] != last_reason:
                say(last_reason := message["reason"])
        job = client.get(f"jobs/{job_id}/")
        if job["attempt_count"] == attempt:
            return dict(job)
        ended = job["attempts"][attempt - 1]
        how = "failed" if ended["outcome"] == "failed" else "ended"
        say(f"Attempt {attempt} {how}. {ended['cause']['message']} Trying again.")
        attempt += 1


def _messages(client: Client, job_id: str, attempt: int) -> Iterator[dict[str, Any]]:
    """The attempt's log messages to its end. After a lost connection it goes on from the last line it has."""
    from websockets.exceptions import WebSocketException  # slow to import, and only following needs it
    from websockets.sync.client import connect

    after, lost_at = 0, None
    while True:
        query = urlencode({"attempt": attempt, "after": after})
        url = f"ws{client.url.removeprefix('http')}/ws/jobs/{job_id}/log/?{query}"
        try:
            with connect(url, additional_headers=client.headers, max_size=None, close_timeout=1) as socket:
                while True:
                    message = json.loads(socket.recv(SILENCE_SECONDS))
                    after, lost_at = after + len(message["lines"]), None
                    yield message
                    if message["is_complete"] and not message["more"]:
                        return
        except (WebSocketException, OSError) as error:
            if lost_at is None:
                lost_at = time.monotonic()
                say("The connection was lost. Reconnecting…")
            if time.monotonic() - lost_at > RECONNECT_SECONDS:
                raise CommandError(f"Cannot follow the log at {client.url}: {error}") from None
            with contextlib.suppress(Unreachable):
                client.get(f"jobs/{job_id}/log/", limit=1)  # ends the command when access is gone
            time.sleep(1)


def _print(lines: list[dict[str, Any]], raw: bool) -> None:
    for line in lines:
        if line["is_note"]:
            sys.stdout.flush()
            say(f"[jobdeck, about {line['pod']}] {line['text']}")
        elif raw:
            print(line["text"])
        else:
            print(f"{datetime.fromisoformat(line['time']).astimezone():%H:%M:%S} [{line['pod']}] {line['text']}")
    sys.stdout.flush()
