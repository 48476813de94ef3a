from datetime import timedelta
from functools import cached_property

from django.db import models
from django.utils import timezone

from jobs.diagnosis.consumption import Use, Uses
from jobs.models.attempt import Attempt

STALE_AFTER = timedelta(minutes=1)


class Consumption(models.Model):
    """What an attempt's pods were seen to use."""

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="consumption")
    data = models.JSONField(default=dict)  # see `diagnosis.consumption.Uses`
    sampled_at = models.DateTimeField()
    idle_resource = models.CharField(max_length=12, blank=True)
    idle_since = models.DateTimeField(null=True)

    @cached_property
    def uses(self) -> Uses:
        return {key: {name: Use(*each) for name, each in own.items()} for key, own in self.data.items()}

    @property
    def is_stale(self) -> bool:
        return timezone.now() - self.sampled_at > STALE_AFTER
