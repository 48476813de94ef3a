from django.db import models
from django.urls import reverse
from django.utils import timezone

from portal.core.models import Leased, User, random_id


class Replay(Leased):
    """Recent submissions, played under the tree as it was and under a draft. Whoever plays it holds the lease."""

    class State(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    since = models.DateTimeField()
    until = models.DateTimeField(default=timezone.now)
    is_exact = models.BooleanField(default=False)  # see `quotas.engine.replay.History`

    draft = models.JSONField()  # a `quotas.drafts.Draft`
    fingerprint = models.CharField(max_length=16)
    changes = models.JSONField()  # of `quotas.outline.changes.Change`
    trees = models.JSONField()  # the nodes before and after

    state = models.CharField(max_length=12, choices=State, default=State.RUNNING)
    progress = models.FloatField(default=0)
    comparison = models.JSONField(null=True)  # a `replays.comparison.Comparison`
    applied_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.pk

    def get_absolute_url(self) -> str:
        return reverse("replay", args=[self.pk])

    @property
    def days(self) -> int:
        return (self.until - self.since).days
