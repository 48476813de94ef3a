"""Summarising a year of claims against summarising its last tenth."""

import time
from collections.abc import Iterator

from django.db import connection

from benchmarks.portal import past
from benchmarks.portal.figures import ratio
from benchmarks.portal.rig import Rig
from quotas.accounting import summaries
from quotas.models import Summarised, Summary
from tests.helpers import job_file, wait_for

MANY, RUNS = 100_000, 3


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site:
        site.portal.submit(job_file())
        wait_for(lambda: site.count("jobs_attempt WHERE cleared_at IS NOT NULL"))
        site.kill("worker", "beat")
        ours, base = map(float, site.shell("from benchmarks.portal.summaries import time_both; time_both()").split())
    name = f"Summarising {MANY:,} claims of a year; {MANY // 10:,} of a tenth of it"
    yield ratio(name, ours, base, "s", most=12)


def time_both() -> None:
    """It runs with the measured portal's settings."""
    # The last 32 days also get hourly blocks. That costs the same for both, and would hide how the rest grows.
    summaries.SHORT_KEPT_HOURS = 0
    past.add_jobs(MANY)
    print(min(_seconds_to_summarise() for _ in range(RUNS)))
    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE quotas_charge, jobs_attempt CASCADE")
        cursor.execute("DELETE FROM quotas_claim WHERE id BETWEEN %s AND %s", [past.FIRST, past.FIRST + MANY * 9 // 10])
        cursor.execute("VACUUM FULL ANALYZE quotas_claim")
    print(min(_seconds_to_summarise() for _ in range(RUNS)))


def _seconds_to_summarise() -> float:
    for model in (Summarised, Summary):
        model.objects.all().delete()
    began = time.perf_counter()
    summaries.catch_up(most_seconds=3600)
    return time.perf_counter() - began
