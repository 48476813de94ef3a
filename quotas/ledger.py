"""Claims: the engine's snapshot is read from them, and only this module moves them."""

from django.db.models import QuerySet
from django.utils import timezone

from portal.core.models import Installation
from quotas.engine import admission
from quotas.engine.resources import Resources
from quotas.models import Claim, Cluster, Limit, Tenant
from quotas.topics import nudge_queue

State = Claim.State


def lock() -> None:
    """Hold the one admission lock until the transaction ends. On SQLite every transaction already holds it."""
    Installation.objects.select_for_update().get_or_create(pk=1)


def maxima() -> dict[str, Resources]:
    return dict(Limit.objects.filter(until=None).values_list("tenant__name", "maximum"))


def snapshot() -> admission.Snapshot:
    held = Claim.objects.filter(state__in=Claim.COUNTED).values_list("tenant__name", "cluster__name", "resources")
    waiting = Claim.objects.filter(state=State.WAITING).values_list(
        "pk", "tenant__name", "resources", "priority", "waiting_since", "stretch"
    )
    return admission.Snapshot(
        capacities=_capacities(),
        maxima=maxima(),
        holdings=[admission.Holding(*row) for row in held],
        requests=[admission.Request(*row) for row in waiting],
    )


def decide_alone(queue: Tenant, demand: Resources) -> admission.Decision:
    """What admission would say if nothing else ran or waited: whether this demand can ever run."""
    now = timezone.now()
    alone = admission.Snapshot(_capacities(), maxima(), requests=[admission.Request(0, queue.name, demand, 0, now)])
    return admission.decide(alone, now)[0]


def open_clusters() -> QuerySet[Cluster]:
    """Those that take jobs, in order of preference."""
    return Cluster.objects.filter(takes_jobs=True).order_by("pk")


def _capacities() -> dict[str, Resources]:
    return {cluster.name: cluster.ceiling for cluster in open_clusters()}


def reserve(claim: Claim, cluster: Cluster, granted: Resources) -> bool:
    return _move(
        claim, [State.WAITING], state=State.RESERVED, cluster=cluster, resources=granted, admitted_at=timezone.now()
    )


def hold(claim: Claim) -> bool:
    return _move(claim, [State.RESERVED], state=State.HELD)


def begin_release(claim: Claim) -> bool:
    return _move(claim, [State.RESERVED, State.HELD], state=State.RELEASING)


def release(claim: Claim) -> bool:
    return _move(claim, [State.WAITING, *Claim.COUNTED], state=State.RELEASED, released_at=timezone.now())


def _move(claim: Claim, sources: list[Claim.State], **changes: object) -> bool:
    moved = Claim.objects.filter(pk=claim.pk, state__in=sources).update(**changes)
    if moved:
        nudge_queue(claim.tenant_id)
    return bool(moved)
