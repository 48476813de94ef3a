"""The charges of past days, added up. All of it can be made again from the charges."""

from django.db import models
from django.db.models import Q

from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.models.billing import Month
from quotas.models.statement import Split


class Day(models.Model):
    """One whose sums are stored. In each month these are the first so many, with none left out."""

    date = models.DateField(primary_key=True)
    month = models.ForeignKey(Month, models.PROTECT, related_name="+")
    until = models.DateTimeField()
    hours: dict[str, dict[str, Split]] = json_field()  # as in a `Statement`


class DaySum(models.Model):
    """The fields of a `Total`, for one person in one queue."""

    day = models.ForeignKey(Day, models.CASCADE, related_name="+")
    lineage = models.TextField()
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    cost = models.BigIntegerField()
    lost = models.BigIntegerField()
    unpriced_s = models.FloatField()

    class Meta:
        abstract = True


class DayLine(DaySum):
    jobs = models.PositiveIntegerField()


class DayJob(DaySum):
    subject = models.CharField(max_length=320)
    seconds = models.FloatField()
    ran_before_at = models.DateTimeField(null=True)  # its last charged moment on an earlier day

    class Meta:
        indexes = [
            models.Index(fields=["-cost", "-seconds"], name="dearest_day_jobs"),
            models.Index(fields=["subject"], name="day_jobs_by_subject"),
            models.Index(fields=["ran_before_at"], condition=Q(ran_before_at__isnull=False), name="continued_day_jobs"),
        ]
