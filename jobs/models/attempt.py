from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any

from django.db import models
from django.db.models import Q
from django.utils import timezone
from pydantic import Field

from jobs.diagnosis import failure_causes, outputs, startup
from jobs.diagnosis.consumption import UseByGroup
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import ENDED, Container, ObjectShape, Phase, PodStatus, attempt_name, pod_label
from jobs.kinds.ray_status import RayStatus
from jobs.models.job import Job
from jobs.models.job_set import JobSet
from jobs.sizing.namespace_policy import PodRules
from jobs.spec.manifests.base import Progress
from jobs.spec.model import Frozen, JobSpec, Sizing
from portal.core.db.fields import WITHOUT_DEFAULTS, json_field
from portal.core.models import Leased, random_id
from quotas.formats.kueue.workload import WorkloadSummary
from quotas.models import Claim, Cluster
from quotas.spec.pod_profile import PodProfile

_NOT_THEIRS = (outputs.LOST, startup.NO_CAPACITY, "unschedulable")
_NO_PROFILE = PodProfile()  # shared: as a plain default, it would be deep-copied for each job of a sweep


class Admission(Frozen):
    """On which terms an attempt was admitted. It is empty until then."""

    sizing: Sizing | None = None  # its groups, with the number of pods that each got
    profile: Annotated[PodProfile, WITHOUT_DEFAULTS] = Field(default_factory=lambda: _NO_PROFILE)
    shape: str = ObjectShape.JOBS
    pool: str = ""  # of its queue's overflow
    patience_s: int | None = None  # for a node there, when it has somewhere else to go
    avoided_nodes: list[str] = []  # they had failed it before, or were being cleared for another job


class RayObservation(Frozen):
    """The last answer of an attempt's Ray head."""

    status: RayStatus
    seen_at: datetime
    symptom: str  # see `diagnosis.ray_progress.symptom`
    symptom_since: datetime | None


class AttemptQuerySet(models.QuerySet["Attempt"]):
    def on_cluster(self, cluster: Cluster) -> "AttemptQuerySet":
        """Those that have, or are about to have, objects there."""
        return self.filter(cluster=cluster, cleared_at=None)

    def namespaces(self) -> set[str]:
        return set(self.values_list("namespace", flat=True).order_by().distinct())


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
    cause: Finding | None = json_field(null=True)
    step_wanted = models.BooleanField(default=False)

    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="+")
    namespace = models.CharField(max_length=63, blank=True)
    admission: Admission = json_field(default=dict)
    pod_rules: PodRules = json_field(default=dict)  # what its namespace demanded at its launch
    may_have_objects = models.BooleanField(default=False)  # a request to create one may have arrived
    manifests: list[dict[str, Any]] = json_field(default=list)  # as they were sent, without secrets

    controller = models.CharField(max_length=100, blank=True)  # see `kinds.base.controller_of`
    progress: Progress = json_field(default=list)  # what that controller last said

    kueue_labels: dict[str, str] | None = json_field(null=True)  # set when it is handed to Kueue
    workload: WorkloadSummary | None = json_field(null=True)  # what Kueue last said of it

    ray: RayObservation | None = json_field(null=True)
    stall: Finding | None = json_field(null=True)  # while it seems to hang

    queued_at = models.DateTimeField(default=timezone.now)
    admitted_at = models.DateTimeField(null=True)
    launched_at = models.DateTimeField(null=True)  # the cluster has all its objects
    started_at = models.DateTimeField(null=True)  # its first pod runs
    running_at = models.DateTimeField(null=True)  # all its pods have started
    stopping_at = models.DateTimeField(null=True)  # when its outcome came about, by the cluster's record
    noticed_at = models.DateTimeField(null=True)  # when the portal learned of that, and began to stop its pods
    ended_at = models.DateTimeField(null=True)  # by its pods' own times
    cleared_at = models.DateTimeField(null=True)  # its objects are removed and its claim is released

    objects = AttemptQuerySet.as_manager()

    class Meta:
        ordering = ["number"]
        indexes = [
            models.Index(fields=["cluster"], condition=Q(cleared_at=None), name="attempts_on_cluster"),
            models.Index(fields=["cluster", "ended_at"], condition=Q(outcome="failed"), name="failed_attempts"),
        ]
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="attempt_numbers_differ")]

    @property
    def spec(self) -> JobSpec:
        return self.job.spec.sized(self.admission.sizing)

    @property
    def autoscales(self) -> bool:
        return self.admission.sizing is not None and self.admission.sizing.autoscales

    @property
    def claimed_spec(self) -> JobSpec:
        """With the pods that its own claim holds: neither extra workers, nor those that have finished."""
        spec = self.spec
        if self.claim.purpose != Claim.Purpose.REMAINDER:
            return spec
        left = zip((group for group in spec.groups if group.count), self.claim.pods, strict=True)
        return spec.but(groups=[group.but(count=pods.size) for group, pods in left])

    @property
    def name(self) -> str:
        """On the cluster, where the name of each of its objects starts with this."""
        return attempt_name(self.job_id, self.number)

    @property
    def uses(self) -> UseByGroup:
        return self.consumption.uses if hasattr(self, "consumption") else {}

    @property
    def is_well_measured(self) -> bool:
        record = getattr(self, "consumption", None)
        return record is not None and record.is_enough(record.measured_s, self.started_at, self.ended_at)

    @property
    def has_failed_when_shrunk(self) -> bool:
        """It ran with a size that Jobdeck suggested, and that is the likely cause."""
        return bool(self.started_at and self.job.spec.shrunk_from) and is_own_failure(self.outcome, self.cause)

    @property
    def controller_kind(self) -> str:
        return self.controller.rpartition("/")[2]

    @property
    def has_idle_pods(self) -> bool:
        """Under KubeRay, its pods run on after its driver has ended."""
        is_over = self.state == self.State.STOPPING and self.progress.succeeded is not None
        return is_over and self.admission.shape == ObjectShape.RAYJOB

    @property
    def is_with_kueue(self) -> bool:
        return self.kueue_labels is not None

    @property
    def is_local(self) -> bool:
        return self.cluster is not None and self.cluster.is_local


def is_own_failure(outcome: str, cause: Finding | None) -> bool:
    is_platforms = isinstance(cause, Finding) and (
        failure_causes.is_platforms_fault(cause) or cause.code in _NOT_THEIRS
    )
    return outcome == Attempt.Outcome.FAILED and not is_platforms


class Pod(Leased):
    """The last known status of a pod. It stays when the pod is gone. Whoever sends it the upload holds the lease."""

    STATUS_FIELDS = [field.name for field in fields(PodStatus) if field.compare and field.name != "attempt_name"]

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="pods", db_index=False)
    name = models.CharField(max_length=253)
    group = models.CharField(max_length=63)
    index = models.PositiveIntegerField()
    phase = models.CharField(max_length=12)
    ready = models.BooleanField(default=False)
    reason = models.CharField(max_length=100, blank=True)
    message = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    failed_container = models.CharField(max_length=63, blank=True, default="", db_default="")
    node = models.CharField(max_length=253, blank=True)
    node_down_at = models.DateTimeField(null=True)  # since when that is not ready
    placed_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    disrupted_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    is_deleted = models.BooleanField(default=False)
    containers: list[Container] = json_field(default=list)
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
            case Phase.PENDING | Phase.RUNNING if self.node_down_at:
                return "queued", "Node is down"
            case Phase.PENDING | Phase.RUNNING if self.disrupted_at:
                return "stopping", "Terminating"
            case Phase.FAILED if self.disrupted_at:
                return "evicted", self.reason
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

    def status(self, attempt_name: str) -> PodStatus:
        return PodStatus(
            attempt_name=attempt_name, **{name: getattr(self, name) for name in [*self.STATUS_FIELDS, "node_down_at"]}
        )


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
    number = models.PositiveBigIntegerField(null=True)  # see `jobs.job_sets.events_after`
    job_state = models.CharField(max_length=12, blank=True)  # right after it

    class Meta:
        ordering = ["at", "pk"]
        indexes = [models.Index(fields=["job_set", "number"], condition=~Q(job_set=None), name="events_of_sets")]
        constraints = [models.UniqueConstraint(fields=["attempt", "uid"], name="event_once")]
