from django.db import models

from portal.core.db.fields import json_field
from quotas.engine.usage_summary import SummaryDetails
from quotas.models.cluster import Cluster
from quotas.models.department import Department


class Summary(models.Model):
    """What a department and all in it did on a cluster in one block of time. It can be made again from the claims."""

    department = models.ForeignKey(Department, models.CASCADE, related_name="+", db_index=False)
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    hours = models.PositiveSmallIntegerField()
    first_hour = models.IntegerField()  # since 1970
    # The parts of an `engine.usage_summary.UsageSummary`. A curve needs only the first.
    amounts: dict[str, tuple[float, int]] = json_field()  # by resource, the area and the peak
    details: SummaryDetails = json_field()

    class Meta:
        indexes = [models.Index(fields=["hours", "first_hour"], name="summaries_by_block")]
        constraints = [
            models.UniqueConstraint(fields=["department", "cluster", "hours", "first_hour"], name="summarised_once")
        ]


class Summarised(models.Model):
    """The one row that says up to which hour the summaries hold."""

    until_hour = models.IntegerField()
