"""Moving the logs of ended attempts out of the database, a little at a time. The newest are first."""

import logging
import time
from collections.abc import Iterator

from jobs.lifecycle.error_isolation import isolated
from jobs.logs import blocks
from jobs.metrics.catching_up import catch_up
from jobs.models import Log, PodLog
from portal.core.files import storages

logger = logging.getLogger(__name__)

BATCH = 200
MOST_SECONDS = 5  # of one run; the next goes on


def move_due() -> None:
    if storages.current_place() == storages.Place.DATABASE:
        return
    deadline = time.monotonic() + MOST_SECONDS
    for log_id, job_id in _due():
        with isolated(job_id):
            try:
                _move(log_id, deadline)
            except storages.StoreError as error:
                logger.warning("Logs stay in the database for now. %s", error)
                return
        if time.monotonic() > deadline:
            return


def _due() -> Iterator[tuple[int, str]]:
    rest = due = blocks.unmoved().order_by("-pk").values_list("pk", "attempt__job", "line_count")
    while batch := list(rest[:BATCH]):
        empty = [log_id for log_id, _, line_count in batch if not line_count]
        Log.objects.filter(pk__in=empty, line_count=0).update(is_moved=True)
        yield from ((log_id, job_id) for log_id, job_id, line_count in batch if line_count)
        rest = due.filter(pk__lt=batch[-1][0])


def _move(log_id: int, deadline: float) -> None:
    """Its metrics are read first, so that no chart depends on the file store."""
    if catch_up(PodLog.objects.filter(log=log_id), MOST_SECONDS):
        for _ in blocks.move(log_id):
            if time.monotonic() > deadline:
                return
