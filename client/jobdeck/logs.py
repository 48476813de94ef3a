"""Reading a job's log in pages, each of which has `lines` as the portal sends them."""

import logging
from collections.abc import Iterator
from typing import Any

from jobdeck.errors import JobdeckError
from jobdeck.rest import RestApi
from jobdeck.sockets import messages

logger = logging.getLogger(__name__)

PAGE_LINES = 10_000
Page = dict[str, Any]


def read(api: RestApi, job_id: str, attempt: int | None, pod: str | None, tail: int | None) -> Iterator[Page]:
    """What there is now."""
    after, total = 0, None
    while total is None or after < total:
        query = {"attempt": attempt, "pod": pod, "after": after, "limit": PAGE_LINES, "tail": tail}
        page = api.retrying(api.get, f"jobs/{job_id}/log/", **query)
        after, tail = max(0, page["total"] - tail) if tail else after, None
        attempt, total = page["attempt"], page["total"] if total is None else total
        after += len(page["lines"])
        yield page


def follow(api: RestApi, job_id: str, attempt: int | None, pod: str | None, tail: int | None) -> Iterator[Page]:
    """From `attempt` (or the latest) through every retry, until the job has ended.

    A page also has the lines that are still being drawn as `unfinished`, and why the job waits as `waits_for`.
    """
    # A wrong attempt is an error here, not a reconnect.
    first = api.retrying(api.get, f"jobs/{job_id}/log/", attempt=attempt, limit=1)
    number, after = first["attempt"], max(0, first["total"] - tail) if tail else 0
    while True:
        for message in messages(api, f"jobs/{job_id}/log/", "lines", after, attempt=number):
            if "trouble" in message:
                raise JobdeckError(message["trouble"])
            is_waiting = message["attempt_count"] == number and message["state"] in ("queued", "starting")
            yield {
                "lines": [line for line in message["lines"] if pod in (None, line["pod"])],
                "unfinished": [line for line in message.get("unfinished", []) if pod in (None, line["pod"])],
                "waits_for": message["reason"] if is_waiting else "",
            }
            if message["is_complete"] and not message["more"]:
                break
        job = api.retrying(api.get, f"jobs/{job_id}/")
        if job["attempt_count"] == number:
            return
        ended = job["attempts"][number - 1]
        how = "failed" if ended["outcome"] == "failed" else "ended"
        logger.info("Attempt %s %s. %s Trying again.", number, how, ended["cause"]["message"])
        number, after = number + 1, 0
