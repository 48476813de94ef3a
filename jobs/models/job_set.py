from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from django.conf import settings
from django.db import models
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from jobdeck.text.amounts import say_count
from portal.core.models import User, random_id
from quotas.models import Department


def say_retention() -> str:
    """A further sentence for a job or a set that is not found."""
    days = settings.KEEP_JOBS_DAYS and max(settings.KEEP_JOBS_DAYS, settings.KEEP_LOGS_DAYS)
    return f" Jobs may be removed {say_count(days, 'day')} after they end." if days else ""


@dataclass(frozen=True)
class SetProgress:
    counts: Counter[str]  # by state
    skipped: int = 0  # of the cancelled ones: steps that were not needed

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def ended(self) -> int:
        return self.counts["succeeded"] + self.counts["failed"] + self.counts["cancelled"]

    @property
    def is_finished(self) -> bool:
        return self.ended == self.total

    @property
    def has_succeeded(self) -> bool:
        return self.counts["succeeded"] + self.skipped == self.total

    @property
    def by_state(self) -> dict[str, int]:
        """In the order that its bar is drawn."""
        states = ("succeeded", "failed", "cancelled", "stopping", "running", "starting", "queued")
        return {state: self.counts[state] for state in states}

    @property
    def in_words(self) -> str:
        counts = self.by_state | {"cancelled": self.counts["cancelled"] - self.skipped, "not needed": self.skipped}
        return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)

    @property
    def segments(self) -> list[tuple[str, str, str]]:
        """Of its bar: each state with its start and width."""
        ends = accumulate(self.by_state.values())
        spans = ((state, end - count, count) for (state, count), end in zip(self.by_state.items(), ends, strict=True))
        return [
            (state, f"{start / self.total:.2%}", f"{count / self.total:.2%}") for state, start, count in spans if count
        ]


class JobSetQuerySet(models.QuerySet["JobSet"]):
    def visible_to(self, user: User) -> "JobSetQuerySet":
        return self.filter(queue__in=Department.objects.visible_to(user))

    def find(self, set_id: str) -> "JobSet":
        found = self.select_related("queue").filter(pk=set_id).first()
        if found is None:
            raise Http404(f"There is no job set {set_id} in your queues.{say_retention()}")
        return found


class JobSet(models.Model):
    """A named group of jobs in one queue. It has nothing to do with Kubernetes' kind of that name."""

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    queue = models.ForeignKey(Department, models.PROTECT, related_name="job_sets")
    name = models.CharField(max_length=200)
    is_pipeline = models.BooleanField(default=False)  # it is one run of a file whose jobs wait for each other
    event_count = models.PositiveBigIntegerField(default=0)  # of those that have been numbered
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    progress: SetProgress  # see `jobs.job_sets.with_progress`

    objects = JobSetQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "name"], name="set_names_differ")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("job-set", args=[self.pk])
