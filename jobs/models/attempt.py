from dataclasses import fields
from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.diagnosis.consumption import Uses, smaller_sizes
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import ENDED, Phase, PodStatus, Shape, pod_label, run_name
from jobs.models.job import Job
from jobs.models.job_set import JobSet
from jobs.spec.model import JobSpec
from jobs.spec.native.base import Progress
from portal.core.models import Leased, random_id
from quotas.models import Claim, Cluster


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
        MOVED = "moved"  # to another pool or cluster, before it ran

    ACTIVE = (State.STARTING, State.RUNNING)

    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    claim = models.OneToOneField(Claim, models.PROTECT, related_name="attempt")
    state = models.CharField(max_length=12, choices=State, default=State.QUEUED)
    outcome = models.CharField(max_length=12, blank=True)  # an `Outcome`, fixed when stopping begins
    cause_data = models.JSONField(null=True)
    step_wanted = models.BooleanField(default=False)

    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="+")
    namespace = models.CharField(max_length=63, blank=True)
    pod_profile = models.JSONField(default=dict)  # as it was at admission
    sizing = models.JSONField(default=dict)  # what replaces parts of the job's spec: its groups as they were admitted
    pool = models.CharField(max_length=63, blank=True)  # of its queue's overflow
    patience_s = models.PositiveIntegerField(null=True)  # for a node there, when it has somewhere else to go
    shape = models.CharField(max_length=12, default=Shape.JOBS.value)
    controller = models.CharField(max_length=100, blank=True)  # see `kinds.base.controller_of`
    progress = models.JSONField(null=True)  # what that controller last said
    may_have_objects = models.BooleanField(default=False)  # a request to create one may have arrived
    avoided_nodes = models.JSONField(default=list)  # they were being cleared for another job
    manifests = models.JSONField(default=list)
    kueue_labels = models.JSONField(null=True)  # set when it is handed to Kueue, where it may wait more than once
    workload = models.JSONField(null=True)  # what Kueue last said of it
    ray_status = models.JSONField(null=True)
    ray_seen_at = models.DateTimeField(null=True)
    ray_symptom = models.CharField(max_length=12, blank=True)  # see `diagnosis.ray_progress.symptom`
    ray_symptom_at = models.DateTimeField(null=True)  # since when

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
        return JobSpec.model_validate(self.job.spec_data | self.sizing) if self.sizing else self.job.spec

    @property
    def run_name(self) -> str:
        return run_name(self.job_id, self.number)

    @property
    def cause(self) -> Finding | None:
        return Finding(**self.cause_data) if self.cause_data else None

    @property
    def reported(self) -> Progress:
        return Progress(*self.progress or ())

    @property
    def uses(self) -> Uses:
        return self.consumption.uses if hasattr(self, "consumption") else {}

    @property
    def smaller_sizes(self) -> list[str]:
        return smaller_sizes(self.spec, self.uses) if self.outcome == self.Outcome.SUCCEEDED else []

    @property
    def controller_kind(self) -> str:
        return self.controller.rpartition("/")[2]

    @property
    def is_with_kueue(self) -> bool:
        return self.kueue_labels is not None

    @property
    def is_local(self) -> bool:
        return self.cluster is not None and self.cluster.is_local


class Pod(Leased):
    """The last known status of a pod. It stays when the pod is gone. Whoever sends it the upload holds the lease."""

    STATUS_FIELDS = [field.name for field in fields(PodStatus) if field.name != "run"]

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="pods", db_index=False)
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
    containers = models.JSONField(default=list)
    seen_at = models.DateTimeField()  # when this status was observed
    # Its command has failed, and it lives on for the job's `keep_failed_s`.
    kept_at = models.DateTimeField(null=True)
    kept_exit_code = models.IntegerField(null=True)

    class Meta:
        ordering = ["group", "index", "pk"]
        constraints = [models.UniqueConstraint(fields=["attempt", "name"], name="pod_names_differ")]

    @property
    def label(self) -> str:
        return pod_label(self.group, self.index)

    @property
    def has_ended(self) -> bool:
        return self.phase in ENDED

    def badge(self, is_build: bool) -> tuple[str, str]:
        """The job state whose colour it takes, and its words."""
        match self.phase:
            case Phase.PENDING:
                return "queued", self.reason or "Pending"
            case Phase.RUNNING if self.ready:
                return "succeeded", "Ready"
            case Phase.RUNNING if self.reason == "CrashLoopBackOff":
                return "failed", "Keeps crashing"
            case Phase.RUNNING:
                return ("running", "Building") if is_build else ("starting", "Starting up")
            case Phase.STOPPED:
                return "cancelled", "Stopped"
            case Phase.SUCCEEDED:
                return "succeeded", "Succeeded"
        return "failed", f"Exit {self.exit_code}" if self.reason == "Error" else self.reason or "Failed"

    def status(self, run: str) -> PodStatus:
        return PodStatus(run=run, **{name: getattr(self, name) for name in self.STATUS_FIELDS})


class Event(models.Model):
    """Something that happened to an attempt, as the cluster or Jobdeck tells it."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="events", db_index=False)
    uid = models.CharField(max_length=64, default=random_id)
    subject = models.CharField(max_length=253, blank=True)  # a cluster object; blank for Jobdeck's own
    reason = models.CharField(max_length=100)
    message = models.TextField()
    is_warning = models.BooleanField(default=False)
    count = models.PositiveIntegerField(default=1)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    # For its set's stream.
    job_set = models.ForeignKey(JobSet, models.CASCADE, null=True, related_name="events", db_index=False)
    number = models.PositiveBigIntegerField(null=True)  # see `jobs.sets.events_after`
    job_state = models.CharField(max_length=12, blank=True)  # right after it

    class Meta:
        ordering = ["at", "pk"]
        indexes = [models.Index(fields=["job_set", "number"], condition=~Q(job_set=None), name="events_of_sets")]
        constraints = [models.UniqueConstraint(fields=["attempt", "uid"], name="event_once")]
