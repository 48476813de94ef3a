from datetime import timedelta

from django.db import models
from django.utils import timezone

from jobs.diagnosis.consumption import UseByGroup
from jobs.diagnosis.stalls import Pace
from jobs.models.attempt import Attempt
from portal.core.db.fields import json_field

STALE_AFTER = timedelta(minutes=1)


class Consumption(models.Model):
    """What an attempt's pods were seen to use."""

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="consumption")
    uses: UseByGroup = json_field(default=dict)
    sampled_at = models.DateTimeField()
    idle_resource = models.CharField(max_length=12, blank=True)
    idle_since = models.DateTimeField(null=True)
    pace: Pace = json_field(default=list, db_default=[])

    @property
    def is_stale(self) -> bool:
        return timezone.now() - self.sampled_at > STALE_AFTER
