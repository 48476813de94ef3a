"""Each cluster gets only a few of a worker's threads, so that one which hangs leaves the rest to the others."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from django.db.models import QuerySet

from jobs.models import Attempt
from portal.core import log_context

logger = logging.getLogger(__name__)

THREADS_PER_CLUSTER, THREADS_PER_TRANSFER_KIND = 5, 3
_SLOW, LARGE_UPLOADS, OUTPUTS = 0, -1, -2  # in place of a cluster's id

Work = tuple[Callable[[Any], None], Hashable, str]  # with the id of its job
_lock = threading.Lock()
_busy = Counter[int | None]()
_backlogs: defaultdict[int | None, dict[Work, None]] = defaultdict(dict)  # in order, and each once


def run(attempt: QuerySet[Attempt], work: Callable[[Any], None], argument: Hashable) -> None:
    """Now or, if the attempt's cluster has all its threads, on the first of those to be free."""
    cluster_id, job_id = attempt.values_list("cluster", "job").first() or (None, "")
    _run(cluster_id, work, argument, job_id)


def run_slow(work: Callable[[str], None], job_id: str) -> None:
    """For work that takes seconds by its nature. It has threads of its own, so that it delays no launch."""
    _run(_SLOW, work, job_id, job_id)


def run_transfer(kind: int, attempt: QuerySet[Attempt], work: Callable[[int], None], key: int) -> None:
    """Transfers would hold all of their cluster's threads for minutes, so each kind has its own."""
    _run(kind, work, key, attempt.values_list("job", flat=True).first() or "")


def _run(cluster_id: int | None, work: Callable[[Any], None], argument: Hashable, job_id: str) -> None:
    with _lock:
        most = THREADS_PER_TRANSFER_KIND if cluster_id in (LARGE_UPLOADS, OUTPUTS) else THREADS_PER_CLUSTER
        if _busy[cluster_id] >= most:
            _backlogs[cluster_id][work, argument, job_id] = None
            return
        _busy[cluster_id] += 1
    try:
        with log_context.about(job=job_id):
            work(argument)
    finally:
        while queued := _next_or_leave(cluster_id):
            work, argument, job_id = queued
            with log_context.about(job=job_id):
                try:
                    work(argument)
                except Exception:
                    logger.exception("%s(%s) failed", work.__name__, argument)


def _next_or_leave(cluster_id: int | None) -> Work | None:
    with _lock:
        if queued := next(iter(_backlogs[cluster_id]), None):
            del _backlogs[cluster_id][queued]
        else:
            _busy[cluster_id] -= 1
        return queued
