from django.db import models
from django.db.models import Q
from django.utils import timezone

from portal.core.models import User
from quotas.models import Tenant


class LibraryQuerySet(models.QuerySet["LibraryItem"]):
    def visible_to(self, user: User) -> "LibraryQuerySet":
        # A department's templates serve the teams in it.
        mine = Q(is_public=True) | Q(department__in=Tenant.objects.visible_to(user).values("lineage"))
        return self.all() if user.is_operator else self.filter(mine)

    def editable_by(self, user: User) -> "LibraryQuerySet":
        return self.all() if user.is_operator else self.filter(department__in=Tenant.objects.owned_by(user))


class LibraryItem(models.Model):
    """A template or a compute config, stored under a name."""

    class Kind(models.TextChoices):
        TEMPLATE = "template"
        COMPUTE_CONFIG = "compute_config", "Compute config"

    kind = models.CharField(max_length=20, choices=Kind)
    name = models.SlugField(max_length=50, unique=True)
    department = models.ForeignKey(Tenant, models.PROTECT, null=True, related_name="+")  # none: the operators'
    is_public = models.BooleanField(default=False)
    is_archived = models.BooleanField(default=False)
    latest = models.PositiveIntegerField(default=0)
    title = models.CharField(max_length=200)  # of the latest version, for lists

    objects = LibraryQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name


class LibraryVersion(models.Model):
    """It never changes."""

    item = models.ForeignKey(LibraryItem, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    text = models.TextField()
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["item", "number"], name="version_numbers_differ")]
