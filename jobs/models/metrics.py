from dataclasses import dataclass, field

from django.db import models

from jobs.models.job import Job
from jobs.models.log import PodLog
from portal.core.db.fields import json_field


@dataclass
class Track:
    """The latest point of one name."""

    step: float = 0
    value: str = ""  # as text, since JSON has no nan
    count: float = 0  # as printed, where that begins again with each epoch
    of: int = 0
    before: float = 0  # the steps of the earlier epochs


@dataclass
class ReaderState:
    """Where `metrics.reader` resumes."""

    tracks: dict[str, Track] = field(default_factory=dict)
    drawing: str = ""  # the last thing that it read, if that may come again as a finished line
    epoch: float | None = None
    first_epoch: int | None = None  # whether the job counts them from 0 or from 1
    has_bar: bool = False
    bar_step: float = 0
    held: dict[str, str] = field(default_factory=dict)  # values that wait for their step
    held_at: float = 0
    is_in_rich_bar: bool = False
    wrapped_name: str = ""


class MetricCursor(models.Model):
    """Of a log that is partly read."""

    pod_log = models.OneToOneField(PodLog, models.CASCADE, primary_key=True, related_name="+")
    state: ReaderState = json_field(default=dict)


class Series(models.Model):
    """The points of one name in one container's log. `metrics.series` knows how they are packed."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="series")
    pod_log = models.ForeignKey(PodLog, models.CASCADE, related_name="series", db_index=False)
    name = models.CharField(max_length=120)
    count = models.BigIntegerField(default=0)
    nan_count = models.BigIntegerField(default=0)  # with the infinite ones
    last_step = models.FloatField(default=0)
    last = models.FloatField(null=True)  # None: nan
    lowest = models.FloatField(null=True)
    highest = models.FloatField(null=True)
    tail = models.BinaryField(default=b"")  # the latest points, until they are enough for a block

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pod_log", "name"], name="series_names_differ")]


class SeriesBlock(models.Model):
    series = models.ForeignKey(Series, models.CASCADE, related_name="blocks")
    count = models.PositiveIntegerField()
    extremes = models.BinaryField()  # the few of its points that the chart of a long series needs
    points = models.BinaryField()
