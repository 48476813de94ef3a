"""The admission pass: one transaction, under the lock of a group of clusters, that applies the engine's decisions."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache, partial
from itertools import chain, islice

from django.db import transaction
from django.db.models import Prefetch, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from jobs import send_task
from jobs.clusters.connections import trouble_of
from jobs.clusters.prices import Pricer
from jobs.diagnosis import queueing
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import ENDED, keyed_groups
from jobs.lifecycle import (
    cluster_groups,
    dependencies,
    image_builds,
    kueue_handover,
    refusals,
    reroute,
    transitions,
    worker_claims,
)
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Attempt, ExtraWorker, Job, Pod
from jobs.models.job import WAITING_ITS_TURN
from jobs.spec.model import Sizing
from jobs.submit.routing import Router
from portal.core.db import locks
from portal.core.workers import heartbeats
from quotas.accounting import ledger
from quotas.engine.admission import MOST_RECLAIMS, MOST_STARTS, Decisions, decide
from quotas.engine.decision import Decision, Why
from quotas.engine.explain import explain
from quotas.engine_input import snapshots
from quotas.models import Claim, Cluster, Department

EXPLAINED = 20  # of each queue
MOST_ALIKE = MOST_STARTS + MOST_RECLAIMS + EXPLAINED  # a pass seldom gets further into a batch of claims
MOST_LISTED = 10_000  # ids in one query: SQLite may allow only 32,766 parameters

_EVERY_GROUP = -1
_is_wanted = defaultdict[int, threading.Event](threading.Event)
_passing = defaultdict[int, threading.Lock](threading.Lock)


def admit_soon() -> None:
    """With several clusters, each group's pass is a task of its own, so that none waits for another."""

    def begin() -> None:
        if Cluster.objects.registered().count() <= 1:
            admit_waiting()
            return
        _settle()
        for group in cluster_groups.with_waiting_claims():
            send_task.admission_on(min(group.clusters))

    _share(_EVERY_GROUP, begin)


def admit_soon_on(cluster_id: int) -> None:
    _share(cluster_id, lambda: _admit_on(cluster_id))


def _share(key: int, work: Callable[[], None]) -> None:
    """Requests that come during a pass share the next one. Waiting for the lock, they would take every thread."""
    is_wanted, passing = _is_wanted[key], _passing[key]
    is_wanted.set()
    while is_wanted.is_set() and passing.acquire(blocking=False):
        try:
            is_wanted.clear()
            work()
        finally:
            passing.release()


def admit_waiting() -> None:
    """One pass for each group, in turn."""
    _settle()
    for group in cluster_groups.with_waiting_claims():
        _admit_on(min(group.clusters))


def _settle() -> None:
    """Let the jobs join in that have waited for other jobs or for an image. Those may be of any group."""
    if dependencies.unread().exists() or image_builds.unwanted().exists() or image_builds.ended_and_awaited().exists():
        with transaction.atomic():
            locks.lock_parts("dependencies")
            if dependencies.settle():
                send_task.admission()
            image_builds.settle()


def _admit_on(cluster_id: int) -> None:
    with transaction.atomic():
        locks.lock_parts()  # no profile changes from here on, so no queue gets further clusters
        if not (group := next((it for it in cluster_groups.with_waiting_claims() if cluster_id in it.clusters), None)):
            return
        ledger.lock_clusters(group.clusters)
        began = time.monotonic()
        refusals.release_stranded(group.queues)
        router = Router()
        has_stale_options = reroute.update_options(group.queues, router)
        decisions = _decide(group)
        clusters, pricer = Cluster.objects.in_bulk(field_name="name"), router.pricer
        starts = [each for each in decisions.moves if not each.wait]
        _start({each.request.id: each for each in starts if not each.request.part_of}, clusters, router)
        _start_workers({each.request.id: each for each in starts if each.request.part_of}, pricer)
        for decision in (each for each in decisions.moves if each.wait and each.victims):
            with isolated():
                _reclaim(decision, clusters[decision.cluster or ""])
        # What is held for a job that no longer reclaims goes back to everyone.
        waiting = Claim.objects.filter(state=Claim.State.WAITING, department__in=group.queues)
        bound = waiting.filter(cluster__admission=Cluster.Admission.JOBDECK)
        for claim in bound.exclude(pk__in=[decision.request.id for decision in decisions.moves]):
            ledger.bind(claim, None)
        left_to_kueue = set() if decisions.is_unfinished else kueue_handover.hand_over_waiting(group, clusters, pricer)
        heads = (
            decision for pending_queue in decisions.pending_queues for decision in islice(pending_queue, EXPLAINED)
        )
        waits = {each.request.id: each for each in chain(decisions.moves, heads) if each.wait}
        _explain(group.queues, waits, left_to_kueue, clusters)
        _explain_workers(decisions)
        if decisions.is_unfinished or has_stale_options:
            send_task.admission()
        heartbeats.beat(heartbeats.ADMISSION, time.monotonic() - began)


def _decide(group: snapshots.ClusterGroup) -> Decisions:
    """On the start of each batch. If that was not enough, on twice as much."""
    now, locations, most_alike = timezone.now(), pod_locations(group.clusters), MOST_ALIKE
    while True:
        decisions = decide(snapshots.take(now, locations, most_alike=most_alike, within=group), now)
        if decisions.served + EXPLAINED < most_alike:
            return decisions
        most_alike *= 2


def _reclaim(decision: Decision, cluster: Cluster) -> None:
    """A claim may have been cancelled or replaced since the snapshot. The next pass then decides anew."""
    key = decision.request.id
    attempt = transitions.lock_each(**{"extra_workers__claim" if decision.request.part_of else "claim": key}).first()
    claim = Claim.objects.filter(pk=key).first()
    if attempt and claim and ledger.bind(claim, cluster):
        victim_ids = _with_gangs(decision.victims, Claim.State.RESERVED, Claim.State.HELD)
        for victim in transitions.lock_each(claim__in=victim_ids):
            transitions.evict(victim, attempt)
        for owner, worker in _lock_workers(victim_ids):
            if worker.claim.state != Claim.State.RELEASING:
                transitions.evict_worker(owner, worker, attempt)


def _lock_workers(claim_ids: Collection[int]) -> list[tuple[Attempt, ExtraWorker]]:
    workers = ExtraWorker.objects.filter(claim__in=claim_ids)
    attempts = {each.pk: each for each in transitions.lock_each(pk__in=workers.values("attempt"))}
    return [(attempts[each.attempt_id], each) for each in workers.open()]


def _start_workers(decisions: Mapping[int, Decision], pricer: Pricer) -> None:
    leaders = _with_gangs(decisions, Claim.State.WAITING) if decisions else {}
    for attempt, worker in _lock_workers(leaders) if leaders else ():
        with isolated(attempt.job_id), transaction.atomic():
            worker_claims.admit(attempt, worker, decisions[leaders[worker.claim_id]].avoids, pricer)
            worker_claims.launch_soon(attempt, worker)


def _explain_workers(decisions: Decisions) -> None:
    """The first that waits speaks for all of its job's."""
    firsts: dict[int, Decision] = {}
    of_workers = (each for each in decisions.pending_queues if each.is_of_workers)
    for decision in chain(decisions.moves, *of_workers):
        if decision.wait and decision.request.part_of:
            firsts.setdefault(decision.request.part_of, decision)
    for key, decision in firsts.items():
        reason, waiting = explain(decision), ExtraWorker.objects.filter(attempt__claim=key, cleared_at=None, index=None)
        waiting.exclude(reason=reason).update(reason=reason)


def _with_gangs(claim_ids: Collection[int], *states: Claim.State) -> dict[int, int]:
    """Those claims and the rest of their gangs, each with the one that stands for it."""
    gangs = dict(Claim.objects.filter(pk__in=claim_ids).exclude(gang="").values_list("gang", "pk"))
    members = Claim.objects.filter(gang__in=gangs, state__in=states).values_list("pk", "gang")
    return {each: each for each in claim_ids} | {key: gangs[gang] for key, gang in members}


def _start(decisions: Mapping[int, Decision], clusters: Mapping[str, Cluster], router: Router) -> None:
    if not decisions:
        return
    leaders = _with_gangs(decisions, Claim.State.WAITING)
    attempts = transitions.lock_each(claim__in=leaders).filter(state=Attempt.State.QUEUED)
    turns = {key: turn for turn, key in enumerate(decisions)}
    queues, admitted = Prefetch("job__queue", Department.objects.select_related("parent")), []
    for attempt in sorted(attempts.prefetch_related(queues, "job__owner"), key=lambda it: turns[leaders[it.claim_id]]):
        # Left waiting, one that cannot be started would be given the same room in every pass.
        with isolated(attempt.job_id, partial(transitions.fail_unreadable, attempt.pk), is_reading=True):
            if terms := _terms(attempt, decisions[leaders[attempt.claim_id]], clusters, router):
                admitted.append(terms)
    if admitted:
        transitions.admit(admitted, router.pricer)


def _terms(
    attempt: Attempt, decision: Decision, clusters: Mapping[str, Cluster], router: Router
) -> transitions.AdmissionTerms | None:
    options = attempt.claim.options
    places = [(each.cluster, each.pool) for each in options]
    if (place := (decision.cluster or "", decision.request.pool)) not in places:
        return None  # it joined its gang after the snapshot
    chosen, *later = options[places.index(place) :]
    if attempt.claim.gang:  # its own part of what the gang got
        request = decision.request._replace(demand=chosen.demand, pods=chosen.pods)
        decision = decision._replace(request=request, extra_pods=(0,) * len(chosen.pods))
    has_more_options = any(clusters[each.cluster].takes_jobs for each in later)
    return transitions.terms_for(attempt, clusters[chosen.cluster], decision, has_more_options, router)


def pod_locations(clusters: Collection[int] | None = None) -> snapshots.PodLocations:
    attempts = Attempt.objects.filter(claim__state__in=Claim.COUNTED, cluster__autoscales=False)
    attempts = attempts.filter(kueue_labels__isnull=True)
    attempts = attempts if clusters is None else attempts.filter(cluster__in=clusters)
    pods = defaultdict(list)
    found: dict[int, list[list[str]]] = {}
    workers = ExtraWorker.objects.filter(attempt__in=attempts, cleared_at=None).exclude(index=None)
    extra = {tuple(place): key for key, *place in workers.values_list("claim", "attempt", "group", "index")}
    placed = Pod.objects.filter(attempt__in=attempts).exclude(phase__in=ENDED).exclude(node="")
    for attempt_id, group, index, node in placed.values_list("attempt", "group", "index", "node"):
        if (claim_id := extra.get((attempt_id, group, index))) is None:
            pods[attempt_id].append((group, node))
        else:
            found[claim_id] = [[node]]
    for key, claim_id, sizing in attempts.values_list("pk", "claim", Cast("admission__sizing", TextField())):
        if live := pods[key]:
            found[claim_id] = [[node for name, node in live if name == group] for group in _group_keys(sizing)]
    return found


@lru_cache(maxsize=10_000)
def _group_keys(sizing: str) -> list[str]:
    """One for each of its claim's pod sets. Every pass asks this of every running job."""
    return [key for key, group in keyed_groups(Sizing.model_validate_json(sizing)).items() if group.count]


def _explain(
    queues: Collection[int], heads: dict[int, Decision], explained: set[int], clusters: Mapping[str, Cluster]
) -> None:
    """Only the head of each line gets the figures, or every change of them would rewrite every waiting job."""
    closed = cache(lambda text: why_all_closed([clusters[each.cluster] for each in ledger.OPTIONS.validate_json(text)]))
    attempts = Attempt.objects.filter(
        claim__state=Claim.State.WAITING, claim__department__in=queues, cluster=None
    ).order_by()
    parts = [attempts]
    # Behind the heads, those that already say that they wait their turn have nothing new to say.
    if all(each.takes_jobs for each in clusters.values() if each.state != Cluster.State.REMOVED):
        told = Job.objects.filter(state=Job.State.QUEUED, queue__in=queues).exclude(reason=WAITING_ITS_TURN)
        if len(ids := list(told.order_by().values_list("pk", flat=True)[: MOST_LISTED + 1])) <= MOST_LISTED:
            of_gangs = attempts.filter(claim__batch="").exclude(claim__gang="")
            parts = [attempts.filter(claim__in=heads), of_gangs, attempts.filter(job__in=ids)]  # each has its index
    columns = ("claim", "claim__gang", Cast("claim__options", TextField()), "job", "job__reason")
    waiting = sorted({row for part in parts for row in part.values_list(*columns)})
    leaders: dict[str, int] = {}
    for claim_id, gang, options, job_id, said in waiting:
        if options == "[]" or claim_id in explained:  # what left it without any has said why
            continue
        finding = closed(options)
        if decision := heads.get(leaders.setdefault(gang, claim_id) if gang else claim_id):
            reason = ("Its gang starts together. " if gang else "") + explain(decision)
            if decision.wait and decision.wait.why is Why.BUDGET_SPENT:
                finding = queueing.budget_spent(reason)
            elif decision.wait and decision.wait.why is Why.PAUSED:
                finding = queueing.paused(reason)
            else:
                finding = queueing.quota_wait(reason, can_never_run=decision.can_never_run)
        reason = finding.message if finding else WAITING_ITS_TURN
        if reason != said:
            job = Job.objects.only("state", "reason", "findings", "queue").get(pk=job_id)
            transitions.explain_wait(job, reason, finding)


def why_all_closed(clusters: list[Cluster]) -> Finding | None:
    if any(each.takes_jobs for each in clusters):
        return None
    if troubled := next((each for each in clusters if each.state == Cluster.State.OPEN), None):
        return trouble_of(troubled)
    return queueing.drained(sorted({each.name for each in clusters}))
