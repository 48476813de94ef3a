import pytest
from django.utils import timezone

from jobs.logs import store
from jobs.logs.parser import LogParser
from jobs.models import PodLog


def stamped(output, first=0):
    """As the kubelet serves it, with each line a microsecond after the last."""
    lines = output.removesuffix(b"\n").split(b"\n")
    return b"".join(b"2031-01-30T12:00:00.%06d000Z %s\n" % pair for pair in enumerate(lines, first))


@pytest.fixture
def prints(db):
    """Stores output as if a pod of the job's latest attempt had printed it."""

    def prints(job, output, index=0, is_complete=False):
        attempt, now = job.attempts.last(), timezone.now()
        pod, _ = attempt.pods.get_or_create(name=f"pod-{index}", group="main", index=index, defaults={"seen_at": now})
        pod_log = PodLog.objects.get_or_create(log_id=attempt.pk, pod=pod)[0]
        parser = LogParser(pod_log.cursor)
        lines = parser.feed(stamped(output if isinstance(output, bytes) else output.encode()))
        store.append(pod_log, lines + (parser.give_up() if is_complete else []), parser.cursor, is_complete=is_complete)

    return prints
