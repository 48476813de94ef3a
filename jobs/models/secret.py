from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.models.attempt import Attempt
from jobs.models.job import Source
from portal.core.models import User
from quotas.models import Department
from quotas.spec.departments import Role


class Encrypted(models.Model):
    ciphertext = models.TextField()  # see `jobs.secrets.encryption`

    class Meta:
        abstract = True


class SecretQuerySet(models.QuerySet["Secret"]):
    def visible_to(self, user: User) -> "SecretQuerySet":
        """Their own, and those that reach a queue of theirs. Not even an operator sees another's personal ones."""
        theirs = Department.objects.live().with_role(user, Role.MEMBER)
        return self.filter(Q(owner=user) | Q(department__in=Department.objects.filter(subtree__in=theirs)))


class Secret(Encrypted):
    """A person's, or a team's. A team's reaches every queue inside its department."""

    owner = models.ForeignKey(User, models.CASCADE, null=True, related_name="+", db_index=False)
    department = models.ForeignKey(Department, models.CASCADE, null=True, related_name="+", db_index=False)
    name = models.CharField(max_length=63)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    updated_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)

    objects = SecretQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "name"], name="personal_secret_once"),
            models.UniqueConstraint(fields=["department", "name"], name="team_secret_once"),
            models.CheckConstraint(condition=Q(owner=None) ^ Q(department=None), name="owner_or_department"),
        ]

    def __str__(self) -> str:
        return self.name


class EnvFile(Encrypted):
    """The secret variables that came with one request. Only the jobs of its owner get them."""

    source = models.OneToOneField(Source, models.CASCADE, primary_key=True, related_name="+")
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)


class AttemptSecrets(Encrypted):
    """The variables that an attempt was given. Its log is masked by these, whatever becomes of their secrets."""

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="+")
