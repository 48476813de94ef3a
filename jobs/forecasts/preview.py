"""What a request would make, for someone who has yet to submit it."""

from dataclasses import dataclass
from decimal import Decimal

from jobs.clusters.prices import Pricer, Quote
from jobs.forecasts.suggestion import Suggestion, suggest
from jobs.forecasts.verdict import Forecaster, Verdict, VerdictKind
from jobs.spec.submission import File, Submission
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from portal.core.models import User
from quotas.engine import resources

MOST_READ = 200  # of a sweep's combinations, so that a form's preview keeps up with typing


@dataclass(frozen=True)
class Preview:
    jobs: list[Prepared]  # all or, of a large sweep, an even sample
    scale: float  # how many jobs each of those stands for
    verdict: Verdict
    suggestion: Suggestion | None
    prices: list[Decimal | None]  # of an hour of each of `jobs`
    quote: Quote  # for the first

    @property
    def count(self) -> int:
        return round(len(self.jobs) * self.scale)

    @property
    def is_estimate(self) -> bool:
        return self.scale > 1 and (len({str(job.spec.demand) for job in self.jobs}) > 1 or len(set(self.prices)) > 1)

    @property
    def is_elastic(self) -> bool:
        """If so, the demand and the price are those of the largest size."""
        return any(job.spec.is_elastic for job in self.jobs)

    @property
    def demand(self) -> dict[str, int]:
        """Were they all to run at once."""
        summed = resources.total(job.spec.demand for job in self.jobs)
        return {name: round(amount * self.scale) for name, amount in summed.items()}

    @property
    def price(self) -> float | None:
        """Of an hour of each. Unknown when any part is."""
        return None if None in self.prices else float(sum(filter(None, self.prices))) * self.scale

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
        every = File(request.text).combinations(request.inputs)
        size = min(len(every), MOST_READ)
        # The stride is seldom whole, so the sample does not fall into step with one of the parameters.
        sample = [every[index * (len(every) - 1) // max(1, size - 1)] for index in range(size)]
        self._request, self._scale = request, len(every) / size
        self._preparer = Preparer(actor, refuses_hopeless=False)  # the verdict says that, and what would help
        self._jobs = self._preparer.read(request, sample)

    @property
    def first(self) -> Submission:
        return next(iter(self._jobs[0].values()))

    def preview(self) -> Preview:
        jobs, forecaster = self._preparer.prepare(self._request, self._jobs), Forecaster(self._preparer)
        verdict = forecaster.verdict(jobs)
        is_stuck = (
            verdict.kind in (VerdictKind.WAITS, VerdictKind.NEVER) and len(jobs) == 1 and not self._request.inputs.sweep
        )
        suggestion = suggest(jobs[0], self.first, forecaster) if is_stuck else None
        pricer, clusters = Pricer(), {each.name: each for each in self._preparer.router.clusters}
        # A job that starts now is priced where it starts, and any other on its first cluster.
        places = [(job.spec, job.route.cluster) for job in jobs]
        if sizing := jobs[0].route.sizings.get(verdict.cluster):
            places[0] = jobs[0].spec.sized(sizing), clusters[verdict.cluster]
        prices = [pricer.price(*place) for place in places]
        return Preview(jobs, self._scale, verdict, suggestion, prices, pricer.quote(*places[0]))
