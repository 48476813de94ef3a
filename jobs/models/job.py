import json
from functools import cached_property

from django.db import models
from django.db.models import F, Q, QuerySet
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from jobs.diagnosis.finding import PublicFinding
from jobs.kinds import build
from jobs.models.job_set import JobSet, say_retention
from jobs.models.upload import Upload
from jobs.spec.model import JobSpec, Sizing
from jobs.spec.submission import Inputs
from portal.core.db.fields import json_field
from portal.core.models import User, random_id
from portal.text import yaml
from quotas.accounting import ledger
from quotas.billing.current_charges import Cost, cost_of
from quotas.engine.resources import Resources
from quotas.models import Claim, Department

WAITING_ITS_TURN = "Waiting its turn."


class Source(models.Model):
    """A job file or a template, as submitted. The jobs of one request share it."""

    text = models.TextField()
    given = models.TextField(blank=True)  # what came beside it; JSON, as text to keep the order of a sweep
    # Of a file of several jobs: the uploads that came with it, of which each job has only its own part.
    upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="sources")
    build_upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")

    @property
    def inputs(self) -> Inputs | None:
        """None for a job of the first release."""
        return Inputs(**json.loads(self.given)) if self.given else None


class NoSuchJob(Http404):
    def __init__(self, job_id: str) -> None:
        super().__init__(f"There is no job {job_id} in your queues.{say_retention()}")
        self.job_id = job_id


class JobQuerySet(models.QuerySet["Job"]):
    def visible_to(self, user: User) -> "JobQuerySet":
        """The one rule of who sees which jobs: pages, REST and sockets all start here."""
        return self.all() if user.is_operator else self.filter(queue__in=Department.objects.visible_to(user))

    def listed_for(self, user: User) -> "JobQuerySet":
        """As `visible_to`, but with the queues spelt out: only then can the database tell which index will be quick."""
        queues = Department.objects.visible_to(user).values_list("pk", flat=True)
        return (self if user.is_operator else self.filter(queue__in=list(queues))).for_listing()

    def find(self, job_id: str) -> "Job":
        job = self.filter(pk=job_id).first()
        if job is None:
            raise NoSuchJob(job_id)
        return job

    def unfinished(self) -> "JobQuerySet":
        return self.filter(state__in=set(Job.State) - set(Job.FINAL))

    def for_listing(self) -> "JobQuerySet":
        return self.select_related("queue", "owner", "job_set").defer("filled", "spec", "sizings", "values")

    def for_table(self) -> QuerySet["Job"]:
        """Only what a page's row shows: building whole jobs, queues and owners took a quarter of its time."""
        shown = ("name", "kind", "state", "reason", "priority", "demand", "created_at", "started_at", "ended_at")
        names = {"queue_name": F("queue__name"), "owner_name": F("owner__username"), "set_name": F("job_set__name")}
        return self.select_related(None).defer(None).only(*shown, "job_set").annotate(**names)


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        STARTING = "starting"
        RUNNING = "running"
        STOPPING = "stopping"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Outcome(models.TextChoices):
        """How the jobs that wait for it see its end."""

        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        SKIPPED = "skipped"  # it was not needed

    FINAL = (State.SUCCEEDED, State.FAILED, State.CANCELLED)

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    queue = models.ForeignKey(Department, models.PROTECT, related_name="jobs", db_index=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="jobs", db_index=False)

    job_set = models.ForeignKey(JobSet, models.PROTECT, null=True, related_name="jobs", db_index=False)
    retry_of = models.OneToOneField("self", models.PROTECT, null=True, related_name="retry")  # whose place in a set
    client_id = models.CharField(max_length=100, blank=True)
    step = models.CharField(max_length=200, blank=True, default="")  # of its pipeline
    # Of one that was cancelled because what it waited for could not happen: the outcome that it passes on.
    counts_as = models.CharField(max_length=12, choices=Outcome, blank=True, default="")
    input_size = models.BigIntegerField(null=True)  # of the outputs that it gets from other jobs, if it gets any

    source = models.ForeignKey(Source, models.PROTECT, related_name="+", db_index=False)
    filled = models.TextField()  # the job file that the source and the values made; JSON, as text to keep its order
    template = models.CharField(max_length=63, blank=True)
    template_version = models.PositiveIntegerField(null=True)  # none for a built-in one
    workers: dict[str, int] = json_field(default=dict)  # the sizes chosen for its groups, by name
    upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="jobs", db_index=False)
    values: dict[str, str] = json_field(default=dict)  # what filled the placeholders
    given_name = models.CharField(max_length=200, blank=True)  # given beside the file, in place of its own
    spec: JobSpec = json_field()
    sizings: dict[str, Sizing] = json_field(default=dict)  # by cluster, where it differs from the spec's own
    is_sized_by_cluster = models.BooleanField(default=False)  # its file has a compute config for each
    warnings: list[str] = json_field(default=list)
    idempotency_key = models.CharField(max_length=300, blank=True)
    position = models.PositiveIntegerField(default=0)  # among the jobs of one request
    # On a keyed request's first new job, if it also named known ones: the ids of all, as they were answered.
    answered_ids: list[str] | None = json_field(null=True)
    fingerprint = models.CharField(max_length=64)

    # The job that makes its image.
    build = models.ForeignKey("self", models.PROTECT, null=True, related_name="dependents", db_index=False)
    build_key = models.CharField(max_length=64, blank=True)  # of a build: equal for two that would make the same image

    # Copied from the spec, for lists.
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=20)
    priority = models.FloatField(default=0)  # this one can be changed later
    demand: Resources = json_field()  # of the largest size, until an attempt is admitted at its own

    state = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    reason = models.TextField(blank=True)
    findings: list[PublicFinding] = json_field(default=list)
    attempt_count = models.PositiveIntegerField(default=0)
    cancelled_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    was_known = False  # a submit found it by its clientId, and made no new one

    objects = JobQuerySet.as_manager()

    class Meta:
        # Every change of state writes to each index that holds the job, so those of rare links leave the rest out.
        indexes = [
            *(models.Index(fields=[column, "created_at"]) for column in ("queue", "owner", "state", "name")),
            models.Index(fields=["owner", "queue"], name="jobs_by_owner_and_queue"),
            models.Index(fields=["queue", "state", "created_at"], name="jobs_by_queue_and_state"),
            models.Index(fields=["step", "created_at"], condition=~Q(step=""), name="jobs_by_step"),
            *(
                models.Index(fields=[link], condition=Q(**{f"{link}__isnull": False}), name=f"jobs_by_{link}")
                for link in ("upload", "build")
            ),
            models.Index(fields=["source"], name="jobs_by_source"),
            models.Index(fields=["id"], condition=Q(answered_ids__isnull=False), name="jobs_with_answered_ids"),
            models.Index(fields=["job_set", "state"], condition=Q(job_set__isnull=False), name="jobs_by_set_and_state"),
            models.Index(
                fields=["queue"], condition=Q(state="queued") & ~Q(reason=WAITING_ITS_TURN), name="jobs_with_own_reason"
            ),
            models.Index(fields=["build_key"], condition=~Q(build_key=""), name="builds_by_key"),
            models.Index(fields=["state"], condition=Q(kind="build"), name="builds_by_state"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key", "position"],
                condition=~Q(idempotency_key=""),
                name="one_job_per_key",
            ),
            models.UniqueConstraint(
                fields=["queue", "client_id"], condition=~Q(client_id=""), name="one_job_per_client_id"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    def sizings_to_store(self, sizings: dict[str, Sizing]) -> dict[str, Sizing]:
        """Those worth storing. With a compute config for each cluster, they also say where it may run."""
        own = self.spec.sizing
        return {cluster: each for cluster, each in sizings.items() if self.is_sized_by_cluster or each != own}

    def spec_on(self, cluster: str) -> JobSpec:
        return self.spec.sized(self.sizings.get(cluster))

    @property
    def text(self) -> str:
        return self.source.text

    @property
    def filled_text(self) -> str:
        return yaml.dump(json.loads(self.filled))

    @property
    def shown_priority(self) -> int | float:
        return int(self.priority) if self.priority == int(self.priority) else self.priority

    @property
    def is_build(self) -> bool:
        return self.kind == build.KIND

    @property
    def is_final(self) -> bool:
        return self.state in self.FINAL

    @property
    def outcome(self) -> str:
        """Blank until it has ended."""
        return self.counts_as or (self.state if self.is_final else "")

    @property
    def is_skipped(self) -> bool:
        return self.counts_as == self.Outcome.SKIPPED

    @cached_property
    def queue_position(self) -> int | None:
        """In its queue, from 1, while it waits."""
        waiting = Claim.objects.filter(attempt__job=self, state=Claim.State.WAITING)
        claim = waiting.first() if self.state == self.State.QUEUED else None
        return ledger.position(claim) if claim else None

    @property
    def cost(self) -> Cost | None:
        """Of all its attempts so far."""
        return cost_of(Claim.objects.filter(subject=self.pk))

    @property
    def run_seconds(self) -> float | None:
        if self.started_at is None:
            return None
        return max(1, ((self.ended_at or timezone.now()) - self.started_at).total_seconds())
