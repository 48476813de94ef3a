"""Every change of a job's or an attempt's state. Each is an UPDATE conditioned on the state it leaves.

Callers hold the job's lock (see `locked`), so that a job and its attempts and claims move together.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs.clusters import namespace_for
from jobs.diagnosis import Finding
from jobs.lifecycle import wake
from jobs.models import Attempt, Job, Log
from jobs.topics import job_topic, log_topic
from portal.core.live import nudge
from portal.text.durations import say_duration
from portal.text.quantities import say_count
from quotas import ledger
from quotas.engine.admission import Decision
from quotas.models import Claim, Cluster
from quotas.topics import nudge_queue

State = Attempt.State


@contextlib.contextmanager
def locked(**which_attempt: Any) -> Iterator[Attempt]:
    """A transaction, and the attempt as it is once its job is locked."""
    with transaction.atomic():
        attempts = Attempt.objects.filter(**which_attempt)
        list(Job.objects.select_for_update(no_key=True).filter(pk__in=attempts.values("job")).values("pk"))
        yield (
            attempts.select_related("job", "claim", "cluster").defer("job__text", "job__filled_text", "manifests").get()
        )


def queue(job: Job) -> None:
    """Begin the job's next attempt. A retry keeps the job's place in line."""
    claim = Claim.objects.create(
        tenant_id=job.queue_id,
        user_id=job.owner_id,
        resources=job.spec.smallest.demand,
        stretch=[(group.pod_demand, group.count - group.min_count) for group in job.spec.groups],
        priority=job.priority,
        waiting_since=job.created_at,
    )
    attempt = job.attempts.create(number=job.attempt_count + 1, claim=claim)
    Log.objects.create(attempt=attempt)
    _update_job(job, state=Job.State.QUEUED, attempt_count=attempt.number, reason="Waiting its turn.", findings=[])
    _note(attempt, "Queued", f"Attempt {attempt.number} joined queue {job.queue}.")
    wake.admission()


def admit(attempt: Attempt, cluster: Cluster, decision: Decision) -> None:
    tenant = attempt.job.queue
    place = {"cluster": cluster, "namespace": namespace_for(tenant, cluster), "pod_profile": tenant.pod_profile}
    groups = attempt.job.spec.groups
    counts = [group.min_count + extra for group, extra in zip(groups, decision.extra_pods, strict=True)]
    if _move(attempt, [State.QUEUED], State.STARTING, admitted_at=timezone.now(), counts=counts, **place):
        ledger.reserve(attempt.claim, cluster, decision.granted)
        reason = "Being sent to the cluster."
        _update_job(attempt.job, state=Job.State.STARTING, reason=reason, findings=[], demand=decision.granted)
        elastic = [(group, count) for group, count in zip(groups, counts, strict=True) if group.min_count < group.count]
        sizes = "".join(f" Group {group.name} got {count} of up to {group.count} pods." for group, count in elastic)
        _note(attempt, "Admitted", f"Admitted to cluster {cluster}.{sizes}")
        wake.step(attempt.pk)


def mark_launched(attempt: Attempt, manifests: list[dict[str, Any]]) -> None:
    Attempt.objects.filter(pk=attempt.pk, launched_at=None).update(launched_at=timezone.now(), manifests=manifests)
    ledger.hold(attempt.claim)


def mark_first_pod(attempt: Attempt) -> None:
    now = timezone.now()
    if Attempt.objects.filter(pk=attempt.pk, started_at=None).update(started_at=now):
        attempt.started_at = now
        _update_job(attempt.job, started_at=attempt.job.started_at or now)


def mark_running(attempt: Attempt) -> None:
    if _move(attempt, [State.STARTING], State.RUNNING, running_at=timezone.now()):
        _update_job(attempt.job, state=Job.State.RUNNING)
        _note(attempt, "Running", "All pods have started.")


def explain(job: Job, reason: str, finding: Finding | None = None) -> None:
    """Say where the job stands, unless it has moved on since it was read."""
    findings = [finding.public()] if finding else []
    if (job.reason, job.findings) != (reason, findings):
        _update_job(job, reason=reason, findings=findings)


def stop(attempt: Attempt, outcome: Job.State, cause: Finding | None = None) -> None:
    """Fix the attempt's outcome. Only the first call counts, so what the stopping itself breaks is never the cause."""
    ending = {"outcome": outcome, "cause_data": asdict(cause) if cause else None, "stopping_at": timezone.now()}
    if _move(attempt, [State.QUEUED], State.STOPPING, **ending):  # it has nothing on any cluster
        end(attempt)
        close_log(attempt)
        clear(attempt)
    elif _move(attempt, Attempt.ACTIVE, State.STOPPING, **ending):
        ledger.begin_release(attempt.claim)
        reason = f"{cause.message if cause else outcome.label + '.'} Stopping its pods and saving their logs."
        _update_job(attempt.job, state=Job.State.STOPPING, reason=reason, findings=[cause.public()] if cause else [])
        wake.step(attempt.pk)


def end(attempt: Attempt) -> None:
    """The attempt's pods have stopped: queue the job again, or give it its final state."""
    now = timezone.now()
    if not _move(attempt, [State.STOPPING], State.ENDED, ended_at=now):
        return
    job, cause, outcome = attempt.job, attempt.cause, Job.State(attempt.outcome)
    _note(
        attempt,
        outcome.label,
        cause.message if cause else f"Attempt {attempt.number}: {outcome}.",
        is_warning=bool(cause),
    )
    if cause and not cause.permanent and attempt.number <= job.spec.max_retries:
        if job.cancelled_by_id is None:
            queue(job)
            return
        outcome = Job.State.CANCELLED
    job.ended_at = now
    causes = _causes(attempt) if outcome == Job.State.FAILED else []
    findings = [each.public() for each in causes]
    _update_job(job, state=outcome, ended_at=now, reason=_last_words(job, outcome, causes), findings=findings)


def end_unlaunched(attempt: Attempt) -> None:
    """Its cluster never took it. It stays uncleared, so that anything that did arrive there is removed later."""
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


def _causes(last: Attempt) -> list[Finding]:
    """The first attempt's cause, which is often the real one, and then the last one's if it differs."""
    first = last.job.attempts.defer("manifests").get(number=1)
    return [cause for cause in dict.fromkeys([first.cause, last.cause]) if cause]


def _last_words(job: Job, outcome: Job.State, causes: list[Finding]) -> str:
    if outcome == Job.State.CANCELLED:
        return f"Cancelled by {job.cancelled_by}."
    if outcome == Job.State.SUCCEEDED:
        on_retry = f", on attempt {job.attempt_count}" if job.attempt_count > 1 else ""
        return f"Succeeded after {say_duration(job.run_seconds or 1)}{on_retry}."
    if len(causes) > 1:
        return f"All {job.attempt_count} attempts failed. The first: {causes[0].message} The last: {causes[1].message}"
    tries = f" It failed {say_count(job.attempt_count, 'time')}." if job.attempt_count > 1 else ""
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
    attempt.events.create(reason=reason, message=message, is_warning=is_warning)
