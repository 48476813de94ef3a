from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from jobs.diagnosis.consumption import ENOUGH_COVERAGE, UseByGroup
from jobs.diagnosis.stalls import Pace
from jobs.models.attempt import Attempt
from portal.core.db.fields import json_field

STALE_AFTER = timedelta(minutes=1)
UNSEEN_ENDS_S = 90  # no sample covers the first and last moments of a run


class Consumption(models.Model):
    """What an attempt's pods were seen to use."""

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="consumption")
    uses: UseByGroup = json_field(default=dict)
    sampled_at = models.DateTimeField()
    idle_resource = models.CharField(max_length=12, blank=True)
    idle_since = models.DateTimeField(null=True)
    pace: Pace = json_field(default=list, db_default=[])
    measured_s = models.FloatField(default=0, db_default=0)  # between samples that had every running pod

    @property
    def is_stale(self) -> bool:
        return timezone.now() - self.sampled_at > STALE_AFTER

    @staticmethod
    def is_enough(measured_s: float, started_at: datetime | None, ended_at: datetime | None) -> bool:
        """Whether samples covered so much of a run that its peaks are known."""
        seconds = ((ended_at or timezone.now()) - started_at).total_seconds() if started_at else 0
        return measured_s > 0 and measured_s >= min(ENOUGH_COVERAGE * seconds, seconds - UNSEEN_ENDS_S)
