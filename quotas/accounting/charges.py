"""The meter. A claim's running charge ends with its release, a change of its price, or its month.

Callers hold the claim's row lock.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache

from django.db.models import BigIntegerField, F, Q, QuerySet, Sum
from django.db.models.functions import Cast, Round
from django.utils import timezone

from portal.text.money import to_millionths
from quotas.accounting import days, months
from quotas.accounting.tariff import Tariff
from quotas.models import Billing, Charge, Claim, Cluster, Day, Month, Spending
from quotas.signals import charges_restated

MOST_PRICE = 2**63 // (24 * 32)  # so that a month of it can be stored
_TICK = timedelta(microseconds=1)
_HOUR = timedelta(hours=1) // _TICK


def tariff_of(cluster: Cluster | None) -> Tariff:
    return Tariff(cluster.rates if cluster else {}, Billing.current().exchange_rate)


def amount_of(price: int | None, since: datetime, until: datetime) -> int:
    return ((price or 0) * max(0, (until - since) // _TICK) + _HOUR // 2) // _HOUR


def begin(claim: Claim, at: datetime) -> None:
    month, price = months.open_at(at), _price(claim, tariff_of(claim.cluster))
    terms = {"price": price, "month": month, "since": max(at, month.since)}
    Charge.objects.get_or_create(claim=claim, until=None, defaults=terms)
    days.forget_from(at)


def end(claim: Claim, at: datetime) -> None:
    """The end may have been long ago, before a change of price or month. Only a closed month stays as it is."""
    later = Charge.objects.filter(Q(until=None) | Q(until__gt=at, month__closed_at=None), claim=claim)
    for charge in list(later.select_related("month", "claim")):
        _end(charge, at)
        days.forget_from(at)


def reprice() -> None:
    """From now on, every running claim pays today's price."""
    now, tariff = timezone.now(), cache(tariff_of)
    for charge in _locked(_running()):
        price = _price(charge.claim, tariff(charge.claim.cluster))
        if price != charge.price:
            _end(charge, now)
            Charge.objects.create(claim=charge.claim, month=months.current(), since=now, price=price)


def restate() -> None:
    """Ahead of a change of currency or time zone: what was added up by day in the open months no longer holds."""
    list(_locked(_running()))  # before the days' lock, as the end of a charge takes them
    days.lock()
    Day.objects.filter(month__closed_at=None).delete()
    Charge.objects.filter(month__closed_at=None, is_itemised=True).update(is_itemised=False)
    charges_restated.send(Charge)


def convert(factor: float) -> None:
    """Those of the open months, into another currency."""
    list(_locked(_running()))  # or one that ends meanwhile would keep its old price
    charges = Charge.objects.filter(month__closed_at=None)
    charges.update(**{key: Cast(Round(F(key) * factor), BigIntegerField()) for key in ("price", "amount")})
    for month, lineage, amount in charges.values_list("month", "claim__lineage").annotate(Sum("amount")):
        Spending.objects.filter(month=month, lineage=lineage).update(amount=amount)


def roll_over() -> None:
    """Bring the running charges of past months into the current one."""
    month = months.current()
    for charge in _locked(_running().exclude(month=month)):
        _carry(charge, month.since)


def are_behind(month: Month) -> bool:
    return _running().filter(month__lt=month.pk).exists()


def await_news(month: Month) -> bool:
    """Some charges of that month run on a cluster that has not been heard from since, and may have ended."""
    return _running().filter(claim__started_at__lt=month.until, claim__cluster__seen_at__lt=month.until).exists()


def _running() -> QuerySet[Charge]:
    return Charge.objects.filter(until=None).select_related("month", "claim")


def _locked(charges: QuerySet[Charge]) -> Iterator[Charge]:
    claims = Claim.objects.filter(pk__in=charges.values("claim")).order_by("pk")
    list(claims.select_for_update(no_key=True).values_list("pk"))
    yield from charges.select_related("claim__cluster")


def _price(claim: Claim, tariff: Tariff) -> int | None:
    price = tariff.price(claim.resources, claim.machine_price)
    return None if price is None else min(to_millionths(price), MOST_PRICE)


def _end(charge: Charge, at: datetime) -> None:
    charge = _carry(charge, at)
    _settle(charge, max(at, charge.since))


def _carry(charge: Charge, moment: datetime) -> Charge:
    """Cut it at each month's end up to the moment, and return the part that still runs."""
    while (month := charge.month).until <= moment:
        _settle(charge, month.until)
        charge = Charge.objects.create(
            claim=charge.claim, month=months.after(month), since=month.until, price=charge.price
        )
    return charge


def _settle(charge: Charge, until: datetime) -> None:
    before = charge.amount
    charge.until, charge.amount = until, amount_of(charge.price, charge.since, until)
    charge.save(update_fields=["until", "amount"])
    if charge.amount != before:
        spending, _ = Spending.objects.get_or_create(month=charge.month, lineage=charge.claim.lineage)
        Spending.objects.filter(pk=spending.pk).update(amount=F("amount") + charge.amount - before)
