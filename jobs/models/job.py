from dataclasses import fields
from functools import cached_property

from django.db import models
from django.db.models import Q
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from jobs.diagnosis import Finding
from jobs.kinds.base import ENDED, PodStatus, pod_label, run_name
from jobs.models.upload import Upload
from jobs.spec.model import JobSpec
from portal.core.models import Leased, User, random_id
from quotas import ledger
from quotas.models import Claim, Cluster, Tenant


class JobQuerySet(models.QuerySet["Job"]):
    def visible_to(self, user: User) -> "JobQuerySet":
        """The one rule of who sees which jobs: pages, REST and sockets all start here."""
        return self.all() if user.is_operator else self.filter(queue__in=Tenant.objects.visible_to(user))

    def find(self, job_id: str) -> "Job":
        job = self.filter(pk=job_id).first()
        if job is None:
            raise Http404(f"There is no job {job_id} in your queues.")
        return job

    def for_listing(self) -> "JobQuerySet":
        return self.select_related("queue", "owner").defer("text", "filled_text", "spec_data", "values")


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        STARTING = "starting"
        RUNNING = "running"
        STOPPING = "stopping"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    FINAL = (State.SUCCEEDED, State.FAILED, State.CANCELLED)

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    queue = models.ForeignKey(Tenant, models.PROTECT, related_name="jobs")
    owner = models.ForeignKey(User, models.PROTECT, related_name="jobs")

    text = models.TextField()  # the job file or the template, as submitted
    filled_text = models.TextField()  # the job file that it and the values made
    template = models.CharField(max_length=63, blank=True)
    template_version = models.PositiveIntegerField(null=True)  # none for a built-in one
    workers = models.JSONField(default=dict)  # the sizes chosen for its groups, by name
    upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="jobs")
    values = models.JSONField(default=dict)  # what filled the placeholders
    given_name = models.CharField(max_length=200, blank=True)  # given beside the file, in place of its own
    spec_data = models.JSONField()
    warnings = models.JSONField(default=list)
    idempotency_key = models.CharField(max_length=300, blank=True)
    position = models.PositiveIntegerField(default=0)  # among the jobs of one request
    fingerprint = models.CharField(max_length=64)

    # Copied from the spec, for lists.
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=20)
    priority = models.IntegerField(default=0)
    demand = models.JSONField()  # of the largest size, until an attempt is admitted at its own

    state = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    reason = models.TextField(blank=True)
    findings = models.JSONField(default=list)
    attempt_count = models.PositiveIntegerField(default=0)
    cancelled_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=[column, "created_at"]) for column in ("queue", "owner", "state")]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key", "position"],
                condition=~Q(idempotency_key=""),
                name="one_job_per_key",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.model_validate(self.spec_data)

    @property
    def is_final(self) -> bool:
        return self.state in self.FINAL

    @cached_property
    def place_in_line(self) -> int | None:
        """In its queue, from 1, while it waits."""
        waiting = Claim.objects.filter(attempt__job=self, state=Claim.State.WAITING)
        claim = waiting.first() if self.state == self.State.QUEUED else None
        return ledger.position(claim) if claim else None

    @property
    def run_seconds(self) -> float | None:
        if self.started_at is None:
            return None
        return max(1, ((self.ended_at or timezone.now()) - self.started_at).total_seconds())


class AttemptQuerySet(models.QuerySet["Attempt"]):
    def on_cluster(self, cluster: Cluster) -> "AttemptQuerySet":
        """Those that have, or are about to have, objects there."""
        return self.filter(cluster=cluster, cleared_at=None)


class Attempt(Leased):
    class State(models.TextChoices):
        QUEUED = "queued"
        STARTING = "starting"
        RUNNING = "running"
        STOPPING = "stopping"
        ENDED = "ended"

    class Outcome(models.TextChoices):
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        EVICTED = "evicted"

    ACTIVE = (State.STARTING, State.RUNNING)

    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    claim = models.OneToOneField(Claim, models.PROTECT, related_name="attempt")
    state = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    outcome = models.CharField(max_length=12, blank=True)  # an `Outcome`, fixed when stopping begins
    cause_data = models.JSONField(null=True)
    step_wanted = models.BooleanField(default=False)

    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="+")
    namespace = models.CharField(max_length=63, blank=True)
    pod_profile = models.JSONField(default=dict)  # as it was at admission
    counts = models.JSONField(null=True)  # the size that each of the job's groups was admitted at
    avoided_nodes = models.JSONField(default=list)  # they were being cleared for another job
    manifests = models.JSONField(default=list)
    kueue_labels = models.JSONField(null=True)  # set when it is handed to Kueue, where it may wait more than once
    workload = models.JSONField(null=True)  # what Kueue last said of it
    ray_status = models.JSONField(null=True)
    ray_seen_at = models.DateTimeField(null=True)

    queued_at = models.DateTimeField(default=timezone.now)
    admitted_at = models.DateTimeField(null=True)
    launched_at = models.DateTimeField(null=True)  # the cluster has all its objects
    started_at = models.DateTimeField(null=True)  # its first pod runs
    running_at = models.DateTimeField(null=True)  # all its pods have started
    stopping_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    cleared_at = models.DateTimeField(null=True)  # its objects are removed and its claim is released

    objects = AttemptQuerySet.as_manager()

    class Meta:
        ordering = ["number"]
        indexes = [models.Index(fields=["cluster"], condition=Q(cleared_at=None), name="attempts_on_cluster")]
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="attempt_numbers_differ")]

    @cached_property
    def spec(self) -> JobSpec:
        return self.job.spec.with_counts(self.counts) if self.counts else self.job.spec

    @property
    def run_name(self) -> str:
        return run_name(self.job_id, self.number)

    @property
    def cause(self) -> Finding | None:
        return Finding(**self.cause_data) if self.cause_data else None

    @property
    def is_with_kueue(self) -> bool:
        return self.kueue_labels is not None

    @property
    def is_local(self) -> bool:
        return self.cluster is not None and self.cluster.is_local


class Pod(Leased):
    """The last known status of a pod. It stays when the pod is gone. Whoever sends it the upload holds the lease."""

    STATUS_FIELDS = [field.name for field in fields(PodStatus) if field.name != "run"]

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="pods")
    name = models.CharField(max_length=253)
    group = models.CharField(max_length=63)
    index = models.PositiveIntegerField()
    phase = models.CharField(max_length=12)
    ready = models.BooleanField(default=False)
    reason = models.CharField(max_length=100, blank=True)
    message = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    node = models.CharField(max_length=253, blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    is_deleted = models.BooleanField(default=False)
    seen_at = models.DateTimeField()  # when this status was observed

    class Meta:
        ordering = ["group", "index", "pk"]
        constraints = [models.UniqueConstraint(fields=["attempt", "name"], name="pod_names_differ")]

    @property
    def label(self) -> str:
        return pod_label(self.group, self.index)

    @property
    def has_ended(self) -> bool:
        return self.phase in ENDED

    def status(self, run: str) -> PodStatus:
        return PodStatus(run=run, **{name: getattr(self, name) for name in self.STATUS_FIELDS})


class Event(models.Model):
    """Something that happened to an attempt, as the cluster or Jobdeck tells it."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="events")
    uid = models.CharField(max_length=64, default=random_id)
    subject = models.CharField(max_length=253, blank=True)  # a cluster object; blank for Jobdeck's own
    reason = models.CharField(max_length=100)
    message = models.TextField()
    is_warning = models.BooleanField(default=False)
    count = models.PositiveIntegerField(default=1)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["at", "pk"]
        constraints = [models.UniqueConstraint(fields=["attempt", "uid"], name="event_once")]
