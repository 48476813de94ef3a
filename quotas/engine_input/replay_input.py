"""From the claims ledger to a history that can be replayed."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from operator import attrgetter

from django.db.models import F, Q, QuerySet

from quotas.accounting import ledger
from quotas.engine.fair_share import remaining
from quotas.engine.replay import PastAttempt, PastSize, PastSubmission, PastWorker, ReplayInput
from quotas.engine.snapshot import Holding, Option, Request, Snapshot
from quotas.engine.tree import DepartmentQuota, Tree
from quotas.engine_input import gangs, snapshots
from quotas.models import Claim, Cluster, FairShare

HALF_LIVES_READ = 8  # before the start; what is older counts for under half a percent
USUAL_RUN_S = 3600  # of a job that never ran, when no other did either

Changes = list[PastSize | PastWorker]


def claims_during(start: datetime, end: datetime) -> QuerySet[Claim]:
    """Without those that never joined their queue."""
    joined = Claim.objects.exclude(state=Claim.State.BLOCKED).exclude(released_at=F("queued_at"), admitted_at=None)
    return joined.filter(Q(released_at=None) | Q(released_at__gt=start), queued_at__lt=end)


class ReplayInputBuilder:
    """A job that never ran to its end is taken to need as long as most in its queue."""

    def __init__(self, start: datetime, end: datetime, ready_at: Mapping[str, datetime]) -> None:
        """`ready_at` has the subjects that could not start until some time after they were queued."""
        self._start, self._ready_at, self._half_life_s = start, ready_at, FairShare.current().half_life_s
        during = claims_during(start, end).select_related("department").defer("department__pod_profile")
        claims, self._changes = _one_for_each_attempt(during.order_by("pk"))
        used = {each.cluster_id for each in claims}
        clusters = Cluster.objects.registered().filter(Q(state=Cluster.State.OPEN) | Q(pk__in=used))
        self.clusters = {each.pk: each for each in clusters}
        self._usual_s = _medians((each.department_id, _held_s(each)) for each in claims if not each.evicted_at)
        stops = (_seconds(each.evicted_at, each.released_at) for each in claims)
        self._usual_stop_s = _medians((0, each) for each in stops).get(0, 0)

        by_subject: defaultdict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            by_subject[claim.subject].append(claim)
        together: defaultdict[object, list[list[Claim]]] = defaultdict(list)
        for own in by_subject.values():
            together[own[0].gang or own[0].pk].append(own)
        submissions = [each for members in together.values() if (each := self._of_gang(members))]
        self.history = ReplayInput(start, end, submissions, self._half_life_s)
        # By a submission's id, the claims of each of its jobs.
        self.members = {members[0][0].pk: members for members in together.values()}
        self.left_out = len(together) - len(submissions)  # they had nowhere to go, or their cluster is gone
        self.guessed = sum(not own[-1].admitted_at for own in by_subject.values())
        self._averages = self._averages_at_start()

    def origin(self, tree: Tree[DepartmentQuota]) -> Snapshot:
        """With the clusters as they are today, and nothing paused."""
        past = replace(snapshots.past_use(tree, self._start), averages=self._averages)
        unpaused = Tree(replace(each, is_paused=False) for each in tree)
        return Snapshot(unpaused, snapshots.cluster_snapshots(self.clusters.values()), past_use=past)

    def _of_gang(self, members: list[list[Claim]]) -> PastSubmission | None:
        parts = [self._of_job(each) for each in members]
        request = gangs.as_one_request([each.request for each in parts]) if members[1:] else parts[0].request
        if not request.options:
            return None
        holdings = [each.holding for each in parts if each.holding]
        longest = max(parts, key=lambda each: each.runs[0][0].run_s or float("inf"))
        holding = gangs.as_one_holding(holdings)._replace(id=request.id) if holdings else None
        if members[1:]:  # one member's changes of size are not the gang's
            longest = longest._replace(runs=[[each._replace(changes=()) for each in run] for run in longest.runs])
        return longest._replace(request=snapshots.as_first_option(request), holding=holding)

    def _of_job(self, claims: list[Claim]) -> PastSubmission:
        first, last, holding = claims[0], claims[-1], None
        queue, names = first.department.name, {each.name for each in self.clusters.values()}
        stored: object = next((each.options for each in claims if each.options), [])
        options = [each for each in ledger.OPTIONS.validate_python(stored) if each.cluster in names]
        if cluster := self.clusters.get(first.cluster_id or 0):
            options = [Option(cluster.name, first.resources)] if cluster.uses_kueue or not options else options
            if first.admitted_at and first.admitted_at < self._start:
                pods = ledger.POD_SETS.validate_python(first.pods)
                holding = Holding(first.pk, queue, cluster.name, first.resources, 0, first.admitted_at, pods)
        queued_at = max(first.queued_at, self._ready_at.get(first.subject, first.queued_at))
        request = Request(first.pk, queue, {}, first.priority, first.waiting_since, queued_at, (), first.may_borrow)
        withdrawn_at = None if last.admitted_at else last.released_at
        batch = None if first.gang else (queue, first.priority, first.may_borrow, repr(options))
        return PastSubmission(request._replace(options=options), self._runs(claims), withdrawn_at, holding, batch)

    def _runs(self, claims: Sequence[Claim]) -> list[list[PastAttempt]]:
        runs, evicted = [], list[Claim]()
        for claim in (each for each in claims if each.admitted_at):
            if claim.evicted_at:
                evicted.append(claim)
            else:
                runs.append(self._tries(evicted, _held_s(claim), self._changes[claim.pk]))
                evicted = []
        if evicted or not claims[-1].admitted_at:
            runs.append(self._tries(evicted, self._usual_s.get(claims[0].department_id, USUAL_RUN_S), []))
        return runs

    def _tries(self, evicted: list[Claim], last_s: float | None, changes: Changes) -> list[PastAttempt]:
        """One that was evicted after longer than the next took must have saved its work, so both count."""
        tries = [PastAttempt(last_s, self._usual_stop_s, changes)]
        for claim in reversed(evicted):
            held_s, next_s = _held_s(claim), tries[0].run_s
            run_s = None if held_s is None or next_s is None else next_s if next_s > held_s else held_s + next_s
            stop_s = _seconds(claim.evicted_at, claim.released_at)
            stop_s = self._usual_stop_s if stop_s is None else stop_s
            tries.insert(0, PastAttempt(run_s, stop_s, self._changes[claim.pk]))
        return tries

    def _averages_at_start(self) -> dict[str, Counter[str]]:
        start, averages = self._start, defaultdict[str, Counter[str]](Counter)
        earlier = claims_during(start - timedelta(seconds=HALF_LIVES_READ * self._half_life_s), start)
        for queue, amounts, since, until in earlier.filter(started_at__lt=start).values_list(
            "department__name", "resources", "started_at", "released_at"
        ):
            began, ended = (remaining(_seconds(each, start) or 0, self._half_life_s) for each in (since, until))
            averages[queue].update({name: amount * (ended - began) for name, amount in amounts.items()})
        return dict(averages)


def _one_for_each_attempt(claims: Iterable[Claim]) -> tuple[list[Claim], defaultdict[int, Changes]]:
    """Each ends as the last that replaced it did. Those, and its workers' claims, become its changes of size."""
    firsts: list[Claim] = []
    latest: dict[str, Claim] = {}
    changes = defaultdict[int, Changes](list)
    for claim in sorted(claims, key=_in_order_of_attempts):
        first = latest.get(claim.subject)
        if claim.purpose in Claim.OF_WORKERS:
            if first and first.admitted_at and claim.admitted_at:
                changes[first.pk] += _as_changes(claim, first, is_first_change=not changes[first.pk])
        elif first and claim.purpose == Claim.Purpose.REMAINDER:
            since_s = _seconds(first.admitted_at, claim.started_at) or 0
            changes[first.pk].append(PastSize(since_s, claim.resources, claim.pods, claim.machine_price))
            first.evicted_at, first.released_at = claim.evicted_at, claim.released_at
        else:
            firsts.append(claim)
            latest[claim.subject] = claim
    for each in changes.values():
        each.sort(key=attrgetter("since_s"))
    return sorted(firsts, key=attrgetter("pk")), changes


def _in_order_of_attempts(claim: Claim) -> tuple[datetime, int]:
    """A remainder has the times of the claim that it replaced, so it comes before that one's workers."""
    return claim.queued_at, claim.pk


def _as_changes(worker: Claim, job: Claim, *, is_first_change: bool) -> Changes:
    is_first, pods, since = worker.purpose == Claim.Purpose.FIRST_WORKER, worker.options[0].pods, worker.queued_at
    request = Request(worker.pk, worker.department.name, worker.resources, worker.priority, since, since)
    request = request._replace(pods=pods, may_borrow=worker.may_borrow, options=worker.options, is_first=is_first)
    since_s, admitted_s, until_s = (
        _seconds(job.admitted_at, each) for each in (worker.queued_at, worker.admitted_at, worker.released_at)
    )
    if is_first and is_first_change and job.options and job.options[0].demand != job.resources:
        # The job was admitted with room for it.
        alone = PastSize(0, job.resources, job.pods, job.machine_price)
        return [alone, PastWorker(0, request, 0, until_s, worker.machine_price)]
    return [PastWorker(since_s or 0, request, admitted_s or 0, until_s, worker.machine_price)]


def _seconds(since: datetime | None, until: datetime | None) -> float | None:
    return (until - since).total_seconds() if since and until else None


def _held_s(claim: Claim) -> float | None:
    return _seconds(claim.admitted_at, claim.released_at)


def _medians(pairs: Iterable[tuple[int, float | None]]) -> dict[int, float]:
    values = defaultdict(list)
    for key, value in pairs:
        if value is not None:
            values[key].append(value)
    return {key: statistics.median(each) for key, each in values.items()}
