"""`jobdeck logs` for a whole set. It asks for each job's new lines in turn, so a thousand jobs need no sockets."""

import contextlib
import time
from dataclasses import dataclass
from typing import Any

from jobdeck.cli.logs import print_lines
from jobdeck.client import Client
from jobdeck.errors import NotFound
from jobdeck.handles import listed_jobs
from jobdeck.logs import PAGE_LINES

PAUSE_SECONDS = 2


@dataclass
class _Place:
    attempt: int
    tail: int | None
    after: int = 0
    is_over: bool = False


def set_named(client: Client, name: str, queue: str | None) -> str:
    """Its id. Blank where that is a job's."""
    if name.isascii() and name.isalnum():
        with contextlib.suppress(NotFound):
            client.get(f"jobs/{name.lower()}/log/", limit=1)
            return ""
    try:
        return client.job_set_id(name, queue)
    except NotFound:
        raise NotFound(f"There is no job {name} in your queues, and no job set of that name.") from None


def show(
    client: Client, set_id: str, attempt: int | None, pod: str | None, raw: bool, tail: int | None, *, follow: bool
) -> None:
    places: dict[str, _Place] = {}
    while True:
        for job in jobs_of(client, set_id):
            place = places.setdefault(job["id"], _Place(attempt or job["attempt_count"], tail))
            has_news = job["started_at"] and place.attempt <= job["attempt_count"]
            while has_news and not place.is_over and _print_new(client, job, place, pod, raw):
                if not follow or place.attempt == job["attempt_count"]:
                    break
                place.attempt, place.after = place.attempt + 1, 0
            place.is_over = bool(job["ended_at"])
        if not follow or all(place.is_over for place in places.values()):
            return
        time.sleep(PAUSE_SECONDS)


def jobs_of(client: Client, set_id: str) -> list[dict[str, Any]]:
    """The oldest is first."""
    return list(listed_jobs(client, job_set=set_id))[::-1]


def _print_new(client: Client, job: dict[str, Any], place: _Place, pod: str | None, raw: bool) -> bool:
    """Whether that attempt's log has ended."""
    while True:
        query = {"attempt": place.attempt, "after": place.after, "tail": place.tail, "limit": PAGE_LINES}
        page = client.retrying(client.get, f"jobs/{job['id']}/log/", **query)
        wanted = (line for line in page["lines"] if pod in (None, line["pod"]))
        print_lines([line | {"pod": f"{job['id']} {line['pod']}"} for line in wanted], raw)
        place.after, place.tail = page["lines"][-1]["number"] if page["lines"] else place.after, None
        if not page["lines"] or place.after >= page["total"]:
            return bool(page["is_complete"])
