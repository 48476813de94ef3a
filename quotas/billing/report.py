"""One month's costs, as far as one person may see them. Pages, CSV files and REST all read this."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property

from django.http import Http404
from django.utils import timezone

from portal.core.models import User
from quotas.billing import current_charges
from quotas.billing.current_charges import ChargeEntry
from quotas.billing.resource_hours import lineages_in, split_hours
from quotas.billing.statement import statement_of, total_of
from quotas.models import Department, Month
from quotas.models.claim import ids_in
from quotas.models.statement import Split, StatementLine, Total

OUTSIDE = "Outside Jobdeck"


@dataclass(frozen=True)
class DepartmentCost:
    """With everything in it. One that was moved during the month has a row in each place."""

    name: str
    path: list[str]  # from the highest department in the report
    cost_centre: str
    total: Total
    budget: int | None
    spent: int | None  # of the budget, in all its places
    hours: dict[str, Split]

    @property
    def was_moved(self) -> bool:
        return self.spent not in (None, self.total.cost)


@dataclass(frozen=True)
class QueueCost:
    """Of the jobs that were submitted to it, so that no two have the same charge."""

    path: list[str]
    cost_centre: str
    total: Total
    hours: dict[str, Split]


@dataclass(frozen=True)
class JobCost:
    subject: str
    queue: str
    cost_centre: str
    user: str
    seconds: float
    total: Total


class CostReport:
    def __init__(self, month_name: str, user: User, department: str = "") -> None:
        """A blank name means the current month."""
        current = current_charges.current_month()
        month = Month.objects.filter(pk=month_name).first() if month_name else current
        visible = dict(Department.objects.visible_to(user).values_list("name", "pk"))
        if month is None or (department and department not in visible):
            raise Http404("There is no such month, or you have no role in that department.")
        self.month, self.is_current, self._now = month, month == current, timezone.now()
        self._tops = {visible[department]} if department else set(visible.values())
        self._visible = set(visible.values())
        self._shown = cache(self._lineages_shown)
        self._statement = statement_of(month, [] if month.closed_at else self._entries)
        self._lines = [each for each in self._statement.lines if self._shown(each.lineage)]

    @cached_property
    def _entries(self) -> list[ChargeEntry]:
        return current_charges.entries(self.month, self._now)

    def _lineages_shown(self, lineage: str) -> list[str]:
        places = (place for place, key in enumerate(ids_in(lineage)) if key in self._tops)
        return lineages_in(lineage)[next(places, len(lineage)) :]

    @cached_property
    def total(self) -> Total:
        return sum((each.total for each in self._lines), Total())

    @cached_property
    def departments(self) -> list[DepartmentCost]:
        """In the tree's order."""
        statement, totals = self._statement, defaultdict[str, Total](Total)
        for line in self._lines:
            for lineage in self._shown(line.lineage):
                totals[lineage] += line.total
        spent = Counter[int]()
        for line in statement.lines:
            spent.update(dict.fromkeys(ids_in(line.lineage), line.total.cost))
        found = []
        for lineage, path in self._paths(totals):
            key = ids_in(lineage)[-1]
            # Of one that has moved out of sight, a part of the spending would mislead, and the whole is private.
            budget = statement.budgets.get(key) if key in self._visible else None
            money = (totals[lineage], budget, None if budget is None else spent[key])
            hours = statement.hours.get(lineage, {})
            found.append(DepartmentCost(path[-1], path, statement.cost_centre(lineage), *money, hours))
        return found

    @cached_property
    def queues(self) -> list[QueueCost]:
        """In the tree's order."""
        statement, totals = self._statement, self._totals_by(lambda line: line.lineage)
        divided = {above for lineage in totals for above in lineages_in(lineage)[:-1]}
        found = []
        for lineage, path in self._paths(totals):
            hours = statement.hours
            if lineage in divided:  # it had jobs of its own before that, and the statement's hours include the rest
                hours = split_hours([each for each in self._entries if each.lineage == lineage], self.month)
            found.append(QueueCost(path, statement.cost_centre(lineage), totals[lineage], hours.get(lineage, {})))
        return found

    def _paths(self, lineages: Iterable[str]) -> list[tuple[str, list[str]]]:
        """In the tree's order, each from the highest department in the report."""
        ordered = sorted(lineages, key=lambda each: [name.lower() for name in self._statement.path(each)])
        return [(each, self._statement.path(each)[-len(self._shown(each)) :]) for each in ordered]

    @cached_property
    def users(self) -> dict[str, Total]:
        return self._totals_by(lambda line: self._username(line.user))

    @cached_property
    def cost_centres(self) -> dict[str, Total]:
        return self._totals_by(lambda line: self._statement.cost_centre(line.lineage))

    @cached_property
    def jobs(self) -> list[JobCost]:
        return self.dearest_jobs(None)

    def dearest_jobs(self, count: int | None) -> list[JobCost]:
        statement, grouped = self._statement, defaultdict[tuple[str, str, int | None], list[ChargeEntry]](list)
        for entry in self._entries:
            if self._shown(entry.lineage):
                grouped[entry.subject, entry.lineage, entry.user].append(entry)
        sums = {key: (sum(it.amount for it in own), sum(it.seconds for it in own)) for key, own in grouped.items()}
        found = []
        for key in sorted(sums, key=sums.__getitem__, reverse=True)[:count]:
            subject, lineage, user = key
            whose = (statement.path(lineage)[-1], statement.cost_centre(lineage), self._username(user))
            found.append(JobCost(subject, *whose, sums[key][1], total_of(grouped[key])))
        return found

    @cached_property
    def days(self) -> dict[str, Counter[date]]:
        """By the highest departments or, when there is only one, by those in it."""
        depth = int(sum(len(each.path) == 1 for each in self.departments) == 1)
        found: defaultdict[str, Counter[date]] = defaultdict(Counter)
        for lineage, amounts in self._statement.days.items():
            if shown := self._shown(lineage):
                found[self._statement.path(shown[: depth + 1][-1])[-1]].update(amounts)
        return dict(sorted(found.items(), key=lambda pair: -pair[1].total()))

    def _totals_by(self, key: Callable[[StatementLine], str]) -> dict[str, Total]:
        totals = defaultdict[str, Total](Total)
        for line in self._lines:
            totals[key(line)] += line.total
        return dict(sorted(totals.items(), key=lambda pair: (-pair[1].cost, pair[0])))

    def _username(self, key: int | None) -> str:
        return self._statement.users[key] if key else OUTSIDE
