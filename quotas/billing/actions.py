"""What operators do to prices and to the billing settings. Forms and REST both come through here."""

import re
from collections.abc import Mapping
from decimal import Decimal
from zoneinfo import available_timezones

from django.db import transaction

from jobdeck.errors import InputError, Problem
from jobdeck.text.amounts import say_money
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from portal.text.money import MOST_AMOUNT, from_millionths, write_amount
from quotas.accounting import charges, ledger, months
from quotas.accounting.tariff import read_rates
from quotas.billing import budgets
from quotas.models import Billing, Charge, Cluster, Department
from quotas.signals import capacity_changed

MOST_EXCHANGE_RATE = 10**6
CONVERT, KEEP = "convert", "keep"


@transaction.atomic
def set_rates(cluster: Cluster, texts: Mapping[str, object], *, actor: User) -> None:
    """Without any, the cluster is priced by machine. Running jobs pay the new price from now on."""
    require_operator(actor)
    ledger.lock()
    if (rates := read_rates(texts)) != cluster.rates:
        audit.record(actor, "cluster.set-rates", cluster, before=cluster.rates, after=rates)
        cluster.rates = rates
        cluster.save(update_fields=["rates"])
        charges.reprice()
        capacity_changed.send(Cluster)  # a budget may have held jobs for want of a price


@transaction.atomic
def change_billing(
    *, currency: str = "", exchange_rate: Decimal | None = None, time_zone: str = "", amounts: str = "", actor: User
) -> Billing:
    """Change the parts that are given. With a new currency, `amounts` says what becomes of those in the old one."""
    require_operator(actor)
    ledger.lock()
    before = Billing.current()
    rate = before.exchange_rate if exchange_rate is None else exchange_rate
    charges.roll_over()  # so that a refusal speaks of this month
    after = check_billing(currency or before.currency, rate, time_zone or before.time_zone, amounts)
    changed = [key for key in ("currency", "exchange_rate", "time_zone") if getattr(after, key) != getattr(before, key)]
    if changed:
        if changed != ["exchange_rate"]:
            charges.restate()
        if "currency" in changed:
            _change_currency(before, after, amounts)
        after.save()
        months.follow_settings(after)
        charges.reprice()
        budgets.check()
        details = {key: str(getattr(after, key)) for key in changed}
        audit.record(actor, "billing.change", after, **details, **({"amounts": amounts} if amounts else {}))
    return after


def _change_currency(before: Billing, after: Billing, amounts: str) -> None:
    """Charges, rates and budgets change together, so that no budget seems spent that was not."""
    factor = after.exchange_rate / before.exchange_rate
    budgeted, rated = Department.objects.exclude(budget=None), Cluster.objects.exclude(rates={})
    if amounts == CONVERT:
        charges.convert(float(factor))
        for department in budgeted:
            budgeted.filter(pk=department.pk).update(
                budget=min(round((department.budget or 0) * factor, 2), MOST_AMOUNT)
            )
        for cluster in rated:
            rates = {name: write_amount(round(Decimal(rate) * factor, 6)) for name, rate in cluster.rates.items()}
            rated.filter(pk=cluster.pk).update(rates=read_rates(rates))


def check_billing(currency: str, rate: Decimal | None, time_zone: str, amounts: str) -> Billing:
    """The settings as they would be stored, or all that is wrong with them. No `rate` is one that cannot be read."""
    before, currency, problems = Billing.current(), currency.upper(), []
    if not re.fullmatch("[A-Z]{3}", currency):
        problems.append(Problem("Use a currency's code of three letters, such as EUR.", "currency"))
    if rate is None or not 0 < rate <= MOST_EXCHANGE_RATE or (currency == "USD" and rate != 1):
        message = "With USD it is 1." if currency == "USD" else f"It is above 0, up to {MOST_EXCHANGE_RATE:,}."
        problems.append(Problem(message, "exchange_rate"))
    zone = {each.lower(): each for each in available_timezones()}.get(time_zone.lower(), "")
    after = Billing(1, currency, rate or 1, zone)
    if not problems and currency != before.currency and amounts not in (CONVERT, KEEP) and _has_amounts():
        problems.append(Problem(_say_choice(before, after), "amounts"))
    if not zone:
        problems.append(Problem(f"“{time_zone}” is not a time zone. Write it like Europe/Berlin or UTC.", "time_zone"))
    if problems:
        raise InputError.of(*problems)
    return after


def _has_amounts() -> bool:
    return (
        Charge.objects.filter(month__closed_at=None).exclude(price=None).exists()
        or Department.objects.exclude(budget=None).exists()
        or Cluster.objects.exclude(rates={}).exists()
    )


def _say_choice(before: Billing, after: Billing) -> str:
    spent = from_millionths(budgets.spending(months.current())[Department.root().pk])
    converted = spent * after.exchange_rate / before.exchange_rate
    return (
        f"This month's {say_money(spent)} {before.currency} become {say_money(converted)} {after.currency} if "
        f"you convert, or {say_money(spent)} {after.currency} if you keep the numbers. Rates and budgets follow. "
        "Choose one."
    )
