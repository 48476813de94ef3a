"""Recording what pods used between two samples, beside how their price was made up at that time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from jobs.clusters.prices import Pricer
from jobs.diagnosis.consumption import Reading
from jobs.diagnosis.price_shares import MEASURABLE, PodUse
from jobs.kinds.base import keyed_groups
from jobs.models import Attempt, ExtraWorker, UseSpan
from jobs.spec.model import Group
from portal.core.db import bulk
from quotas.accounting import months
from quotas.accounting.days import Stretch
from quotas.models import Claim, Cluster


class PodReading(NamedTuple):
    group: str
    number: int  # its index
    amounts: Reading


class Sampled(NamedTuple):
    attempt: Attempt
    since: datetime  # of the sample before
    readings: Sequence[PodReading]
    is_resting: bool  # see `UseSpan`


def record(cluster: Cluster, samples: Sequence[Sampled], now: datetime) -> None:
    if not samples:
        return
    attempts, pricer, month = [each.attempt.pk for each in samples], Pricer(), Stretch.whole(months.current())
    latest = UseSpan.objects.filter(attempt__in=attempts, until__gte=min(each.since for each in samples))
    spans = {each.claim_id: each for each in latest.order_by("until")}
    extra = ExtraWorker.objects.open().filter(attempt__in=attempts).values_list("attempt", "group", "index", "claim")
    workers = {(attempt, group, index): claim for attempt, group, index, claim in extra}
    new, longer = [], []
    for sampled in samples:
        groups = keyed_groups(sampled.attempt.spec)
        for claim, counts, readings in _by_claim(sampled, groups, workers):
            pods, span = list(_uses(groups, counts, readings, pricer, cluster)), spans.get(claim)
            if span and _goes_on(span, sampled, pods, month):
                share = (now - span.until) / (now - span.since)
                span.until, span.pods = now, [old.blended(it, share) for old, it in zip(span.pods, pods, strict=True)]
                longer.append(span)
            elif not span or span.until < now:
                since = max(sampled.since, span.until) if span else sampled.since
                whose = {"attempt": sampled.attempt, "claim_id": claim}
                new.append(UseSpan(**whose, since=since, until=now, pods=pods, is_resting=sampled.is_resting))
    bulk.insert(new)
    bulk.update(longer, ["until", "pods"])


def _goes_on(span: UseSpan, sampled: Sampled, pods: Sequence[PodUse], month: Stretch) -> bool:
    if (span.until, span.is_resting) != (sampled.since, sampled.is_resting):
        return False
    is_same_day = span.since >= month.since and month.day_at(span.since) == month.day_at(span.until)
    return is_same_day and len(pods) == len(span.pods) and all(map(PodUse.is_like, pods, span.pods))


def _by_claim(
    sampled: Sampled, groups: Mapping[str, Group], workers: Mapping[tuple[int, str, int | None], int]
) -> Iterator[tuple[int, dict[str, int], list[PodReading]]]:
    """Each claim, with the number of pods that it pays for in each group, and their readings."""
    attempt, own = sampled.attempt, []
    counts = {key: group.count for key, group in groups.items() if group.count}
    if attempt.claim.purpose == Claim.Purpose.REMAINDER:
        counts = {key: pods.size for key, pods in zip(counts, attempt.claim.pods, strict=True) if pods.size}
    for each in (each for each in sampled.readings if each.group in groups):
        if claim := workers.get((attempt.pk, each.group, each.number)):
            yield claim, {each.group: 1}, [each]
        elif not attempt.autoscales or each.number < groups[each.group].count:
            own.append(each)
    if own:
        yield attempt.claim_id, counts, own


def _uses(
    groups: Mapping[str, Group],
    counts: Mapping[str, int],
    readings: Sequence[PodReading],
    pricer: Pricer,
    cluster: Cluster,
) -> Iterator[PodUse]:
    prices = {key: pricer.of_pod(groups[key], cluster) for key in counts}
    whole = sum(prices[key][0] * count for key, count in counts.items())
    for key, count in counts.items():
        asked = {name: amount for name in MEASURABLE if (amount := groups[key].pod_demand[name])}
        own = [each.amounts for each in readings if each.group == key][:count]
        alike = defaultdict[tuple[str, ...], list[Reading]](list)
        for amounts in [*own, *[{}] * (count - len(own))]:
            alike[tuple(name for name in asked if name in amounts)].append(amounts)
        for names, pods in sorted(alike.items()):
            # A burst above the request makes up for nothing that lay unused at another time, or in another pod.
            used = {name: fmean(min(1, each[name] / asked[name]) for each in pods) for name in names}
            price, basis = prices[key]
            yield PodUse(key, len(pods), price * len(pods) / whole if whole else 0, basis, asked, used)
