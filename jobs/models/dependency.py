"""Jobs that wait for jobs. A dependency stands between the two, so a sweep after a sweep needs no row for each pair."""

from django.db import models
from django.db.models import Q

from jobs.models.job import Job
from jobs.models.job_set import JobSet
from jobs.spec.model import Condition
from portal.core.db.fields import json_field


class Step(models.Model):
    """One document of a pipeline, for its graph. Its jobs have its name. It is stored after those that it waits for."""

    job_set = models.ForeignKey(JobSet, models.CASCADE, related_name="steps")
    name = models.CharField(max_length=200)
    after: dict[str, Condition] = json_field(default=dict)  # by the other step's name


class Dependency(models.Model):
    """A condition on how some jobs end."""

    class State(models.TextChoices):
        OPEN = "open"
        MET = "met"
        IMPOSSIBLE = "impossible"

    name = models.CharField(max_length=200)  # of the step, the job or the set
    condition: "models.CharField[Condition, Condition]" = models.CharField(max_length=12)
    job_set = models.ForeignKey(JobSet, models.PROTECT, null=True, related_name="+", db_index=False)  # if it named one
    state = models.CharField(max_length=12, choices=State, default=State.OPEN)
    output_size = models.BigIntegerField(null=True)  # of its jobs together, once it is met; none if they left nothing

    class Meta:
        indexes = [models.Index(fields=["job_set"], condition=Q(job_set__isnull=False), name="dependencies_by_set")]


class Prerequisite(models.Model):
    """A job that a dependency is about."""

    dependency = models.ForeignKey(Dependency, models.CASCADE, related_name="prerequisites", db_index=False)
    job = models.ForeignKey(Job, models.PROTECT, related_name="prerequisite_of")
    folder = models.TextField(blank=True)  # of its outputs, within that of the dependency
    outcome = models.CharField(max_length=12, choices=Job.Outcome, blank=True)  # blank until it has ended
    is_unread = models.BooleanField(default=False)  # no admission pass has seen that outcome yet

    class Meta:
        indexes = [
            models.Index(fields=["dependency", "outcome"], name="prerequisites_by_outcome"),
            models.Index(fields=["dependency"], condition=Q(is_unread=True), name="unread_prerequisites"),
        ]


class Dependent(models.Model):
    """A job that waits for a dependency."""

    dependency = models.ForeignKey(Dependency, models.CASCADE, related_name="dependents")
    job = models.ForeignKey(Job, models.PROTECT, related_name="waits")
    gives_inputs = models.BooleanField()
    # It no longer holds the job back. So a job with thousands need not read them all whenever one is met.
    is_met = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["job"], condition=Q(is_met=False), name="unmet_dependents")]
