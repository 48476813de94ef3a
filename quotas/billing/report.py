"""The costs of some days, as far as one person may see them. Pages, CSV files and REST all read this."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property

from django.db.models import Q
from django.http import Http404
from django.utils import timezone

from portal.core.models import User
from quotas.billing import current_charges
from quotas.billing.period import Period
from quotas.billing.resource_hours import lineages_in, split_hours
from quotas.billing.statement import closed_statement, joined, of_users, statement_of
from quotas.billing.tally import Hours, Tally, added_hours
from quotas.models import Department
from quotas.models.claim import ids_in
from quotas.models.statement import Split, Statement, StatementLine, Total

OUTSIDE = "Outside Jobdeck"


@dataclass(frozen=True)
class DepartmentCost:
    """With everything in it. One that was moved meanwhile has a row in each place."""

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
    def __init__(self, period: Period, user: User, department: str = "", person: str = "") -> None:
        """`department` and `person` narrow it, by name."""
        current = current_charges.current_month()
        visible = dict(Department.objects.visible_to(user).values_list("name", "pk"))
        if department and department not in visible:
            raise Http404("You have no role in that department.")
        self.period, self.stretches, self._now = period, period.in_one_currency(), timezone.now()
        months = [each.month for each in self.stretches]
        self.month = months[0] if months and period.is_month else None
        self.is_current = self.month == current
        latest = months[-1] if months else current
        self.currency, self.time_zone = latest.currency, latest.time_zone
        self._tops = {visible[department]} if department else set(visible.values())
        self._visible = set(visible.values())
        self._shown = cache(self._lineages_shown)
        self._tally, self._by_month = self._read()
        self._users = _users_named(person, self._by_month) if person else None
        if self._users is not None:
            pairs = zip(self._by_month, months, strict=True)
            self._by_month = [of_users(each, self._users, month, self._tally) for each, month in pairs]
        self._statement = self._by_month[0] if self.month and not person else joined(self._by_month)
        self._lines = [each for each in self._statement.lines if self._shown(each.lineage)]

    def _read(self) -> tuple[Tally, list[Statement]]:
        tally = Tally(self.stretches, self._now)
        if self.month and self.month.closed_at:
            return tally, [closed_statement(self.month)]
        statements = [statement_of(each.month, tally) for each in self.stretches]
        return (tally, statements) if tally.is_intact else self._read()

    def _lineages_shown(self, lineage: str) -> list[str]:
        places = (place for place, key in enumerate(ids_in(lineage)) if key in self._tops)
        return lineages_in(lineage)[next(places, len(lineage)) :]

    @property
    def lineages(self) -> set[str]:
        """Of the queues that are in it."""
        return {each.lineage for each in self._lines}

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
            if hours and lineage in divided:  # it had jobs of its own before that, and its hours include the rest
                hours = self._own_hours(lineage)
            found.append(QueueCost(path, statement.cost_centre(lineage), totals[lineage], hours.get(lineage, {})))
        return found

    def _own_hours(self, lineage: str) -> Hours:
        own = Q(claim__lineage=lineage)
        return added_hours(split_hours(current_charges.entries(each, self._now, own), each) for each in self.stretches)

    def _paths(self, lineages: Iterable[str]) -> list[tuple[str, list[str]]]:
        """In the tree's order, each from the highest department in the report."""
        ordered = sorted(lineages, key=lambda each: [name.lower() for name in self._statement.path(each)])
        return [(each, self._statement.path(each)[-len(self._shown(each)) :]) for each in ordered]

    @cached_property
    def users(self) -> dict[str, Total]:
        return self._totals_by(lambda line: self._username(line.user))

    @cached_property
    def cost_centres(self) -> dict[str, Total]:
        """Each month's charges go to the cost centres of that month."""
        lines = ((each, line) for each in self._by_month for line in each.lines if self._shown(line.lineage))
        return _added_up((each.cost_centre(line.lineage), line.total) for each, line in lines)

    @cached_property
    def jobs(self) -> list[JobCost]:
        return self.dearest_jobs(None)

    def dearest_jobs(self, count: int | None) -> list[JobCost]:
        statement, found = self._statement, []
        for key, own in self._tally.jobs(self.lineages, self._users, count):
            whose = (statement.path(key.lineage)[-1], statement.cost_centre(key.lineage), self._username(key.user))
            found.append(JobCost(key.subject, *whose, own.seconds, own.total))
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
        return _added_up((key(line), line.total) for line in self._lines)

    def _username(self, key: int | None) -> str:
        return self._statement.users.get(key, "") if key else OUTSIDE


def _added_up(parts: Iterable[tuple[str, Total]]) -> dict[str, Total]:
    totals = defaultdict[str, Total](Total)
    for name, total in parts:
        totals[name] += total
    return dict(sorted(totals.items(), key=lambda pair: (-pair[1].cost, pair[0])))


def _users_named(name: str, statements: Iterable[Statement]) -> set[int | None]:
    """Only those who are in them, so that a report never tells whether an account exists."""
    found: set[int | None] = {key for each in statements for key, username in each.users.items() if username == name}
    return found | {None} if name == OUTSIDE else found
