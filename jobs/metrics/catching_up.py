"""Reading metrics out of stored logs. It follows behind the storing, and so never holds that up.

A worker does it every few seconds, and whoever asks for a job's metrics first reads what is left.
"""

import heapq
import logging
import math
import time
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from jobs.logs.store import LogView
from jobs.metrics import series
from jobs.metrics.reader import MetricReader
from jobs.models import MetricCursor, PodLog, Redraws

logger = logging.getLogger(__name__)

LINES_AT_ONCE, REDRAWS_AT_ONCE, LOGS_AT_ONCE = 20_000, 200, 200
WORTH_A_VISIT = 1000  # unread lines of a running pod that nobody looks at
WORKER_SECONDS = 5
WHILE_STORING_SECONDS = 0.5  # for logs that still grow, so that their storing keeps the CPU

_HAS_REDRAWS = Exists(Redraws.objects.filter(pod_log=OuterRef("pk")))


def catch_up(logs: QuerySet[PodLog], seconds: float = math.inf, least_lines: int = 1) -> bool:
    """Whether all was read in that time. The newest logs are first."""
    deadline = time.monotonic() + seconds
    has_news = Q(is_complete=True) | Q(line_count__gte=F("metrics_line") + least_lines) | _HAS_REDRAWS
    due = logs.filter(has_news, are_metrics_read=False).order_by("-pk").values_list("pk", flat=True)
    keys = list(due[:LOGS_AT_ONCE])
    while keys:
        for key in keys:
            try:
                while _read_some(key):
                    if time.monotonic() > deadline:
                        return False
            except Exception:
                logger.exception("The metrics of pod log %s could not be read.", key)
            if time.monotonic() > deadline:
                return False
        keys = list(due.filter(pk__lt=keys[-1])[:LOGS_AT_ONCE]) if len(keys) == LOGS_AT_ONCE else []
    return True


def catch_up_all() -> None:
    catch_up(PodLog.objects.filter(is_complete=False), WHILE_STORING_SECONDS, WORTH_A_VISIT)
    catch_up(PodLog.objects.filter(is_complete=True), WORKER_SECONDS)


def _read_some(pod_log_id: int) -> bool:
    """Whether there is more."""
    logs = PodLog.objects.select_related("pod__attempt__job").defer("held", "pod__attempt__manifests")
    pod_log = logs.get(pk=pod_log_id)
    job, after = pod_log.pod.attempt.job, pod_log.metrics_line
    until = min(pod_log.line_count, after + LINES_AT_ONCE)
    redraws = list(pod_log.redraws.filter(last_line__lte=until).order_by("pk")[:REDRAWS_AT_ONCE])
    has_more = until < pod_log.line_count or len(redraws) == REDRAWS_AT_ONCE
    until = max(after, redraws[-1].last_line) if len(redraws) == REDRAWS_AT_ONCE else until
    is_done = pod_log.is_complete and not has_more

    cursor = MetricCursor.objects.filter(pod_log=pod_log).first() or MetricCursor(pod_log=pod_log)
    reader = MetricReader(cursor.state, job.spec.metrics)
    if job.spec.reads_metrics and not (job.is_build or job.spec.home):
        for _, printed_at, text, is_drawing in _output(pod_log, after, until, redraws):
            reader.read(printed_at, text, is_drawing)
    if is_done:
        reader.close()

    with transaction.atomic():
        unmoved = PodLog.objects.filter(pk=pod_log.pk, metrics_line=after, are_metrics_read=False)
        is_ours = unmoved.update(metrics_line=until, are_metrics_read=is_done)
        if not is_ours or Redraws.objects.filter(pk__in=[each.pk for each in redraws]).delete()[0] < len(redraws):
            transaction.set_rollback(True)  # another reader was quicker, and may have read less
            return not pod_log.are_metrics_read
        if reader.points:
            series.append(job.pk, pod_log.pk, reader.points)
        if is_done:
            MetricCursor.objects.filter(pod_log=pod_log).delete()
        else:
            cursor.save()
    return has_more


def _output(pod_log: PodLog, after: int, until: int, redraws: list[Redraws]) -> Iterator[tuple[int, str, str, bool]]:
    """In the order that it was printed. Each has the number of lines before it, and whether it was drawn over."""
    drawings = ((before, time, text, True) for each in redraws for before, time, text in each.drawings)
    stored = chain.from_iterable(LogView(pod_log, until, False).pages(after, until - after))
    lines = ((line["number"] - 1, line["time"], line["text"], False) for line in stored if not line["is_note"])
    return heapq.merge(drawings, lines, key=itemgetter(0))
