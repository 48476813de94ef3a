from datetime import timedelta
from typing import Annotated

from django.db import models
from django.utils import timezone

from jobs.sizing.namespace_policy import NamespacePolicy
from portal.core.db.fields import WITHOUT_DEFAULTS, json_field
from quotas.models import Cluster

LESSONS_LAST = timedelta(days=1)
KnownPolicy = Annotated[NamespacePolicy, WITHOUT_DEFAULTS]


class Namespace(models.Model):
    """What is known of one that jobs go to."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="namespaces", db_index=False)
    name = models.CharField(max_length=63)
    read: KnownPolicy = json_field(default=dict)  # from its own objects
    read_at = models.DateTimeField(null=True)
    lacking: list[str] = json_field(default=list)  # permissions, without which some of that is unknown
    learned: KnownPolicy = json_field(default=dict)  # from what was refused there
    learned_at = models.DateTimeField(null=True)
    swept_at = models.DateTimeField(null=True)  # when it was last searched for what no attempt owns

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="namespace_names_differ")]

    @property
    def policy(self) -> NamespacePolicy:
        """What was read wins. What was learned is forgotten in time, since nothing tells when it stops being true."""
        is_recent = self.learned_at and timezone.now() - self.learned_at < LESSONS_LAST
        learned = self.learned if is_recent else NamespacePolicy()
        read = {key: value for key, value in self.read if value}
        return learned.but(**read | {"needs_limits": [*learned.needs_limits, *self.read.needs_limits]})
