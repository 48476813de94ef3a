from datetime import datetime
from typing import NamedTuple

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.diagnosis.finding import Finding
from jobs.kinds.base import keyed_groups, pod_label
from jobs.models.attempt import Attempt
from jobs.spec.model import JobSpec
from portal.core.db.fields import json_field
from quotas.models import Claim


class ExtraWorkerQuerySet(models.QuerySet["ExtraWorker"]):
    def open(self) -> "ExtraWorkerQuerySet":
        return self.filter(cleared_at=None, claim__state__in=Claim.OPEN).select_related("claim")

    def due(self) -> "ExtraWorkerQuerySet":
        """Those whose Job has yet to be created, or to be removed."""
        states = (Claim.State.RESERVED, Claim.State.RELEASING, Claim.State.RELEASED)
        return self.filter(cleared_at=None, index__isnull=False, claim__state__in=states).select_related("claim")


class ExtraWorker(models.Model):
    """A Ray worker above its job's minimum. Its state is that of its claim."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="extra_workers")
    claim = models.OneToOneField(Claim, models.CASCADE, related_name="worker")
    group = models.CharField(max_length=63)
    index = models.PositiveIntegerField(null=True)  # none while it waits, or while only its room is kept
    reason = models.TextField(blank=True)  # why it waits, or why its Job was refused
    needed_at = models.DateTimeField(default=timezone.now)  # when work last counted on it, until it joins Ray
    stopping_at = models.DateTimeField(null=True)
    cleared_at = models.DateTimeField(null=True)  # nothing of it is left on the cluster

    objects = ExtraWorkerQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["attempt"], condition=Q(cleared_at=None), name="uncleared_workers")]
        constraints = [models.UniqueConstraint(fields=["attempt", "group", "index"], name="worker_indexes_differ")]

    @property
    def label(self) -> str:
        """Its pod's. Blank until it is to have one."""
        return "" if self.index is None else pod_label(self.group, self.index)

    def spec_of(self, attempt: Attempt) -> JobSpec:
        """With this worker alone, for its price."""
        return attempt.spec.but(groups=[keyed_groups(attempt.spec)[self.group].but(count=1)])


class WorkerCounts(NamedTuple):
    at: datetime
    wanted: int
    granted: int
    busy: int


class Autoscaling(models.Model):
    """How the size of an attempt's Ray cluster has changed, and what keeps it from growing now. It is only shown."""

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="autoscaling")
    history: list[WorkerCounts] = json_field(default=list)
    obstacles: list[Finding] = json_field(default=list)
    is_stalled = models.BooleanField(default=False)  # some of its work has nowhere to run meanwhile
    seen_at = models.DateTimeField(default=timezone.now)  # of Ray's last report, or of the first request for one
