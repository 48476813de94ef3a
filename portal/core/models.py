import secrets
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.utils import timezone

from portal.core import audit_words
from portal.core.db.fields import json_field


def random_id() -> str:
    """Sixty bits, safe in URLs and in Kubernetes names, with no letter that looks like a digit."""
    return secrets.token_bytes(12).translate(b"0123456789abcdefghjkmnpqrstvwxyz" * 8).decode()


class User(AbstractUser):
    is_operator = models.BooleanField(default=False)
    is_service = models.BooleanField(default=False)  # it stands behind a service token
    chose_own_name = models.BooleanField(db_default=False, default=False)  # on an invitation, so nobody vouches for it
    oidc_subject = models.CharField(max_length=1000, null=True, blank=True, unique=True)  # after its issuer
    session_generation = models.PositiveIntegerField(db_default=0, default=0)  # raising it ends every session

    def get_session_auth_hash(self) -> str:
        return super().get_session_auth_hash() + str(self.session_generation or "")

    @property
    def lapses_at(self) -> datetime | None:
        """Only a sign-in shows that the provider still knows someone, and with which groups."""
        return (
            (self.last_login or self.date_joined) + timedelta(settings.OIDC_LAPSE_DAYS) if self.oidc_subject else None
        )

    @property
    def has_lapsed(self) -> bool:
        return self.lapses_at is not None and self.lapses_at <= timezone.now()


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=12)  # the token's first characters, to tell it from the others
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class AuditEntry(models.Model):
    """Who changed what. Names are copied, so that an entry stays readable when its subject is gone."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    actor_name = models.CharField(max_length=150)
    action = models.CharField(max_length=60)
    target_type = models.CharField(max_length=60)
    target_id = models.CharField(max_length=60)
    target_name = models.TextField()
    details: dict[str, Any] = json_field(default=dict)

    @property
    def action_in_words(self) -> str:
        return audit_words.say_action(self.action)

    @property
    def detail_lines(self) -> list[str]:
        return audit_words.say_details(self.details)


class Installation(models.Model):
    """The one row that names this portal on its cluster objects."""

    uid = models.CharField(max_length=12, default=random_id)
    created_at = models.DateTimeField(default=timezone.now)
    is_set_up = models.BooleanField(default=False, db_default=True)  # one that an earlier release made is
    skipped_steps: list[str] = json_field(default=list, db_default=[])  # see `jobs.ops.setup`

    def __str__(self) -> str:
        return "Jobdeck"

    @staticmethod
    def current() -> "Installation":
        return Installation.objects.get_or_create(pk=1)[0]


class Heartbeat(models.Model):
    name = models.CharField(max_length=100, primary_key=True)
    at = models.DateTimeField()
    took_s = models.FloatField()


class FilePart(models.Model):
    """A piece of a file in the file store. Only `portal.core.files` touches these."""

    class Place(models.TextChoices):
        DATABASE = "database", "the database"
        FOLDER = "folder", "the data folder"
        S3 = "s3", "S3"

    name = models.CharField(max_length=200, null=True)  # noqa: DJ001 (of its file; many loose parts have none)
    offset = models.BigIntegerField()
    size = models.IntegerField()
    sha256 = models.CharField(max_length=64)
    place = models.CharField(max_length=8, choices=Place)
    key = models.CharField(max_length=255)  # its name in the folder or the bucket
    expires_at = models.DateTimeField(null=True)
    data = models.BinaryField(null=True)  # if its place is the database; last, so that SQLite need not read past it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "offset"], name="file_parts_once")]
        indexes = [
            models.Index(fields=["place", "id"], condition=Q(expires_at=None), name="kept_file_parts"),
            models.Index(fields=["expires_at"], condition=Q(expires_at__isnull=False), name="expiring_file_parts"),
        ]


class Leased(models.Model):
    """A record that one process at a time works on, without holding a transaction across network calls."""

    leased_until = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @staticmethod
    def unleased() -> Q:
        return Q(leased_until=None) | Q(leased_until__lt=timezone.now())

    def take_lease(self, length: timedelta) -> bool:
        return self._move_lease(self.unleased(), length)

    def renew_lease(self, length: timedelta) -> bool:
        """False when the lease ran out and another process took it."""
        return self._move_lease(Q(leased_until=self.leased_until), length)

    def drop_lease(self) -> None:
        self._move_lease(Q(leased_until=self.leased_until), None)

    def _move_lease(self, condition: Q, length: timedelta | None) -> bool:
        until = timezone.now() + length if length else None
        moved = type(self)._default_manager.filter(condition, pk=self.pk).update(leased_until=until)
        if moved:
            self.leased_until = until
        return bool(moved)
