from django.db import models

from jobs.models.library import LibraryItem
from portal.core.db.fields import json_field
from quotas.models import Department


class TeamDefaults(models.Model):
    """What a department's owners have chosen for the jobs that say nothing else. Its pod profile is the operators'."""

    department = models.OneToOneField(Department, models.CASCADE, primary_key=True, related_name="+")
    image = models.CharField(max_length=500, blank=True)
    ray_image = models.CharField(max_length=500, blank=True)  # in place of `image`, for Ray jobs
    env: dict[str, str] = json_field(default=dict)
    compute_config = models.ForeignKey(LibraryItem, models.PROTECT, null=True, related_name="+")

    def __str__(self) -> str:
        return self.department.name
