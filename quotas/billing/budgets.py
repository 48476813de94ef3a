"""Monthly budgets: what has been spent, and the alarms that follow. Admission reads the alarms."""

from collections import Counter
from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from portal.core import audit
from portal.text.money import from_millionths, to_millionths
from quotas import ledger
from quotas.billing import charges, reading
from quotas.models import BudgetAlarm, Month, Tenant
from quotas.models.claim import ids_in
from quotas.signals import budget_crossed, room_changed
from quotas.topics import nudge_queue

MOST_ALARMS_SHOWN = 5


def spending(month: Month) -> Counter[int]:
    """In millionths by tenant, with everything in it."""
    now, spent = min(timezone.now(), month.until), Counter[int]()
    amounts = list(month.spendings.values_list("lineage", "amount"))
    running = month.charges.filter(until=None).values_list("claim__lineage", "price", "since")
    amounts += [(lineage, charges.amount_of(price, since, now)) for lineage, price, since in running]
    for lineage, amount in amounts:
        spent.update(dict.fromkeys(ids_in(lineage), amount))
    return spent


def alarms(tenants: Iterable[Tenant]) -> list[BudgetAlarm]:
    found = BudgetAlarm.objects.filter(tenant__in=tenants).select_related("tenant", "month")
    return list(found.order_by("-is_spent", "tenant__name")[:MOST_ALARMS_SHOWN])


def check() -> None:
    """An alarm is announced as it rises, and goes with a new month or a larger budget."""
    budgeted = Tenant.objects.live().exclude(budget=None)
    if not (budgeted.exists() or BudgetAlarm.objects.exists()):
        return
    month = reading.current_month()
    with transaction.atomic():
        ledger.lock()
        spent, standing = spending(month), BudgetAlarm.objects.in_bulk()
        for tenant in budgeted:
            assert tenant.budget is not None
            budget, before = to_millionths(tenant.budget), standing.get(tenant.pk)
            if spent[tenant.pk] * 100 < budget * tenant.budget_warning_percent:
                continue
            alarm = BudgetAlarm(tenant=tenant, month=month, is_spent=spent[tenant.pk] >= budget)
            was_spent = before.is_spent if before and before.month_id == month.pk else None
            standing.pop(tenant.pk, None)
            if alarm.is_spent != was_spent:
                alarm.save()
                _tell_pages_and_admission(tenant.pk)
            if was_spent is None or alarm.is_spent > was_spent:
                amount = from_millionths(spent[tenant.pk])
                audit.record(None, "budget.spent" if alarm.is_spent else "budget.warn", tenant, spent=str(amount))
                budget_crossed.send(BudgetAlarm, alarm=alarm)
        for key, over in standing.items():
            over.delete()
            _tell_pages_and_admission(key)


def _tell_pages_and_admission(tenant_id: int) -> None:
    nudge_queue(tenant_id)
    room_changed.send(Tenant)
