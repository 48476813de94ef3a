"""Charges as they stand at one moment, with the running ones counted up to it."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from portal.text.money import from_millionths
from quotas.accounting import charges, ledger, months
from quotas.engine.resources import Resources
from quotas.models import Billing, Charge, Claim, Month
from quotas.models.claim import amounts


class ChargeEntry(NamedTuple):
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


def current_month() -> Month:
    """With every running charge in it."""
    month = months.current()
    if charges.are_behind(month):
        with transaction.atomic():
            ledger.lock()
            charges.roll_over()
    return month


def entries(month: Month, now: datetime) -> list[ChargeEntry]:
    of_claim = (f"claim__{name}" for name in ("subject", "lineage", "user", "cluster"))
    rows = month.charges.annotate(sizes=Cast("claim__resources", TextField())).values_list(
        *of_claim, "sizes", "since", "until", "price", "amount", "claim__lost_at"
    )
    found = []
    for subject, lineage, user, cluster, sizes, since, until, price, amount, lost_at in rows.order_by("pk"):
        if until is None:
            until = max(since, min(now, month.until))
            amount = charges.amount_of(price, since, until)
        is_lost = lost_at is not None and lost_at < month.until
        use = (amounts(sizes), since, until, (until - since).total_seconds())
        found.append(ChargeEntry(subject, lineage, user, cluster, *use, price, amount, is_lost))
    return found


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
