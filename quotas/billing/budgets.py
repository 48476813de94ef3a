"""Monthly budgets: what has been spent, and the alarms that follow. Admission reads the alarms."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from django.db import transaction
from django.db.models import BigIntegerField, Count, DateTimeField, Value
from django.db.models.functions import Cast
from django.utils import timezone

from jobdeck.text.amounts import say_count
from portal.core import audit
from portal.core.db import locks
from portal.text.money import from_millionths, to_millionths
from quotas.accounting import charges
from quotas.billing import current_charges
from quotas.broadcast_topics import broadcast_to_queue
from quotas.models import BudgetAlarm, Charge, Department, Month
from quotas.models.claim import ids_in
from quotas.models.cluster import STALE_AFTER
from quotas.signals import budget_crossed, capacity_changed

MOST_ALARMS_SHOWN = 5


def spending(month: Month) -> Counter[int]:
    """In millionths by department, with everything in it. A job counts only for as long as it is known to have run."""
    now, spent = min(timezone.now(), month.until), Counter[int]()
    running = month.charges.filter(until=None).values_list(
        "claim__lineage", "amount", "price", "since", "claim__cluster__seen_at"
    )
    no_time = Cast(Value(None), DateTimeField())
    ended = month.spendings.values_list(
        "lineage", "amount", Cast(Value(None), BigIntegerField()), no_time, Cast(no_time, DateTimeField())
    )
    # One query, since a charge that ended between two would be in neither.
    for lineage, amount, price, since, seen_at in running.union(ended, all=True):
        if since:
            amount = charges.amount_of(price, since, min(now, seen_at + STALE_AFTER) if seen_at else now)
        spent.update(dict.fromkeys(ids_in(lineage), amount))
    return spent


@dataclass(frozen=True)
class UnpricedAlarm:
    """A department runs jobs that its budget cannot count."""

    department: Department
    jobs: int

    @property
    def message(self) -> str:
        running = f"{self.department} is running {say_count(self.jobs, 'job')} with no price"
        return f"{running}, which its budget cannot count. An operator sets prices under Billing."


def alarms(departments: Collection[Department]) -> list[BudgetAlarm | UnpricedAlarm]:
    budgeted = {each.pk: each for each in departments if each.budget is not None}
    if not budgeted:
        return []
    found = BudgetAlarm.objects.filter(department__in=budgeted).select_related("department", "month")
    crossed = found.order_by("-is_spent", "department__name")[:MOST_ALARMS_SHOWN]
    running, unpriced = Charge.objects.filter(until=None, price=None), Counter[int]()
    for lineage, count in running.values_list("claim__lineage").annotate(Count("claim__subject", distinct=True)):
        unpriced.update(dict.fromkeys(budgeted.keys() & ids_in(lineage), count))
    return [*crossed, *(UnpricedAlarm(budgeted[key], count) for key, count in unpriced.most_common(MOST_ALARMS_SHOWN))]


def check() -> None:
    """An alarm is announced as it rises, and goes with a new month or a larger budget."""
    budgeted = Department.objects.live().exclude(budget=None)
    if not (budgeted.exists() or BudgetAlarm.objects.exists()):
        return
    month = current_charges.current_month()
    with transaction.atomic():
        locks.lock_parts("budgets")  # not the whole admission lock, or every cluster would wait for the slowest pass
        month.refresh_from_db()
        spent, raised = spending(month), BudgetAlarm.objects.in_bulk()
        for department in budgeted:
            assert department.budget is not None
            budget, before = to_millionths(department.budget), raised.get(department.pk)
            if spent[department.pk] * 100 < budget * department.budget_warning_percent:
                continue
            alarm = BudgetAlarm(department=department, month=month, is_spent=spent[department.pk] >= budget)
            was_spent = before.is_spent if before and before.month_id == month.pk else None
            raised.pop(department.pk, None)
            if alarm.is_spent != was_spent:
                alarm.save()
                _tell_pages_and_admission(department.pk)
            if was_spent is None or alarm.is_spent > was_spent:
                amount = from_millionths(spent[department.pk])
                audit.record(None, "budget.spent" if alarm.is_spent else "budget.warn", department, spent=str(amount))
                budget_crossed.send(BudgetAlarm, alarm=alarm)
        for key, over in raised.items():
            over.delete()
            _tell_pages_and_admission(key)


def _tell_pages_and_admission(department_id: int) -> None:
    broadcast_to_queue(department_id)
    capacity_changed.send(Department)
