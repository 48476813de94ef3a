"""Will it start? The admission function's answer for jobs that have not been submitted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from django.db.models import Q
from django.utils import timezone

from jobdeck.text.amounts import say_count
from jobs.lifecycle.admission import pod_locations, why_all_closed
from jobs.models import Job
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.routing import HOPELESS
from quotas.accounting import ledger
from quotas.engine.decision import Decision
from quotas.engine.explain import explain
from quotas.engine.forecast import next_decisions
from quotas.engine.snapshot import Request
from quotas.engine_input import gangs, snapshots
from quotas.models import Claim

MOST_NAMED = 3
_FIRST_ID = 2**62  # above every claim's, since of two equals the older goes first


class VerdictKind(StrEnum):
    STARTS = "starts"
    BORROWS = "borrows"
    EVICTS = "evicts"
    WAITS = "waits"
    DEPENDS = "depends"
    NEVER = "never"


@dataclass(frozen=True)
class Verdict:
    """Of a request's first job, or of one that could never run."""

    kind: VerdictKind
    reason: str = ""
    cluster: str = ""
    count: int = 0  # of the jobs that it evicts, or waits behind
    workers: int = 0  # that it takes back from jobs which run on
    jobs: list[Job] = field(default_factory=list)  # the first few of those that the user may see
    starting: int = 0  # how many of the request's jobs start now
    is_estimate: bool = False  # Kueue decides

    @property
    def starts_now(self) -> bool:
        return self.kind in (VerdictKind.STARTS, VerdictKind.BORROWS)

    @property
    def headline(self) -> str:
        others, workers = say_count(self.count, "job"), say_count(self.workers, "extra Ray worker")
        victims = " and ".join([others] * bool(self.count) + [workers] * bool(self.workers))
        return {
            VerdictKind.STARTS: "It starts now.",
            VerdictKind.BORROWS: "It starts now by borrowing, and so may be evicted.",
            VerdictKind.EVICTS: f"It starts by evicting {victims}.",
            VerdictKind.WAITS: f"It waits behind {others}." if self.count else "It waits, first in its queue.",
            VerdictKind.DEPENDS: "It joins its queue once the jobs that it waits for allow that.",
            VerdictKind.NEVER: HOPELESS,
        }[self.kind]


class Forecaster:
    """It reads the present once, so that several sizes of a job can be tried against it."""

    def __init__(self, preparer: Preparer) -> None:
        self.preparer, self._now = preparer, timezone.now()
        self._present = snapshots.take(self._now, pod_locations(), with_kueue=True)
        self._clusters = {each.name: each for each in preparer.router.clusters}

    @property
    def waiting(self) -> int:
        return len(self._present.requests)

    def verdict(self, jobs: Sequence[Prepared]) -> Verdict:
        members = self._by_request(jobs)
        if hopeless := self._never(members):
            return hopeless
        if not (jobs := [job for job in jobs if not job.spec.after]):
            return Verdict(VerdictKind.DEPENDS)
        members = self._by_request(jobs)
        wanted = [request for key, together in members.items() if (request := self._request(key, together))]
        if not wanted or wanted[0].id != _FIRST_ID:
            closed = why_all_closed([self._clusters[each.cluster] for each in jobs[0].route.options])
            return self._behind(jobs[0], Verdict(VerdictKind.WAITS, closed.message if closed else ""))
        future = replace(self._present, requests=[*self._present.requests, *wanted])
        decisions = next_decisions(future, self._now, {each.id for each in wanted})
        first = decisions[_FIRST_ID]
        places = [first.cluster] if first.cluster else [each.cluster for each in wanted[0].options]
        return replace(
            self._of_decision(first, jobs[0]),
            starting=sum(len(members[key]) for key, each in decisions.items() if not each.wait),
            is_estimate=any(self._clusters[name].uses_kueue for name in places),
        )

    def _by_request(self, jobs: Sequence[Prepared]) -> dict[int, list[Prepared]]:
        together = defaultdict(list)
        for position, job in enumerate(jobs):
            together[job.spec.gang or position].append(job)
        return dict(enumerate(together.values(), _FIRST_ID))

    def _never(self, members: dict[int, list[Prepared]]) -> Verdict | None:
        # The jobs of a sweep mostly share their route, and it is enough to ask once.
        for together in {tuple(id(job.route) for job in each): each for each in members.values()}.values():
            if reason := self.preparer.why_never(together):
                return Verdict(VerdictKind.NEVER, f"{together[0].spec.name}: {reason}" if len(members) > 1 else reason)
        return None

    def _request(self, key: int, together: list[Prepared]) -> Request | None:
        first, options = together[0], gangs.together([job.route.options for job in together])
        priority = max(map(self._rank, together))
        options = snapshots.usable(options, self._clusters, with_kueue=True)
        request = Request(key, first.queue.name, {}, priority, self._now, self._now, (), first.spec.may_borrow)
        return snapshots.as_first_option(request._replace(options=options)) if options else None

    def _of_decision(self, decision: Decision, job: Prepared) -> Verdict:
        if not decision.wait:
            return Verdict(
                VerdictKind.BORROWS if decision.borrows else VerdictKind.STARTS, cluster=decision.cluster or ""
            )
        if not decision.victims:
            return self._behind(job, Verdict(VerdictKind.WAITS, explain(decision)))
        their_gangs = Claim.objects.filter(pk__in=decision.victims).exclude(gang="").values("gang")
        victims = Claim.objects.filter(Q(pk__in=decision.victims) | Q(gang__in=their_gangs, state__in=Claim.COUNTED))
        subjects = list(victims.of_jobs().order_by("pk").values_list("subject", flat=True))
        workers = victims.exclude(subject__in=subjects).count()
        reason = "Borrowers are using its guarantee, so it starts once they have stopped."
        cluster, jobs = decision.cluster or "", self._visible(subjects)
        return Verdict(VerdictKind.EVICTS, reason, cluster, len(subjects), workers, jobs)

    def _behind(self, job: Prepared, verdict: Verdict) -> Verdict:
        ahead = ledger.waiting_claims(job.queue).filter(Q(rank__gte=self._rank(job)))
        subjects = list(ahead.values_list("subject", flat=True)[:MOST_NAMED])
        return replace(verdict, count=ahead.count(), jobs=self._visible(subjects))

    def _rank(self, job: Prepared) -> float:
        cap = self._present.tree.priority_cap(job.queue.name)
        return job.spec.priority if cap is None else min(job.spec.priority, cap)

    def _visible(self, subjects: list[str]) -> list[Job]:
        jobs = Job.objects.visible_to(self.preparer.actor).filter(pk__in=subjects[:500])
        return list(jobs.only("name").order_by("created_at")[:MOST_NAMED])
