"""The admission pass: one transaction, under the one lock, that applies the engine's decisions."""

from collections import defaultdict
from itertools import chain, islice

from django.db import transaction
from django.utils import timezone

from jobs import diagnosis
from jobs.kinds.base import ENDED, Phase, keyed_groups
from jobs.kueue import handover
from jobs.lifecycle import transitions, wake
from jobs.models import Attempt, Job, Pod
from quotas import ledger, snapshots
from quotas.engine.admission import decide
from quotas.engine.decision import Decision
from quotas.engine.explain import explain
from quotas.models import Claim, Cluster

EXPLAINED = 20  # of each queue


def admit_waiting() -> None:
    if not Claim.objects.filter(state=Claim.State.WAITING).exists():
        return
    with transaction.atomic():
        ledger.lock()
        target = ledger.open_clusters().first()
        if target and target.uses_kueue:
            handover.hand_over_waiting(target)
            return
        now = timezone.now()
        decisions = decide(snapshots.take(now, _whereabouts()), now)
        clusters = Cluster.objects.in_bulk(field_name="name")
        for decision in decisions.moves:
            _apply(decision, clusters[decision.cluster or ""])
        # What is held for a job that no longer reclaims goes back to everyone.
        bound = Claim.objects.filter(state=Claim.State.WAITING, cluster__admission=Cluster.Admission.JOBDECK)
        for claim in bound.exclude(pk__in=[decision.request.id for decision in decisions.moves]):
            ledger.bind(claim, None)
        heads = (decision for line in decisions.lines for decision in islice(line, EXPLAINED))
        _explain({each.request.id: each for each in chain(decisions.moves, heads) if each.wait})
        if decisions.is_unfinished:
            wake.admission()


def _apply(decision: Decision, cluster: Cluster) -> None:
    if decision.wait and not decision.victims:
        return
    with transitions.locked(claim=decision.request.id) as attempt:
        if not decision.wait:
            transitions.admit(attempt, cluster, decision)
        elif ledger.bind(attempt.claim, cluster):  # it may have been cancelled meanwhile, and then nobody is evicted
            for victim_id in decision.victims:
                with transitions.locked(claim=victim_id) as victim:
                    transitions.evict(victim, attempt)


def _whereabouts() -> snapshots.Whereabouts:
    attempts = Attempt.objects.filter(claim__state__in=Claim.COUNTED, cluster__autoscales=False, kueue_labels=None)
    pods = defaultdict(list)
    for attempt_id, *pod in Pod.objects.filter(attempt__in=attempts).values_list("attempt", "group", "phase", "node"):
        pods[attempt_id].append(pod)
    found = {}
    for attempt in attempts.select_related("job").only("claim", "counts", "job__spec_data"):
        found[attempt.claim_id] = [
            (
                group.count - sum(pod[:2] == [key, Phase.SUCCEEDED] for pod in pods[attempt.pk]),
                [node for name, phase, node in pods[attempt.pk] if name == key and node and phase not in ENDED],
            )
            for key, group in keyed_groups(attempt.spec).items()
        ]
    return found


def _explain(heads: dict[int, Decision]) -> None:
    """Only the head of each line gets the figures, or every change of them would rewrite every waiting job."""
    attempts = Attempt.objects.filter(claim__state=Claim.State.WAITING, cluster=None)
    for claim_id, job_id, said in attempts.values_list("claim", "job", "job__reason"):
        decision = heads.get(claim_id)
        reason = explain(decision) if decision else transitions.WAITING_ITS_TURN
        if reason != said:
            finding = diagnosis.quota_wait(reason, can_never_run=decision.can_never_run) if decision else None
            job = Job.objects.only("state", "reason", "findings", "queue").get(pk=job_id)
            transitions.explain_wait(job, reason, finding)
