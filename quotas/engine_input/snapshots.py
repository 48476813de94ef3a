"""From the records to what the engine is given."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple

from django.db.models import Count, Q, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from quotas.accounting import ledger
from quotas.departments import store
from quotas.engine import fair_share
from quotas.engine.admission import decide
from quotas.engine.decision import Decision
from quotas.engine.explain import explain
from quotas.engine.machines import PodSet
from quotas.engine.resources import Resources, pool_of, total
from quotas.engine.snapshot import ClusterSnapshot, Holding, HoldingState, Option, PastUse, Request, Snapshot
from quotas.engine.tree import DepartmentQuota, Tree
from quotas.engine_input import gangs
from quotas.models import Average, Claim, Cluster, Department, FairShare, Inventory
from quotas.models.claim import amounts

MOST_LARGE_BATCHES = 50  # that are cut short. Any others are read whole.

# By claim, for each of its pod sets: the machines of the pods that are placed and have not ended.
PodLocations = Mapping[int, Sequence[Sequence[str]]]


class ClusterGroup(NamedTuple):
    """Queues with waiting claims, and all the clusters where those could go. Both are ids."""

    clusters: Collection[int]
    queues: Collection[int]


def take(
    now: datetime,
    pod_locations: PodLocations,
    *,
    with_kueue: bool = False,
    most_alike: int = 0,
    within: ClusterGroup | None = None,
) -> Snapshot:
    """Without the waiting claims that no cluster could take now. A forecast treats Kueue's clusters as Jobdeck's.

    `most_alike` leaves out all but the first so many of each batch. See `Decisions.served` for how many a pass needs.
    `within` leaves out other clusters and what waits for them. What runs there still counts for fair share.
    """
    departments = list(Department.objects.values_list("pk", "name", "archived_at"))
    names, archived = {key: name for key, name, _ in departments}, {name for _, name, at in departments if at}
    # An archived queue has no limits, so a claim that is in one all the same must not start.
    tree = Tree(replace(each, is_paused=True) if each.name in archived else each for each in store.load_tree())
    caps = {name: cap for name in names.values() if name in tree and (cap := tree.priority_cap(name)) is not None}
    clusters = {cluster.pk: cluster for cluster in Cluster.objects.order_by("pk")}
    # Many claims have the same shape, so each shape is parsed once.
    claims = Claim.objects.annotate(
        **{f"{key}_text": Cast(key, TextField()) for key in ("resources", "pods", "options")}
    )
    shared = ("pk", "department", "cluster", "resources_text", "priority", "gang", "purpose", "subject")

    holdings: defaultdict[object, list[Holding]] = defaultdict(list)
    stopping = set()
    counted = claims.filter(state__in=Claim.COUNTED).values_list(
        *shared, "pods_text", "admitted_at", "state", "is_overdue", "is_idle"
    )
    # By its id, the claim of each job. An attempt that is ending has a lower one than the next.
    own_claims = dict(sorted((row[7], row[0]) for row in counted if row[6] not in Claim.OF_WORKERS))
    for key, department, cluster, sizes, priority, gang, purpose, subject, *rest in counted:
        sets, admitted_at, state, is_overdue, is_idle = rest
        part_of = own_claims.get(subject, key) if purpose in Claim.OF_WORKERS else 0
        queue, pods = names[department], _pods(sets)
        if key in pod_locations:
            pods = [each._replace(machines=at) for each, at in zip(pods, pod_locations[key], strict=True)]
        usual = HoldingState.LEAVING if state == Claim.State.RELEASING else HoldingState.RUNNING
        holding_state = HoldingState.STUCK if is_overdue else usual
        priority = min(priority, caps.get(queue, priority))
        holding = Holding(
            key,
            queue,
            clusters[cluster].name,
            amounts(sizes),
            priority,
            admitted_at,
            pods,
            holding_state,
            part_of,
            is_idle,
        )
        holdings[(gang, cluster) if gang and holding_state is HoldingState.RUNNING else key].append(holding)
        stopping |= {gang} if gang and holding_state is HoldingState.LEAVING else set()

    requests: defaultdict[object, list[Request]] = defaultdict(list)
    by_name = {each.name: each for each in clusters.values() if not within or each.pk in within.clusters}
    usable_of = cache(lambda text: usable(ledger.OPTIONS.validate_json(text), by_name, with_kueue=with_kueue))
    ours = Q() if with_kueue else Q(cluster=None) | Q(cluster__admission=Cluster.Admission.JOBDECK)
    waiting = claims.filter(ours, state=Claim.State.WAITING).exclude(gang__in=stopping)  # it waits to be whole again
    waiting = waiting.filter(_within_reach(most_alike)) if most_alike else waiting
    waiting = waiting.filter(department__in=within.queues) if within else waiting
    growing_on = set()
    for key, department, cluster, sizes, priority, gang, purpose, subject, *rest in waiting.values_list(
        *shared, "options_text", "waiting_since", "queued_at", "may_borrow"
    ):
        options, since, queued_at, may_borrow = rest
        queue, reclaims_on = names[department], cluster and clusters[cluster].name
        priority = min(priority, caps.get(queue, priority))
        places = usable_of(options)
        if cluster and clusters[cluster].uses_kueue:  # it has been handed over, or came from outside
            places = usable([Option(clusters[cluster].name, amounts(sizes))], by_name, with_kueue=True)
            reclaims_on = None
        request = Request(key, queue, amounts(sizes), priority, since, queued_at, (), may_borrow, reclaims_on, places)
        if purpose in Claim.OF_WORKERS:  # also on a cluster that takes no new jobs, whose jobs have to finish
            places = [each for each in ledger.OPTIONS.validate_json(options) if _is_ours(by_name.get(each.cluster))]
            growing_on |= {each.cluster for each in places}
            is_first = purpose == Claim.Purpose.FIRST_WORKER
            request = request._replace(options=places, part_of=own_claims.get(subject, key), is_first=is_first)
        requests[gang or key].append(request)

    whole = (each[0] if len(each) == 1 else gangs.as_one_request(each) for each in requests.values())
    return Snapshot(
        tree,
        cluster_snapshots(
            each
            for each in by_name.values()
            if each.name in growing_on or (each.takes_jobs and (with_kueue or not each.uses_kueue))
        ),
        [each[0] if len(each) == 1 else gangs.as_one_holding(each) for each in holdings.values()],
        [as_first_option(each) for each in whole if each.options],
        past_use(tree, now),
        set(Department.objects.out_of_budget().values_list("name", flat=True)),
    )


def _within_reach(most: int) -> Q:
    """If the first claims of a batch cannot start, neither can the later ones."""
    waiting = Claim.objects.filter(state=Claim.State.WAITING, cluster=None)
    counted = waiting.exclude(batch="").values("batch", "signature", "priority").alias(count=Count("*"))
    wanted = Q()
    for alike in counted.filter(count__gt=most).order_by("-count")[:MOST_LARGE_BATCHES]:
        first = list(waiting.filter(**alike).order_by("waiting_since", "pk").values_list("pk", flat=True)[:most])
        wanted &= ~Q(**alike) | Q(pk__in=first)
    return wanted and wanted | Q(cluster__isnull=False)


def _is_ours(cluster: Cluster | None) -> bool:
    return cluster is not None and not (cluster.trouble or cluster.uses_kueue)


def usable(options: Sequence[Option], clusters: Mapping[str, Cluster], *, with_kueue: bool) -> list[Option]:
    """Up to the first cluster where Kueue admits, since that one takes whatever comes to it."""
    open_ones = [each for each in options if each.cluster in clusters and clusters[each.cluster].takes_jobs]
    ours = list(takewhile(lambda each: not clusters[each.cluster].uses_kueue, open_ones))
    return open_ones[: len(ours) + with_kueue]


def as_first_option(request: Request) -> Request:
    first = request.options[0]
    demand = {name: amount for name, amount in first.demand.items() if not pool_of(name)}
    return request._replace(demand=demand, pods=first.pods)


class EmptySnapshot:
    """The clusters as if nothing ran or waited, and nothing were paused. What cannot start there never will."""

    def __init__(self) -> None:
        self._tree = Tree(
            DepartmentQuota(each.name, each.parent, each.quota, each.overrides) for each in store.load_tree()
        )
        self._clusters = cluster_snapshots(Cluster.objects.registered())

    def decide(self, queue: Department, options: Sequence[Option], may_borrow: bool = True) -> Decision:
        now, names = timezone.now(), {each.cluster for each in options}
        request = as_first_option(Request(0, queue.name, {}, 0, now, now, (), may_borrow, options=options))
        theirs = [cluster for cluster in self._clusters if cluster.name in names]
        [decision] = decide(Snapshot(self._tree, theirs, requests=[request]), now)
        return decision

    def why_never(self, queue: Department, options: Sequence[Option], may_borrow: bool) -> str:
        """Blank if it could start some day."""
        decision = self.decide(queue, options, may_borrow)
        return explain(decision) if decision.can_never_run else ""


def cluster_snapshots(clusters: Iterable[Cluster]) -> list[ClusterSnapshot]:
    listed = list(clusters)
    fixed = Inventory.objects.filter(cluster__in=[each for each in listed if not (each.autoscales or each.uses_kueue)])
    machines = {each.pk: each.machines for each in fixed.only("machines")}
    return [ClusterSnapshot(each.name, each.ceiling, machines.get(each.pk, ()), each.oversell) for each in listed]


def past_use(tree: Tree[DepartmentQuota], now: datetime) -> PastUse:
    half_life_s = FairShare.current().half_life_s
    ongoing = defaultdict(list)
    held = Claim.objects.filter(state__in=Claim.COUNTED).exclude(started_at=None)
    for queue, sizes, started_at in held.values_list("department__name", Cast("resources", TextField()), "started_at"):
        ongoing[queue].append((amounts(sizes), (now - started_at).total_seconds()))
    ended = {
        name: (average, at) for name, average, at in Average.objects.values_list("department__name", "amounts", "at")
    }
    averages = {}
    for queue in ended.keys() | ongoing.keys():
        average, at = ended.get(queue, ({}, now))
        averages[queue] = fair_share.decayed(average, (now - at).total_seconds(), ongoing[queue], half_life_s)
    return PastUse(averages, total(_pool(tree, cluster) for cluster in Cluster.objects.open()))


def _pool(tree: Tree[DepartmentQuota], cluster: Cluster) -> Resources:
    """Its size, as far as the tree may use it."""
    maximum = tree.root.overrides.get(cluster.name, tree.root.quota).maximum
    return {**cluster.capacity} | {name: min(most, cluster.ceiling.get(name, most)) for name, most in maximum.items()}


@lru_cache(maxsize=10_000)
def _pods(text: str) -> list[PodSet]:
    return ledger.POD_SETS.validate_json(text)
