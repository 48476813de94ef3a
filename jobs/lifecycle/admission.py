"""The admission pass: one transaction, under the one lock, that applies the engine's decisions."""

from django.db import transaction
from django.utils import timezone

from jobs import diagnosis
from jobs.lifecycle import transitions
from jobs.models import Attempt
from quotas import ledger
from quotas.engine.admission import decide
from quotas.engine.explain import explain
from quotas.models import Claim, Cluster


def admit_waiting() -> None:
    if not Claim.objects.filter(state=Claim.State.WAITING).exists():
        return
    with transaction.atomic():
        ledger.lock()
        decisions = decide(ledger.snapshot(), timezone.now())
        clusters = Cluster.objects.in_bulk(field_name="name")
        waiting = Attempt.objects.filter(claim__state=Claim.State.WAITING).select_related("job")
        columns = ("claim", "job__state", "job__reason", "job__findings", "job__queue")
        jobs = {attempt.claim_id: attempt.job for attempt in waiting.only(*columns)}
        for decision in decisions:
            if decision.cluster:
                with transitions.locked(claim=decision.request.id) as attempt:
                    transitions.admit(attempt, clusters[decision.cluster], decision)
            elif job := jobs.get(decision.request.id):
                finding = diagnosis.quota_wait(explain(decision), can_never_run=decision.can_never_run)
                transitions.explain(job, f"Waiting for quota. {finding.message}", finding)
