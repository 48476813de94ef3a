"""The ledger summed up in blocks of time, so that the chart of a year reads hundreds of rows and not millions."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Min, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from quotas.engine.usage_summary import ClaimUse, Eviction, UsageSummary
from quotas.models import Claim, Department, Summarised, Summary
from quotas.models.claim import amounts, ids_in

SHORT, MEDIUM, LONG = LENGTHS = (1, 16, 256)  # in hours; each begins at a multiple of its length
SHORT_KEPT_HOURS = 32 * 24
SETTLES_AFTER = timedelta(minutes=5)  # by then every transaction that wrote an earlier time has ended
HOUR_S = 3600

Place = tuple[int, int]  # a department and a cluster


def hour_of(moment: datetime) -> int:
    return int(moment.timestamp() // HOUR_S)


def moment_of(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * HOUR_S, UTC)


def until_hour() -> int:
    return Summarised.objects.values_list("until_hour", flat=True).first() or 0


def covering(first: int, end: int, lengths: Sequence[int]) -> Q:
    """The fewest blocks of these lengths that make up the hours from `first` to before `end`."""
    if first >= end:
        return Q(pk=None)
    *shorter, length = lengths
    low, high = math.ceil(first / length) * length, end // length * length
    if low >= high:
        return covering(first, end, shorter)
    whole = Q(hours=length, first_hour__gte=low, first_hour__lt=high)
    return covering(first, low, shorter) | whole | covering(high, end, shorter)


def forget_from(moment: datetime) -> None:
    """The past has changed, as when Kueue's news comes late."""
    if moment < timezone.now() - SETTLES_AFTER / 2:
        hour = hour_of(moment) // MEDIUM * MEDIUM
        with transaction.atomic(savepoint=False):
            list(Summarised.objects.select_for_update())  # waits for the block that is being made
            Summarised.objects.filter(until_hour__gt=hour_of(moment)).update(until_hour=hour)


def catch_up(most_seconds: float = 20) -> None:
    deadline, settled = time.monotonic() + most_seconds, hour_of(timezone.now() - SETTLES_AFTER)
    if not until_hour():
        first = Claim.objects.aggregate(at=Min("admitted_at"))["at"] or timezone.now()
        Summarised.objects.get_or_create(pk=1, defaults={"until_hour": hour_of(first) // MEDIUM * MEDIUM})
    reader, end = _ClaimReader(), 0
    while time.monotonic() < deadline:
        with transaction.atomic():
            progress = Summarised.objects.select_for_update().get()
            if (hour := progress.until_hour) >= settled:
                break
            if hour != end:  # the past has changed meanwhile
                reader = _ClaimReader()
            end = (hour // MEDIUM + 1) * MEDIUM if hour + MEDIUM < settled - SHORT_KEPT_HOURS else hour + SHORT
            for length in (each for each in LENGTHS if end % each == 0 and each >= end - hour):
                _store(length, end - length, reader)
            Summarised.objects.update(until_hour=end)
    Summary.objects.filter(hours=SHORT, first_hour__lt=settled - SHORT_KEPT_HOURS).delete()


class _ClaimReader:
    """A search for the claims of an old block reads all later ones too. So each block starts from the one before."""

    def __init__(self) -> None:
        self._held_at: dict[datetime, list[int]] = {}  # the claims that outlasted the blocks which ended then

    def uses(self, since: datetime, until: datetime) -> list[ClaimUse]:
        claims = Claim.objects.all()
        if since in self._held_at:
            claims = claims.filter(Q(pk__in=self._held_at[since]) | Q(admitted_at__gte=since, admitted_at__lt=until))
        self._held_at[until] = list(_held(claims, until, until).values_list("pk", flat=True))
        return list(uses(claims, since, until))


def _store(length: int, first: int, reader: _ClaimReader) -> None:
    summaries = _added_up(first, first + length) if length == LONG else _from_claims(first, first + length, reader)
    Summary.objects.filter(hours=length, first_hour=first).delete()
    rows = (
        Summary(department_id=department, cluster_id=cluster, hours=length, first_hour=first, **summary.stored())
        for (department, cluster), summary in summaries.items()
    )
    Summary.objects.bulk_create(rows, batch_size=100)


def _added_up(first: int, end: int) -> dict[Place, UsageSummary]:
    summaries = defaultdict[Place, UsageSummary](UsageSummary)
    parts = Summary.objects.filter(covering(first, end, [MEDIUM]))
    for department, cluster, amounts_used, details in parts.values_list("department", "cluster", "amounts", "details"):
        summaries[department, cluster].add_stored(amounts_used, details)
    return summaries


def _from_claims(first: int, end: int, reader: _ClaimReader) -> dict[Place, UsageSummary]:
    since, until, by_place = moment_of(first), moment_of(end), defaultdict[Place, list[ClaimUse]](list)
    for use in reader.uses(since, until):
        for department in ids_in(use.lineage):
            by_place[department, use.cluster].append(use)
    summaries = defaultdict[Place, UsageSummary](UsageSummary)
    for place, own in by_place.items():
        resources = {name for use in own for name in use.resources}
        summaries[place] = UsageSummary.of(own, since.timestamp(), until.timestamp(), resources)
    for place, counts in evictions(since, until).items():
        summaries[place].evictions = counts
    return summaries


def _held(claims: QuerySet[Claim], since: datetime, until: datetime) -> QuerySet[Claim]:
    """At some time between the two."""
    return claims.filter(Q(state__in=Claim.COUNTED) | Q(released_at__gte=since), admitted_at__lt=until)


def uses(claims: QuerySet[Claim], since: datetime, until: datetime) -> Iterator[ClaimUse]:
    rows = _held(claims, since, until).values_list(
        "cluster", "lineage", "user", "subject", Cast("resources", TextField()), "purpose", *ClaimUse._fields[6:]
    )
    for cluster, lineage, user, subject, sizes, purpose, *moments in rows:
        times = [each.timestamp() if each else math.inf for each in moments]
        yield ClaimUse(cluster, lineage, str(user or ""), subject, amounts(sizes), purpose == Claim.Purpose.JOB, *times)


def evictions(since: datetime, until: datetime) -> dict[Place, Counter[Eviction]]:
    found = defaultdict[Place, Counter[Eviction]](Counter)
    evicted = Claim.objects.of_jobs().filter(evicted_at__gte=since, evicted_at__lt=until)
    for cluster, lineage, victim, other_lineage, other in evicted.values_list(
        "cluster", "lineage", "department", "evicted_for__lineage", "evicted_for__department"
    ):
        taken, given = set(ids_in(lineage)), set(ids_in(other_lineage) if other_lineage else ())
        if other and not given:  # a preemptor has no lineage until it is admitted
            given = set(Department.objects.filter(subtree=other).values_list("pk", flat=True))
        for department in taken | given:
            found[department, cluster][Eviction(victim, other, department in taken, department in given)] += 1
    return found
