"""Clusters that share no busy queue have nothing to decide together, so each group gets its own admission passes."""

from collections import defaultdict

from django.db.models import OuterRef, Subquery

from jobs.clusters.connections import allowed
from quotas.engine_input.snapshots import ClusterGroup
from quotas.models import Claim, Cluster, Department

NO_CLUSTER = 0  # in place of an id, for the queues that may use none


def with_waiting_claims() -> list[ClusterGroup]:
    """A queue joins the clusters that it may use, and those on which it still holds something."""
    # One look for each queue, however many wait in it. With `Exists`, PostgreSQL may read them all.
    first = Claim.objects.filter(state=Claim.State.WAITING, department=OuterRef("pk")).order_by("waiting_since")
    queues = Department.objects.alias(since=Subquery(first.values("waiting_since")[:1])).filter(since__isnull=False)
    if not (waiting := list(queues.select_related("parent"))):
        return []
    clusters, held = list(Cluster.objects.registered()), defaultdict(set)
    placed = Claim.objects.filter(state__in=Claim.OPEN, department__in=waiting).exclude(cluster=None)
    for queue_id, cluster_id in placed.values_list("department", "cluster").distinct():
        held[queue_id].add(cluster_id)
    groups = list[tuple[set[int], set[int]]]()
    for queue in waiting:
        usable = allowed(queue.profile, clusters) if len(clusters) > 1 else clusters
        own = {each.pk for each in usable} | held[queue.pk] or {NO_CLUSTER}
        joined = [each for each in groups if each[0] & own]
        groups = [each for each in groups if not each[0] & own]
        groups.append((own.union(*(each[0] for each in joined)), {queue.pk}.union(*(each[1] for each in joined))))
    return sorted((ClusterGroup(*each) for each in groups), key=lambda group: min(group.clusters))
