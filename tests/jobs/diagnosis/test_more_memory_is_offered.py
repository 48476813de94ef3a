from django.utils import timezone

from jobs.diagnosis import failure_causes
from jobs.models import Attempt, Job
from tests.helpers import admit, browser_of, finish, submit


def killed_for_memory(job):
    attempt = admit(job).attempts.get()
    ending = {"phase": "failed", "reason": "OOMKilled", "exit_code": 137, "seen_at": timezone.now()}
    pod = attempt.pods.create(name="pod", group="main", index=0, **ending)
    finish(job, Attempt.Outcome.FAILED, failure_causes.failure(attempt.spec, pod.status(attempt.name), local=False))
    return job


def test_a_job_that_is_killed_at_its_limit_is_offered_more_in_place_of_a_retry(cluster, developer):
    job, browser = killed_for_memory(submit(developer, max_retries=3)), browser_of(developer)
    assert (job.state, job.attempt_count) == ("failed", 1)
    assert "Run again with 128 MiB" in browser.get(job.get_absolute_url()).text
    for _ in range(2):
        browser.post(f"{job.get_absolute_url()}run-again/", {"larger": "main", "form_key": "a"})
    larger = Job.objects.exclude(pk=job.pk).get()
    assert (larger.demand["memory"], larger.demand["cpu"]) == (128 * 2**20, job.demand["cpu"])
    assert "Run again with 256 MiB" in browser.get(killed_for_memory(larger).get_absolute_url()).text


def test_a_named_instance_type_is_not_made_larger(cluster, developer):
    config = {"worker_nodes": [{"name": "main", "instance_type": "m5.large", "max_nodes": 1}]}
    job = killed_for_memory(submit(developer, compute_config=config))
    page = browser_of(developer).get(job.get_absolute_url()).text
    assert "Name an instance type with more memory." in page and "Run again with" not in page
