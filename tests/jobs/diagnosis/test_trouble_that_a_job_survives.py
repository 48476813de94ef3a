import pytest
from django.utils import timezone

from jobs.backends.base import Observation
from jobs.diagnosis import failure_causes, log_warnings
from jobs.kinds.base import PodStatus
from jobs.lifecycle.pod_sync import record_changes
from jobs.logs import store
from jobs.logs.parser import LogLine
from jobs.models import Attempt, PodLog
from jobs.models.attempt import RayObservation
from jobs.models.log import Cursor
from tests.helpers import admit, browser_of, finish, poll_until, submit

# As Ray 2.61 printed it in a pod.
KILLED = (
    "\x1b[33m(raylet)\x1b[0m Task f failed due to oom. There are infinite oom retries remaining, so the task will be "
    "retried. Error: 1 worker(s) were killed due to the node running low on memory."
)


def test_a_job_that_succeeds_after_a_missing_command_says_so(local_cluster, developer):
    job = submit(developer, "prepair --all\necho trained")
    poll_until(job, "succeeded")
    assert job.reason.endswith(". But prepair was not found, and the job went on without it.")
    assert [each["code"] for each in job.findings] == ["command-not-found"]
    assert "prepair: command not found" in browser_of(developer).get(job.get_absolute_url()).text


@pytest.mark.parametrize(
    "line",
    ["config.json: not found", "cat: notes.txt: No such file or directory", "WARNING: key: not found", "404 not found"],
)
def test_other_things_that_are_not_found_are_no_warning(line):
    assert log_warnings.find([line]) == {}


def test_a_task_that_ray_kills_again_and_again(cluster, developer, clock):
    head = {"required_resources": {"CPU": 1, "memory": "3Gi"}}
    job = admit(submit(developer, kind="ray", compute_config={"head_node": head}))
    attempt = job.attempts.get()
    status = {"job_state": "RUNNING", "workers": 0, "cpu": None, "gpu": None, "pending": []}
    job.attempts.update(ray=RayObservation(status=status, seen_at=timezone.now(), symptom="", symptom_since=None))
    pod = PodStatus("head", attempt.name, "head", 0, "running", ready=True, started_at=clock.now)

    def codes_after(*lines):
        for line in lines:
            store.append(PodLog.objects.get(), [LogLine(clock.now.isoformat(), line)], Cursor())
        record_changes(attempt.pk, Observation([pod], clock.now))
        job.refresh_from_db()
        return [each["code"] for each in job.findings]

    assert codes_after() == codes_after(KILLED) == []
    assert codes_after(KILLED) == ["task-out-of-memory"]
    assert job.reason == "Ray has killed its tasks for lack of memory again and again."
    clock.advance(minutes=11)
    assert codes_after() == []
    finish(job, Attempt.Outcome.FAILED, failure_causes.timed_out(60))
    assert [each["code"] for each in job.findings] == ["timeout", "task-out-of-memory"]
