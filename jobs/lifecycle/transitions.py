"""Every change of a job's or an attempt's state. Each is an UPDATE conditioned on the state it leaves.

Callers hold the job's lock (see `locked`), so that a job and its attempts and claims move together.
"""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.text.amounts import say_count
from jobs import send_task
from jobs.broadcast_topics import job_topic, log_topic
from jobs.clusters.checkpoint_volumes import profile_on
from jobs.clusters.connections import namespace_for, shape_on
from jobs.clusters.prices import Pricer
from jobs.diagnosis import failure_causes, log_warnings, queueing, ray_growth, startup
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import controller_of, keyed_groups
from jobs.lifecycle import retries, timestamps, worker_claims
from jobs.models import Attempt, ExtraWorker, Job, JobQuerySet, Log, Prerequisite
from jobs.models.attempt import Admission
from jobs.models.job import WAITING_ITS_TURN
from jobs.notices import outbox
from jobs.outputs import records as outputs
from jobs.spec import ray_nodes
from jobs.spec.model import JobSpec
from jobs.submit.new_attempts import new_event, say_joined, waiting_claim
from jobs.submit.routing import Router
from portal.core.broadcasts import broadcast
from portal.core.db import bulk
from portal.text.durations import say_duration
from quotas.accounting import ledger
from quotas.broadcast_topics import broadcast_to_queue
from quotas.engine.decision import Decision
from quotas.engine.resources import times, total
from quotas.models import Claim, Cluster

logger = logging.getLogger(__name__)

State, Outcome = Attempt.State, Attempt.Outcome


@contextlib.contextmanager
def locked(**which_attempt: Any) -> Iterator[Attempt]:
    """A transaction, and the attempt as it is once its job is locked."""
    with transaction.atomic():
        yield lock_each(**which_attempt).get()


def lock_each(**which_attempts: Any) -> QuerySet[Attempt]:
    """Until the caller's transaction ends."""
    attempts = Attempt.objects.filter(**which_attempts)
    jobs = Job.objects.select_for_update(no_key=True).filter(pk__in=attempts.values("job"))
    list(jobs.order_by("pk").values("pk"))
    return attempts.select_related("job", "claim", "cluster").defer("job__filled", "manifests")


def _queue_again(job: Job, cause: Finding | None, outcome: Attempt.Outcome, waiting_since: datetime) -> None:
    """The next attempt keeps the job's place in the queue."""
    full_quota = cause if cause and cause.code == startup.RESOURCE_QUOTA and outcome == Outcome.MOVED else None
    claim = waiting_claim(job, [], Claim.AWAITS_RESOURCE_QUOTA if full_quota else "")
    claim.waiting_since = waiting_since
    claim.save()
    attempt = job.attempts.create(number=job.attempt_count + 1, claim=claim)
    Log.objects.create(attempt=attempt, size=Log.objects.get(attempt__job=job, attempt__number=job.attempt_count).size)
    said = [cause.public()] if cause and (full_quota or outcome == Outcome.EVICTED) else []
    reason = full_quota.message if full_quota else WAITING_ITS_TURN
    _update_job(job, state=Job.State.QUEUED, attempt_count=attempt.number, reason=reason, findings=said)
    _note(attempt, "Queued", say_joined(attempt))
    send_task.admission()


def use_image(attempt: Attempt, image: str, *, is_new: bool) -> None:
    _update_job(attempt.job, spec=attempt.job.spec.but(image=image), reason=WAITING_ITS_TURN)
    _note(
        attempt, "ImageReady", f"{'Built' if is_new else 'Its context has not changed since it was built as'} {image}."
    )


class AdmissionTerms(NamedTuple):
    """All that admitting an attempt writes."""

    attempt: Attempt
    attempt_fields: dict[str, Any]
    reservation: ledger.Reservation
    message: str
    first_worker: str = ""  # the key of a group, for one of whose workers room is kept


def terms_for(
    attempt: Attempt, cluster: Cluster, decision: Decision, has_more_options: bool, router: Router
) -> AdmissionTerms:
    job, pool = attempt.job, decision.request.pool
    spec, profile = job.spec_on(cluster.name), router.profile_on(cluster, job.queue).in_pool(pool)
    counts = [group.min_count + extra for group, extra in zip(spec.groups, decision.extra_pods, strict=True)]
    namespace = spec.namespace or namespace_for(job.queue, cluster, job.owner)
    patience_s = profile.pool(pool).wait_s if pool and has_more_options else None
    admission = Admission(profile=profile, pool=pool, patience_s=patience_s, avoided_nodes=list(decision.all_avoided))
    admitted = spec.at_its_start if spec.autoscales else spec.with_counts(counts)
    fields = _admission_fields(cluster, namespace, admitted, admission)
    elastic = [pair for pair in zip(spec.groups, counts, strict=True) if pair[0].min_count < pair[0].count]
    verb = "starts with" if spec.autoscales else "got"
    sizes = "".join(f" Group {group.name} {verb} {count} of up to {group.count} pods." for group, count in elastic)
    borrowing = " Its queue is borrowing, so it may be evicted." if decision.borrows else ""
    message = f"Admitted to cluster {cluster}{f', pool {pool}' if pool else ''}.{sizes}{borrowing}"
    pods = [each._replace(size=count) for each, count in zip(decision.granted_pods, counts, strict=True) if count]
    granted, first = total(times(each.resources, each.size) for each in pods), ray_nodes.first_worker(spec)
    first_key = next((key for key, group in keyed_groups(spec).items() if group is first), "")
    price = router.pricer.machine_price(admitted, cluster)
    reservation = ledger.Reservation(attempt.claim, cluster, granted, pods, price)
    return AdmissionTerms(attempt, fields, reservation, message, first_key)


def admit(admitted: Sequence[AdmissionTerms], pricer: Pricer) -> None:
    """They were seen to be queued under their jobs' locks. However many they are, each table takes one statement."""
    now, attempts, by_namespace = timezone.now(), [each.attempt for each in admitted], defaultdict(list)
    for attempt, fields, reservation, *_ in admitted:
        for name, value in fields.items():
            setattr(attempt, name, value)
        attempt.state, attempt.admitted_at = State.STARTING, now
        attempt.job.state, attempt.job.demand = Job.State.STARTING, reservation.granted
        attempt.job.reason, attempt.job.findings = "Being sent to the cluster.", []
        by_namespace[attempt.cluster_id, attempt.namespace].append(attempt.pk)
    bulk.update(attempts, ["state", "admitted_at", *admitted[0].attempt_fields], state=State.QUEUED)
    ledger.reserve_each([each.reservation for each in admitted], now)
    bulk.update([each.job for each in attempts], ["state", "demand", "reason", "findings"], state=Job.State.QUEUED)
    bulk.insert([new_event(each.attempt, "Admitted", each.message) for each in admitted])
    broadcast(*(job_topic(each.job_id) for each in attempts))
    for attempt, first_worker in ((each.attempt, each.first_worker) for each in admitted if each.first_worker):
        [worker] = worker_claims.request(attempt, [first_worker], is_first=True)
        worker_claims.admit(attempt, worker, attempt.admission.avoided_nodes, pricer)
        ledger.set_idle(worker.claim, is_idle=True)
    for keys in by_namespace.values():  # so that a slow webhook of one holds up no other
        send_task.launch(keys)


def evict(victim: Attempt, for_whom: Attempt) -> None:
    if victim.state in Attempt.ACTIVE:
        other = for_whom.job
        ledger.note_eviction(victim.claim, for_whom.claim)
        cause = queueing.preempted(queueing.Preemptor(other.queue.name, other.owner.username))
        stop(victim, Outcome.EVICTED, cause)
        outbox.job_evicted(victim.job, cause.message)
        _note(for_whom, "Reclaiming", f"A job that queue {victim.job.queue} ran on borrowed capacity is making way.")


def evict_worker(attempt: Attempt, worker: ExtraWorker, for_whom: Attempt) -> None:
    if worker.label:
        other = for_whom.job
        ledger.note_eviction(worker.claim, for_whom.claim)
        said = ray_growth.worker_evicted(worker.label, queueing.Preemptor(other.queue.name, other.owner.username))
        _note(attempt, "WorkerEvicted", said, is_warning=True)
        _note(
            for_whom, "Reclaiming", f"A worker that queue {attempt.job.queue} ran on borrowed capacity is making way."
        )
    worker_claims.stop(attempt, worker)


def hand_over(attempt: Attempt, cluster: Cluster, namespace: str, labels: dict[str, str], pricer: Pricer) -> None:
    """It is created on the cluster, suspended, and stays queued."""
    spec, profile = attempt.job.spec_on(cluster.name), profile_on(cluster, attempt.job.queue, attempt.job.queue.profile)
    smallest = spec.with_counts([group.min_count for group in spec.groups])
    here = (pods for each in attempt.claim.options if each.cluster == cluster.name for pods in each.pods)
    faulty = sorted({name for pods in here for name in pods.needs.avoids})
    admission = Admission(profile=profile.in_pool(next(iter(profile.overflow), "")), avoided_nodes=faulty)
    place = _admission_fields(cluster, namespace, smallest, admission)
    if _move(attempt, [State.QUEUED], State.QUEUED, kueue_labels=labels, **place):
        ledger.bind(attempt.claim, cluster)
        ledger.set_machine_price(attempt.claim, pricer.machine_price(spec.smallest, cluster))
        _update_job(attempt.job, reason="Being handed to Kueue.", findings=[], demand=spec.smallest.demand)
        _note(attempt, "HandedOver", f"Handed to Kueue on cluster {cluster}.")
        send_task.step(attempt.pk)


def start_admitted(attempt: Attempt, how: str) -> None:
    if _move(attempt, [State.QUEUED], State.STARTING, admitted_at=timezone.now()):
        _update_job(attempt.job, state=Job.State.STARTING, reason=how, findings=[])
        _note(attempt, "Admitted", how)


def return_to_kueue(attempt: Attempt, eviction: Finding) -> None:
    """Kueue suspends an evicted object and resumes it later. A new attempt would lose the job its place there."""
    undone = dict.fromkeys(["admitted_at", "started_at", "running_at", "ray", "stall"])
    if _move(attempt, Attempt.ACTIVE, State.QUEUED, queued_at=timezone.now(), **undone):
        _update_job(attempt.job, state=Job.State.QUEUED, reason=eviction.message, findings=[eviction.public()])
        _note(attempt, "Evicted", eviction.message, is_warning=True)
        outbox.job_evicted(attempt.job, eviction.message)


def launch_again(attempt: Attempt) -> None:
    if _move(attempt, [State.QUEUED], State.QUEUED, launched_at=None):
        send_task.step(attempt.pk)


def _admission_fields(cluster: Cluster, namespace: str, spec: JobSpec, admission: Admission) -> dict[str, Any]:
    shape = shape_on(cluster, spec)
    admission = admission.but(sizing=spec.sizing, shape=shape)
    return {
        "cluster": cluster,
        "namespace": namespace,
        "admission": admission,
        "controller": controller_of(spec, shape),
    }


def mark_launched(attempts: Sequence[Attempt]) -> None:
    """Store the `launched_at` and `manifests` that they were given. A crash before this only repeats their launch."""
    if attempts:
        with transaction.atomic():
            lock_each(pk__in=[each.pk for each in attempts])  # or it could deadlock with the cancelling of their set
            ledger.hold(*(each.claim for each in attempts))
            bulk.update(attempts, ["launched_at", "manifests"])


def mark_first_pod(attempt: Attempt, at: datetime) -> None:
    if attempt.started_at is None:
        attempt.started_at = timestamps.in_order(attempt, at)
        Attempt.objects.filter(pk=attempt.pk).update(started_at=attempt.started_at)
        _update_job(attempt.job, started_at=attempt.job.started_at or attempt.started_at)


def mark_running(attempt: Attempt, at: datetime) -> None:
    if _move(attempt, [State.STARTING], State.RUNNING, running_at=timestamps.in_order(attempt, at)):
        _update_job(attempt.job, state=Job.State.RUNNING)
        _note(attempt, "Running", "Its pods have started." if attempt.controller else "All pods have started.")
        if attempt.job.spec.home:
            send_task.workspaces()


def explain(job: Job, reason: str, finding: Finding | None = None) -> None:
    """Say where the job stands, unless it has moved on since it was read."""
    findings = [finding.public()] if finding else []
    if (job.reason, job.findings) != (reason, findings):
        _update_job(job, reason=reason, findings=findings)


def explain_wait(job: Job, reason: str, finding: Finding | None) -> None:
    """A job that waits because it was evicted goes on saying so."""
    findings = [each for each in job.findings if each["code"] == queueing.PREEMPTED]
    findings += [finding.public()] if finding else []
    if job.state == Job.State.QUEUED and (job.reason, job.findings) != (reason, findings):
        _update_job(job, reason=reason, findings=findings)


def stop(attempt: Attempt, outcome: Attempt.Outcome, cause: Finding | None = None, at: datetime | None = None) -> None:
    """Fix the attempt's outcome. Only the first call counts, so what the stopping itself breaks is never the cause."""
    now = timezone.now()
    ending = _outcome(outcome, cause) | {"stopping_at": timestamps.in_order(attempt, at or now), "noticed_at": now}
    if attempt.cluster is None and _move(attempt, [State.QUEUED], State.STOPPING, **ending):
        end(attempt)
        close_log(attempt)
        clear(attempt)
    elif _move(attempt, [State.QUEUED, *Attempt.ACTIVE], State.STOPPING, **ending):
        ledger.begin_release(attempt.claim, attempt.job.spec.grace_period_s)
        if was_away := timestamps.latest_end(attempt) < now:  # the portal was, and no budget should count that
            ledger.end_charge(attempt.claim, timestamps.end_of(attempt))
        worker_claims.stop_all(attempt, was_away=was_away)
        why = cause.message if cause else "" if attempt.job.spec.home else f"{outcome.label}."
        reason = f"{why} Stopping its pods and saving their logs.".strip()
        _update_job(attempt.job, state=Job.State.STOPPING, reason=reason, findings=[cause.public()] if cause else [])
        send_task.step(attempt.pk)


def _outcome(outcome: Attempt.Outcome, cause: Finding | None) -> dict[str, Any]:
    is_eviction = cause and cause.is_eviction
    return {"outcome": Outcome.EVICTED if is_eviction else outcome, "cause": cause}


def cancel(job_id: str, user_id: int | None, cause: Finding | None = None) -> bool:
    """False when it had ended, or was cancelled already."""
    job = Job.objects.filter(pk=job_id)
    if not job.filter(cancelled_by=None).unfinished().update(cancelled_by=user_id):
        return False
    # That also locked the job, so its attempt count stands still.
    with locked(job=job_id, number=job.values_list("attempt_count", flat=True).get()) as attempt:
        stop(attempt, Outcome.CANCELLED, cause)
    return True


def fail_unreadable(attempt_id: int) -> None:
    with locked(pk=attempt_id) as attempt:
        stop(attempt, Outcome.FAILED, failure_causes.portals_fault())


def reprioritise(jobs: JobQuerySet, priority: int, queue_id: int) -> int:
    count = jobs.update(priority=priority)
    ledger.reprioritise(Claim.objects.filter(subject__in=jobs.values("pk")), priority)
    broadcast_to_queue(queue_id)
    send_task.admission()
    return count


def set_cause(attempt: Attempt, cause: Finding) -> None:
    """Give a failure that has yet to end a better cause."""
    _move(attempt, [State.STOPPING], State.STOPPING, **_outcome(Outcome.FAILED, cause))


def end(attempt: Attempt) -> None:
    """The attempt's pods have stopped: queue the job again, or give it its final state."""
    if attempt.state != State.STOPPING:
        return
    missing = outputs.close(attempt) if attempt.cluster_id else []
    # Ray does without a worker that was taken away, and so without that worker's outputs.
    if attempt.outcome == Outcome.SUCCEEDED and (needed := [each for each in missing if not each.pod.disrupted_at]):
        set_cause(attempt, outputs.cause_of_failure(needed))
        missing = []
    ended_at = timestamps.end_of(attempt) if attempt.cluster_id else timezone.now()
    if not _move(attempt, [State.STOPPING], State.ENDED, ended_at=ended_at):
        return
    job, cause, outcome = attempt.job, attempt.cause, Outcome(attempt.outcome)
    ending = new_event(
        attempt, outcome.label, cause.message if cause else f"Attempt {attempt.number}: {outcome}.", bool(cause)
    )
    failures = [each.cause for each in job.attempts.filter(outcome=Outcome.FAILED).only("job", "cause") if each.cause]
    if retries.runs_again(attempt, failures):
        if job.cancelled_by_id is None:
            ending.save()
            _queue_again(job, cause, outcome, attempt.claim.waiting_since)
            return
        outcome = Outcome.CANCELLED
    job.ended_at, ending.job_state = ended_at, Job.State(outcome)
    ending.save()
    # The first cause is often the real one.
    causes = list(dict.fromkeys([failures[0], failures[-1]])) if outcome == Outcome.FAILED else []
    causes += [cause] if cause and attempt.outcome == Outcome.CANCELLED else []
    warnings = _warnings(attempt, outcome) + ([outputs.finding(missing)] if missing else [])
    if outcome == Outcome.FAILED and attempt.has_failed_when_shrunk:
        *causes, likely = failure_causes.with_smaller_size(causes, job.spec.shrunk_from)
        warnings.append(likely)
    reason = " ".join([_last_words(job, outcome, causes, len(failures)), *(each.message for each in warnings)])
    findings = list({(each.code, each.message): each.public() for each in (*causes, *warnings)}.values())
    _update_job(job, state=Job.State(outcome), ended_at=ended_at, reason=reason, findings=findings)
    outbox.job_ended(job)
    if Prerequisite.objects.filter(job=job, outcome="").update(outcome=outcome, is_unread=True):
        send_task.admission()


def give_up_on(attempt: Attempt) -> None:
    """Without waiting for its cluster. It stays uncleared, so that whatever it has there is removed later."""
    end(attempt)
    close_log(attempt)
    worker_claims.release_all(attempt)
    if ledger.release(attempt.claim, attempt.ended_at):
        send_task.admission()


def close_log(attempt: Attempt) -> None:
    if Log.objects.filter(pk=attempt.pk, is_complete=False).update(is_complete=True):
        broadcast(log_topic(attempt.pk))


def clear(attempt: Attempt) -> None:
    """Nothing of the attempt is left on the cluster, so its resources go to the next job."""
    if Attempt.objects.filter(pk=attempt.pk, state=State.ENDED, cleared_at=None).update(cleared_at=timezone.now()):
        ledger.release(attempt.claim, attempt.ended_at)
        worker_claims.release_all(attempt)
        if attempt.autoscales:
            attempt.extra_workers.filter(cleared_at=None).update(cleared_at=timezone.now())
        send_task.admission()


def _warnings(attempt: Attempt, outcome: Attempt.Outcome) -> list[Finding]:
    """Beside a failure, a command that was missed earlier would only distract."""
    reasons = log_warnings.REASONS if outcome == Outcome.SUCCEEDED else [log_warnings.TASK_KILLED]
    said = attempt.events.filter(uid__in=reasons).values_list("reason", "message", "count")
    return [log_warnings.finding(*each) for each in said] if attempt.started_at else []


def _last_words(job: Job, outcome: Attempt.Outcome, causes: list[Finding], failures: int) -> str:
    if outcome == Outcome.CANCELLED:
        return causes[0].message if causes else f"{'Stopped' if job.spec.home else 'Cancelled'} by {job.cancelled_by}."
    if outcome == Outcome.SUCCEEDED:
        on_retry = f", on attempt {job.attempt_count}" if job.attempt_count > 1 else ""
        return f"Succeeded after {say_duration(job.run_seconds or 1)}{on_retry}."
    if len({each.message for each in causes}) > 1:
        return f"All {failures} attempts failed. The first: {causes[0].message} The last: {causes[1].message}"
    tries = f" It failed {say_count(failures, 'time')}." if failures > 1 else ""
    return causes[0].message + tries


def _move(attempt: Attempt, sources: Sequence[Attempt.State], target: Attempt.State, **changes: Any) -> bool:
    if not Attempt.objects.filter(pk=attempt.pk, state__in=sources).update(state=target, **changes):
        return False
    for name, value in {"state": target, **changes}.items():
        setattr(attempt, name, value)
    return True


def _update_job(job: Job, **changes: Any) -> None:
    if Job.objects.filter(pk=job.pk, state=job.state).exclude(state__in=Job.FINAL).update(**changes):
        for name, value in changes.items():
            setattr(job, name, value)
        broadcast(job_topic(job.pk))
        broadcast_to_queue(job.queue_id)


def _note(attempt: Attempt, reason: str, message: str, is_warning: bool = False) -> None:
    new_event(attempt, reason, message, is_warning).save()
