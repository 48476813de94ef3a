"""What operators do to prices and to the billing settings. Forms and REST both come through here."""

import re
from collections.abc import Mapping
from decimal import Decimal
from zoneinfo import available_timezones

from django.db import transaction

from jobdeck.errors import InputError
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
    after = Billing(1, currency.upper() or before.currency, rate, _zone(time_zone or before.time_zone))
    if not re.fullmatch("[A-Z]{3}", after.currency):
        raise InputError("Use a currency's code of three letters, such as EUR.", "currency")
    if not 0 < rate <= MOST_EXCHANGE_RATE or (after.currency == "USD" and rate != 1):
        message = "With USD it is 1." if after.currency == "USD" else f"It is above 0, up to {MOST_EXCHANGE_RATE:,}."
        raise InputError(message, "exchange_rate")
    changed = [key for key in ("currency", "exchange_rate", "time_zone") if getattr(after, key) != getattr(before, key)]
    if changed:
        charges.roll_over()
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
    factor, open_charges = after.exchange_rate / before.exchange_rate, Charge.objects.filter(month__closed_at=None)
    budgeted, rated = Department.objects.exclude(budget=None), Cluster.objects.exclude(rates={})
    if amounts not in (CONVERT, KEEP) and (open_charges.exclude(price=None).exists() or budgeted or rated):
        spent = from_millionths(budgets.spending(months.current())[Department.root().pk])
        message = (
            f"This month's {say_money(spent)} {before.currency} become {say_money(spent * factor)} {after.currency} if "
            f"you convert, or {say_money(spent)} {after.currency} if you keep the numbers. Rates and budgets follow. "
            "Choose one."
        )
        raise InputError(message, "amounts")
    if amounts == CONVERT:
        charges.convert(float(factor))
        for department in budgeted:
            budgeted.filter(pk=department.pk).update(
                budget=min(round((department.budget or 0) * factor, 2), MOST_AMOUNT)
            )
        for cluster in rated:
            rates = {name: write_amount(round(Decimal(rate) * factor, 6)) for name, rate in cluster.rates.items()}
            rated.filter(pk=cluster.pk).update(rates=read_rates(rates))


def _zone(name: str) -> str:
    found = {each.lower(): each for each in available_timezones()}.get(name.lower())
    if found is None:
        raise InputError(f"“{name}” is not a time zone. Write it like Europe/Berlin or UTC.", "time_zone")
    return found
