from dataclasses import dataclass, field

from django.db import models
from django.urls import reverse
from django.utils import timezone
from typing_extensions import TypedDict

from portal.core.db.fields import json_field
from portal.core.models import Leased, User, random_id
from quotas.engine.resources import Resources
from quotas.engine.tree import DepartmentQuota
from quotas.spec.changes import Change


@dataclass(frozen=True)
class ReplayTotals:
    mean_wait_s: float = 0  # in all, of a job
    long_wait_s: float = 0  # 95% waited no longer
    evictions: int = 0
    still_waiting: int = 0  # at the end
    mean_use: dict[str, float] = field(default_factory=dict)
    cost: float = 0
    is_partly_unpriced: bool = False
    refused: int = 0  # they could never run


@dataclass(frozen=True)
class ComparisonRow:
    department: str
    depth: int
    jobs: int
    now: ReplayTotals
    proposed: ReplayTotals


@dataclass(frozen=True)
class Comparison:
    rows: list[ComparisonRow]  # in the order of the proposed tree, without the departments that had no jobs
    pool: Resources  # what use is a share of
    currency: str
    agreement: float | None  # the share of real admissions that today's tree repeats, to within a minute and a pace
    guessed: int
    left_out: int
    is_estimate: bool  # Kueue decides
    admissions: int = 0  # the real ones that `agreement` is a share of, where a replay has kept their number
    pace_s: float = 0  # between the passes over a backlog, in a replay that the first release made


class DraftFields(TypedDict):
    """Those of a `quotas.forms.draft.Draft`."""

    limits: dict[str, str]
    cluster: str
    text: str


class Replay(Leased):
    """Recent submissions, played under the tree as it was and under a draft. Whoever plays it holds the lease."""

    class State(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    since = models.DateTimeField()
    until = models.DateTimeField(default=timezone.now)

    draft: DraftFields = json_field()
    fingerprint = models.CharField(max_length=16)
    changes: list[Change] = json_field()
    trees: list[list[DepartmentQuota]] = json_field()  # before and after

    state = models.CharField(max_length=12, choices=State, default=State.RUNNING)
    progress = models.FloatField(default=0)
    comparison: Comparison | None = json_field(null=True)
    applied_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.pk

    def get_absolute_url(self) -> str:
        return reverse("replay", args=[self.pk])

    @property
    def days(self) -> int:
        return (self.until - self.since).days
