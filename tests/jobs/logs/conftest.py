import pytest
from django.utils import timezone

from jobs.logs import store
from jobs.logs.reader import Cursor, Line
from jobs.models import PodLog
from tests.helpers import submit


@pytest.fixture
def job(developer):
    return submit(developer, pods=2)


@pytest.fixture
def write(job):
    """Stores lines as if pod main-`index` had printed them."""

    def write(index, texts):
        attempt, now = job.attempts.get(), timezone.now()
        pod, _ = attempt.pods.get_or_create(name=f"pod-{index}", group="main", index=index, defaults={"seen_at": now})
        pod_log, _ = PodLog.objects.get_or_create(log_id=attempt.pk, pod=pod)
        store.append(pod_log, [Line(now.isoformat(), str(text)) for text in texts], Cursor())

    return write
