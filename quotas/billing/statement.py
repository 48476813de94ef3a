"""All that a month's report says of departments and people. A closed month's is stored, names and all."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, timedelta

from django.db import transaction
from django.utils import timezone

from portal.core import audit
from portal.core.models import User
from portal.text.money import to_millionths
from quotas.accounting import charges, days, ledger
from quotas.accounting.days import Stretch
from quotas.billing import current_charges
from quotas.billing.tally import Tally, added_hours
from quotas.models import ClosedStatement, Department, Month
from quotas.models.statement import Statement

# Time for late news from Kueue, and for operators to correct a cost centre.
CLOSES_AFTER = timedelta(days=1)
CLOSES_AT_THE_LATEST = timedelta(days=14)  # while a cluster that had jobs at its end cannot be asked


def statement_of(month: Month, tally: Tally) -> Statement:
    """Of the tally's days in that month. A closed month keeps the names and cost centres that it had."""
    lines = tally.lines(month)
    figures = (lines, tally.days(month), tally.hours(month))
    users = dict(User.objects.filter(pk__in={each.user for each in lines if each.user}).values_list("pk", "username"))
    departments = list(Department.objects.only("name", "cost_centre", "budget"))
    names = {each.pk: each.name for each in departments}
    if month.closed_at:
        closed = closed_statement(month)
        return Statement(
            *figures, names | closed.departments, closed.cost_centres, closed.budgets, users | closed.users
        )
    cost_centres = {each.pk: each.cost_centre for each in departments if each.cost_centre}
    budgets = {each.pk: to_millionths(each.budget) for each in departments if each.budget is not None}
    return Statement(*figures, names, cost_centres, budgets, users)


def closed_statement(month: Month) -> Statement:
    return ClosedStatement.objects.get(month=month).data


def of_users(statement: Statement, users: Collection[int | None], month: Month, tally: Tally) -> Statement:
    """Without hours: what is guaranteed or borrowed is a matter of a whole department."""
    lines = [each for each in statement.lines if each.user in users]
    return replace(statement, lines=lines, days=tally.days(month, users), hours={})


def joined(statements: Sequence[Statement]) -> Statement:
    """Of several months in their order. It has the latest names and cost centres, and no budgets."""
    by_day = defaultdict[str, dict[date, int]](dict)
    for lineage, amounts in (pair for each in statements for pair in each.days.items()):
        by_day[lineage] |= amounts
    return Statement(
        [line for each in statements for line in each.lines],
        by_day,
        added_hours(each.hours for each in statements),
        {key: name for each in statements for key, name in each.departments.items()},
        statements[-1].cost_centres if statements else {},
        {},
        {key: name for each in statements for key, name in each.users.items()},
    )


def close_due_months() -> None:
    current_charges.current_month()
    now = timezone.now()
    for name in Month.objects.filter(closed_at=None, until__lte=now - CLOSES_AFTER).values_list("pk", flat=True):
        with transaction.atomic():
            ledger.lock()
            month = Month.objects.filter(pk=name, closed_at=None).first()
            if month and (now >= month.until + CLOSES_AT_THE_LATEST or not charges.await_news(month)):
                days.lock()
                data = statement_of(month, Tally([Stretch.whole(month)], now))
                ClosedStatement.objects.create(month=month, data=data)
                Month.objects.filter(pk=name).update(closed_at=now)
                audit.record(None, "month.close", month)
