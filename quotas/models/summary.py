from django.db import models

from quotas.models.cluster import Cluster
from quotas.models.tenant import Tenant


class Summary(models.Model):
    """What a tenant and all in it did on a cluster in one block of time. It can be made again from the claims."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    hours = models.PositiveSmallIntegerField()
    first_hour = models.IntegerField()  # since 1970
    # The parts of an `engine.digest.Digest`. A curve needs only the first.
    amounts = models.JSONField()
    details = models.JSONField()

    class Meta:
        indexes = [models.Index(fields=["hours", "first_hour"], name="summaries_by_block")]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "cluster", "hours", "first_hour"], name="summarised_once")
        ]


class Summarised(models.Model):
    """The one row that says up to which hour the summaries hold."""

    until_hour = models.IntegerField()
