from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.models.attempt import Attempt, Pod
from portal.core.models import Leased


class Output(Leased):
    """What one pod left in its output folder. Whoever collects it holds the lease."""

    class State(models.TextChoices):
        WAITING = "waiting"  # to be collected
        SAVED = "saved"
        TOO_LARGE = "too-large"  # the smallest of its files are saved
        LOST = "lost"  # some of its files may be saved
        EXPIRED = "expired"

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="outputs")
    pod = models.OneToOneField(Pod, models.CASCADE, related_name="output")
    state = models.CharField(max_length=12, choices=State, default=State.WAITING)
    is_certain = models.BooleanField(default=False)  # its folder is known not to be empty
    message = models.TextField(blank=True)  # what holds it up, or why it was lost
    failing_since = models.DateTimeField(null=True)
    restarts = models.PositiveIntegerField(default=0)  # after a checksum that differed
    size = models.BigIntegerField(null=True)  # of the files that are kept, once they have been listed
    file_count = models.PositiveIntegerField(default=0)
    left_out = models.TextField(blank=True)  # a sentence on the files that were over a limit
    skipped = models.TextField(blank=True)  # the names of entries that are no files, such as links out of the folder
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["attempt"], condition=Q(state="waiting"), name="waiting_outputs"),
            models.Index(fields=["created_at"], condition=~Q(state="expired"), name="unexpired_outputs"),
        ]

    @property
    def stored_name(self) -> str:
        """In the file store, where its files follow each other with nothing between."""
        return f"outputs/{self.attempt.name}-{self.pk}-{self.restarts}"


class OutputFile(models.Model):
    output = models.ForeignKey(Output, models.CASCADE, related_name="files")
    path = models.TextField()
    offset = models.BigIntegerField()
    size = models.BigIntegerField()
    is_executable = models.BooleanField(default=False)
    sha256 = models.CharField(max_length=64, blank=True)  # blank until it is stored and checked
