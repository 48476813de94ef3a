"""What Kueue's Workloads mean for our attempts. The watcher and the poll both come here, in any order."""

from datetime import datetime, timedelta

from django.db.models import F

from jobs.backends.base import Observation
from jobs.broadcast_topics import job_topic
from jobs.diagnosis import failure_causes, queueing
from jobs.kinds.base import Phase
from jobs.kinds.object_metadata import INSTALLATION_LABEL, RUN_LABEL
from jobs.kinds.pod_reasons import GONE
from jobs.lifecycle import transitions
from jobs.lifecycle.attempt_status import update_status
from jobs.lifecycle.error_isolation import isolated
from jobs.models import Attempt
from portal.core.broadcasts import broadcast
from portal.core.models import Installation
from quotas.accounting import kueue_claims, ledger
from quotas.formats.kueue.workload import Workload, WorkloadStage
from quotas.models import Claim, Cluster

State = Attempt.State
APPEARS_WITHIN = timedelta(seconds=60)
_COLUMNS = ("job", "number", "namespace", "state", "workload", "launched_at", "admitted_at")


def record(cluster: Cluster, observation: Observation[Workload]) -> None:
    installation = Installation.current().uid
    ours, others = {}, []
    for workload in sorted(observation.items, key=lambda each: each.created_at):  # an attempt's latest wins
        if workload.pod_labels.get(INSTALLATION_LABEL) == installation:
            ours[workload.namespace, workload.pod_labels.get(RUN_LABEL)] = workload
        else:
            others.append(workload)
    if cluster.state != Cluster.State.REMOVED and (others or observation.whole):
        kueue_claims.record_outside(cluster, others, observation.at if observation.whole else None)

    attempts = Attempt.objects.on_cluster(cluster).filter(kueue_labels__isnull=False)
    found = [(attempt, ours.get((attempt.namespace, attempt.name))) for attempt in attempts.only(*_COLUMNS)]
    # A victim names the Workload that it made way for, which therefore has to be on record first.
    for attempt, seen in sorted(found, key=lambda pair: pair[1] is not None and pair[1].holds("Evicted")):
        with isolated(attempt.job_id):
            _record_one(attempt, seen, observation, cluster)


def _record_one(attempt: Attempt, seen: Workload | None, observation: Observation[Workload], cluster: Cluster) -> None:
    if seen and (seen.is_deleted or attempt.workload != seen.summary):
        _follow(attempt.pk, seen, cluster)
    elif seen and observation.whole and attempt.state in Attempt.ACTIVE:
        _notice_lost_pods(attempt, observation.at)
    elif (
        observation.whole and not seen and attempt.launched_at and attempt.launched_at < observation.at - APPEARS_WITHIN
    ):
        with transitions.locked(pk=attempt.pk) as current:
            _lose_workload(current)


def _follow(attempt_id: int, workload: Workload, cluster: Cluster) -> None:
    with transitions.locked(pk=attempt_id) as attempt:
        claim = attempt.claim
        if claim.state == Claim.State.RELEASED or kueue_claims.is_old_news(claim, workload):
            return
        if workload.is_deleted or workload.ending == "OutOfSync":
            if workload.uid == claim.workload:
                _lose_workload(attempt)
            return
        is_wanted = attempt.state in (State.QUEUED, *Attempt.ACTIVE)
        if not is_wanted and workload.stage is not WorkloadStage.FINISHED:
            return
        attempt.claim, attempt.workload = kueue_claims.follow(claim, workload, cluster), workload.summary
        attempt.save(update_fields=["claim", "workload"])
        broadcast(job_topic(attempt.job_id))

        if workload.ending == "OwnerNotFound":
            transitions.stop(attempt, Attempt.Outcome.FAILED, failure_causes.deleted_from_cluster())
        if attempt.claim != claim or workload.stage is WorkloadStage.EVICTING:
            eviction = workload.conditions.get("Evicted")
            transitions.return_to_kueue(
                attempt, queueing.evicted_by_kueue(eviction.reason if eviction else "", _preemptor(claim))
            )
        if (
            workload.holds("Admitted")
            and workload.stage is not WorkloadStage.EVICTING
            and attempt.state == State.QUEUED
        ):
            transitions.start_admitted(attempt, f"Kueue admitted it to {workload.cluster_queue}.")
            update_status(attempt, [pod.status(attempt.name) for pod in attempt.pods.all()])
        elif attempt.state == State.QUEUED:
            finding = queueing.kueue_wait(workload.reason) if workload.is_active else queueing.deactivated()
            transitions.explain_wait(attempt.job, finding.message, finding)


def _preemptor(claim: Claim) -> queueing.Preemptor | None:
    other = claim.evicted_for
    return queueing.Preemptor(other.department.name, str(other.user or "")) if other else None


def _lose_workload(attempt: Attempt) -> None:
    """Someone deleted its object or its Workload, or Kueue makes none. Launching again mends the first."""
    if attempt.state not in (State.QUEUED, *Attempt.ACTIVE):
        ledger.release(attempt.claim, kueue_claims.whole_second())
        return
    if attempt.claim.workload:
        ledger.release(attempt.claim, kueue_claims.whole_second())
        attempt.claim, attempt.workload = kueue_claims.successor(attempt.claim), None
        attempt.save(update_fields=["claim", "workload"])
    transitions.return_to_kueue(attempt, queueing.workload_deleted())
    transitions.launch_again(attempt)
    finding = queueing.no_workload()
    transitions.explain_wait(attempt.job, finding.message, finding)


def _notice_lost_pods(attempt: Attempt, still_admitted_at: datetime) -> None:
    """A deleted pod is first taken for an eviction. Once Kueue has been seen not to have evicted it, it is lost."""
    stopped = attempt.pods.filter(phase=Phase.STOPPED, seen_at__range=(attempt.admitted_at, still_admitted_at))
    if stopped.exists():
        with transitions.locked(pk=attempt.pk) as current:
            lost = stopped.exclude(started_at__lt=current.claim.admitted_at)
            if current.admitted_at == attempt.admitted_at and lost.update(
                phase=Phase.FAILED, reason=GONE, disrupted_at=F("finished_at")
            ):
                update_status(current, [pod.status(current.name) for pod in current.pods.all()])
