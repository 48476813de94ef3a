"""What a request would make, for someone who has yet to submit it."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from jobs.clusters.prices import Pricer, Quote
from jobs.forecasts.suggestion import Suggestion, suggest
from jobs.forecasts.verdict import Forecaster, Verdict, VerdictKind
from jobs.spec.model import AppliedDefaults
from jobs.spec.submission import Submission
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from portal.core.models import User

MOST_READ = 200  # of a sweep's combinations, so that a form's preview keeps up with typing


@dataclass(frozen=True)
class Preview:
    jobs: list[Prepared]  # all or, of a large sweep, an even sample
    scales: list[float]  # how many jobs each of those stands for
    verdict: Verdict
    suggestion: Suggestion | None
    prices: list[Decimal | None]  # of an hour of each of `jobs`
    quote: Quote  # for the first

    @property
    def count(self) -> int:
        return round(sum(self.scales))

    @property
    def defaults(self) -> AppliedDefaults:
        return self.jobs[0].spec.defaults

    @property
    def steps(self) -> list[str]:
        """Of a pipeline."""
        return list(dict.fromkeys(job.spec.step for job in self.jobs if job.spec.step))

    @property
    def is_estimate(self) -> bool:
        triples = zip(self.jobs, self.prices, self.scales, strict=True)
        sampled = {(job.spec.step, str(job.spec.demand), price) for job, price, scale in triples if scale > 1}
        return len(sampled) > len({step for step, *_ in sampled})

    @property
    def is_elastic(self) -> bool:
        """If so, the demand and the price are those of the largest size."""
        return any(job.spec.is_elastic for job in self.jobs)

    @property
    def demand(self) -> dict[str, int]:
        """Were they all to run at once."""
        summed = defaultdict[str, float](float)
        for job, scale in zip(self.jobs, self.scales, strict=True):
            for name, amount in job.spec.demand.items():
                summed[name] += amount * scale
        return {name: round(amount) for name, amount in summed.items()}

    @property
    def price(self) -> float | None:
        """Of an hour of each. Unknown when any part is."""
        if None in self.prices:
            return None
        return float(sum((price or 0) * Decimal(scale) for price, scale in zip(self.prices, self.scales, strict=True)))

    @property
    def how_many_start(self) -> str:
        starting = self.verdict.starting
        if starting == self.count:
            return "All of them start now."
        about, or_more = "About " * self.is_estimate, " or more" * (starting == len(self.jobs))
        return f"{about}{starting:,}{or_more} of them can start now."

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for job in self.jobs for warning in job.warnings))


class Previewer:
    def __init__(self, request: SubmitRequest, actor: User) -> None:
        self._request = request
        self._preparer = Preparer(actor, refuses_hopeless=False)  # the verdict says that, and what would help
        self._jobs = self._preparer.read(request, MOST_READ)

    @property
    def first(self) -> Submission:
        return next(iter(self._jobs[0].values()))

    def preview(self) -> Preview:
        jobs, forecaster = self._preparer.prepare(self._request, self._jobs), Forecaster(self._preparer)
        verdict = forecaster.verdict(jobs)
        is_alone = len(jobs) == 1 and not (jobs[0].spec.swept or jobs[0].spec.after)
        is_stuck = is_alone and verdict.kind in (VerdictKind.WAITS, VerdictKind.NEVER)
        suggestion = suggest(jobs[0], self.first, forecaster) if is_stuck else None
        pricer, clusters = Pricer(), {each.name: each for each in self._preparer.router.clusters}
        # A job that starts now is priced where it starts, and any other on its first cluster.
        places = [(job.spec, job.route.cluster) for job in jobs]
        if sizing := jobs[0].route.sizings.get(verdict.cluster):
            places[0] = jobs[0].spec.sized(sizing), clusters[verdict.cluster]
        prices = [pricer.price(*place) for place in places]
        scales = [next(iter(job.values())).stands_for for job in self._jobs]
        return Preview(jobs, scales, verdict, suggestion, prices, pricer.quote(*places[0]))
