"""Dividing charges by what their money went on. The result is stored once their job has ended."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q
from django.utils import timezone

from jobs.diagnosis.price_shares import PodUse, seconds_within, used_and_unused
from jobs.models import Attempt, ExtraWorker, IdleSpan, Job, UseSpan, WasteDay
from jobs.models.attempt import is_own_failure
from jobs.waste.figures import Spend, Utilisation
from portal.core.db import bulk
from quotas.accounting import days
from quotas.accounting.days import Stretch
from quotas.billing import current_charges
from quotas.billing.current_charges import ChargeEntry, DayPart
from quotas.engine.resources import MEMORY
from quotas.models import Charge, Claim, Month

BATCH = 500
SET, WORKSPACE = "set:", "workspace:"


class Item(NamedTuple):
    charge: int
    day: date
    subject: str
    work: str
    lineage: str
    user: int | None
    spend: Spend
    utilisation: Utilisation


@dataclass
class Evidence:
    """What is known of the attempt that a claim was for."""

    work: str
    has_failed: bool = False
    memory_peaks: dict[str, float] = field(default_factory=dict)
    idle: Sequence[tuple[datetime, datetime]] = ()


def work_of(job_id: str, set_id: str | None, home: str | None) -> str:
    """What ranks as one: all the starts of a workspace, all the jobs of a set, or else a job."""
    return f"{WORKSPACE}{home}" if home else f"{SET}{set_id}" if set_id else job_id


def items(stretch: Stretch, now: datetime, which: Q) -> Iterator[Item]:
    remaining = iter(current_charges.entries(stretch, now, which))
    while entries := list(islice(remaining, 10 * BATCH)):
        evidence, spans = _evidence(entries), defaultdict[int, list[UseSpan]](list)
        measured = UseSpan.objects.filter(claim__in=evidence, until__gt=stretch.since, since__lt=stretch.until)
        for span in measured.order_by("since"):
            spans[span.claim_id].append(span)
        for entry in entries:
            known = evidence.get(entry.claim) or Evidence(entry.subject)
            whose = (entry.subject, known.work, entry.lineage, entry.user)
            for part in current_charges.by_day(entry, stretch):
                times = list(_measured_times(spans[entry.claim], part))
                use = _utilisation(part, known, times)
                yield Item(entry.charge, part.day, *whose, _spend(entry, part, known, times), use)


def _evidence(entries: Sequence[ChargeEntry]) -> dict[int, Evidence]:
    """By claim. An attempt names only the last of its own claims, and a job's next attempt has later ones."""
    subjects = {each.subject for each in entries if each.user}
    attempts = Attempt.objects.filter(job__in=subjects)
    idle = defaultdict[int, list[tuple[datetime, datetime]]](list)
    long_idle = IdleSpan.objects.filter(attempt__in=attempts, is_long=True)
    for key, since, until in long_idle.values_list("attempt", "since", "until"):
        idle[key].append((since, until))
    of_attempt, of_job = dict[int, Evidence](), defaultdict[str, list[tuple[int, Evidence]]](list)
    columns = ("pk", "job", "claim", "outcome", "cause", "consumption__uses", "job__job_set")
    rows = attempts.order_by("number").values_list(*columns, "job__spec__home__claim", "job__spec__shrunk_from")
    for key, job, claim, outcome, cause, uses, job_set, home, shrunk_from in rows:
        uses = uses if isinstance(uses, dict) else {}  # one unreadable row must not hold up all the others
        peaks = {group: each[MEMORY].peak for group, each in uses.items() if MEMORY in each}
        # What was done in a workspace is in its home folder, however it ends. A suggested size is Jobdeck's doing.
        has_failed = not (home or shrunk_from) and is_own_failure(outcome, cause)
        of_attempt[key] = Evidence(work_of(job, job_set, home), has_failed, peaks, idle[key])
        of_job[job].append((claim, of_attempt[key]))
    workers = dict(ExtraWorker.objects.filter(attempt__in=of_attempt).values_list("claim", "attempt"))
    evicted = set(Claim.objects.filter(subject__in=subjects).exclude(lost_at=None).values_list("pk", flat=True))
    found = {}
    for entry in entries:
        own = (each for last_claim, each in of_job[entry.subject] if entry.claim <= last_claim)
        if known := of_attempt[workers[entry.claim]] if entry.claim in workers else next(own, None):
            # Under Kueue an attempt goes on after an eviction, and may fail later.
            has_failed = known.has_failed and entry.claim not in evicted
            found[entry.claim] = Evidence(known.work, has_failed, known.memory_peaks, known.idle)
    return found


class MeasuredTime(NamedTuple):
    since: datetime
    until: datetime
    pods: Sequence[PodUse]


def _measured_times(spans: Sequence[UseSpan], part: DayPart) -> Iterator[MeasuredTime]:
    """No moment is in two of them, even if two workers sampled at once."""
    reached = part.since
    for span in spans:
        since, until = max(span.since, reached), min(span.until, part.until)
        if since < until:
            yield MeasuredTime(since, until, span.pods)
            reached = until


def _spend(entry: ChargeEntry, part: DayPart, known: Evidence, times: Sequence[MeasuredTime]) -> Spend:
    seconds = (part.until - part.since).total_seconds()
    if entry.price is None:
        return Spend(unpriced_s=seconds)
    if known.has_failed:
        return Spend(part.amount, failed=part.amount)
    idle_s = sum(seconds_within(*each, part.since, part.until) for each in known.idle)
    unused_s = used_s = 0.0
    for since, until, pods in times:
        busy_s = (until - since).total_seconds() - sum(seconds_within(*each, since, until) for each in known.idle)
        used, unused = used_and_unused(pods, known.memory_peaks)
        used_s, unused_s = used_s + used * busy_s, unused_s + unused * busy_s
    # Running totals are rounded, and not the parts, so that these never come to more than the amount.
    idle, wasted, judged = (
        round(part.amount * min(1, each / seconds)) if seconds else 0
        for each in (idle_s, idle_s + unused_s, idle_s + unused_s + used_s)
    )
    return Spend(part.amount, unused=wasted - idle, idle=idle, unknown=part.amount - judged)


def _utilisation(part: DayPart, known: Evidence, times: Sequence[MeasuredTime]) -> Utilisation:
    sums: Any = Counter()
    for since, until, pods in times:
        seconds, count = (until - since).total_seconds(), sum(each.pods for each in pods)
        for each in pods:
            sums["measured_s"] += seconds * bool(each.used) * each.pods / count
            for name, share in each.needed(known.memory_peaks.get(each.group, 0)).items():
                sums[f"{name}_asked"] += (asked := each.asked[name] * each.pods * seconds)
                sums[f"{name}_used"] += asked * share
    return Utilisation((part.until - part.since).total_seconds(), **sums)


def store_due(most_seconds: float = 5) -> None:
    """The latest month first, since that is the one which people look at."""
    deadline = time.monotonic() + most_seconds
    for name in Month.objects.reverse().values_list("pk", flat=True):
        while time.monotonic() < deadline and _store_batch(name):
            pass


@transaction.atomic
def _store_batch(month_name: str) -> bool:
    running = Claim.objects.filter(subject=OuterRef("claim__subject"), state__in=Claim.COUNTED)
    unfinished = Job.objects.unfinished().filter(pk=OuterRef("claim__subject"))
    due = Charge.objects.filter(~Exists(running), ~Exists(unfinished), month=month_name, is_itemised=False)
    if not due.exists():
        return False
    days.lock()
    keys = list(due.order_by("pk").values_list("pk", flat=True)[:BATCH])
    rows = [
        WasteDay(
            charge_id=each.charge,
            day=each.day,
            subject=each.subject,
            work=each.work,
            lineage=each.lineage,
            user_id=each.user,
            **each.spend._asdict() | each.utilisation._asdict(),
        )
        for each in items(Stretch.whole(Month.objects.get(pk=month_name)), timezone.now(), Q(pk__in=keys))
    ]
    _mark_alone(rows)
    bulk.insert(rows)
    Charge.objects.filter(pk__in=keys).update(is_itemised=True)
    return len(keys) == BATCH


def _mark_alone(rows: Sequence[WasteDay]) -> None:
    """An ended job gets no further charge. A workload from outside may, since a later one can have its name."""
    row_counts = Counter(each.subject for each in rows)
    charges = Charge.objects.filter(claim__subject__in=row_counts).values_list("claim__subject")
    charge_counts = dict(charges.annotate(Count("pk")))
    for row in rows:
        is_single_job = row.user_id is not None and row.work == row.subject
        row.is_alone = is_single_job and row_counts[row.subject] == charge_counts[row.subject] == 1


def forget_open_months() -> None:
    WasteDay.objects.filter(charge__month__closed_at=None).delete()
