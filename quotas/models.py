from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from portal.core.models import Leased, User
from quotas.engine.resources import Resources
from quotas.profile import PodProfile

STALE_AFTER = timedelta(seconds=30)


class Cluster(Leased):
    class Backend(models.TextChoices):
        KUBERNETES = "kubernetes", "Kubernetes"
        LOCAL = "local", "Local runner"

    name = models.SlugField(max_length=63, unique=True)
    backend = models.CharField(max_length=20, choices=Backend)
    kubeconfig = models.TextField(blank=True)  # a path: credentials stay in the file
    context = models.TextField(blank=True)
    default_namespace = models.CharField(max_length=63, default="default")
    takes_jobs = models.BooleanField(default=True)
    autoscales = models.BooleanField(default=False)
    capacity = models.JSONField(default=dict)  # empty while unknown
    measured_at = models.DateTimeField(null=True)
    seen_at = models.DateTimeField(null=True)  # when it last answered
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def is_local(self) -> bool:
        return self.backend == self.Backend.LOCAL

    @property
    def is_stale(self) -> bool:
        return self.seen_at is None or timezone.now() - self.seen_at > STALE_AFTER

    @property
    def ceiling(self) -> Resources:
        """Today's nodes are no limit where more can be added."""
        return {} if self.autoscales else self.capacity


class TenantQuerySet(models.QuerySet["Tenant"]):
    def visible_to(self, user: User) -> "TenantQuerySet":
        """The one rule of who sees, and may act in, which queues."""
        return self.all() if user.is_operator else self.filter(memberships__user=user)

    def owned_by(self, user: User) -> "TenantQuerySet":
        if user.is_operator:
            return self.all()
        return self.filter(memberships__user=user, memberships__role=Membership.Role.OWNER)


class Tenant(models.Model):
    """A department. Jobs are submitted to it as their queue."""

    name = models.SlugField(max_length=63, unique=True)
    description = models.CharField(max_length=200, blank=True)
    pod_profile = models.JSONField(default=dict)

    objects = TenantQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("department", args=[self.name])

    def people(self, role: str | None = None) -> list[User]:
        memberships = [each for each in self.memberships.all() if role in (None, each.role)]
        return sorted((each.user for each in memberships), key=str)

    @property
    def profile(self) -> PodProfile:
        return PodProfile.model_validate(self.pod_profile)


class Membership(models.Model):
    class Role(models.TextChoices):
        MEMBER = "member"
        OWNER = "owner"  # also writes the department's templates

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=12, choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "tenant"], name="member_once")]


class Limit(models.Model):
    """A tenant's quota during a span of time. A change closes one row and opens the next."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="limits")
    maximum = models.JSONField(default=dict)
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant"], condition=Q(until=None), name="one_current_limit")]


class Claim(models.Model):
    """A hold on resources. Claims are the ledger behind every chart: use runs from `admitted_at` to `released_at`."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RESERVED = "reserved"  # admitted; nothing is on the cluster yet
        HELD = "held"
        RELEASING = "releasing"  # its pods are stopping
        RELEASED = "released"

    COUNTED = (State.RESERVED, State.HELD, State.RELEASING)

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="claims")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="+")
    state = models.CharField(max_length=12, choices=State, default=State.WAITING, db_index=True)
    resources = models.JSONField()  # while it waits, the least it can start with
    stretch = models.JSONField(default=list)  # see engine.admission.Request
    priority = models.IntegerField(default=0)
    waiting_since = models.DateTimeField()
    admitted_at = models.DateTimeField(null=True)
    released_at = models.DateTimeField(null=True, db_index=True)
