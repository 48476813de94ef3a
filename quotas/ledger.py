"""Claims: only this module moves them. Each move is an UPDATE conditioned on the state it leaves."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Least
from django.utils import timezone
from pydantic import TypeAdapter

from portal.core import audit
from portal.core.models import Installation
from quotas import summaries
from quotas.billing import charges
from quotas.engine import fair_share
from quotas.engine.machines import PodSet
from quotas.engine.resources import Resources
from quotas.engine.snapshot import Option
from quotas.models import Average, Claim, Cluster, FairShare, Tenant
from quotas.topics import nudge_queue

logger = logging.getLogger(__name__)

State = Claim.State
POD_SETS, OPTIONS = TypeAdapter(list[PodSet]), TypeAdapter(list[Option])
RELEASE_PATIENCE = timedelta(seconds=300)  # or a minute past the job's grace period, if that is later


def lock() -> None:
    """Hold the one admission lock until the transaction ends. On SQLite every transaction already holds it."""
    Installation.objects.select_for_update().get_or_create(pk=1)


def stored(pods: Sequence[PodSet]) -> Any:
    return POD_SETS.dump_python(list(pods), mode="json")


def stored_options(options: Sequence[Option]) -> Any:
    return OPTIONS.dump_python(list(options), mode="json")


def line_of(queue: Tenant) -> QuerySet[Claim]:
    """Its waiting claims, in their order."""
    cap = queue.priority_cap
    rank = F("priority") if cap is None else Least("priority", Value(float(cap)))
    return queue.claims.filter(state=State.WAITING).annotate(rank=rank).order_by("-rank", "waiting_since", "pk")


def position(claim: Claim) -> int:
    """Of a waiting claim in its queue, from 1."""
    line = line_of(claim.tenant)
    cap = claim.tenant.priority_cap
    rank = claim.priority if cap is None else min(claim.priority, cap)
    earlier = Q(waiting_since__lt=claim.waiting_since) | Q(waiting_since=claim.waiting_since, pk__lte=claim.pk)
    return line.filter(Q(rank__gt=rank) | Q(earlier, rank=rank)).count()


def bind(claim: Claim, cluster: Cluster | None) -> bool:
    """It goes on waiting, but for that cluster."""
    return _move(claim, [State.WAITING], cluster=cluster)


def offer(claim: Claim, options: Sequence[Option], route: str, demand: Resources) -> bool:
    """Say anew where a waiting claim may run."""
    return _move(claim, [State.WAITING], options=stored_options(options), route=route, resources=demand)


def withdraw(claims: QuerySet[Claim]) -> None:
    """Release those that wait. The caller nudges their queues."""
    claims.filter(state=State.WAITING).update(state=State.RELEASED, released_at=timezone.now())


def reprioritise(claims: QuerySet[Claim], priority: float) -> None:
    claims.filter(state__in=Claim.OPEN).update(priority=priority)


def reserve(
    claim: Claim, cluster: Cluster, granted: Resources, pods: Sequence[PodSet] = (), at: datetime | None = None
) -> bool:
    return reserve_alike([claim], cluster, granted, pods, at or timezone.now(), claim.machine_price)


def reserve_alike(
    claims: Sequence[Claim],
    cluster: Cluster,
    granted: Resources,
    pods: Sequence[PodSet],
    at: datetime,
    machine_price: Decimal | None,
) -> bool:
    """They are of one queue, and the caller's locks keep either all of them waiting or none."""
    terms = {"resources": granted, "pods": stored(pods), "admitted_at": at, "machine_price": machine_price}
    place = {"cluster": cluster, "lineage": _lineage(claims[0])}
    if not _move_all(claims, [State.WAITING], state=State.RESERVED, **place, **terms):
        return False
    charges.begin(claims)
    summaries.forget_from(at)
    return True


def _lineage(claim: Claim) -> str:
    parents = dict(Tenant.objects.filter(subtree=claim.tenant_id).values_list("pk", "parent"))
    lineage, key = "/", claim.tenant_id
    while key:
        lineage, key = f"/{key}{lineage}", parents[key] or 0
    return lineage


def set_machine_price(claim: Claim, price: Decimal | None) -> None:
    """It takes effect at the claim's admission or, after that, at `charges.reprice`."""
    if price != claim.machine_price:
        _move(claim, Claim.OPEN, machine_price=price)


def hold(*claims: Claim) -> bool:
    return _move_all(claims, [State.RESERVED], state=State.HELD)


def begin_release(claim: Claim, grace_s: int) -> bool:
    due = timezone.now() + max(RELEASE_PATIENCE, timedelta(seconds=grace_s + 60))
    return _move(claim, [State.RESERVED, State.HELD], state=State.RELEASING, release_due=due)


def note_eviction(claim: Claim, for_whom: Claim | None, at: datetime | None = None) -> None:
    if claim.evicted_at is None:
        _move(claim, Claim.COUNTED, evicted_at=at or timezone.now(), evicted_for=for_whom)
        summaries.forget_from(at or timezone.now())


@transaction.atomic
def release(claim: Claim, at: datetime | None = None) -> bool:
    now = timezone.now()
    if _move(claim, [State.WAITING], state=State.RELEASED, released_at=now):
        return True
    claim.refresh_from_db(fields=["admitted_at", "resources"])
    began = claim.admitted_at or now
    ended = max(began, at or now)
    if not _move(claim, Claim.COUNTED, state=State.RELEASED, released_at=ended):
        return False
    charges.end(claim, ended)
    summaries.forget_from(ended)
    average, _ = Average.objects.select_for_update().get_or_create(tenant_id=claim.tenant_id)
    use = (claim.resources, (ended - began).total_seconds())
    age_s = (now - average.at).total_seconds()
    average.amounts, average.at = (
        fair_share.decayed(average.amounts, age_s, [use], FairShare.current().half_life_s),
        now,
    )
    average.save()
    return True


def overdue() -> QuerySet[Claim]:
    return Claim.objects.filter(state=State.RELEASING, is_overdue=True)


def raise_alerts() -> None:
    """A claim whose pods do not stop stays counted, but admission no longer waits for it."""
    for claim in Claim.objects.filter(state=State.RELEASING, is_overdue=False, release_due__lte=timezone.now()):
        with transaction.atomic():
            if Claim.objects.filter(pk=claim.pk, is_overdue=False).update(is_overdue=True):
                logger.warning("The pods of %s on %s are overdue to stop.", claim.subject, claim.cluster)
                audit.record(None, "claim.overdue", claim.tenant, subject=claim.subject)
                nudge_queue(claim.tenant_id)


def _move(claim: Claim, sources: Sequence[Claim.State], **changes: object) -> bool:
    return _move_all([claim], sources, **changes)


def _move_all(claims: Sequence[Claim], sources: Sequence[Claim.State], **changes: object) -> bool:
    moved = Claim.objects.filter(pk__in=[each.pk for each in claims], state__in=sources).update(**changes)
    for claim, (name, value) in product(claims if moved else (), changes.items()):
        setattr(claim, name, value)
    for tenant_id in {each.tenant_id for each in claims if moved}:
        nudge_queue(tenant_id)
    return bool(moved)
