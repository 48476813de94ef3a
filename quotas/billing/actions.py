"""What operators do to prices and to the billing settings. Forms and REST both come through here."""

import re
from collections.abc import Mapping
from decimal import Decimal
from zoneinfo import available_timezones

from django.db import transaction
from django.db.models import BigIntegerField, F
from django.db.models.functions import Cast, Round

from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import ledger
from quotas.billing import charges, months
from quotas.billing.tariff import read_rates
from quotas.models import Billing, Charge, Cluster

MOST_EXCHANGE_RATE = 10**6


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


@transaction.atomic
def change_billing(
    *, currency: str = "", exchange_rate: Decimal | None = None, time_zone: str = "", actor: User
) -> Billing:
    """Change the parts that are given. With a new currency, the charges of the open months are converted."""
    require_operator(actor)
    ledger.lock()
    before = Billing.current()
    rate = before.exchange_rate if exchange_rate is None else exchange_rate
    after = Billing(1, currency.upper() or before.currency, rate, _zone(time_zone or before.time_zone))
    if not re.fullmatch("[A-Z]{3}", after.currency):
        raise InputError(Problem("Use a currency's code of three letters, such as EUR.", "currency"))
    if not 0 < rate <= MOST_EXCHANGE_RATE:
        raise InputError(Problem(f"It is above 0, and at most {MOST_EXCHANGE_RATE:,}.", "exchange_rate"))
    changed = [key for key in ("currency", "exchange_rate", "time_zone") if getattr(after, key) != getattr(before, key)]
    if changed:
        charges.roll_over()
        after.save()
        months.follow_settings(after)
        if "currency" in changed:
            factor = float(rate / before.exchange_rate)
            converted = {key: Cast(Round(F(key) * factor), BigIntegerField()) for key in ("price", "amount")}
            Charge.objects.filter(month__closed_at=None).update(**converted)
        charges.reprice()
        audit.record(actor, "billing.change", after, **{key: str(getattr(after, key)) for key in changed})
    return after


def _zone(name: str) -> str:
    found = {each.lower(): each for each in available_timezones()}.get(name.lower())
    if found is None:
        raise InputError(Problem(f"“{name}” is not a time zone. Write it like Europe/Berlin or UTC.", "time_zone"))
    return found
