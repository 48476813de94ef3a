"""One month's costs, as far as one person may see them. Pages, CSV files and REST all read this."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property

from django.http import Http404
from django.utils import timezone

from portal.core.models import User
from quotas.billing import reading
from quotas.billing.hours import Split, lineages_in
from quotas.billing.reading import Entry
from quotas.billing.statement import Line, Total, statement_of
from quotas.models import Month, Tenant
from quotas.models.claim import ids_in

OUTSIDE = "Outside Jobdeck"


@dataclass(frozen=True)
class DepartmentCost:
    """With everything in it. One that was moved during the month has a row in each place."""

    name: str
    path: list[str]  # from the highest department in the report
    cost_centre: str
    total: Total
    budget: int | None
    hours: dict[str, Split]


@dataclass(frozen=True)
class JobCost:
    subject: str
    queue: str
    cost_centre: str
    user: str
    seconds: float
    total: Total


class Report:
    def __init__(self, month_name: str, user: User, department: str = "") -> None:
        """A blank name means the current month."""
        current = reading.current_month()
        month = Month.objects.filter(pk=month_name).first() if month_name else current
        visible = dict(Tenant.objects.visible_to(user).values_list("name", "pk"))
        if month is None or (department and department not in visible):
            raise Http404("There is no such month, or you have no role in that department.")
        self.month, self.is_current, self._now = month, month == current, timezone.now()
        self._tops = {visible[department]} if department else set(visible.values())
        self._shown = cache(self._lineages_shown)
        self._statement = statement_of(month, [] if month.closed_at else self._entries)
        self._lines = [each for each in self._statement.lines if self._shown(each.lineage)]

    @cached_property
    def _entries(self) -> list[Entry]:
        return reading.entries(self.month, self._now)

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
        found = []
        for lineage in sorted(totals, key=lambda each: [name.lower() for name in statement.path(each)]):
            path = statement.path(lineage)[-len(self._shown(lineage)) :]
            budget, hours = statement.budgets.get(ids_in(lineage)[-1]), statement.hours.get(lineage, {})
            found.append(DepartmentCost(path[-1], path, statement.cost_centre(lineage), totals[lineage], budget, hours))
        return found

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
        statement, grouped = self._statement, defaultdict[tuple[str, str, int | None], list[Entry]](list)
        for entry in self._entries:
            if self._shown(entry.lineage):
                grouped[entry.subject, entry.lineage, entry.user].append(entry)
        sums = {key: (sum(it.amount for it in own), sum(it.seconds for it in own)) for key, own in grouped.items()}
        found = []
        for key in sorted(sums, key=sums.__getitem__, reverse=True)[:count]:
            subject, lineage, user = key
            whose = (statement.path(lineage)[-1], statement.cost_centre(lineage), self._username(user))
            found.append(JobCost(subject, *whose, sums[key][1], Total.of(grouped[key])))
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

    def _totals_by(self, key: Callable[[Line], str]) -> dict[str, Total]:
        totals = defaultdict[str, Total](Total)
        for line in self._lines:
            totals[key(line)] += line.total
        return dict(sorted(totals.items(), key=lambda pair: (-pair[1].cost, pair[0])))

    def _username(self, key: int | None) -> str:
        return self._statement.users[key] if key else OUTSIDE
