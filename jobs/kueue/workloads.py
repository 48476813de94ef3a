"""What Kueue's Workloads mean for our attempts. The watcher and the poll both come here, in any order."""

from datetime import datetime, timedelta
from typing import Any

from jobs.backends.base import Sighting
from jobs.diagnosis import endings, queueing
from jobs.kinds.base import GONE, Phase
from jobs.kinds.objects import INSTALLATION_LABEL, RUN_LABEL
from jobs.lifecycle import transitions
from jobs.lifecycle.judgement import judge
from jobs.models import Attempt
from jobs.topics import job_topic
from portal.core.live import nudge
from portal.core.models import Installation
from quotas import ledger
from quotas.formats.kueue.workload import Stage, Workload
from quotas.kueue import claims
from quotas.models import Claim, Cluster

State = Attempt.State
APPEARS_WITHIN = timedelta(seconds=60)
_COLUMNS = ("job", "number", "namespace", "state", "workload", "launched_at", "admitted_at")


def record(cluster: Cluster, sighting: Sighting[Workload]) -> None:
    installation = Installation.current().uid
    ours, others = {}, []
    for workload in sorted(sighting.items, key=lambda each: each.created_at):  # a run's latest wins
        if workload.pod_labels.get(INSTALLATION_LABEL) == installation:
            ours[workload.namespace, workload.pod_labels.get(RUN_LABEL)] = workload
        else:
            others.append(workload)
    if cluster.state != Cluster.State.REMOVED and (others or sighting.whole):
        claims.record_outside(cluster, others, sighting.at if sighting.whole else None)

    attempts = Attempt.objects.on_cluster(cluster).exclude(kueue_labels=None)
    found = [(attempt, ours.get((attempt.namespace, attempt.run_name))) for attempt in attempts.only(*_COLUMNS)]
    # A victim names the Workload that it made way for, which therefore has to be on record first.
    for attempt, seen in sorted(found, key=lambda pair: pair[1] is not None and pair[1].holds("Evicted")):
        if seen and (seen.is_deleted or attempt.workload != _summary(seen)):
            _follow(attempt.pk, seen, cluster)
        elif seen and sighting.whole and attempt.state in Attempt.ACTIVE:
            _notice_lost_pods(attempt, sighting.at)
        elif sighting.whole and not seen and attempt.launched_at and attempt.launched_at < sighting.at - APPEARS_WITHIN:
            with transitions.locked(pk=attempt.pk) as current:
                _lose_workload(current)


def _follow(attempt_id: int, workload: Workload, cluster: Cluster) -> None:
    with transitions.locked(pk=attempt_id) as attempt:
        claim = attempt.claim
        if claim.state == Claim.State.RELEASED or claims.is_old_news(claim, workload):
            return
        if workload.is_deleted or workload.ending == "OutOfSync":
            if workload.uid == claim.workload:
                _lose_workload(attempt)
            return
        is_wanted = attempt.state in (State.QUEUED, *Attempt.ACTIVE)
        if not is_wanted and workload.stage is not Stage.FINISHED:
            return
        attempt.claim, attempt.workload = claims.follow(claim, workload, cluster), _summary(workload)
        attempt.save(update_fields=["claim", "workload"])
        nudge(job_topic(attempt.job_id))

        if workload.ending == "OwnerNotFound":
            transitions.stop(attempt, Attempt.Outcome.FAILED, endings.deleted_from_cluster())
        if attempt.claim != claim or workload.stage is Stage.EVICTING:
            eviction = workload.conditions.get("Evicted")
            transitions.return_to_kueue(
                attempt, queueing.evicted_by_kueue(eviction.reason if eviction else "", _displacer(claim))
            )
        if workload.holds("Admitted") and workload.stage is not Stage.EVICTING and attempt.state == State.QUEUED:
            transitions.start_admitted(attempt, f"Kueue admitted it to {workload.cluster_queue}.")
            judge(attempt, [pod.status(attempt.run_name) for pod in attempt.pods.all()])
        elif attempt.state == State.QUEUED:
            finding = queueing.kueue_wait(workload.reason) if workload.is_active else queueing.deactivated()
            transitions.explain_wait(attempt.job, finding.message, finding)


def _displacer(claim: Claim) -> queueing.Displacer | None:
    other = claim.evicted_for
    return queueing.Displacer(other.tenant.name, str(other.user or "")) if other else None


def _lose_workload(attempt: Attempt) -> None:
    """Someone deleted its object or its Workload, or Kueue makes none. Launching again mends the first."""
    if attempt.state not in (State.QUEUED, *Attempt.ACTIVE):
        ledger.release(attempt.claim, claims.whole_second())
        return
    if attempt.claim.workload:
        ledger.release(attempt.claim, claims.whole_second())
        attempt.claim, attempt.workload = claims.successor(attempt.claim), None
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
            if current.admitted_at == attempt.admitted_at and lost.update(phase=Phase.FAILED, reason=GONE):
                judge(current, [pod.status(current.run_name) for pod in current.pods.all()])


def _summary(workload: Workload) -> dict[str, Any]:
    """What the job's page and REST show."""
    conditions = [
        {
            "type": each.type,
            "status": each.is_true,
            "reason": each.reason,
            "message": each.message,
            "at": each.at.isoformat(),
        }
        for each in workload.conditions.values()
    ]
    shown = ("name", "local_queue", "cluster_queue", "flavors", "priority", "evictions", "is_active")
    return {name: getattr(workload, name) for name in shown} | {"conditions": conditions}
