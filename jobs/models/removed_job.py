from collections.abc import Collection

from django.db import models
from django.urls import reverse

from jobs.models.job import Job, JobQuerySet
from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.engine.resources import Resources
from quotas.models import Department


class RemovedJobQuerySet(models.QuerySet["RemovedJob"]):
    def visible_to(self, user: User) -> "RemovedJobQuerySet":
        """To those who saw the job."""
        return self.all() if user.is_operator else self.filter(queue__in=Department.objects.visible_to(user))


class RemovedJob(models.Model):
    """What charts and bills say of a job beside its figures. It replaces an old job that was admitted."""

    id = models.CharField(primary_key=True, max_length=12)
    queue = models.ForeignKey(Department, models.PROTECT, related_name="+", db_index=False)
    name = models.CharField(max_length=200)
    set_name = models.CharField(max_length=200, blank=True)
    demand: Resources = json_field()
    state = models.CharField(max_length=12, choices=Job.State)
    outcome = models.CharField(max_length=12, choices=Job.Outcome)
    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField()

    objects = RemovedJobQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        """The job's own, which now says that it was removed."""
        return reverse("job", args=[self.pk])


def present_or_removed(jobs: JobQuerySet, ids: Collection[str], viewer: User | None) -> dict[str, Job | RemovedJob]:
    """By id, those that the viewer may see. `jobs` chooses the columns. No viewer sees all."""
    present, removed = jobs, RemovedJob.objects.all()
    if viewer:
        present, removed = present.visible_to(viewer), removed.visible_to(viewer)
    found = present.in_bulk(ids)
    return {**found, **removed.in_bulk(set(ids) - found.keys())}


def job_names(user: User, ids: Collection[str]) -> dict[str, str]:
    return {key: job.name for key, job in present_or_removed(Job.objects.only("name"), ids, user).items()}
