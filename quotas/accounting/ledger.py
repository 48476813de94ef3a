"""Claims: only this module moves them. Each move is an UPDATE conditioned on the state it leaves."""

import logging
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import F, Min, Q, QuerySet, Value
from django.db.models.functions import Least
from django.utils import timezone
from pydantic import TypeAdapter

from portal.core import audit
from portal.core.db import bulk, locks
from quotas.accounting import charges, days, summaries
from quotas.broadcast_topics import broadcast_to_queue
from quotas.engine import fair_share
from quotas.engine.machines import PodSet
from quotas.engine.resources import Resources, times
from quotas.engine.snapshot import Option
from quotas.models import Average, Claim, Cluster, Department, FairShare

logger = logging.getLogger(__name__)

State = Claim.State
_UNRELEASED = (State.BLOCKED, *Claim.OPEN)
# For columns that are read as text, so that equal ones are parsed once.
POD_SETS, OPTIONS = TypeAdapter(list[PodSet]), TypeAdapter(list[Option])
RELEASE_PATIENCE = timedelta(seconds=300)  # or a minute past the job's grace period, if that is later


class Reservation(NamedTuple):
    claim: Claim
    cluster: Cluster
    granted: Resources
    pods: Sequence[PodSet]
    machine_price: Decimal | None


def lock() -> None:
    """Hold the admission lock until the transaction ends: no pass runs meanwhile, on any cluster."""
    locks.lock_everything()


def lock_clusters(cluster_ids: Collection[int]) -> None:
    """Hold only their part of it."""
    locks.lock_parts(*(f"cluster {each}" for each in cluster_ids))


def lock_against_archiving(queues: Collection[Department]) -> list[Department]:
    """Keep them from being archived until the transaction ends. Returns those that already are.

    The lock is shared, so a large sweep holds up neither other submits nor admission. Django has no word for it.
    """
    keys = [each.pk for each in queues]
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT FROM quotas_department WHERE id = ANY(%s) ORDER BY id FOR KEY SHARE", [keys])
    return list(Department.objects.filter(pk__in=keys).exclude(archived_at=None))


@transaction.atomic
def busy(names: Collection[str]) -> set[str]:
    """Which have open claims. No submit adds one until the transaction ends: see `lock_against_archiving`."""
    departments = list(
        Department.objects.filter(name__in=names).order_by("pk").select_for_update().values_list("pk", flat=True)
    )
    return set(
        Claim.objects.filter(department__in=departments, state__in=_UNRELEASED).values_list(
            "department__name", flat=True
        )
    )


def waiting_claims(queue: Department) -> QuerySet[Claim]:
    """Those of its waiting jobs, in their order."""
    cap = queue.priority_cap
    rank = F("priority") if cap is None else Least("priority", Value(float(cap)))
    waiting = Claim.objects.of_jobs().filter(department=queue, state=State.WAITING)
    return waiting.annotate(rank=rank).order_by("-rank", "waiting_since", "pk")


def position(claim: Claim) -> int:
    """Of a waiting claim in its queue, from 1."""
    line = waiting_claims(claim.department)
    cap = claim.department.priority_cap
    rank = claim.priority if cap is None else min(claim.priority, cap)
    earlier = Q(waiting_since__lt=claim.waiting_since) | Q(waiting_since=claim.waiting_since, pk__lte=claim.pk)
    return line.filter(Q(rank__gt=rank) | Q(earlier, rank=rank)).count()


def bind(claim: Claim, cluster: Cluster | None) -> bool:
    """It goes on waiting, but for that cluster."""
    return _move(claim, [State.WAITING], cluster=cluster)


def set_options(claim: Claim, options: Sequence[Option], signature: str, demand: Resources) -> bool:
    """Say anew where a waiting claim may run."""
    return _move(claim, [State.WAITING], options=options, signature=signature, resources=demand)


def unblock(claims: QuerySet[Claim], at: datetime) -> None:
    """They join the end of their queues. The caller broadcasts those."""
    claims.filter(state=State.BLOCKED).update(state=State.WAITING, waiting_since=at, queued_at=at)


def withdraw(claims: QuerySet[Claim]) -> None:
    """Release those that wait. The caller broadcasts their queues."""
    now = timezone.now()
    claims.filter(state=State.WAITING).update(state=State.RELEASED, released_at=now)
    claims.filter(state=State.BLOCKED).update(state=State.RELEASED, released_at=now, queued_at=now)


def discard(claims: QuerySet[Claim]) -> None:
    """Workers that were wanted for a while and never admitted. A busy job asks for too many to keep them."""
    waiting = claims.filter(state=State.WAITING)
    for department_id in set(waiting.values_list("department", flat=True)):
        broadcast_to_queue(department_id)
    waiting.delete()


def reprioritise(claims: QuerySet[Claim], priority: float) -> None:
    claims.filter(state__in=_UNRELEASED).update(priority=priority)


def reserve(
    claim: Claim, cluster: Cluster, granted: Resources, pods: Sequence[PodSet] = (), at: datetime | None = None
) -> bool:
    """For a claim whose use Kueue times, and so begins at once."""
    at = at or timezone.now()
    if is_reserved := reserve_each([Reservation(claim, cluster, granted, pods, claim.machine_price)], at):
        begin_use(claim, at)
    return is_reserved


def reserve_each(reservations: Sequence[Reservation], at: datetime) -> bool:
    """The caller's locks keep either all of the claims waiting or none."""
    lineages = _lineages({each.claim.department_id for each in reservations})
    changes = {
        claim: {
            "state": State.RESERVED,
            "admitted_at": at,
            "cluster": cluster,
            "lineage": lineages[claim.department_id],
            "resources": granted,
            "pods": pods,
            "machine_price": machine_price,
            "gang": "" if claim.purpose in Claim.OF_WORKERS else claim.gang,  # they come together, and go one by one
        }
        for claim, cluster, granted, pods, machine_price in reservations
    }
    rows = [_changed(copy(claim), own) for claim, own in changes.items()]
    if not bulk.update(rows, list(changes[rows[0]]), state=State.WAITING):
        return False
    for claim, own in changes.items():
        _changed(claim, own)
    for department_id in lineages:
        broadcast_to_queue(department_id)
    summaries.forget_from(at)
    return True


def begin_use(claim: Claim, at: datetime) -> None:
    """Its first pod has a node. Until then it only kept its room, which is neither charged nor counted as use."""
    if claim.admitted_at and not claim.started_at:
        started_at = max(claim.admitted_at, min(at, timezone.now()))
        if _move(claim, Claim.COUNTED, started_at=started_at):
            charges.begin(claim, started_at)
            summaries.forget_from(started_at)


def end_charge(claim: Claim, at: datetime) -> None:
    """Ahead of its release, when its use is found to have ended a while ago."""
    if _move(claim, Claim.COUNTED, state=State.RELEASING):
        charges.end(claim, at)


def _lineages(queue_ids: Collection[int]) -> dict[int, str]:
    parents = dict(Department.objects.filter(subtree__in=queue_ids).values_list("pk", "parent"))

    def lineage(key: int | None) -> str:
        return f"{lineage(parents[key])}{key}/" if key else "/"

    return {each: lineage(each) for each in queue_ids}


def set_machine_price(claim: Claim, price: Decimal | None) -> None:
    """It takes effect at the claim's admission or, after that, at `charges.reprice`."""
    if price != claim.machine_price:
        _move(claim, Claim.OPEN, machine_price=price)


def set_idle(claim: Claim, *, is_idle: bool) -> None:
    if is_idle != claim.is_idle:
        Claim.objects.filter(pk=claim.pk).update(is_idle=is_idle)
        claim.is_idle = is_idle


def hold(*claims: Claim) -> bool:
    return _move_all(claims, [State.RESERVED], state=State.HELD)


def begin_release(claim: Claim, grace_s: int) -> bool:
    due = timezone.now() + max(RELEASE_PATIENCE, timedelta(seconds=grace_s + 60))
    return _move(claim, [State.RESERVED, State.HELD], state=State.RELEASING, release_due=due)


def postpone_release(claim: Claim) -> None:
    """Its pods have a good reason to stay, so they are not overdue."""
    Claim.objects.filter(pk=claim.pk, state=State.RELEASING).update(release_due=timezone.now() + RELEASE_PATIENCE)


def note_eviction(claim: Claim, for_whom: Claim | None, at: datetime | None = None) -> None:
    if claim.evicted_at is None:
        at = at or timezone.now()
        if _move(claim, Claim.COUNTED, evicted_at=at, evicted_for=for_whom) and claim.purpose not in Claim.OF_WORKERS:
            lost = _of_same_attempt(claim)
            lost.update(lost_at=at)
            days.forget_from(lost.aggregate(first=Min("started_at"))["first"] or at)
        summaries.forget_from(at)


def _of_same_attempt(claim: Claim) -> QuerySet[Claim]:
    """A job's other claims are all made after the one that its attempt was admitted with."""
    if claim.user_id is None:  # several Workloads from outside may have one subject
        return Claim.objects.filter(pk=claim.pk)
    its_jobs = Claim.objects.filter(subject=claim.subject)
    return its_jobs.filter(pk__gte=its_jobs.filter(purpose=Claim.Purpose.JOB, pk__lte=claim.pk).latest("pk").pk)


@transaction.atomic
def shrink(claim: Claim, left: Resources, pods: Sequence[PodSet], machine_price: Decimal | None, at: datetime) -> Claim:
    """No claim changes its size, so that sums over the past stay right. Returns the smaller one that replaces it."""
    remainder = Claim.objects.select_for_update(no_key=True).get(pk=claim.pk)
    release(claim, at)
    remainder.pk, remainder._state.adding = None, True
    remainder.purpose, remainder.started_at, remainder.options = Claim.Purpose.REMAINDER, claim.released_at, []
    remainder.resources, remainder.pods, remainder.machine_price = left, list(pods), machine_price
    remainder.save()
    assert remainder.started_at
    charges.begin(remainder, remainder.started_at)
    return remainder


@transaction.atomic
def release(claim: Claim, at: datetime | None = None) -> bool:
    now = timezone.now()
    if _move(claim, [State.WAITING], state=State.RELEASED, released_at=now):
        return True
    if claim.state == State.BLOCKED:
        return _move(claim, [State.BLOCKED], state=State.RELEASED, released_at=now, queued_at=now)
    claim.refresh_from_db(fields=["admitted_at", "started_at", "resources"])
    ended = max(claim.started_at or claim.admitted_at or now, min(at or now, now))
    began = claim.started_at or ended
    if not _move(claim, Claim.COUNTED, state=State.RELEASED, released_at=ended):
        return False
    charges.end(claim, ended)
    summaries.forget_from(ended)
    average, _ = Average.objects.select_for_update().get_or_create(department_id=claim.department_id)
    # As if it were still held, less the time since it ended.
    uses = [
        (claim.resources, (now - began).total_seconds()),
        (times(claim.resources, -1), (now - ended).total_seconds()),
    ]
    age_s = (now - average.at).total_seconds()
    average.amounts = fair_share.decayed(average.amounts, age_s, uses, FairShare.current().half_life_s)
    average.at = now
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
                audit.record(None, "claim.overdue", claim.department, subject=claim.subject)
                broadcast_to_queue(claim.department_id)


def _move(claim: Claim, sources: Sequence[Claim.State], **changes: object) -> bool:
    return _move_all([claim], sources, **changes)


def _move_all(claims: Sequence[Claim], sources: Sequence[Claim.State], **changes: object) -> bool:
    moved = Claim.objects.filter(pk__in=[each.pk for each in claims], state__in=sources).update(**changes)
    for claim in claims if moved else ():
        _changed(claim, changes)
    for department_id in {each.department_id for each in claims if moved}:
        broadcast_to_queue(department_id)
    return bool(moved)


def _changed(claim: Claim, changes: Mapping[str, object]) -> Claim:
    for name, value in changes.items():
        setattr(claim, name, value)
    return claim
