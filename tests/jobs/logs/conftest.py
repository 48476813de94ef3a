import pytest
from django.utils import timezone

from jobs.logs import store
from jobs.logs.parser import LogLine
from jobs.models import PodLog
from jobs.models.log import Cursor
from tests.helpers import submit


@pytest.fixture
def job(developer):
    return submit(developer, pods=2)


@pytest.fixture
def pod_log(job):
    """That of pod main-`index`, read afresh."""

    def pod_log(index):
        attempt, now = job.attempts.get(), timezone.now()
        pod, _ = attempt.pods.get_or_create(name=f"pod-{index}", group="main", index=index, defaults={"seen_at": now})
        return PodLog.objects.get_or_create(log_id=attempt.pk, pod=pod)[0]

    return pod_log


@pytest.fixture
def write(pod_log):
    """Stores lines as if pod main-`index` had printed them."""

    def write(index, texts):
        now = timezone.now().isoformat()
        store.append(pod_log(index), [LogLine(now, str(text)) for text in texts], Cursor())

    return write
