from django.db import models
from django.db.models import F, Q

from jobs.diagnosis.price_shares import PodUse
from jobs.models.attempt import Attempt
from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.models import Charge, Claim

WASTE = F("unused") + F("failed") + F("idle")


class UseSpan(models.Model):
    """A time within one day in which a claim's pods were sampled without a gap. Of any other time nothing is known."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="use_spans", db_index=False)
    claim = models.ForeignKey(Claim, models.DO_NOTHING, related_name="+")  # one that has run is never deleted
    since = models.DateTimeField()
    until = models.DateTimeField()
    pods: list[PodUse] = json_field()
    # Of a workspace that did nothing. Its idle time is counted apart, and must not lower the means of its work.
    is_resting = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["attempt", "until"], name="use_spans_by_end")]


class IdleSpan(models.Model):
    """A time in which every look into a workspace found it idle."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="idle_spans")
    active_at = models.DateTimeField()  # the workspace's last use before it
    since = models.DateTimeField()
    until = models.DateTimeField()
    is_long = models.BooleanField(default=False)  # more than a pause for thought


class WasteDay(models.Model):
    """What a charge's money went on, on one day. It names its job only by id, and so can outlast it."""

    charge = models.ForeignKey(Charge, models.PROTECT, related_name="+")
    day = models.DateField(db_index=True)
    subject = models.CharField(max_length=320)
    work = models.CharField(max_length=320)  # see `waste.itemising.work_of`
    lineage = models.TextField()
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    # Its work is known to have no other row, so it can be ranked without adding up.
    is_alone = models.BooleanField(default=False, db_default=False)

    # These are the fields of `waste.figures.Spend`.
    cost = models.BigIntegerField()
    unused = models.BigIntegerField()
    failed = models.BigIntegerField()
    idle = models.BigIntegerField()
    unknown = models.BigIntegerField()
    unpriced_s = models.FloatField()

    # And these of `waste.figures.Utilisation`.
    seconds = models.FloatField()
    measured_s = models.FloatField()
    cpu_asked = models.FloatField()
    cpu_used = models.FloatField()
    memory_asked = models.FloatField()
    memory_used = models.FloatField()
    gpu_asked = models.FloatField()
    gpu_used = models.FloatField()

    class Meta:
        indexes = [
            models.Index(WASTE.desc(), F("cost").desc(), "work", condition=Q(is_alone=True), name="most_wasteful_jobs"),
            models.Index(fields=["day"], condition=Q(is_alone=False), name="waste_to_add_up"),
        ]
