"""From the records to what the engine is given."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from django.db.models import Q, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic import TypeAdapter

from quotas import ledger, store
from quotas.engine import fair_share
from quotas.engine.admission import decide
from quotas.engine.decision import Decision
from quotas.engine.machines import Machine, PodSet
from quotas.engine.resources import Resources, total
from quotas.engine.snapshot import Holding, PastUse, Request, Site, Snapshot, Tenure
from quotas.engine.tree import Node, Tree
from quotas.models import Average, Claim, Cluster, FairShare, Inventory, Tenant

MACHINES = TypeAdapter(list[Machine])

# By claim, for each of its pod sets: how many pods have not ended, and the machines of those that are placed.
Whereabouts = Mapping[int, Sequence[tuple[int, Sequence[str]]]]


def take(now: datetime, whereabouts: Whereabouts) -> Snapshot:
    tree = store.load_tree()
    names = dict(Tenant.objects.values_list("pk", "name"))
    caps = {name: cap for name in names.values() if name in tree and (cap := tree.priority_cap(name)) is not None}
    clusters = dict(Cluster.objects.values_list("pk", "name"))
    # Many claims have the same shape, so each shape is parsed once.
    claims = Claim.objects.annotate(sizes=Cast("resources", TextField()), sets=Cast("pods", TextField()))
    shared = ("pk", "tenant", "cluster", "sizes", "sets", "priority")

    holdings = []
    for key, tenant, cluster, sizes, sets, priority, admitted_at, state, is_overdue in claims.filter(
        state__in=Claim.COUNTED
    ).values_list(*shared, "admitted_at", "state", "is_overdue"):
        queue, pods = names[tenant], _pods(sets)
        if key in whereabouts:
            pods = [
                each._replace(size=size, machines=at) for each, (size, at) in zip(pods, whereabouts[key], strict=True)
            ]
        tenure = Tenure.STUCK if is_overdue else Tenure.LEAVING if state == Claim.State.RELEASING else Tenure.RUNNING
        priority = min(priority, caps.get(queue, priority))
        holdings.append(Holding(key, queue, clusters[cluster], amounts(sizes), priority, admitted_at, pods, tenure))

    requests = []
    ours = Q(cluster=None) | Q(cluster__admission=Cluster.Admission.JOBDECK)
    for key, tenant, cluster, sizes, sets, priority, since, queued_at, may_borrow in claims.filter(
        ours, state=Claim.State.WAITING
    ).values_list(*shared, "waiting_since", "queued_at", "may_borrow"):
        queue = names[tenant]
        priority = min(priority, caps.get(queue, priority))
        requests.append(
            Request(
                key, queue, amounts(sizes), priority, since, queued_at, _pods(sets), may_borrow, clusters.get(cluster)
            )
        )
    return Snapshot(tree, sites(), holdings, requests, past_use(tree, now))


def decide_alone(
    queue: Tenant, demand: Resources, pods: Sequence[PodSet] = (), may_borrow: bool = True, *, on: Site | None = None
) -> Decision:
    """What admission would say if nothing else ran or waited, and nothing were paused: whether it can ever run."""
    now, tree = timezone.now(), store.load_tree()
    nodes = (Node(each.name, each.parent, each.quota, each.overrides) for each in tree)
    request = Request(0, queue.name, demand, 0, now, now, pods, may_borrow)
    [decision] = decide(Snapshot(Tree(nodes), [on] if on else sites(), requests=[request]), now)
    return decision


def sites() -> list[Site]:
    clusters = list(ledger.open_clusters().filter(admission=Cluster.Admission.JOBDECK))
    fixed = Inventory.objects.filter(cluster__in=[cluster for cluster in clusters if not cluster.autoscales])
    machines = {key: MACHINES.validate_python(data) for key, data in fixed.values_list("pk", "machines")}
    return [Site(each.name, each.ceiling, machines.get(each.pk, ()), each.oversell) for each in clusters]


def past_use(tree: Tree[Node], now: datetime) -> PastUse:
    half_life_s = FairShare.current().half_life_s
    ongoing = defaultdict(list)
    held = Claim.objects.filter(state__in=Claim.COUNTED)
    for queue, sizes, admitted_at in held.values_list("tenant__name", Cast("resources", TextField()), "admitted_at"):
        ongoing[queue].append((amounts(sizes), (now - admitted_at).total_seconds()))
    ended = {name: (average, at) for name, average, at in Average.objects.values_list("tenant__name", "amounts", "at")}
    averages = {}
    for queue in ended.keys() | ongoing.keys():
        average, at = ended.get(queue, ({}, now))
        averages[queue] = fair_share.decayed(average, (now - at).total_seconds(), ongoing[queue], half_life_s)
    return PastUse(averages, total(_pool(tree, cluster) for cluster in ledger.open_clusters()))


def _pool(tree: Tree[Node], cluster: Cluster) -> Resources:
    """Its size, as far as the tree may use it."""
    maximum = tree.root.overrides.get(cluster.name, tree.root.quota).maximum
    return {**cluster.capacity} | {name: min(most, cluster.ceiling.get(name, most)) for name, most in maximum.items()}


@lru_cache(maxsize=10_000)
def amounts(text: str) -> Any:
    return json.loads(text)


@lru_cache(maxsize=10_000)
def _pods(text: str) -> list[PodSet]:
    return ledger.POD_SETS.validate_json(text)
