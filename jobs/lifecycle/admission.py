"""The admission pass: one transaction, under the one lock, that applies the engine's decisions."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from itertools import chain, islice

from django.db import transaction
from django.db.models import Q, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from jobs.clusters import trouble_of
from jobs.diagnosis import queueing
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import ENDED, Phase, keyed_groups
from jobs.kueue import handover
from jobs.lifecycle import images, offers, transitions, wake
from jobs.models import Attempt, Job, Pod
from jobs.prices import Pricer
from portal.core import heartbeats
from quotas import ledger, snapshots
from quotas.engine.admission import decide
from quotas.engine.decision import Decision, Why
from quotas.engine.explain import explain
from quotas.models import Claim, Cluster

EXPLAINED = 20  # of each queue

_is_wanted, _passing = threading.Event(), threading.Lock()


def admit_soon() -> None:
    """Requests that come during a pass share the next one. Waiting for the lock, they would take every thread."""
    _is_wanted.set()
    while _is_wanted.is_set() and _passing.acquire(blocking=False):
        try:
            _is_wanted.clear()
            admit_waiting()
        finally:
            _passing.release()


def admit_waiting() -> None:
    if not (Claim.objects.filter(state=Claim.State.WAITING).exists() or images.unwanted().exists()):
        return
    with transaction.atomic():
        ledger.lock()
        began = time.monotonic()
        images.settle()
        has_more_to_offer = offers.renew()
        now = timezone.now()
        decisions = decide(snapshots.take(now, whereabouts()), now)
        clusters = Cluster.objects.in_bulk(field_name="name")
        pricer = Pricer()
        _start({each.request.id: each for each in decisions.moves if not each.wait}, clusters, pricer)
        for decision in (each for each in decisions.moves if each.wait and each.victims):
            _reclaim(decision, clusters[decision.cluster or ""])
        # What is held for a job that no longer reclaims goes back to everyone.
        bound = Claim.objects.filter(state=Claim.State.WAITING, cluster__admission=Cluster.Admission.JOBDECK)
        for claim in bound.exclude(pk__in=[decision.request.id for decision in decisions.moves]):
            ledger.bind(claim, None)
        left_to_kueue = set() if decisions.is_unfinished else handover.hand_over_waiting(clusters, pricer)
        heads = (decision for line in decisions.lines for decision in islice(line, EXPLAINED))
        _explain(
            {each.request.id: each for each in chain(decisions.moves, heads) if each.wait}, left_to_kueue, clusters
        )
        if decisions.is_unfinished or has_more_to_offer:
            wake.admission()
        heartbeats.beat(heartbeats.ADMISSION, time.monotonic() - began)


def _reclaim(decision: Decision, cluster: Cluster) -> None:
    with transitions.locked(claim=decision.request.id) as attempt:
        if ledger.bind(attempt.claim, cluster):  # it may have been cancelled meanwhile, and then nobody is evicted
            for victim_id in _with_gangs(decision.victims, Claim.State.RESERVED, Claim.State.HELD):
                with transitions.locked(claim=victim_id) as victim:
                    transitions.evict(victim, attempt)


def _with_gangs(claim_ids: Collection[int], *states: Claim.State) -> dict[int, int]:
    """Those claims and the rest of their gangs, each with the one that stands for it."""
    gangs = dict(Claim.objects.filter(pk__in=claim_ids).exclude(gang="").values_list("gang", "pk"))
    members = Claim.objects.filter(gang__in=gangs, state__in=states).values_list("pk", "gang")
    return {each: each for each in claim_ids} | {key: gangs[gang] for key, gang in members}


def _start(decisions: Mapping[int, Decision], clusters: Mapping[str, Cluster], pricer: Pricer) -> None:
    """Those that get the same terms are written together."""
    leaders = _with_gangs(decisions, Claim.State.WAITING)
    attempts = transitions.lock_each(claim__in=leaders).filter(state=Attempt.State.QUEUED)
    turns = {key: turn for turn, key in enumerate(decisions)}
    alike: dict[str, tuple[transitions.Terms, list[Attempt]]] = {}
    for attempt in sorted(
        attempts.select_related("job__queue", "job__owner"), key=lambda it: turns[leaders[it.claim_id]]
    ):
        if terms := _terms(attempt, decisions[leaders[attempt.claim_id]], clusters, pricer):
            alike.setdefault(repr(terms), (terms, []))[1].append(attempt)
    for terms, together in alike.values():
        transitions.admit(together, terms)


def _terms(
    attempt: Attempt, decision: Decision, clusters: Mapping[str, Cluster], pricer: Pricer
) -> transitions.Terms | None:
    options = ledger.OPTIONS.validate_python(attempt.claim.options)
    places = [(each.cluster, each.pool) for each in options]
    if (place := (decision.cluster or "", decision.request.pool)) not in places:
        return None  # it joined its gang after the snapshot
    chosen, *later = options[places.index(place) :]
    if attempt.claim.gang:  # its own part of what the gang got
        request = decision.request._replace(demand=chosen.demand, pods=chosen.pods)
        decision = decision._replace(request=request, extra_pods=(0,) * len(chosen.pods))
    has_more_options = any(clusters[each.cluster].takes_jobs for each in later)
    return transitions.terms_for(attempt.job, clusters[chosen.cluster], decision, has_more_options, pricer)


def whereabouts() -> snapshots.Whereabouts:
    attempts = Attempt.objects.filter(claim__state__in=Claim.COUNTED, cluster__autoscales=False, kueue_labels=None)
    pods = defaultdict(list)
    for attempt_id, *pod in Pod.objects.filter(attempt__in=attempts).values_list("attempt", "group", "phase", "node"):
        pods[attempt_id].append(pod)
    found = {}
    for attempt in attempts.select_related("job").only("claim", "sizing", "controller", "job__spec_data"):
        # A controller may start another pod in place of one that has succeeded.
        done = [] if attempt.controller else [name for name, phase, _ in pods[attempt.pk] if phase == Phase.SUCCEEDED]
        found[attempt.claim_id] = [
            (
                group.count - done.count(key),
                [node for name, phase, node in pods[attempt.pk] if name == key and node and phase not in ENDED],
            )
            for key, group in keyed_groups(attempt.spec).items()
        ]
    return found


def _explain(heads: dict[int, Decision], explained: set[int], clusters: Mapping[str, Cluster]) -> None:
    """Only the head of each line gets the figures, or every change of them would rewrite every waiting job."""
    closed = cache(lambda text: why_all_closed([clusters[each.cluster] for each in ledger.OPTIONS.validate_json(text)]))
    attempts = Attempt.objects.filter(claim__state=Claim.State.WAITING, cluster=None).order_by("claim")
    # Behind the heads, those that already say that they wait their turn have nothing new to say.
    if all(each.takes_jobs for each in clusters.values() if each.state != Cluster.State.REMOVED):
        attempts = attempts.filter(
            Q(claim__in=heads) | ~Q(claim__gang="") | ~Q(job__reason=transitions.WAITING_ITS_TURN)
        )
    waiting = attempts.values_list("claim", "claim__gang", Cast("claim__options", TextField()), "job", "job__reason")
    leaders: dict[str, int] = {}
    for claim_id, gang, options, job_id, said in waiting:
        if options == "[]" or claim_id in explained:  # what left it without any has said why
            continue
        finding = closed(options)
        if decision := heads.get(leaders.setdefault(gang, claim_id) if gang else claim_id):
            reason = ("Its gang starts together. " if gang else "") + explain(decision)
            if decision.wait and decision.wait.why is Why.BUDGET_SPENT:
                finding = queueing.budget_spent(reason)
            else:
                finding = queueing.quota_wait(reason, can_never_run=decision.can_never_run)
        reason = finding.message if finding else transitions.WAITING_ITS_TURN
        if reason != said:
            job = Job.objects.only("state", "reason", "findings", "queue").get(pk=job_id)
            transitions.explain_wait(job, reason, finding)


def why_all_closed(clusters: list[Cluster]) -> Finding | None:
    if any(each.takes_jobs for each in clusters):
        return None
    if troubled := next((each for each in clusters if each.state == Cluster.State.OPEN), None):
        return trouble_of(troubled)
    return queueing.drained(sorted({each.name for each in clusters}))
