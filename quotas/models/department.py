import json
from functools import lru_cache
from typing import Any

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Q
from django.urls import reverse

from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.engine.resources import Resources
from quotas.engine.tree import RESERVE_AFTER_S, QueueingStrategy
from quotas.models.cluster import Cluster
from quotas.spec.departments import BUDGET_WARNING_PERCENT, Role
from quotas.spec.pod_profile import PodProfile

ROOT_NAME = "root"


class DepartmentQuerySet(models.QuerySet["Department"]):
    def with_role(self, user: User, role: Role) -> "DepartmentQuerySet":
        """The one rule of who may do what where: a role, or a higher one, here or anywhere above."""
        if user.is_operator:
            return self.all()
        roles: models.QuerySet[Any] = Membership.objects.filter(Q(user=user) | Q(group__in=user.groups.all()))
        roles = Service.objects.filter(user=user) if user.is_service else roles
        granted = roles.filter(role__in=role.or_higher).values_list("department", flat=True)
        below = Department.lineage.through.objects.filter(to_department__in=granted)
        return self.filter(pk__in=below.values("from_department"))

    def visible_to(self, user: User) -> "DepartmentQuerySet":
        return self.with_role(user, Role.VIEWER)

    def owned_by(self, user: User) -> "DepartmentQuerySet":
        return self.live().with_role(user, Role.OWNER)

    def live(self) -> "DepartmentQuerySet":
        return self.filter(archived_at=None)

    def out_of_budget(self) -> "DepartmentQuerySet":
        """Those in which nothing may start for that reason."""
        return self.filter(budget_holds_jobs=True, budget_alarm__is_spent=True)

    def queues(self) -> "DepartmentQuerySet":
        """The leaves."""
        parents = Department.objects.live().exclude(parent=None).values("parent")
        return self.live().filter(gives_personal_queues=False).exclude(parent=None).exclude(pk__in=parents)

    def open_to(self, user: User) -> "DepartmentQuerySet":
        """Where the user may submit."""
        return self.queues().with_role(user, Role.MEMBER).filter(Q(person=None) | Q(person=user))


class Department(models.Model):
    """A part of the tree. One with none inside it is a queue, and takes jobs. Only `departments.store` writes these."""

    name = models.CharField(max_length=63, unique=True)
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    lineage = models.ManyToManyField("self", symmetrical=False, related_name="subtree")  # itself and its ancestors
    description = models.CharField(max_length=200, blank=True)
    pod_profile: dict[str, Any] = json_field(default=dict)  # the keys of a `PodProfile` that were set; see `profile`
    priority_factor = models.FloatField(default=1)
    order = models.CharField(max_length=12, default=QueueingStrategy.BEST_EFFORT.value)
    reserve_after_s = models.PositiveIntegerField(default=RESERVE_AFTER_S)
    is_paused = models.BooleanField(default=False)
    max_priority = models.IntegerField(null=True)
    gives_personal_queues = models.BooleanField(default=False)
    cost_centre = models.CharField(max_length=100, blank=True)
    budget = models.DecimalField(max_digits=14, decimal_places=2, null=True)
    budget_warning_percent = models.PositiveSmallIntegerField(default=BUDGET_WARNING_PERCENT)
    budget_holds_jobs = models.BooleanField(default=False)
    only_operators_invite = models.BooleanField(db_default=False, default=False)
    only_operators_set_defaults = models.BooleanField(db_default=False, default=False)
    default_image_prefixes: list[str] = json_field(default=list, db_default=[])
    person = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    archived_at = models.DateTimeField(null=True)

    objects = DepartmentQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("department", args=[self.name])

    @staticmethod
    def root() -> "Department":
        root, is_new = Department.objects.get_or_create(parent=None, defaults={"name": ROOT_NAME})
        if is_new:
            root.lineage.add(root)
        return root

    @property
    def settings_from(self) -> "Department":
        """The department whose pod profile and Kueue queue it uses. That is itself, unless it is a personal queue."""
        return self.parent if self.person_id and self.parent else self

    @property
    def profile(self) -> PodProfile:
        return _parsed_profile(json.dumps(self.settings_from.pod_profile))

    @property
    def priority_cap(self) -> int | None:
        cap: int | None = self.lineage.aggregate(cap=models.Min("max_priority"))["cap"]
        return cap

    def lets_invite(self, user: User) -> bool:
        return self._grants(user, unless="only_operators_invite")

    def lets_set_defaults(self, user: User) -> bool:
        return self._grants(user, unless="only_operators_set_defaults")

    def _grants(self, user: User, *, unless: str) -> bool:
        """What operators withhold from a department's owners, they withhold in all that is inside it."""
        is_owner = Department.objects.owned_by(user).filter(pk=self.pk, person=None).exists()
        return is_owner and (user.is_operator or not self.lineage.filter(**{unless: True}).exists())


@lru_cache(maxsize=1000)  # admission asks for it several times for each job
def _parsed_profile(text: str) -> PodProfile:
    return PodProfile.model_validate(json.loads(text))


class Membership(models.Model):
    department = models.ForeignKey(Department, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="memberships")
    group = models.ForeignKey(Group, models.CASCADE, null=True, related_name="+")
    role = models.CharField(max_length=12)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "department"], name="member_once"),
            models.UniqueConstraint(fields=["group", "department"], name="group_once"),
            models.CheckConstraint(condition=Q(user=None) ^ Q(group=None), name="user_or_group"),
        ]


class Service(models.Model):
    """The one role of a service token's account. No membership adds to it."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    department = models.ForeignKey(Department, models.CASCADE, related_name="+")
    role = models.CharField(max_length=12)


class Limit(models.Model):
    """A department's quota during a span of time. A change closes one row and opens the next."""

    department = models.ForeignKey(Department, models.PROTECT, related_name="limits")
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="+")  # none: wherever no row is
    minimum: Resources = json_field(default=dict)
    maximum: Resources = json_field(default=dict)
    lending_limit: Resources = json_field(default=dict)
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["department"], condition=Q(until=None, cluster=None), name="one_usual_limit"
            ),
            models.UniqueConstraint(
                fields=["department", "cluster"], condition=Q(until=None), name="one_cluster_limit"
            ),
        ]
