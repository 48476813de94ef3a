import pytest

from jobs import tasks
from jobs.models import Job
from jobs.ops import old_jobs, retention
from jobs.waste import itemising


@pytest.fixture
def keeps_jobs_100_days(settings, monkeypatch):
    settings.KEEP_JOBS_DAYS = 100
    monkeypatch.setattr(old_jobs, "BATCH", 2)
    monkeypatch.setattr(retention, "MOST_SECONDS", 600)


def age(clock, days=140):
    """The months are closed and their charges itemised, as beat would have done meanwhile."""
    clock.advance(days=days)
    tasks.bill()
    itemising.store_due(most_seconds=600)


def names_after_sweep():
    retention.sweep()
    return sorted(Job.objects.values_list("name", flat=True))
