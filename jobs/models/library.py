from dataclasses import dataclass, field
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.models.upload import Upload
from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.models import Department


@dataclass(frozen=True)
class TemplateSummary:
    """What lists show. It is stored, since reading the YAML of hundreds of templates takes seconds."""

    title: str = ""
    description: str = ""
    icon: str = "template"
    parameters: dict[str, Any] = field(default_factory=dict)
    manifest_types: list[str] = field(default_factory=list)


class LibraryQuerySet(models.QuerySet["LibraryItem"]):
    def visible_to(self, user: User) -> "LibraryQuerySet":
        # A department's templates serve the teams in it.
        mine = Q(is_public=True) | Q(department__in=Department.objects.visible_to(user).values("lineage"))
        return self.all() if user.is_operator else self.filter(mine)

    def editable_by(self, user: User) -> "LibraryQuerySet":
        return self.all() if user.is_operator else self.filter(department__in=Department.objects.owned_by(user))


class LibraryItem(models.Model):
    """A template or a compute config, stored under a name."""

    class Kind(models.TextChoices):
        TEMPLATE = "template"
        COMPUTE_CONFIG = "compute_config", "Compute config"

    kind = models.CharField(max_length=20, choices=Kind)
    name = models.SlugField(max_length=50, unique=True)
    department = models.ForeignKey(Department, models.PROTECT, null=True, related_name="+")  # none: the operators'
    is_public = models.BooleanField(default=False)
    is_archived = models.BooleanField(default=False)
    latest = models.PositiveIntegerField(default=0)
    title = models.CharField(max_length=200)  # of the latest version, for lists
    summary: TemplateSummary | None = json_field(null=True)  # none until it is first read

    objects = LibraryQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @property
    def audience(self) -> str:
        return "everyone" if self.is_public else str(self.department or "operators only")

    def reaches_all_users_of(self, other: "LibraryItem") -> bool:
        if self.is_public or other.is_public:
            return self.is_public
        return other.department is None or other.department.lineage.filter(pk=self.department_id or 0).exists()


class LibraryVersion(models.Model):
    """It never changes, except that its code can be deleted."""

    item = models.ForeignKey(LibraryItem, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    text = models.TextField()
    # The code that a template carries, as a request names it.
    upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")
    build_upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")
    is_code_deleted = models.BooleanField(db_default=False, default=False)  # it can then no longer be run
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["item", "number"], name="version_numbers_differ")]
