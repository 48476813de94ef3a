from datetime import timedelta

from django.db import models
from django.urls import reverse
from django.utils import timezone
from typing_extensions import TypedDict

from portal.core.db.fields import json_field
from portal.core.models import Leased
from portal.text.quantities import GIB
from quotas.engine.machines import Machine
from quotas.engine.resources import Resources
from quotas.engine.tree import QueueingStrategy, Quota

STALE_AFTER = timedelta(seconds=30)


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def registered(self) -> "ClusterQuerySet":
        """In the order of preference of a queue that names none."""
        return self.exclude(state=Cluster.State.REMOVED).order_by("pk")

    def open(self) -> "ClusterQuerySet":
        return self.filter(state=Cluster.State.OPEN).order_by("pk")

    def open_first(self) -> "ClusterQuerySet":
        """Of those that are registered."""
        return self.registered().order_by(models.Case(models.When(state=Cluster.State.OPEN, then=0), default=1), "pk")


class Cluster(Leased):
    class State(models.TextChoices):
        OPEN = "open"
        DRAINED = "drained"  # what runs goes on, and nothing starts
        REMOVED = "removed"  # kept for its history

    class Trouble(models.TextChoices):
        CREDENTIALS = "credentials"
        UNREACHABLE = "unreachable"

    class Shape(models.TextChoices):
        JOBS = "jobs", "Plain Jobs"
        JOBSET = "jobset", "JobSet"
        RAYJOB = "rayjob", "RayJob for Ray, else plain Jobs"

    class Backend(models.TextChoices):
        KUBERNETES = "kubernetes", "Kubernetes"
        LOCAL = "local", "Local runner"

    class Admission(models.TextChoices):
        JOBDECK = "jobdeck", "Jobdeck"
        KUEUE = "kueue", "Kueue"

    name = models.SlugField(max_length=63, unique=True)
    backend = models.CharField(max_length=20, choices=Backend)
    kubeconfig = models.TextField(blank=True)  # a path: credentials stay in the file
    context = models.TextField(blank=True)
    default_namespace = models.CharField(max_length=63, default="default")
    is_in_cluster = models.BooleanField(default=False)  # the portal's own service account, in place of a kubeconfig
    is_from_startup = models.BooleanField(default=False)  # the next start may name another in its place
    login_hint = models.CharField(max_length=500, blank=True)
    impersonates = models.BooleanField(default=False)
    impersonation_prefix = models.CharField(max_length=100, blank=True)

    state = models.CharField(max_length=12, choices=State, default=State.OPEN)
    shape = models.CharField(max_length=12, choices=Shape, default=Shape.JOBS)  # of jobs that are not manifests
    builder_image = models.CharField(max_length=500, blank=True)
    build_namespace = models.CharField(max_length=63, blank=True)
    build_cpu = models.BigIntegerField(default=1000)
    build_memory = models.BigIntegerField(default=2 * GIB)
    checkpoint_storage_class = models.CharField(max_length=253, blank=True, default="", db_default="")
    checkpoint_size = models.BigIntegerField(default=100 * GIB, db_default=100 * GIB)  # of each queue's volume
    autoscales = models.BooleanField(default=False)
    oversell = models.FloatField(default=1)  # admission takes its nodes to be this many times their size
    admission = models.CharField(max_length=12, choices=Admission, default=Admission.JOBDECK)
    excluded_nodes: list[str] = json_field(default=list, db_default=[])  # operators keep new jobs off these
    prometheus_url = models.CharField(max_length=500, blank=True)  # it has the GPUs' metrics
    rates: dict[str, str] = json_field(default=dict)  # see `accounting.tariff.Tariff`

    serves: list[str] = json_field(default=list)  # the types of manifest, such as batch/v1/Job
    capacity: Resources = json_field(default=dict)  # empty while unknown
    measured_at = models.DateTimeField(null=True)
    sampled_at = models.DateTimeField(null=True)  # when its pods' use was last asked for
    sampling_error = models.TextField(blank=True)
    seen_at = models.DateTimeField(null=True)  # when it last answered
    error = models.TextField(blank=True)
    trouble = models.CharField(max_length=12, blank=True)  # a `Trouble`, when the error keeps every job from starting

    objects = ClusterQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("cluster", args=[self.name])

    @property
    def takes_jobs(self) -> bool:
        return self.state == self.State.OPEN and not self.trouble

    @property
    def is_local(self) -> bool:
        return self.backend == self.Backend.LOCAL

    @property
    def uses_kueue(self) -> bool:
        return self.admission == self.Admission.KUEUE

    @property
    def served_kinds(self) -> list[str]:
        return sorted({each.rpartition("/")[2] for each in self.serves})

    @property
    def is_stale(self) -> bool:
        return self.seen_at is None or timezone.now() - self.seen_at > STALE_AFTER

    @property
    def ceiling(self) -> Resources:
        """What admission may hand out. Today's nodes are no limit where more can be added, or where Kueue decides."""
        if self.autoscales or self.uses_kueue:
            return {}
        return {name: int(amount * self.oversell) for name, amount in self.capacity.items()}


class Outsider(TypedDict):
    namespace: str
    owner: str
    resources: Resources


class Inventory(models.Model):
    """What a cluster was last seen to have. It is large, and so kept apart."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    machines: list[Machine] = json_field(default=list)
    outsiders: list[Outsider] = json_field(default=list)  # others' pods in the queues' namespaces, by what made them


class LocalQueueTarget(TypedDict):
    namespace: str
    name: str
    department: str


class OwnSettings(TypedDict):
    """What a department gets back when Kueue no longer governs the cluster."""

    parent: str | None
    priority_factor: float
    order: QueueingStrategy
    is_paused: bool
    limits: Quota | None  # on that cluster


class KueueSetup(models.Model):
    """What was last read of the Kueue that governs a cluster."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    departments: dict[str, str] = json_field(default=dict)  # by the name of the Cohort or ClusterQueue, after its kind
    local_queues: list[LocalQueueTarget] = json_field(default=list)
    flavors: dict[str, dict[str, str]] = json_field(default=dict)  # their node labels, by name
    priority_classes: dict[str, int] = json_field(default=dict)
    created: list[str] = json_field(default=list)  # the departments that came from Kueue
    displaced: dict[str, OwnSettings] = json_field(default=dict)  # by department
    problem = models.TextField(blank=True)  # why the latest state could not be adopted
