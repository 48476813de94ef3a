"""Two replays of one history, summed up by department."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

from pydantic import TypeAdapter

from jobs.models import Job, Replay
from jobs.prices import Pricer
from quotas.engine import series
from quotas.engine.replay import Stint, replay
from quotas.engine.resources import Resources
from quotas.engine.tree import Node, Tree
from quotas.models import Billing, Claim, Cluster
from quotas.recollection import Recollection, claims_during

CLOSE_ENOUGH = timedelta(minutes=1)


@dataclass(frozen=True)
class Outcome:
    mean_wait_s: float = 0  # in all, of a job
    long_wait_s: float = 0  # 95% waited no longer
    evictions: int = 0
    still_waiting: int = 0  # at the end
    mean_use: dict[str, float] = field(default_factory=dict)
    cost: float = 0
    is_partly_unpriced: bool = False
    refused: int = 0  # they could never run


@dataclass(frozen=True)
class Row:
    department: str
    depth: int
    jobs: int
    now: Outcome
    proposed: Outcome


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]  # in the order of the proposed tree, without the departments that had no jobs
    pool: Resources  # what use is a share of
    currency: str
    agreement: float | None  # the share of real admissions that today's tree repeats, to within a minute and a pace
    pace_s: float  # between the passes over a backlog; 0 when the replay is exact
    guessed: int
    left_out: int
    is_estimate: bool  # Kueue decides


COMPARISON = TypeAdapter(Comparison)
TREES = TypeAdapter(list[list[Node]])


def compare(record: Replay, report: Callable[[float], None]) -> Comparison:
    """`report` hears how much is done, from 0 to 1."""
    start, end, (before, after) = record.since, record.until, map(Tree, TREES.validate_python(record.trees))
    built = Job.objects.filter(attempts__claim__in=claims_during(start, end)).exclude(build=None)
    ready_at = {key: moment for key, moment in built.values_list("pk", "build__ended_at") if moment}
    past = Recollection(start, end, ready_at)
    origin, history = past.origin(before), past.history._replace(is_exact=record.is_exact)
    stints = replay(origin, history, lambda done: report(done / 2))
    now = _by_department(stints, before)
    proposed = _by_department(replay(past.origin(after), history, lambda done: report((1 + done) / 2)), after)
    summary = _Summary(past)
    rows = []
    for node in after:
        both = now[node.name if node.parent else before.root.name], proposed[node.name]
        if jobs := len({each.id for own in both for each in own}):
            rows.append(Row(node.name, len(after.path(node.name)) - 1, jobs, *map(summary.of, both)))
    return Comparison(
        rows,
        origin.past_use.pool if origin.past_use else {},
        Billing.current().currency,
        _agreement(stints, past, CLOSE_ENOUGH + history.pace),
        history.pace.total_seconds(),
        past.guessed,
        past.left_out,
        any(each.uses_kueue for each in past.clusters.values()),
    )


def _by_department(stints: list[Stint], tree: Tree[Node]) -> defaultdict[str, list[Stint]]:
    grouped = defaultdict(list)
    for stint in stints:
        for node in tree.path(stint.queue):
            grouped[node.name].append(stint)
    return grouped


def _agreement(stints: list[Stint], past: Recollection, precision: timedelta) -> float | None:
    replayed = defaultdict[int, list[datetime]](list)
    for stint in stints:
        replayed[stint.id] += [stint.admitted_at] if stint.admitted_at else []
    agrees = [
        any(abs(moment - claim.admitted_at) <= precision for moment in replayed[key])
        for key, members in past.members.items()
        for claim in members[0]
        if claim.admitted_at and claim.admitted_at >= past.history.start
    ]
    return statistics.mean(agrees) if agrees else None


class _Summary:
    def __init__(self, past: Recollection) -> None:
        self._past, self._pricer = past, Pricer()
        self._clusters = {each.name: each for each in past.clusters.values()}
        self._prices: dict[int, Decimal | None] = {}  # by stint, since each counts in several departments

    def of(self, stints: list[Stint]) -> Outcome:
        start, end, *_ = self._past.history
        waits, use, cost, is_partly_unpriced = defaultdict[int, float](float), Counter[str](), 0.0, False
        for stint in (each for each in stints if not each.is_refused):
            waits[stint.id] += ((stint.admitted_at or stint.ended_at or end) - stint.queued_at).total_seconds()
            if stint.admitted_at:
                held, price = (stint.ended_at or end) - stint.admitted_at, self._price(stint)
                use.update({name: amount * (held / (end - start)) for name, amount in stint.resources.items()})
                cost += float(price or 0) * (held / timedelta(hours=1))
                is_partly_unpriced |= price is None
        ordered = sorted(waits.values()) or [0]
        counts = sum(each.is_evicted for each in stints), sum(not (it.admitted_at or it.ended_at) for it in stints)
        wait_s = statistics.fmean(ordered), series.percentile(ordered, 95)
        return Outcome(*wait_s, *counts, dict(use), cost, is_partly_unpriced, sum(each.is_refused for each in stints))

    def _price(self, stint: Stint) -> Decimal | None:
        if id(stint) not in self._prices:
            cluster, members = self._clusters[stint.cluster], self._past.members[stint.id]
            parts = [self._machine_price(claims, stint, cluster) for claims in members]
            machine_price = None if None in parts else sum(filter(None, parts), Decimal(0))
            self._prices[id(stint)] = self._pricer.tariff(cluster).price(stint.resources, machine_price)
        return self._prices[id(stint)]

    def _machine_price(self, claims: list[Claim], stint: Stint, cluster: Cluster) -> Decimal | None:
        """As it was charged or, where the replay gives it another cluster or size, as it would be today."""
        for claim in claims:
            if (
                claim.admitted_at
                and claim.cluster_id == cluster.pk
                and (claim.gang or claim.resources == stint.resources)
            ):
                return claim.machine_price
        job = Job.objects.only("spec_data", "sizings").filter(pk=claims[0].subject).first()
        if job is None:
            return None
        spec = job.spec_on(cluster.name)
        extra = stint.extra_pods if any(stint.extra_pods) and not claims[0].gang else [0] * len(spec.groups)
        counts = [group.min_count + more for group, more in zip(spec.groups, extra, strict=True)]
        return self._pricer.machine_price(spec.with_counts(counts), cluster)
