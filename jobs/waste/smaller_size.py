"""The size that would have done for a job, or for all the like jobs of a set, and what it would have saved."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.clusters import machines
from jobs.clusters.prices import Pricer
from jobs.diagnosis.consumption import ResourceUse, UseByGroup, say_shapes, smaller_shapes, well_sampled
from jobs.diagnosis.failure_causes import may_lack_memory
from jobs.diagnosis.finding import Finding
from jobs.diagnosis.price_shares import seconds_within
from jobs.kinds.base import keyed_groups
from jobs.models import Attempt, Consumption, Job, UseSpan
from jobs.sizing.job_size import resized, size_job
from jobs.spec.model import JobSpec, Shape
from jobs.spec.notes import Notes
from jobs.waste import withdrawals
from quotas.billing.current_charges import cost_of
from quotas.engine.resources import CPU
from quotas.models import Charge, Claim

WITHDRAWN = "A run with the suggested size failed, so the suggestion is withdrawn."


@dataclass(frozen=True)
class SmallerSize:
    attempt: Attempt
    uses: UseByGroup
    shapes: dict[str, Shape] = field(default_factory=dict)  # by the key of each group that could be smaller
    why_none: str = ""
    failed_run: Job | None = None  # for which it was withdrawn
    lacked_memory: bool = False
    measured: Sequence[int] = ()  # the attempts that it would have done for, one of each job
    other_jobs: int = 0  # of the same size in the set, which did not succeed or were not measured

    @property
    def jobs(self) -> int:
        return len(self.measured)

    @property
    def has_done(self) -> bool:
        """Otherwise it would only have done for as far as the job got."""
        return self.attempt.outcome == Attempt.Outcome.SUCCEEDED

    @property
    def extent(self) -> str:
        """The words that follow "would have done"."""
        job = self.attempt.job
        if self.has_done or (job.spec.home and job.state == Job.State.CANCELLED):  # that is how a workspace stops
            return ""
        if not job.is_final:
            return " so far"
        return " up to the failure" if self.attempt.outcome == Attempt.Outcome.FAILED else " until it was stopped"

    @property
    def can_run(self) -> bool:
        return bool(self.shapes) and self.has_done and not (self.attempt.spec.manifest or self.attempt.job.is_build)

    @property
    def advice(self) -> list[str]:
        return say_shapes(self.attempt.spec, self.shapes)


@dataclass(frozen=True)
class SizeSaving:
    """Like waste, it counts only the time that was measured."""

    amount: Decimal | None  # at today's prices; None when one is missing
    measured_cost: Decimal = Decimal(0)
    other_cost: Decimal = Decimal(0)
    currency: str = ""


def of_job(job: Job) -> SmallerSize:
    attempts = list(job.attempts.select_related("consumption", "cluster").defer("manifests"))
    return of_jobs({job.pk: attempts})[job.pk]


def of_success(attempt: Attempt) -> SmallerSize | None:
    """For the job's own page, which gives advice only once it has succeeded."""
    return of_job(attempt.job) if attempt.outcome == Attempt.Outcome.SUCCEEDED and attempt.uses else None


def attempts_of(jobs: QuerySet[Job]) -> dict[str, list[Attempt]]:
    found, attempts = defaultdict[str, list[Attempt]](list), Attempt.objects.filter(job__in=jobs)
    for each in attempts.select_related("job__queue__parent", "consumption").defer("manifests", "job__filled"):
        found[each.job_id].append(each)
    return dict(found)


def of_jobs(attempts: Mapping[str, Sequence[Attempt]]) -> dict[str, SmallerSize]:
    """From all the attempts of each job, by its id. Every page takes its size from here."""
    sizes = {key: _of_attempts(own) for key, own in attempts.items()}
    for key, run in withdrawals.failed_runs([each.attempt.job for each in sizes.values() if each.shapes]).items():
        sizes[key] = SmallerSize(sizes[key].attempt, sizes[key].uses, why_none=WITHDRAWN, failed_run=run)
    return sizes


def most_telling(sizes: Iterable[SmallerSize]) -> SmallerSize:
    """Of the jobs of a set, or the starts of a workspace. Among equals it is the first."""
    return max(sizes, key=lambda it: (it.can_run, bool(it.failed_run), bool(it.shapes), *_fitness(it.attempt)))


def _of_attempts(attempts: Sequence[Attempt]) -> SmallerSize:
    attempt = max(attempts, key=lambda each: (*_fitness(each), each.number))
    if why := _why_none(attempt):
        return SmallerSize(attempt, attempt.uses, why_none=why)
    uses = _with_peaks(well_sampled(attempt.uses), [each.uses for each in attempts])
    lacked_memory = _lacked_memory(each.cause for each in attempts) or any(map(may_lack_memory, attempt.job.findings))
    return _with_shapes(SmallerSize(attempt, uses, lacked_memory=lacked_memory, measured=[attempt.pk]))


def _fitness(attempt: Attempt) -> tuple[bool, bool, bool]:
    """For judging a size by. One that succeeded comes first, since only it went through the job's last part."""
    return attempt.outcome == Attempt.Outcome.SUCCEEDED, not _why_none(attempt), bool(attempt.uses)


def _why_none(attempt: Attempt) -> str:
    """Blank if its samples are enough to name a size by."""
    if attempt.has_failed_when_shrunk:
        return "It failed with a size that Jobdeck had suggested, which was probably too small."
    if not attempt.uses:
        return "What its pods used was not measured."
    if not attempt.is_well_measured or not any(well_sampled(attempt.uses).values()):
        return "Too little of its run was measured to be sure of its peaks."
    return ""


def _lacked_memory(causes: Iterable[Finding | None]) -> bool:
    return any(isinstance(each, Finding) and may_lack_memory(each.public()) for each in causes)


def _with_shapes(size: SmallerSize) -> SmallerSize:
    uses, why = size.uses, "Its peaks leave too little room for a smaller size to be worth it."
    if size.lacked_memory:  # then its samples have missed its peak, and the memory may have been a GPU's
        uses = {key: {CPU: own[CPU]} for key, own in uses.items() if CPU in own}
        why = "It seems to have run out of memory, and it needs its CPUs."
    shapes = smaller_shapes(size.attempt.spec, uses)
    return replace(size, shapes=shapes, why_none="" if shapes else why)


def _with_peaks(uses: UseByGroup, others: Sequence[UseByGroup]) -> UseByGroup:
    """An attempt that went on from a checkpoint may have skipped the hungriest part of its job."""

    def peak(key: str, name: str) -> float:
        return max(each.get(key, {}).get(name, ResourceUse()).peak for each in (uses, *others))

    return {key: {name: use._replace(peak=peak(key, name)) for name, use in own.items()} for key, own in uses.items()}


def of_set(example: SmallerSize) -> SmallerSize:
    """The size that the hungriest of its set's like jobs would have done with. Failing that, the example's own."""
    job = example.attempt.job
    if not (job.job_set_id and example.has_done and example.shapes):
        return example
    alike = Job.objects.filter(job_set=job.job_set_id, step=job.step, demand=job.demand, owner=job.owner_id)
    records = Consumption.objects.filter(attempt__job__in=alike, attempt__outcome=Attempt.Outcome.SUCCEEDED)
    rows = records.values_list("attempt", "uses", "measured_s", "attempt__started_at", "attempt__ended_at")
    measured = {
        key: sure
        for key, uses, measured_s, started_at, ended_at in rows
        if Consumption.is_enough(measured_s, started_at, ended_at) and any((sure := well_sampled(uses)).values())
    }
    earlier = Consumption.objects.filter(attempt__job__in=alike.filter(state=Job.State.SUCCEEDED, attempt_count__gt=1))
    uses = _with_peaks(_hungriest(list(measured.values())), list(earlier.values_list("uses", flat=True)))
    failures = Attempt.objects.filter(job__in=alike, outcome=Attempt.Outcome.FAILED).values_list("cause", flat=True)
    lacked_memory, others = example.lacked_memory or _lacked_memory(failures), alike.count() - len(measured)
    size = replace(example, uses=uses, lacked_memory=lacked_memory, measured=list(measured), other_jobs=others)
    return for_all if (for_all := _with_shapes(size)).shapes else example


def _hungriest(every: Sequence[UseByGroup]) -> UseByGroup:
    """Of the resources that were measured in all of them."""
    found: UseByGroup = {}
    for key, by_resource in every[0].items() if every else ():
        for name in by_resource:
            uses = [each[key][name] for each in every if name in each.get(key, {})]
            if len(uses) == len(every):
                mean, peak = sum(each.mean for each in uses) / len(uses), max(each.peak for each in uses)
                found.setdefault(key, {})[name] = ResourceUse(mean, mean, peak, min(each.samples for each in uses))
    return found


def saving_of(size: SmallerSize) -> SizeSaving:
    spans = UseSpan.objects.filter(attempt__in=size.measured)
    claims = Claim.objects.filter(Q(pk__in=spans.values("claim")) | Q(attempt__in=size.measured))
    cost, share = cost_of(claims), _share_saved(size.attempt, size.shapes)
    if not (cost and cost.is_priced) or share is None:
        return SizeSaving(None)
    measured = round(cost.amount * _share_measured(claims, spans), 6)
    return SizeSaving(measured * share, measured, cost.amount - measured, cost.currency)


def _share_measured(claims: QuerySet[Claim], spans: Iterable[UseSpan]) -> Decimal:
    """Of their cost."""
    by_claim, whole, measured, now = defaultdict[int, list[UseSpan]](list), 0.0, 0.0, timezone.now()
    for span in spans:
        by_claim[span.claim_id].append(span)
    charges = Charge.objects.filter(claim__in=claims).values_list("claim", "price", "since", "until")
    for claim, price, since, until in charges:
        whole += (price or 0) * ((until or now) - since).total_seconds()
        for span in by_claim[claim]:
            weight = sum(each.weight for each in span.pods if each.used)
            measured += (price or 0) * weight * seconds_within(span.since, span.until, since, until or now)
    return Decimal(min(1, measured / whole) if whole else 0)


def by_name(spec: JobSpec, shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    return {group.name: shapes[key] for key, group in keyed_groups(spec).items() if key in shapes}


def _share_saved(attempt: Attempt, shapes: Mapping[str, Shape]) -> Decimal | None:
    """Both sizes are priced as a submit would be today. Each group weighs by the time that its pods ran."""
    cluster, pricer, seconds = attempt.cluster, Pricer(), Counter[str]()
    for span in attempt.use_spans.all():
        for each in span.pods:
            seconds[each.group] += round(each.pods * (span.until - span.since).total_seconds())
    spec, prices = attempt.job.spec_on(str(cluster)), []
    for candidate in (spec, resized(spec, by_name(attempt.spec, shapes))):
        notes = Notes()
        sized = size_job(candidate, machines.hardware_of(cluster), attempt.admission.profile, notes)
        groups = [group.but(count=seconds[key]) for key, group in keyed_groups(sized).items()]
        prices.append(None if notes.errors else pricer.price(sized.but(groups=groups), cluster))
    before, after = prices
    return max(Decimal(0), 1 - after / before) if before and after is not None else None
