"""A job in the words of Ray's `JobDetails`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import F

from jobs.models import Job, Pod
from jobs.ray_api.actions import own_submission
from portal.core.models import User

# A job that is stopping may yet be queued again, and Ray's client takes any of the last three for its end.
STATUSES: dict[str, str] = {
    Job.State.QUEUED: "PENDING",
    Job.State.STARTING: "PENDING",
    Job.State.RUNNING: "RUNNING",
    Job.State.STOPPING: "RUNNING",
    Job.State.SUCCEEDED: "SUCCEEDED",
    Job.State.FAILED: "FAILED",
    Job.State.CANCELLED: "STOPPED",
}


def describe(jobs: Sequence[Job], user: User, portal_url: str) -> list[dict[str, Any]]:
    failed = [job.pk for job in jobs if job.state == Job.State.FAILED]
    heads = Pod.objects.filter(attempt__job__in=failed, attempt__number=F("attempt__job__attempt_count"), group="head")
    exit_codes = dict(heads.exclude(exit_code=0).values_list("attempt__job", "exit_code"))
    return [_describe(job, user, portal_url, exit_codes.get(job.pk)) for job in jobs]


def _describe(job: Job, user: User, portal_url: str, exit_code: int | None) -> dict[str, Any]:
    sent, own = getattr(job, "ray_submission", None), own_submission(job, user)
    fixes = [each["fix"] for each in job.findings]
    return {
        "type": "SUBMISSION",
        "job_id": job.pk,
        "submission_id": own.submission_id if own else job.pk,  # someone else's would not find the job
        "status": STATUSES[job.state],
        "entrypoint": job.spec.entrypoint,
        "message": " ".join(filter(None, [job.reason, *fixes, say_page(job, portal_url)])),
        "start_time": _milliseconds(job.created_at),  # Ray's too is when the job was submitted
        "end_time": _milliseconds(job.ended_at) if job.ended_at else None,
        "metadata": sent.metadata if sent else {},
        "runtime_env": sent.runtime_env if sent else job.spec.runtime_env,
        "driver_exit_code": 0 if job.state == Job.State.SUCCEEDED else exit_code,
    }


def say_page(job: Job, portal_url: str) -> str:
    return f"The job's page is {portal_url}{job.get_absolute_url()}"


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
