from typing import Any

from django.db import models
from django.db.models import Q

from jobs.models.job import Job
from portal.core.db.fields import json_field
from portal.core.models import User


class RaySubmission(models.Model):
    """What Ray's own client said of a job that it submitted, and expects to hear again."""

    class Waiter(models.TextChoices):
        """Whether `ray job submit` waits for the job's end. See `jobs.ray_api.exit_status`."""

        UNKNOWN = "unknown"
        EXPECTED = "expected"
        TAILING = "tailing"
        NONE = "none"

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="ray_submission")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)  # the job's, for the constraint
    submission_id = models.CharField(max_length=200)
    metadata: dict[str, str] = json_field(default=dict)
    runtime_env: dict[str, Any] = json_field(default=dict)  # as it was sent
    is_deleted = models.BooleanField(default=False)  # only for Ray's client
    waiter = models.CharField(max_length=10, choices=Waiter, default=Waiter.UNKNOWN)
    tailed_until = models.DateTimeField(null=True)  # a lease, which the waiter's socket renews

    class Meta:
        indexes = [models.Index(fields=["owner", "waiter"], name="ray_submissions_by_waiter")]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "submission_id"], condition=Q(is_deleted=False), name="one_job_per_submission_id"
            )
        ]
