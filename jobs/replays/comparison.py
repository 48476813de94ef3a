"""Two replays of one history, summed up by department."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal

from jobs.clusters.prices import Pricer
from jobs.models import Job, Replay
from jobs.models.replay import Comparison, ComparisonRow, ReplayTotals
from quotas.engine import series
from quotas.engine.replay import PastWorker, ReplayedClaim, replay
from quotas.engine.tree import DepartmentQuota, Tree
from quotas.engine_input.replay_input import ReplayInputBuilder, claims_during
from quotas.models import Billing, Claim, Cluster

CLOSE_ENOUGH = timedelta(minutes=1)


def compare(record: Replay, report: Callable[[float], None]) -> Comparison:
    """`report` hears how much is done, from 0 to 1."""
    start, end, (before, after) = record.since, record.until, map(Tree, record.trees)
    built = Job.objects.filter(attempts__claim__in=claims_during(start, end)).exclude(build=None)
    ready_at = {key: moment for key, moment in built.values_list("pk", "build__ended_at") if moment}
    past = ReplayInputBuilder(start, end, ready_at)
    origin, history = past.origin(before), past.history
    claims = replay(origin, history, lambda done: report(done / 2))
    now = _by_department(claims, before)
    proposed = _by_department(replay(past.origin(after), history, lambda done: report((1 + done) / 2)), after)
    summary = _Summary(past)
    rows = []
    for department in after:
        both = now[department.name if department.parent else before.root.name], proposed[department.name]
        if jobs := len({each.id for own in both for each in own}):
            rows.append(
                ComparisonRow(department.name, len(after.path(department.name)) - 1, jobs, *map(summary.of, both))
            )
    agrees = _agreements(claims, past)
    return Comparison(
        rows,
        origin.past_use.pool if origin.past_use else {},
        Billing.current().currency,
        statistics.mean(agrees) if agrees else None,
        past.guessed,
        past.left_out,
        any(each.uses_kueue for each in past.clusters.values()),
        len(agrees),
    )


def _by_department(claims: list[ReplayedClaim], tree: Tree[DepartmentQuota]) -> defaultdict[str, list[ReplayedClaim]]:
    grouped = defaultdict(list)
    for claim in claims:
        for department in tree.path(claim.queue):
            grouped[department.name].append(claim)
    return grouped


def _agreements(claims: list[ReplayedClaim], past: ReplayInputBuilder) -> list[bool]:
    """For each real admission, whether the replay repeats it."""
    replayed = defaultdict[int, list[datetime]](list)
    for each in claims:
        replayed[each.id] += [each.admitted_at] if each.admitted_at and not each.change else []
    return [
        any(abs(moment - claim.admitted_at) <= CLOSE_ENOUGH for moment in replayed[key])
        for key, members in past.members.items()
        for claim in members[0]
        if claim.admitted_at and claim.admitted_at >= past.history.start
    ]


class _Summary:
    def __init__(self, past: ReplayInputBuilder) -> None:
        self._past, self._pricer = past, Pricer()
        self._clusters = {each.name: each for each in past.clusters.values()}
        self._prices: dict[int, Decimal | None] = {}  # by replayed claim, since each counts in several departments
        self._quotes: dict[object, Decimal | None] = {}

    def of(self, claims: list[ReplayedClaim]) -> ReplayTotals:
        start, end, *_ = self._past.history
        waits, use, cost, is_partly_unpriced = defaultdict[int, float](float), Counter[str](), 0.0, False
        for claim in (each for each in claims if not each.is_refused):
            if not claim.change:
                waits[claim.id] += ((claim.admitted_at or claim.ended_at or end) - claim.queued_at).total_seconds()
            if claim.admitted_at:
                held, price = (claim.ended_at or end) - claim.admitted_at, self._price(claim)
                use.update({name: amount * (held / (end - start)) for name, amount in claim.resources.items()})
                cost += float(price or 0) * (held / timedelta(hours=1))
                is_partly_unpriced |= price is None
        ordered = sorted(waits.values()) or [0]
        of_jobs = [each for each in claims if not isinstance(each.change, PastWorker)]
        counts = sum(each.is_evicted for each in of_jobs), sum(not (it.admitted_at or it.ended_at) for it in of_jobs)
        wait_s = statistics.fmean(ordered), series.percentile(ordered, 95)
        return ReplayTotals(
            *wait_s, *counts, dict(use), cost, is_partly_unpriced, sum(each.is_refused for each in claims)
        )

    def _price(self, claim: ReplayedClaim) -> Decimal | None:
        if id(claim) not in self._prices:
            cluster, members = self._clusters[claim.cluster], self._past.members[claim.id]
            parts = [
                claim.change.machine_price if claim.change else self._machine_price(claims, claim, cluster)
                for claims in members
            ]
            machine_price = None if None in parts else sum(filter(None, parts), Decimal(0))
            self._prices[id(claim)] = self._pricer.tariff(cluster).price(claim.resources, machine_price)
        return self._prices[id(claim)]

    def _machine_price(self, claims: list[Claim], replayed: ReplayedClaim, cluster: Cluster) -> Decimal | None:
        """As it was charged or, where the replay gives it another cluster or size, as it would be today."""
        for claim in claims:
            if (
                claim.admitted_at
                and claim.cluster_id == cluster.pk
                and (claim.gang or claim.resources == replayed.resources)
            ):
                return claim.machine_price
        # The jobs of a batch have one size, so a sweep takes one query.
        if (key := (claims[0].batch or claims[0].subject, cluster.pk, *replayed.extra_pods)) not in self._quotes:
            self._quotes[key] = self._quote(claims[0], replayed, cluster)
        return self._quotes[key]

    def _quote(self, claim: Claim, replayed: ReplayedClaim, cluster: Cluster) -> Decimal | None:
        job = Job.objects.only("spec", "sizings").filter(pk=claim.subject).first()
        if job is None:
            return None
        spec = job.spec_on(cluster.name)
        extra = replayed.extra_pods if any(replayed.extra_pods) and not claim.gang else [0] * len(spec.groups)
        counts = [group.min_count + more for group, more in zip(spec.groups, extra, strict=True)]
        return self._pricer.machine_price(spec.with_counts(counts), cluster)
