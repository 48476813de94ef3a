from collections import Counter

from django.db import models
from django.db.models import Q
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from jobs.models.job import Job
from jobs.models.job_set import JobSet, SetProgress
from jobs.models.upload import Upload
from jobs.spec.submission import Inputs
from portal.core.db.fields import json_field
from portal.core.models import Leased, User, random_id
from portal.text import cron
from quotas.billing.current_charges import Cost
from quotas.models import Department


class ScheduleQuerySet(models.QuerySet["Schedule"]):
    def visible_to(self, user: User) -> "ScheduleQuerySet":
        """Whoever sees its queue's jobs. Its owner does even without that queue, so as to move it or delete it."""
        return self.filter(Q(owner=user) | Q(queue__in=Department.objects.visible_to(user)))

    def find(self, name_or_id: str, user: User) -> "Schedule":
        """A name is one of the user's own."""
        visible = self.visible_to(user).select_related("owner", "queue")
        found = visible.filter(owner=user, name=name_or_id.lower()).first() or visible.filter(pk=name_or_id).first()
        if found is None:
            raise Http404(f"You have no schedule {name_or_id}. For someone else's, give its id.")
        return found


class Schedule(Leased):
    """A request that is submitted in its owner's name at each time of a cron line."""

    class ConcurrencyPolicy(models.TextChoices):
        FORBID = "Forbid", "Skip the new run (Forbid)"
        ALLOW = "Allow", "Run both (Allow)"
        REPLACE = "Replace", "Cancel the last run (Replace)"

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    name = models.CharField(max_length=50)
    queue = models.ForeignKey(Department, models.PROTECT, related_name="+")  # of its first job
    created_at = models.DateTimeField(default=timezone.now)
    revision = models.PositiveIntegerField(default=1)  # rises with each edit

    cron_expression = models.CharField(max_length=cron.MAX_LENGTH)
    concurrency_policy = models.CharField(max_length=8, choices=ConcurrencyPolicy, default=ConcurrencyPolicy.FORBID)
    next_run_at = models.DateTimeField(null=True, db_index=True)  # none while it is paused
    pause_reason = models.TextField(blank=True)
    timezone = models.CharField(max_length=64)

    # The request. A template's text is copied, so that its authors cannot change what runs in the owner's name.
    text = models.TextField()
    inputs: Inputs = json_field()
    swept: list[str] = json_field(default=list)  # the sweep's names in their order, which PostgreSQL does not keep
    given_queue = models.CharField(max_length=63, blank=True)  # blank leaves it to the file
    template = models.CharField(max_length=63, blank=True)
    template_version = models.PositiveIntegerField(null=True)  # none for a built-in one
    upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")
    build_upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")

    last_run: "ScheduleRun | None"  # see `jobs.schedules.runs.with_last_run`

    objects = ScheduleQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_schedule_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("schedule", args=[self.pk])

    @property
    def cron(self) -> cron.Cron:
        return cron.Cron(self.cron_expression, self.timezone)

    @property
    def is_paused(self) -> bool:
        return self.next_run_at is None

    @property
    def next_run_in_words(self) -> str:
        return self.cron.say(self.next_run_at) if self.next_run_at else ""


class ScheduleRun(models.Model):
    """What became of one due time, or of one "Run now"."""

    class State(models.TextChoices):
        PENDING = "pending"  # its jobs are about to be submitted
        QUEUED = "queued"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        SKIPPED = "skipped"  # an earlier run was still going
        MISSED = "missed"  # the portal was away
        REFUSED = "refused"  # its jobs could not be submitted

    GOING = (State.QUEUED, State.RUNNING)
    WITHOUT_JOBS = (State.SKIPPED, State.MISSED, State.REFUSED)

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="runs", db_index=False)
    scheduled_at = models.DateTimeField()
    is_manual = models.BooleanField(default=False)
    state = models.CharField(max_length=12, choices=State, default=State.PENDING, db_index=True)
    reason = models.TextField(blank=True)

    jobs = models.ManyToManyField(Job, related_name="schedule_runs")  # those of its submit, and their retries
    job = models.ForeignKey(Job, models.PROTECT, null=True, related_name="+", db_index=False)  # if it has only one
    job_set = models.ForeignKey(JobSet, models.PROTECT, null=True, related_name="+")  # if it holds no other jobs

    # Copied from its jobs, of which there may be thousands, for as long as they can change.
    is_open = models.BooleanField(default=False)
    copied_at = models.DateTimeField(null=True)
    counts: dict[str, int] = json_field(default=dict)  # by state
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    cost: Cost | None = json_field(null=True)

    class Meta:
        ordering = ["-scheduled_at", "is_manual"]
        indexes = [
            models.Index(fields=["schedule", "scheduled_at"], name="runs_by_schedule"),
            models.Index(fields=["is_open"], condition=Q(is_open=True), name="open_runs"),
            models.Index(fields=["job"], condition=Q(job__isnull=False), name="runs_by_job"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["schedule", "scheduled_at"], condition=Q(is_manual=False), name="one_run_per_due_time"
            )
        ]

    def __str__(self) -> str:
        return self.schedule.cron.say(self.scheduled_at)

    @property
    def progress(self) -> SetProgress:
        return SetProgress(Counter(self.counts))

    @property
    def jobs_path(self) -> str:
        """Of the page that shows its jobs. Blank if it has none."""
        if self.job_id:
            return reverse("job", args=[self.job_id])
        if self.job_set_id:
            return reverse("job-set", args=[self.job_set_id])
        return f"{reverse('job-list')}?run={self.pk}" if self.counts else ""

    @property
    def run_seconds(self) -> float | None:
        if self.started_at is None:
            return None
        return max(1, ((self.ended_at or timezone.now()) - self.started_at).total_seconds())
