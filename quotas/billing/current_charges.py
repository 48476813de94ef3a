"""Charges as they stand at one moment, with the running ones counted up to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from portal.text.money import from_millionths
from quotas.accounting import charges, ledger, months
from quotas.accounting.days import DAY, Stretch
from quotas.engine.resources import Resources
from quotas.models import Billing, Charge, Claim, Month
from quotas.models.claim import amounts


class ChargeEntry(NamedTuple):
    """The part of a charge that lies in one stretch of days."""

    subject: str
    lineage: str
    user: int | None
    cluster: int
    resources: Resources
    since: datetime
    until: datetime
    seconds: float
    price: int | None
    amount: int
    is_lost: bool  # to an eviction in the same month
    charge: int
    claim: int
    began_at: datetime  # the whole charge


class DayPart(NamedTuple):
    day: date
    since: datetime
    until: datetime
    amount: int


def current_month() -> Month:
    """With every running charge in it."""
    month = months.current()
    if charges.are_behind(month):
        with transaction.atomic():
            ledger.lock()
            charges.roll_over()
    return month


def during(stretch: Stretch) -> QuerySet[Charge]:
    """With some that ended just as it began."""
    found = Charge.objects.filter(Q(until=None) | Q(until__gte=stretch.since), month=stretch.month)
    return found if stretch.ends_its_month else found.filter(since__lt=stretch.until)


def entries(stretch: Stretch, now: datetime, which: Q | None = None) -> list[ChargeEntry]:
    """Each amount is the difference of two running totals, so the parts of a charge add up to it exactly."""
    of_claim = (f"claim__{name}" for name in ("subject", "lineage", "user", "cluster"))
    chosen = during(stretch).filter(which or Q()).annotate(sizes=Cast("claim__resources", TextField()))
    rows = chosen.values_list(*of_claim, "sizes", "since", "until", "price", "amount", "claim__lost_at", "pk", "claim")
    found, month = [], stretch.month
    for subject, lineage, user, cluster, sizes, began, ended, price, amount, lost_at, key, claim in rows.order_by("pk"):
        if ended is None:
            ended = max(began, min(now, month.until))
            amount = charges.amount_of(price, began, ended)
        if began < stretch.since and ended <= stretch.since:
            continue
        since, until = max(began, stretch.since), max(began, min(ended, stretch.until))
        if until < ended:
            amount = min(amount, charges.amount_of(price, began, until))
        if began < since:
            amount -= min(amount, charges.amount_of(price, began, since))
        is_lost = lost_at is not None and lost_at < month.until
        use = (amounts(sizes), since, until, (until - since).total_seconds())
        found.append(ChargeEntry(subject, lineage, user, cluster, *use, price, amount, is_lost, key, claim, began))
    return found


def by_day(entry: ChargeEntry, stretch: Stretch) -> Iterator[DayPart]:
    day, since, given = stretch.day_at(entry.since), entry.since, 0
    while day < stretch.last and (midnight := stretch.end_of(day)) < entry.until:
        before, after = (charges.amount_of(entry.price, entry.began_at, each) for each in (entry.since, midnight))
        so_far = min(entry.amount, after - before)
        yield DayPart(day, since, midnight, so_far - given)
        day, since, given = day + DAY, midnight, so_far
    yield DayPart(day, since, entry.until, entry.amount - given)


@dataclass(frozen=True)
class Cost:
    amount: Decimal
    lost: Decimal  # the part that went to attempts which were evicted
    currency: str
    unpriced_s: float  # for this long it ran at no known price
    is_priced: bool  # some of the time, at least


def cost_of(claims: QuerySet[Claim]) -> Cost | None:
    """None when nothing has run. What was charged in an earlier currency is converted."""
    billing, now, amounts, lost, unpriced_s = Billing.current(), timezone.now(), list[int](), 0, 0.0
    found = list(Charge.objects.filter(claim__in=claims).select_related("month", "claim"))
    for charge in found:
        if charge.price is None:
            unpriced_s += ((charge.until or now) - charge.since).total_seconds()
            continue
        amount = charge.amount if charge.until else charges.amount_of(charge.price, charge.since, now)
        if charge.month.currency != billing.currency:
            amount = round(amount * billing.exchange_rate / charge.month.exchange_rate)
        amounts.append(amount)
        lost += amount if charge.claim.lost_at else 0
    totals = from_millionths(sum(amounts)), from_millionths(lost)
    return Cost(*totals, billing.currency, unpriced_s, bool(amounts)) if found else None
