import json
from functools import lru_cache
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.engine.machines import PodSet
from quotas.engine.resources import Resources
from quotas.engine.snapshot import Option
from quotas.models.cluster import Cluster
from quotas.models.department import Department


def ids_in(lineage: str) -> list[int]:
    """From the root down."""
    return [int(each) for each in lineage.strip("/").split("/")]


@lru_cache(maxsize=10_000)
def amounts(text: str) -> Any:
    """A claim's `resources`, read as text: many claims have the same, so each is parsed once."""
    return json.loads(text)


class ClaimQuerySet(models.QuerySet["Claim"]):
    def of_jobs(self) -> "ClaimQuerySet":
        """Without those of extra workers. Of the open ones, that leaves one for each job."""
        return self.exclude(purpose__in=Claim.OF_WORKERS)


class Claim(models.Model):
    """A hold on resources. Claims are the ledger behind every chart: use runs from `started_at` to `released_at`."""

    class State(models.TextChoices):
        BLOCKED = "blocked"  # its job waits for other jobs, so it has no place in the queue yet
        WAITING = "waiting"
        RESERVED = "reserved"  # admitted; nothing is on the cluster yet
        HELD = "held"
        RELEASING = "releasing"  # its pods are stopping
        RELEASED = "released"

    class Purpose(models.TextChoices):
        JOB = "job"  # an attempt is admitted with it
        REMAINDER = "remainder"  # it replaced its attempt's claim when some pods had finished
        WORKER = "worker"  # one Ray worker above its job's minimum
        FIRST_WORKER = "first_worker"  # the same, for a job that has nowhere else to run tasks

    OF_WORKERS = (Purpose.WORKER, Purpose.FIRST_WORKER)
    COUNTED = (State.RESERVED, State.HELD, State.RELEASING)
    OPEN = (State.WAITING, *COUNTED)
    # The signatures of claims that get no options until their image is built, or until their namespace has room.
    AWAITS_IMAGE, AWAITS_RESOURCE_QUOTA = "not yet", "resource quota"

    department = models.ForeignKey(Department, models.PROTECT, related_name="claims")
    # The ids from the root to the department at admission, as `/1/4/9/`, so that moving it never rewrites the past.
    lineage = models.TextField(blank=True)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")  # none: not submitted here
    subject = models.CharField(max_length=320)  # a job's id, or namespace/name of another's workload
    # While it waits: where others are being evicted for it, or where it was handed to Kueue.
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="+")
    state = models.CharField(max_length=12, choices=State, default=State.WAITING)
    purpose = models.CharField(max_length=12, choices=Purpose, default=Purpose.JOB, db_default=Purpose.JOB)
    is_idle = models.BooleanField(default=False, db_default=False)  # of a worker, which is then evicted first
    resources: Resources = json_field()  # while it waits, the least it can start with
    pods: list[PodSet] = json_field(default=list)  # once admitted
    options: list[Option] = json_field(default=list)  # where it may run
    signature = models.CharField(max_length=16, blank=True)  # a hash of the settings that gave those options
    gang = models.CharField(max_length=12, blank=True)
    # Shared by claims that were made together for jobs of one size, as in a sweep. They differ only in their turn.
    batch = models.CharField(max_length=12, blank=True, default="", db_default="")
    priority = models.FloatField(default=0)
    may_borrow = models.BooleanField(default=True)
    machine_price = models.DecimalField(max_digits=24, decimal_places=8, null=True)  # see `accounting.tariff.Tariff`

    waiting_since = models.DateTimeField()  # its place in the queue
    queued_at = models.DateTimeField(default=timezone.now)
    admitted_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)  # its first pod got a node
    evicted_at = models.DateTimeField(null=True)
    evicted_for = models.ForeignKey("self", models.SET_NULL, null=True, related_name="victims", db_index=False)
    lost_at = models.DateTimeField(null=True)  # its whole attempt was evicted, so its work is done again
    release_due = models.DateTimeField(null=True)  # by when its pods should be gone
    is_overdue = models.BooleanField(default=False)
    released_at = models.DateTimeField(null=True, db_index=True)

    workload = models.CharField(max_length=64, blank=True)  # the uid of Kueue's Workload
    workload_progress = models.PositiveIntegerField(default=0)  # see `formats.kueue.workload.Workload.progress`

    objects = ClaimQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["state"], name="claims_by_state"),
            models.Index(fields=["admitted_at"], condition=Q(admitted_at__isnull=False), name="admitted_claims"),
            models.Index(fields=["evicted_at"], condition=Q(evicted_at__isnull=False), name="evicted_claims"),
            models.Index(fields=["evicted_for"], condition=Q(evicted_for__isnull=False), name="claims_by_displacer"),
            models.Index(fields=["department", "waiting_since"], condition=Q(state="waiting"), name="waiting_claims"),
            models.Index(
                fields=["batch", "signature", "priority", "waiting_since", "id"],
                condition=Q(state="waiting"),
                name="waiting_claims_by_batch",
            ),
            models.Index(fields=["signature", "department"], condition=Q(state="waiting"), name="claims_by_signature"),
            models.Index(fields=["workload"], condition=~Q(workload=""), name="claims_by_workload"),
            models.Index(fields=["subject"], name="claims_by_subject"),
        ]


class Average(models.Model):
    """What a queue's released claims add to its decayed use, so that no pass has to read the whole ledger."""

    department = models.OneToOneField(Department, models.CASCADE, primary_key=True, related_name="+")
    amounts: dict[str, float] = json_field(default=dict)
    at = models.DateTimeField(default=timezone.now)


class FairShare(models.Model):
    """The one row of settings for it."""

    half_life_s = models.PositiveIntegerField(default=24 * 3600)

    def __str__(self) -> str:
        return "fair share"

    @staticmethod
    def current() -> "FairShare":
        return FairShare.objects.filter(pk=1).first() or FairShare(pk=1)
