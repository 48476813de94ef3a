from datetime import datetime

from django.db import models
from django.db.models import Q
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from jobdeck.text.amounts import say_memory
from jobs.diagnosis import workspace_tools
from jobs.diagnosis.finding import PublicFinding
from jobs.kinds.base import attempt_name
from jobs.models.job import Job
from jobs.spec.model import VolumeClaim
from jobs.spec.workspace_settings import WorkspaceSettings
from portal.core.db.fields import json_field
from portal.core.models import User, random_id
from quotas.models import Cluster, Department


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def visible_to(self, user: User) -> "WorkspaceQuerySet":
        """Teammates see only its job."""
        existing = self.filter(deleted_at=None).select_related("owner", "queue", "cluster", "job")
        return existing if user.is_operator else existing.filter(owner=user)

    def find(self, name_or_id: str, user: User) -> "Workspace":
        """A name is one of the user's own."""
        visible = self.visible_to(user)
        found = visible.filter(owner=user, name=name_or_id.lower()).first() or visible.filter(pk=name_or_id).first()
        if found is None:
            raise Http404(f"You have no workspace {name_or_id}.")
        return found

    def started(self) -> "WorkspaceQuerySet":
        return self.filter(job__state__in=set(Job.State) - set(Job.FINAL))

    def mark_active(self, at: datetime) -> int:
        return self.update(active_at=at, warned_at=None)


class Workspace(models.Model):
    """A home folder with settings. Each start is a new job, which does all the running."""

    class State(models.TextChoices):
        QUEUED = "queued"
        STARTING = "starting"
        RUNNING = "running"
        STOPPING = "stopping"
        STOPPED = "stopped"
        FAILED = "failed"

    id = models.CharField(primary_key=True, max_length=12, default=random_id)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    name = models.CharField(max_length=40)
    queue = models.ForeignKey(Department, models.PROTECT, related_name="workspaces")
    settings: WorkspaceSettings = json_field()
    job = models.OneToOneField(Job, models.PROTECT, related_name="workspace")  # of its latest start

    # Its volume is there, so it always runs there.
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    namespace = models.CharField(max_length=63)
    home: VolumeClaim = json_field()

    inspection: workspace_tools.Inspection | None = json_field(null=True)  # the last one that succeeded
    inspected_at = models.DateTimeField(null=True)  # when one was last begun
    active_at = models.DateTimeField(null=True)  # when it was last known to be in use
    warned_at = models.DateTimeField(null=True)  # that it will stop, unless it is used

    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)  # the row goes once its volume has gone

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "name"], condition=Q(deleted_at=None), name="one_workspace_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("workspace", args=[self.pk])

    @property
    def state(self) -> State:
        """It is running only once its command has begun, and it is known what its image has."""
        if self.job.state in (Job.State.CANCELLED, Job.State.SUCCEEDED):
            return self.State.STOPPED
        latest = attempt_name(self.job_id, self.job.attempt_count)
        if self.job.state == Job.State.RUNNING and not (self.inspection and self.inspection.attempt_name == latest):
            return self.State.STARTING
        return self.State(self.job.state)

    @property
    def reason(self) -> str:
        if self.job.state == Job.State.RUNNING and not self.job.findings:
            waiting = "Its pods have started." + " Ray is starting." * (self.job.kind == "ray")
            return "It is ready." if self.state == self.State.RUNNING else waiting
        return self.job.reason

    @property
    def lacks(self) -> list[PublicFinding]:
        """What its image lacks."""
        if self.inspection is None or self.state != self.State.RUNNING:
            return []
        return [each.public() for each in workspace_tools.findings(self.inspection)]

    @property
    def findings(self) -> list[PublicFinding]:
        return self.job.findings + self.lacks

    @property
    def ssh_user(self) -> str:
        return self.inspection.user if self.inspection else ""

    @property
    def home_in_words(self) -> str:
        volume = f", the volume {self.home.claim} of {say_memory(self.home.size)} on cluster {self.cluster},"
        words = f"its home folder{volume * (not self.cluster.is_local)} with every file in it."
        if not (seen := self.inspection) or not seen.home_entries:
            return words
        more = seen.home_entry_count - len(seen.home_entries)
        held = ", ".join(seen.home_entries) + f" and {more:,} more" * bool(more)
        return f"{words} At {timezone.localtime(seen.at):%H:%M %Z on %Y-%m-%d} it held {held}."


class IdleStop(models.Model):
    """A workspace was stopped for being idle. From these comes the figure of GPU-hours saved."""

    workspace = models.ForeignKey(Workspace, models.SET_NULL, null=True, related_name="idle_stops")
    queue = models.ForeignKey(Department, models.PROTECT, related_name="+")
    gpus = models.PositiveIntegerField()
    at = models.DateTimeField(default=timezone.now, db_index=True)
    until = models.DateTimeField(null=True)  # its owner started it again, or deleted it
