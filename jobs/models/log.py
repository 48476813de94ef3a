from dataclasses import dataclass, field
from datetime import datetime

from django.db import models
from django.db.models import Q

from jobs.models.attempt import Attempt, Pod
from portal.core.db.fields import json_field
from portal.core.models import Leased


@dataclass(frozen=True)
class Cursor:
    """Where `logs.parser` resumes. Its anchor is the last line that was stored."""

    stamp: str = ""  # of the anchor
    ties: int = 0  # how many lines in a row, up to the anchor, carry that stamp
    latest: str = ""  # the highest stamp so far
    firsts: tuple[str, ...] = ()  # of each of the last seconds, the first stamp: a reopened stream begins with one
    unread_since: str = ""  # its container's start, until the log is known to begin there or not
    ends_left: int | None = None  # of the wrapper's marks; None where there is no wrapper
    unfinished: str = ""  # the latest drawing of a line that has yet to end
    ray_drawings: dict[str, str] = field(default_factory=dict)  # see `logs.ray_bars`
    held: tuple[int, int] | None = None  # what may begin a secret's value, as its place there and not as text

    @property
    def drawings(self) -> list[str]:
        return [each.rstrip() for each in (*self.ray_drawings.values(), self.unfinished) if each.strip()]

    @staticmethod
    def at_start(started_at: datetime | None, is_wrapped: bool) -> "Cursor":
        return Cursor(unread_since=started_at.isoformat() if started_at else "", ends_left=2 if is_wrapped else None)


class Log(models.Model):
    """An attempt's merged log. Its counter has a row of its own, so that storing lines never waits on the job."""

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="log")
    line_count = models.BigIntegerField(default=0)
    is_complete = models.BooleanField(default=False)
    size = models.BigIntegerField(default=0)  # of its chunks, and those of the job's earlier attempts
    is_expired = models.BooleanField(default=False)  # its lines have been removed
    is_moved = models.BooleanField(default=False, db_default=False)  # all its chunks have become blocks

    class Meta:
        indexes = [
            models.Index(
                fields=["attempt"], condition=Q(is_complete=True, is_moved=False, is_expired=False), name="logs_to_move"
            ),
            models.Index(fields=["attempt"], condition=Q(is_moved=True, is_expired=False), name="moved_logs"),
        ]


class PodLogQuerySet(models.QuerySet["PodLog"]):
    def drawing(self) -> "PodLogQuerySet":
        """Those that are in the middle of a line, as a progress bar is."""
        has_drawing = Q(cursor__unfinished__regex=r"\S") | Q(cursor__ray_drawings__icontains="pid=")
        return self.filter(has_drawing, is_complete=False)


class PodLog(Leased):
    """How far one container's output has been stored. Whoever reads it holds the lease."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="pod_logs")
    pod = models.ForeignKey(Pod, models.CASCADE, related_name="logs")
    container = models.CharField(max_length=63, blank=True)  # blank: the pod's main one
    line_count = models.BigIntegerField(default=0)
    held_count = models.BigIntegerField(default=0)  # of the lines that came after the log was full
    held = models.BinaryField(default=b"")  # the last of those, packed like a chunk, until the container ends
    cursor: Cursor = json_field(default=dict)
    is_complete = models.BooleanField(default=False)
    metrics_line = models.BigIntegerField(default=0, db_default=0)  # how many lines were read for metrics
    are_metrics_read = models.BooleanField(default=False, db_default=False)

    objects = PodLogQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["log"], condition=Q(is_complete=False), name="unfinished_pod_logs"),
            models.Index(fields=["id"], condition=Q(are_metrics_read=False), name="logs_with_unread_metrics"),
        ]
        constraints = [models.UniqueConstraint(fields=["pod", "container"], name="one_log_per_container")]


class LogChunk(models.Model):
    """Consecutive lines of one pod, compressed, with their numbers in the merged log and in the pod's own."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="chunks", db_index=False)
    pod_log = models.ForeignKey(PodLog, models.CASCADE, related_name="chunks", db_index=False)
    last_line = models.BigIntegerField()
    last_pod_line = models.BigIntegerField()
    is_note = models.BooleanField(default=False)  # Jobdeck's words about the log, not the job's output
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["log", "last_line"], name="merged_lines_once"),
            models.UniqueConstraint(fields=["pod_log", "last_pod_line"], name="pod_lines_once"),
        ]


class LogBlock(models.Model):
    """Where consecutive chunks of a log are in the file store, once their rows are gone."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="blocks", db_index=False)
    file = models.CharField(max_length=200)
    size = models.IntegerField()
    last_line = models.BigIntegerField()
    last_pod_lines: dict[str, int] = json_field()  # of each pod log that has lines in it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["log", "last_line"], name="moved_lines_once")]


class Redraws(models.Model):
    """What a pod drew and then drew over. It is kept only until its metrics have been read."""

    pod_log = models.ForeignKey(PodLog, models.CASCADE, related_name="redraws")
    last_line = models.BigIntegerField()  # of the pod, when they were stored
    drawings: list[tuple[int, str, str]] = json_field()  # how many lines came before each, its time, and its text


class SavedFile(models.Model):
    """The end of one of Ray's own log files."""

    pod = models.ForeignKey(Pod, models.CASCADE, related_name="saved_files", db_index=False)
    name = models.CharField(max_length=200)
    text = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pod", "name"], name="saved_once")]
