"""The size that would have done for a job, or for all the like jobs of a set, and what it would have saved."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Q

from jobs.clusters import machines
from jobs.clusters.prices import Pricer
from jobs.diagnosis.consumption import ResourceUse, UseByGroup, smaller_shapes, well_sampled
from jobs.kinds.base import keyed_groups
from jobs.models import Attempt, Consumption, Job, UseSpan
from jobs.sizing.job_size import resized, size_job
from jobs.spec.model import JobSpec, Shape
from jobs.spec.notes import Notes
from quotas.billing.current_charges import Cost, cost_of
from quotas.models import Claim


@dataclass(frozen=True)
class SmallerSize:
    attempt: Attempt
    uses: UseByGroup
    shapes: dict[str, Shape]  # by the key of each group that could be smaller
    why_none: str = ""
    cost: Cost | None = None
    saving: Decimal | None = None  # of that cost, at today's prices
    jobs: int = 1  # that it would have done for
    other_jobs: int = 0  # of the same size in the set, which did not succeed or were not measured

    @property
    def has_done(self) -> bool:
        """Otherwise it would only have done for as far as the job got."""
        return self.attempt.outcome == Attempt.Outcome.SUCCEEDED

    @property
    def can_run(self) -> bool:
        return bool(self.shapes) and self.has_done and not (self.attempt.spec.manifest or self.attempt.job.is_build)


def why_none(attempt: Attempt) -> str:
    """Blank if its samples are enough to name a size by."""
    if attempt.outcome == Attempt.Outcome.FAILED and not attempt.job.spec.home:
        return "It failed, so what it would have needed to finish is unknown."
    if not attempt.uses:
        return "What its pods used was not measured."
    if not attempt.is_well_measured or not any(well_sampled(attempt.uses).values()):
        return "Too little of its run was measured to be sure of its peaks."
    return ""


def shapes_of(attempt: Attempt, attempts: Sequence[Attempt]) -> dict[str, Shape]:
    """`attempts` are all those of its job."""
    uses = _with_peaks(well_sampled(attempt.uses), [each.uses for each in attempts])
    return {} if why_none(attempt) else smaller_shapes(attempt.spec, uses)


def of_attempt(attempt: Attempt) -> SmallerSize:
    if why := why_none(attempt):
        return SmallerSize(attempt, attempt.uses, {}, why)
    every = Consumption.objects.filter(attempt__job=attempt.job_id).values_list("uses", flat=True)
    return _priced(attempt, [attempt.pk], _with_peaks(well_sampled(attempt.uses), list(every)))


def _with_peaks(uses: UseByGroup, others: Sequence[UseByGroup]) -> UseByGroup:
    """An attempt that went on from a checkpoint may have skipped the hungriest part of its job."""

    def peak(key: str, name: str) -> float:
        return max(each.get(key, {}).get(name, ResourceUse()).peak for each in (uses, *others))

    return {key: {name: use._replace(peak=peak(key, name)) for name, use in own.items()} for key, own in uses.items()}


def of_set(example: Attempt) -> SmallerSize:
    """For the jobs of its set that asked for the same: the size that the hungriest of them would have done with."""
    job = example.job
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
    return _priced(example, list(measured), uses, other_jobs=alike.count() - len(measured))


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


def _priced(attempt: Attempt, attempts: list[int], uses: UseByGroup, other_jobs: int = 0) -> SmallerSize:
    if not (shapes := smaller_shapes(attempt.spec, uses)):
        return SmallerSize(attempt, uses, {}, "Its peaks leave too little room for a smaller size to be worth it.")
    sampled = UseSpan.objects.filter(attempt__in=attempts).values("claim")
    cost = cost_of(Claim.objects.filter(Q(pk__in=sampled) | Q(attempt__in=attempts)))
    share = _share_saved(attempt, shapes)
    saving = cost.amount * share if cost and cost.is_priced and share is not None else None
    return SmallerSize(attempt, uses, shapes, "", cost, saving, len(attempts), other_jobs)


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
