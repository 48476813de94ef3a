import pytest

from jobs.backends.kubernetes.pod_status import STOP_DEADLINE, read_pod
from jobs.backends.kubernetes.watch import DELETED
from jobs.kinds.base import GONE
from jobs.kinds.objects import CONTAINER


@pytest.mark.parametrize(("finished", "reason"), [("00:00:09", "Error"), ("00:00:10", GONE), ("00:00:40", GONE)])
def test_a_deletion_is_blamed_only_for_a_failure_that_followed_it(finished, reason):
    """The deletion was asked for at 00:00:10. Kubernetes notes when its grace period ends."""
    metadata = {
        "name": "p",
        "labels": {},
        "deletionTimestamp": "2026-01-01T00:00:40Z",
        "deletionGracePeriodSeconds": 30,
    }
    ending = {"exitCode": 137, "reason": "Error", "finishedAt": f"2026-01-01T{finished}Z"}
    status = {"containerStatuses": [{"name": CONTAINER, "state": {"terminated": ending}}]}
    assert read_pod({"metadata": metadata, "spec": {}, "status": status}).reason == reason


@pytest.mark.parametrize(
    ("deadline", "is_deleted", "phase"),
    [(STOP_DEADLINE, False, "running"), (STOP_DEADLINE, True, "failed"), (None, False, "failed")],
)
def test_a_stopped_pod_has_not_ended_until_its_container_has(deadline, is_deleted, phase):
    running = {"name": CONTAINER, "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}
    status = {"phase": "Failed", "reason": "DeadlineExceeded", "containerStatuses": [running]}
    pod = {"metadata": {"name": "p", "labels": {}}, "spec": {"activeDeadlineSeconds": deadline}, "status": status}
    assert read_pod(pod | {DELETED: is_deleted}).phase == phase
