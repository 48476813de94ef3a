"""The nodes on which unrelated jobs keep failing, and those that operators keep jobs off."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import Count
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.clusters import registry
from jobs.diagnosis.failure_causes import is_platforms_fault
from jobs.kinds.base import Phase
from jobs.kinds.pod_reasons import GONE
from jobs.models import Attempt, Pod
from portal.core.models import User
from quotas.models import Cluster, Inventory

WINDOW = timedelta(days=1)
MOST_ATTEMPTS = 1000
ENOUGH_FAULTS, ENOUGH_FAILURES = 2, 3  # of unrelated jobs: by the platform's fault, and for any reason


@dataclass
class NodeRecord:
    name: str
    is_excluded: bool = False
    failures: list[Attempt] = field(default_factory=list)  # the latest of each unrelated job, newest first
    successes: int = 0

    @property
    def faults(self) -> int:
        return sum(is_platforms_fault(each.cause) for each in self.failures if each.cause)

    @property
    def keeps_failing(self) -> bool:
        """One person's failures are more likely that person's."""
        is_general = len({each.job.owner_id for each in self.failures}) > 1 and len(self.failures) > self.successes
        return self.faults >= ENOUGH_FAULTS or (is_general and len(self.failures) >= ENOUGH_FAILURES)


def worth_showing(cluster: Cluster) -> list[NodeRecord]:
    failures = _failures(cluster)
    names = {name for name, found in failures.items() if len(found) >= ENOUGH_FAULTS} | set(cluster.excluded_nodes)
    successes = _successes(cluster, names) if names else {}
    records = (NodeRecord(it, it in cluster.excluded_nodes, failures[it], successes.get(it, 0)) for it in sorted(names))
    return [each for each in records if each.is_excluded or each.keeps_failing]


def _failures(cluster: Cluster) -> defaultdict[str, list[Attempt]]:
    """By node. The jobs of one set count as one, and so do a person's jobs of one name.

    A pod that someone deleted says nothing of its node.
    """
    lately = Attempt.objects.filter(cluster=cluster, outcome="failed", ended_at__gte=timezone.now() - WINDOW)
    shown = lately.select_related("job").only("cause", "ended_at", "number", "job__name", "job__owner", "job__job_set")
    attempts = [each for each in shown.order_by("-ended_at")[:MOST_ATTEMPTS] if each.cause and each.cause.pod]
    culprits = Pod.objects.filter(attempt__in=attempts, name__in=[each.cause.pod for each in attempts if each.cause])
    nodes, seen = dict(culprits.exclude(node="").exclude(reason=GONE).values_list("attempt", "node")), set()
    found = defaultdict[str, list[Attempt]](list)
    for attempt in (each for each in attempts if each.pk in nodes):
        job, node = attempt.job, nodes[attempt.pk]
        if (key := (node, job.job_set_id or (job.owner_id, job.name))) not in seen:
            seen.add(key)
            found[node].append(attempt)
    return found


def _successes(cluster: Cluster, nodes: set[str]) -> dict[str, int]:
    latest = list(Attempt.objects.filter(cluster=cluster).order_by("-pk").values_list("pk", flat=True)[:MOST_ATTEMPTS])
    pods = Pod.objects.filter(attempt__in=latest, node__in=nodes, finished_at__gte=timezone.now() - WINDOW)
    return dict(
        pods.filter(phase=Phase.SUCCEEDED).values_list("node").annotate(Count("attempt", distinct=True)).order_by()
    )


def node_names(cluster: Cluster) -> list[str]:
    inventory = Inventory.objects.filter(cluster=cluster).only("machines").first()
    return sorted(each.name for each in inventory.machines) if inventory else []


@transaction.atomic
def set_excluded(cluster: Cluster, node: str, is_excluded: bool, *, actor: User) -> None:
    """What runs there goes on."""
    locked = Cluster.objects.select_for_update(no_key=True).get(pk=cluster.pk)
    if node not in (*locked.excluded_nodes, *node_names(cluster)):
        raise InputError(f"Cluster {cluster} has no node “{node[:100]}”.", "node")
    others = [each for each in locked.excluded_nodes if each != node]
    registry.change(locked, {"excluded_nodes": others + [node] * is_excluded}, actor=actor)
