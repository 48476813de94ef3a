from typing import Annotated

from django.db import models

from jobs.sizing.hardware import Node, Policy
from portal.core.db.fields import WITHOUT_DEFAULTS, json_field
from quotas.models import Cluster


class Machines(models.Model):
    """How jobs are sized for a cluster, and the kinds of node it was last seen to have."""

    class Source(models.TextChoices):
        BOTH = "aws+gcp", "Shipped: AWS and GCP"
        AWS = "aws", "Shipped: AWS"
        GCP = "gcp", "Shipped: GCP"
        OWN = "own", "This cluster's own"

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    policy: Annotated[Policy, WITHOUT_DEFAULTS] = json_field(default=dict)
    source = models.CharField(max_length=12, choices=Source, default=Source.BOTH)
    own_catalogue = models.TextField(blank=True)  # CSV
    nodes: list[Node] = json_field(default=list)
