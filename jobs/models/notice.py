from urllib.parse import urlsplit

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.models.job import Job
from portal.core.db.fields import json_field
from portal.core.models import User
from quotas.models import Department


class Occasion(models.TextChoices):
    SUCCEEDED = "succeeded", "A job succeeds"
    FAILED = "failed", "A job fails, or someone else cancels it"
    EVICTED = "evicted", "A job is evicted"
    STALLED = "stalled", "A job seems to hang"
    IDLE = "idle", "A workspace is about to stop for being idle"
    BUDGET = "budget", "A budget reaches its threshold, or is spent"
    WEEKLY = "weekly", "A week ends: a summary of spending and waste"


class Channel(models.TextChoices):
    BROWSER = "browser"
    EMAIL = "email"
    WEBHOOK = "webhook"


class Subscription(models.Model):
    """To one's own jobs, and to the budgets that one may see."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    occasion = models.CharField(max_length=12, choices=Occasion)
    channel = models.CharField(max_length=12, choices=Channel)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "occasion", "channel"], name="subscribed_once")]


class Webhook(models.Model):
    """It hears of a department and everything in it."""

    class Format(models.TextChoices):
        CHAT = "chat", "Chat message"
        JSON = "json", "Signed JSON"

    department = models.ForeignKey(Department, models.CASCADE, related_name="+")
    url = models.URLField(max_length=2000)  # as good as a password, so it is never shown again
    format = models.CharField(max_length=12, choices=Format)
    occasions: list[str] = json_field()
    secret = models.CharField(max_length=64)

    def __str__(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def hint(self) -> str:
        """Enough of its address to tell it from another on the same host."""
        return f"{self}/…{self.url[-4:]}"


class OutboxEntry(models.Model):
    """Something that happened, stored with the change itself, until it has been turned into notices."""

    occasion = models.CharField(max_length=12, choices=Occasion)
    department = models.ForeignKey(Department, models.CASCADE, related_name="+")
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+")
    text = models.TextField()
    at = models.DateTimeField(default=timezone.now)


class Notice(models.Model):
    """One message to one person or webhook."""

    channel = models.CharField(max_length=12, choices=Channel)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="notices")
    key = models.CharField(max_length=120, unique=True)  # equal for two that would tell one recipient the same

    occasion = models.CharField(max_length=12)
    department = models.ForeignKey(Department, models.CASCADE, null=True, related_name="+")
    title = models.TextField()
    text = models.TextField()
    path = models.TextField()  # of the page that it is about
    at = models.DateTimeField(default=timezone.now)

    due_at = models.DateTimeField(null=True)  # of the next try
    tries = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)  # of the last one
    delivered_at = models.DateTimeField(null=True)  # in the browser: when it was dismissed

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=~Q(due_at=None), name="notices_to_send")]
