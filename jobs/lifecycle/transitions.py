"""Every change of a job's or an attempt's state. Each is an UPDATE conditioned on the state it leaves.

Callers hold the job's lock (see `locked`), so that a job and its attempts and claims move together.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs.clusters import namespace_for, shape_on
from jobs.diagnosis import endings, queueing
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import controller_of
from jobs.lifecycle import wake
from jobs.models import Attempt, Event, Job, JobQuerySet, Log
from jobs.notices import news
from jobs.prices import Pricer
from jobs.spec.model import JobSpec
from jobs.topics import job_topic, log_topic
from portal.core import bulk
from portal.core.live import nudge
from portal.core.models import User
from portal.text.durations import say_duration
from portal.text.quantities import say_count
from quotas import ledger
from quotas.engine.decision import Decision
from quotas.engine.machines import PodSet
from quotas.engine.resources import Resources
from quotas.models import Claim, Cluster
from quotas.profile import PodProfile
from quotas.topics import nudge_queue

logger = logging.getLogger(__name__)

State, Outcome = Attempt.State, Attempt.Outcome

FREE_LOSSES = 5  # of a node or a pod, before they cost a retry
WAITING_ITS_TURN = "Waiting its turn."
WAITING_FOR_IMAGE = "Waiting for its image to be built."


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


def queue_new(jobs: Sequence[tuple[Job, Any, str]]) -> None:
    """Begin the first attempts. Each comes with its claim's `options` and `route`."""
    claims = [_claim(*each) for each in jobs]
    bulk.insert(claims)
    pairs = zip(jobs, claims, strict=True)
    attempts = [bulk.new(Attempt, job=job, number=1, claim=claim) for (job, *_), claim in pairs]
    bulk.insert(attempts)
    bulk.insert([bulk.new(Log, attempt_id=each.pk) for each in attempts])
    bulk.insert([_event(each, "Queued", _joined(each)) for each in attempts])
    _nudge_all([job for job, *_ in jobs])
    wake.admission()


def _queue_again(job: Job, findings: list[Finding]) -> None:
    """The next attempt keeps the job's place in line."""
    claim = _claim(job, [], "")
    claim.save()
    attempt = job.attempts.create(number=job.attempt_count + 1, claim=claim)
    Log.objects.create(attempt=attempt, size=Log.objects.get(attempt__job=job, attempt__number=job.attempt_count).size)
    said = [each.public() for each in findings]
    _update_job(job, state=Job.State.QUEUED, attempt_count=attempt.number, reason=WAITING_ITS_TURN, findings=said)
    _note(attempt, "Queued", _joined(attempt))
    wake.admission()


def _claim(job: Job, options: Any, route: str) -> Claim:
    return bulk.new(
        Claim,
        tenant_id=job.queue_id,
        user_id=job.owner_id,
        resources=job.spec.smallest.demand,
        subject=job.pk,
        options=options,
        route=route,
        gang=job.spec.gang.name if job.spec.gang else "",
        may_borrow=job.spec.may_borrow,
        priority=job.priority,
        waiting_since=job.created_at,
    )


def _joined(attempt: Attempt) -> str:
    return f"Attempt {attempt.number} joined queue {attempt.job.queue}."


def use_image(attempt: Attempt, image: str, *, is_new: bool) -> None:
    _update_job(attempt.job, spec_data=attempt.job.spec_data | {"image": image}, reason=WAITING_ITS_TURN)
    _note(
        attempt, "ImageReady", f"{'Built' if is_new else 'Its context has not changed since it was built as'} {image}."
    )


@dataclass(frozen=True)
class Terms:
    """On which an attempt is admitted. The jobs of a sweep mostly get equal ones."""

    queue_id: int
    place: dict[str, Any]  # fields of the attempt
    granted: Resources
    pods: list[PodSet]
    machine_price: Decimal | None
    message: str


def terms_for(job: Job, cluster: Cluster, decision: Decision, has_more_options: bool, pricer: Pricer) -> Terms:
    pool = decision.request.pool
    spec, profile = job.spec_on(cluster.name), job.queue.profile.in_pool(pool)
    counts = [group.min_count + extra for group, extra in zip(spec.groups, decision.extra_pods, strict=True)]
    place = _place(cluster, spec.namespace or namespace_for(job.queue, cluster, job.owner), spec, counts, profile)
    place |= {"avoided_nodes": list(decision.avoids), "pool": pool}
    place["patience_s"] = profile.pool(pool).wait_s if pool and has_more_options else None
    elastic = [pair for pair in zip(spec.groups, counts, strict=True) if pair[0].min_count < pair[0].count]
    sizes = "".join(f" Group {group.name} got {count} of up to {group.count} pods." for group, count in elastic)
    borrowing = " Its queue is borrowing, so it may be evicted." if decision.borrows else ""
    message = f"Admitted to cluster {cluster}{f', pool {pool}' if pool else ''}.{sizes}{borrowing}"
    pods = [each for each in decision.granted_pods if each.size]
    price = pricer.machine_price(spec.with_counts(counts), cluster)
    return Terms(job.queue_id, place, decision.granted, pods, price, message)


def admit(attempts: Sequence[Attempt], terms: Terms) -> None:
    """They were seen to be queued under their jobs' locks."""
    now, jobs, keys = timezone.now(), [each.job for each in attempts], [each.pk for each in attempts]
    Attempt.objects.filter(pk__in=keys, state=State.QUEUED).update(state=State.STARTING, admitted_at=now, **terms.place)
    claims = [each.claim for each in attempts]
    ledger.reserve_alike(claims, terms.place["cluster"], terms.granted, terms.pods, now, terms.machine_price)
    Job.objects.filter(pk__in=[job.pk for job in jobs], state=Job.State.QUEUED).update(
        state=Job.State.STARTING, reason="Being sent to the cluster.", findings=[], demand=terms.granted
    )
    for job in jobs:
        job.state = Job.State.STARTING
    bulk.insert([_event(each, "Admitted", terms.message) for each in attempts])
    nudge(*(job_topic(job.pk) for job in jobs))
    wake.launch(keys)


def evict(victim: Attempt, for_whom: Attempt) -> None:
    if victim.state in Attempt.ACTIVE:
        other = for_whom.job
        ledger.note_eviction(victim.claim, for_whom.claim)
        cause = queueing.preempted(queueing.Displacer(other.queue.name, other.owner.username))
        stop(victim, Outcome.EVICTED, cause)
        news.job_evicted(victim.job, cause.message)
        _note(for_whom, "Reclaiming", f"A job that queue {victim.job.queue} ran on borrowed capacity is making way.")


def hand_over(attempt: Attempt, cluster: Cluster, namespace: str, labels: dict[str, str], pricer: Pricer) -> None:
    """It is created on the cluster, suspended, and stays queued."""
    spec, profile = attempt.job.spec_on(cluster.name), attempt.job.queue.profile
    counts = [group.min_count for group in spec.groups]
    place = _place(cluster, namespace, spec, counts, profile.in_pool(next(iter(profile.overflow), "")))
    if _move(attempt, [State.QUEUED], State.QUEUED, kueue_labels=labels, **place):
        ledger.bind(attempt.claim, cluster)
        ledger.set_machine_price(attempt.claim, pricer.machine_price(spec.smallest, cluster))
        _update_job(attempt.job, reason="Being handed to Kueue.", findings=[], demand=spec.smallest.demand)
        _note(attempt, "HandedOver", f"Handed to Kueue on cluster {cluster}.")
        wake.step(attempt.pk)


def start_admitted(attempt: Attempt, how: str) -> None:
    if _move(attempt, [State.QUEUED], State.STARTING, admitted_at=timezone.now()):
        _update_job(attempt.job, state=Job.State.STARTING, reason=how, findings=[])
        _note(attempt, "Admitted", how)


def return_to_kueue(attempt: Attempt, eviction: Finding) -> None:
    """Kueue suspends an evicted object and resumes it later. A new attempt would lose the job its place there."""
    undone = dict.fromkeys(["admitted_at", "started_at", "running_at", "ray_status", "ray_seen_at"])
    if _move(attempt, Attempt.ACTIVE, State.QUEUED, queued_at=timezone.now(), ray_symptom="", **undone):
        _update_job(attempt.job, state=Job.State.QUEUED, reason=eviction.message, findings=[eviction.public()])
        _note(attempt, "Evicted", eviction.message, is_warning=True)
        news.job_evicted(attempt.job, eviction.message)


def launch_again(attempt: Attempt) -> None:
    if _move(attempt, [State.QUEUED], State.QUEUED, launched_at=None):
        wake.step(attempt.pk)


def _place(cluster: Cluster, namespace: str, spec: JobSpec, counts: list[int], profile: PodProfile) -> dict[str, Any]:
    shape = shape_on(cluster, spec)
    return {
        "cluster": cluster,
        "namespace": namespace,
        "pod_profile": profile.model_dump(exclude_defaults=True),
        "sizing": spec.with_counts(counts).model_dump(include={"groups", "start_timeout_s"}),
        "shape": shape,
        "controller": controller_of(spec, shape),
    }


def mark_launched(attempts: Sequence[Attempt]) -> None:
    """Store the `launched_at` and `manifests` that they were given. A crash before this only repeats their launch."""
    if attempts:
        with transaction.atomic():
            lock_each(pk__in=[each.pk for each in attempts])  # or it could deadlock with the cancelling of their set
            ledger.hold(*(each.claim for each in attempts))
            bulk.update(attempts, ["launched_at", "manifests"])


def mark_first_pod(attempt: Attempt) -> None:
    now = timezone.now()
    if Attempt.objects.filter(pk=attempt.pk, started_at=None).update(started_at=now):
        attempt.started_at = now
        _update_job(attempt.job, started_at=attempt.job.started_at or now)


def mark_running(attempt: Attempt) -> None:
    if _move(attempt, [State.STARTING], State.RUNNING, running_at=timezone.now()):
        _update_job(attempt.job, state=Job.State.RUNNING)
        _note(attempt, "Running", "Its pods have started." if attempt.controller else "All pods have started.")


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


def stop(attempt: Attempt, outcome: Attempt.Outcome, cause: Finding | None = None) -> None:
    """Fix the attempt's outcome. Only the first call counts, so what the stopping itself breaks is never the cause."""
    ending = {"outcome": outcome, "cause_data": asdict(cause) if cause else None, "stopping_at": timezone.now()}
    if attempt.cluster is None and _move(attempt, [State.QUEUED], State.STOPPING, **ending):
        end(attempt)
        close_log(attempt)
        clear(attempt)
    elif _move(attempt, [State.QUEUED, *Attempt.ACTIVE], State.STOPPING, **ending):
        ledger.begin_release(attempt.claim, attempt.job.spec.grace_period_s)
        reason = f"{cause.message if cause else outcome.label + '.'} Stopping its pods and saving their logs."
        _update_job(attempt.job, state=Job.State.STOPPING, reason=reason, findings=[cause.public()] if cause else [])
        wake.step(attempt.pk)


def cancel(job_id: str, user_id: int | None) -> bool:
    """False when it had ended, or was cancelled already."""
    job = Job.objects.filter(pk=job_id)
    if not job.filter(cancelled_by=None).unfinished().update(cancelled_by=user_id):
        return False
    # That also locked the job, so its attempt count stands still.
    with locked(job=job_id, number=job.values_list("attempt_count", flat=True).get()) as attempt:
        stop(attempt, Outcome.CANCELLED)
    return True


def cancel_unplaced(jobs: JobQuerySet, user: User) -> int:
    """Those that have nothing on a cluster, all at once. The caller holds the admission lock."""
    now = timezone.now()
    unplaced = Attempt.objects.filter(job__in=jobs, state=State.QUEUED, cluster=None)
    list(Job.objects.select_for_update(no_key=True).filter(pk__in=unplaced.values("job")).values("pk"))
    attempts = list(
        unplaced.select_related("job").only("number", "claim", "job__state", "job__queue", "job__job_set", "job__owner")
    )
    for start in range(0, len(attempts), 500):
        batch = attempts[start : start + 500]
        ledger.withdraw(Claim.objects.filter(pk__in=[each.claim_id for each in batch]))
        Log.objects.filter(attempt__in=batch).update(is_complete=True)
        times = dict.fromkeys(["stopping_at", "ended_at", "cleared_at"], now)
        Attempt.objects.filter(pk__in=[each.pk for each in batch]).update(
            state=State.ENDED, outcome=Outcome.CANCELLED, **times
        )
        ending = {"state": Job.State.CANCELLED, "reason": f"Cancelled by {user}.", "findings": [], "ended_at": now}
        Job.objects.filter(pk__in=[each.job_id for each in batch]).update(cancelled_by=user, **ending)
        for each in batch:
            each.job.state = Job.State.CANCELLED
        Event.objects.bulk_create(_event(each, "Cancelled", f"Attempt {each.number}: cancelled.") for each in batch)
    for job in Job.objects.filter(pk__in={each.job.owner_id: each.job_id for each in attempts}.values()):
        news.job_ended(job)  # they are of one set, so one of each owner's tells of all
    _nudge_all([each.job for each in attempts])
    wake.admission()
    return len(attempts)


def reprioritise(jobs: JobQuerySet, priority: int, queue_id: int) -> int:
    count = jobs.update(priority=priority)
    ledger.reprioritise(Claim.objects.filter(attempt__job__in=jobs), priority)
    nudge_queue(queue_id)
    wake.admission()
    return count


def blame(attempt: Attempt, cause: Finding) -> None:
    """Give a failure that has yet to end a better cause."""
    _move(attempt, [State.STOPPING], State.STOPPING, cause_data=asdict(cause))


def end(attempt: Attempt) -> None:
    """The attempt's pods have stopped: queue the job again, or give it its final state."""
    now = timezone.now()
    if not _move(attempt, [State.STOPPING], State.ENDED, ended_at=now):
        return
    job, cause, outcome = attempt.job, attempt.cause, Outcome(attempt.outcome)
    ending = _event(
        attempt, outcome.label, cause.message if cause else f"Attempt {attempt.number}: {outcome}.", bool(cause)
    )
    failures = [
        each.cause for each in job.attempts.filter(outcome=Outcome.FAILED).only("job", "cause_data") if each.cause
    ]
    losses = [] if attempt.is_local else [each for each in failures if each.code == endings.NODE_LOST]
    is_blameless = outcome in (Outcome.EVICTED, Outcome.MOVED) or (cause in losses and len(losses) <= FREE_LOSSES)
    counted = len(failures) - min(len(losses), FREE_LOSSES)
    if is_blameless or (cause and not cause.permanent and counted <= job.spec.max_retries):
        if job.cancelled_by_id is None:
            ending.save()
            _queue_again(job, [cause] if cause and outcome == Outcome.EVICTED else [])
            return
        outcome = Outcome.CANCELLED
    job.ended_at, ending.job_state = now, Job.State(outcome)
    ending.save()
    # The first cause is often the real one.
    causes = list(dict.fromkeys([failures[0], failures[-1]])) if outcome == Outcome.FAILED else []
    reason = _last_words(job, outcome, causes, len(failures))
    _update_job(job, state=Job.State(outcome), ended_at=now, reason=reason, findings=[each.public() for each in causes])
    news.job_ended(job)


def give_up_on(attempt: Attempt) -> None:
    """Without waiting for its cluster. It stays uncleared, so that whatever it has there is removed later."""
    end(attempt)
    close_log(attempt)
    if ledger.release(attempt.claim):
        wake.admission()


def close_log(attempt: Attempt) -> None:
    if Log.objects.filter(pk=attempt.pk, is_complete=False).update(is_complete=True):
        nudge(log_topic(attempt.pk))


def clear(attempt: Attempt) -> None:
    """Nothing of the attempt is left on the cluster, so its resources go to the next job."""
    if Attempt.objects.filter(pk=attempt.pk, state=State.ENDED, cleared_at=None).update(cleared_at=timezone.now()):
        ledger.release(attempt.claim)
        wake.admission()


def _last_words(job: Job, outcome: Attempt.Outcome, causes: list[Finding], failures: int) -> str:
    if outcome == Outcome.CANCELLED:
        return f"Cancelled by {job.cancelled_by}."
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
        nudge(job_topic(job.pk))
        nudge_queue(job.queue_id)


def _note(attempt: Attempt, reason: str, message: str, is_warning: bool = False) -> None:
    _event(attempt, reason, message, is_warning).save()


def _event(attempt: Attempt, reason: str, message: str, is_warning: bool = False) -> Event:
    logger.info("%s: %s", reason, message, extra={"job": attempt.job_id})
    of_set = {"job_set_id": attempt.job.job_set_id, "job_state": attempt.job.state}
    return bulk.new(Event, attempt_id=attempt.pk, reason=reason, message=message, is_warning=is_warning, **of_set)


def _nudge_all(jobs: Sequence[Job]) -> None:
    """Their own pages catch up with the next heartbeat."""
    for queue_id in {job.queue_id for job in jobs}:
        nudge_queue(queue_id)
