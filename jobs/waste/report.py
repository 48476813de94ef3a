"""The waste of some days, as far as one person may see it. The page, CSV, REST and the weekly summary all read this."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Count, Max, Q, QuerySet, Sum, Window
from django.db.models.functions import RowNumber
from django.http import Http404
from django.utils import timezone

from jobs.models.waste import WASTE
from jobs.waste.figures import Spend
from jobs.waste.items import Items
from portal.core.models import User
from quotas.billing import current_charges
from quotas.billing.period import Period
from quotas.billing.report import OUTSIDE
from quotas.models import Department
from quotas.models.claim import ids_in
from quotas.spec.departments import Role

MOST_EXAMPLES = 10
_SUMS = {f"all_{name}": Sum(name) for name in Spend._fields}


@dataclass(frozen=True)
class Sight:
    """Whose waste is shown: everyone's in the `owned` departments, and the viewer's own in the `visible` ones."""

    owned: Collection[int]
    visible: Collection[int] = ()
    viewer: User | None = None
    department: int | None = None
    person: str = ""

    @staticmethod
    def of(user: User, department: str = "", person: str = "") -> "Sight":
        visible = dict(Department.objects.visible_to(user).values_list("name", "pk"))
        if department and department not in visible:
            raise Http404("You have no role in that department.")
        owned = _highest(Department.objects.with_role(user, Role.OWNER).values_list("pk", "parent"))
        others = _highest(Department.objects.visible_to(user).values_list("pk", "parent")) - owned
        return Sight(owned, others, user, visible.get(department), person)

    def condition(self, prefix: str = "") -> Q:
        """For rows with a `lineage` and a `user`. The lineage is that of the time, as in the cost report."""

        def within(keys: Collection[int]) -> Q:
            return Q(Q(pk=None), *((f"{prefix}lineage__contains", f"/{key}/") for key in keys), _connector=Q.OR)

        found = within(self.owned) | (within(self.visible) & Q((f"{prefix}user", self.viewer)))
        if self.department:
            found &= within([self.department])
        if self.person:
            found &= Q((f"{prefix}user", None) if self.person == OUTSIDE else (f"{prefix}user__username", self.person))
        return found


def _highest(departments: Collection[tuple[int, int | None]]) -> set[int]:
    parents = dict(departments)
    return {key for key, parent in parents.items() if parent not in parents}


class WorkKey(NamedTuple):
    work: str
    lineage: str
    user: int | None


@dataclass(frozen=True)
class WorkWaste:
    """Of a job, a set or a workspace, as far as it is one person's in one queue."""

    work: str
    subject: str  # one of its jobs
    queue: str
    user: str
    jobs: int
    spend: Spend


class WasteReport:
    def __init__(self, period: Period, sight: Sight, work: str = "") -> None:
        """`work` narrows it to one set or workspace, whose jobs then have a row each."""
        current = current_charges.current_month()
        self.period, self.sight, self.work, stretches = period, sight, work, period.in_one_currency()
        latest = stretches[-1].month if stretches else current
        self.currency, self.time_zone = latest.currency, latest.time_zone
        items = Items(stretches, timezone.now(), sight.condition("claim__"), sight.condition())
        self._stored = items.stored.filter(work=work) if work else items.stored
        self._shared = self._stored.filter(is_alone=False)  # the rows that may have to be added up
        self._fresh = [each for each in items.fresh if not work or each.work == work]

    @cached_property
    def _lines(self) -> dict[tuple[str, int | None], Spend]:
        found = defaultdict[tuple[str, int | None], Spend](Spend)
        for lineage, user, *sums in self._stored.values_list("lineage", "user").annotate(**_SUMS):
            found[lineage, user] = Spend(*sums)
        for each in self._fresh:
            found[each.lineage, each.user] = found[each.lineage, each.user].plus(each.spend)
        return found

    @cached_property
    def total(self) -> Spend:
        return self._ranked(lambda *_: "").get("", Spend())

    @cached_property
    def users(self) -> dict[str, Spend]:
        return self._ranked(lambda _, user: self._usernames[user])

    @cached_property
    def queues(self) -> dict[str, Spend]:
        return self._ranked(lambda lineage, _: self._queue_names[lineage])

    def works(self, count: int | None = None) -> list[WorkWaste]:
        """The most wasteful first. Without a count, all of them."""
        column = "subject" if self.work else "work"
        grouped: QuerySet[Any, Any] = self._shared.values_list(column, "lineage", "user").annotate(
            **_SUMS, one=Max("subject"), waste=Sum(WASTE)
        )
        alone = self._stored.filter(is_alone=True).annotate(waste=WASTE).order_by("-waste", "-cost", "work")
        rows = list(grouped.order_by("-waste", "-all_cost", column)[:count])
        rows += alone.values_list(*WorkKey._fields, *Spend._fields, "subject", "waste")[:count]
        if count and self._fresh:  # with its running jobs, one from further down may be among the first
            rows += grouped.filter(**{f"{column}__in": {getattr(each, column) for each in self._fresh}})
        spends = {WorkKey(*row[:3]): Spend(*row[3:-2]) for row in rows}
        subjects = {WorkKey(*row[:3]): row[-2] for row in rows}
        running = defaultdict[WorkKey, set[str]](set)
        for each in self._fresh:
            key = WorkKey(getattr(each, column), each.lineage, each.user)
            spends[key], subjects[key] = spends.get(key, Spend()).plus(each.spend), each.subject
            running[key].add(each.subject)
        keys = sorted(spends, key=lambda key: (-spends[key].waste, -spends[key].cost, key.work))[:count]
        jobs = self._job_counts([key for key in keys if key.work != subjects[key]], running)
        return [WorkWaste(key.work, subjects[key], *self._whose(key), jobs.get(key, 1), spends[key]) for key in keys]

    def examples(self, works: Collection[str]) -> dict[tuple[str, str, str], list[str]]:
        """The ids of the most oversized jobs of each set or workspace, by its work, queue and user."""
        place = Window(RowNumber(), partition_by=WorkKey._fields, order_by=("-unused", "-cost", "subject"))
        rows_of_works = self._stored if self.work else self._shared
        stored = rows_of_works.filter(work__in=works).annotate(place=place).filter(place__lte=MOST_EXAMPLES)
        rows = list(stored.values_list(*WorkKey._fields, "unused", "cost", "subject"))
        rows += [
            (it.work, it.lineage, it.user, it.spend.unused, it.spend.cost, it.subject)
            for it in self._fresh
            if it.work in works
        ]
        found = defaultdict[tuple[str, str, str], list[str]](list)
        for work, lineage, user, _, _, subject in sorted(rows, key=lambda row: (-row[3], -row[4], row[5])):
            found[work, *self._whose(WorkKey(work, lineage, user))].append(subject)
        return {key: subjects[:MOST_EXAMPLES] for key, subjects in found.items()}

    def _job_counts(self, keys: list[WorkKey], running: dict[WorkKey, set[str]]) -> dict[WorkKey, int]:
        counts = {key: len(running[key]) for key in keys}
        stored = self._shared.filter(work__in={key.work for key in keys})
        stored = stored.exclude(subject__in={subject for key in keys for subject in running[key]})
        for *key, count in stored.values_list(*WorkKey._fields).annotate(Count("subject", distinct=True)):
            counts[WorkKey(*key)] = counts.get(WorkKey(*key), 0) + count
        return counts

    def _whose(self, key: WorkKey) -> tuple[str, str]:
        return self._queue_names[key.lineage], self._usernames[key.user]

    def _ranked(self, name_of: Callable[[str, int | None], str]) -> dict[str, Spend]:
        found = defaultdict[str, Spend](Spend)
        for key, spend in self._lines.items():
            found[name_of(*key)] = found[name_of(*key)].plus(spend)
        return dict(sorted(found.items(), key=lambda pair: (-pair[1].waste, -pair[1].cost, pair[0])))

    @cached_property
    def _usernames(self) -> dict[int | None, str]:
        users = User.objects.filter(pk__in={user for _, user in self._lines if user})
        return {None: OUTSIDE, **dict(users.values_list("pk", "username"))}

    @cached_property
    def _queue_names(self) -> dict[str, str]:
        names = dict(Department.objects.values_list("pk", "name"))
        return {lineage: names[ids_in(lineage)[-1]] for lineage, _ in self._lines}
