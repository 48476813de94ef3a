"""What charts need to know of some claims in a span of time. The summaries of adjoining spans add up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from quotas.engine.resources import Resources

MOST_JOBS = 50


class ClaimUse(NamedTuple):
    """Its times are in seconds since 1970."""

    cluster: int
    lineage: str
    user: str  # an id; blank for a workload from outside
    subject: str
    resources: Resources
    is_admission: bool  # of a job, and not a later change of its size
    queued_at: float
    admitted_at: float
    started_at: float  # infinite if no pod has had a node
    released_at: float  # infinite while it is held


class Eviction(NamedTuple):
    victim: int  # the ids of the two queues
    preemptor: int | None
    is_taken: bool  # the victim was in the department
    is_given: bool  # the preemptor was


class SummaryDetails(TypedDict):
    users: dict[str, dict[str, float]]
    jobs: dict[str, dict[str, float]]
    waits: list[tuple[float, int]]
    evictions: list[tuple[Eviction, int]]


@dataclass
class UsageSummary:
    # The first four are by resource. An area is an amount × seconds.
    areas: Counter[str] = field(default_factory=Counter)
    peaks: Counter[str] = field(default_factory=Counter)
    users: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # their areas
    jobs: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    waits: Counter[float] = field(default_factory=Counter)  # how many admissions came after so many seconds
    evictions: Counter[Eviction] = field(default_factory=Counter)

    @staticmethod
    def of(uses: Sequence[ClaimUse], start: float, end: float, resources: Iterable[str]) -> "UsageSummary":
        spans = [(max(use.started_at, start), min(use.released_at, end), use) for use in uses]
        admissions = (use for use in uses if use.is_admission and start <= use.admitted_at < end)
        summary = UsageSummary(waits=Counter(max(0, use.admitted_at - use.queued_at) for use in admissions))
        for name in resources:
            users, jobs = defaultdict[str, Any](float), defaultdict[str, Any](float)
            changes = defaultdict[float, int](int)
            for since, until, use in spans:
                if until > since and (amount := use.resources.get(name)):
                    users[use.user] += amount * (until - since)
                    jobs[use.subject] += amount * (until - since)
                    changes[since] += amount
                    changes[until] -= amount
            if changes:
                summary.users[name], summary.jobs[name] = Counter(users), Counter(jobs)
                summary.areas[name] = sum(users.values())
                summary.peaks[name] = max(accumulate(changes[moment] for moment in sorted(changes)))
        return summary

    def stored(self) -> dict[str, Any]:
        """Its amounts and its details, of a size that does not grow with the number of jobs."""
        waits = Counter[float]()
        for seconds, count in self.waits.items():
            waits[float(f"{round(seconds, 1):.2g}")] += count
        details: SummaryDetails = {
            "users": {name: dict(areas) for name, areas in self.users.items()},
            "jobs": {name: dict(areas.most_common(MOST_JOBS)) for name, areas in self.jobs.items()},
            "waits": list(waits.items()),
            "evictions": list(self.evictions.items()),
        }
        return {"amounts": {name: [area, self.peaks[name]] for name, area in self.areas.items()}, "details": details}

    def add_stored(self, amounts: Mapping[str, Any], details: SummaryDetails) -> None:
        for name, (area, peak) in amounts.items():
            self.areas[name] += area
            self.peaks[name] = max(self.peaks[name], peak)
            self.users[name].update(details["users"][name])
            self.jobs[name].update(details["jobs"][name])
        self.waits.update(dict(details["waits"]))
        self.evictions.update(dict(details["evictions"]))
