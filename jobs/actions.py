"""What users do to jobs. Forms and REST both come through here."""

from collections.abc import Callable
from dataclasses import replace

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction

from jobs import orders
from jobs.lifecycle import transitions
from jobs.models import Attempt, Job
from jobs.orders import Order, Prepared
from jobs.spec.submission import Submission
from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import ledger
from quotas.models import Tenant
from quotas.outline.departments import Role


class KeyReused(InputError):
    def __init__(self) -> None:
        super().__init__(Problem("This key was used for a different request.", "Idempotency-Key"))


def submit(order: Order, *, key: str = "", actor: User) -> tuple[list[Job], bool]:
    """The jobs, all or none, and whether they are new. The same `key` again gives the first ones back."""
    return _store(order, lambda: [orders.prepare(job, order, actor) for job in orders.read(order, actor)], key, actor)


def run_again(job: Job, *, key: str = "", actor: User) -> tuple[list[Job], bool]:
    """The same description, sized for the cluster as it is now."""
    _require_access(job, actor)
    order = Order.of(job)

    def prepare() -> list[Prepared]:
        return [
            replace(
                orders.prepare(Submission(job.spec), order, actor), filled_text=job.filled_text, warnings=job.warnings
            )
        ]

    return _store(order, prepare, key, actor)


@transaction.atomic
def cancel(job: Job, *, actor: User) -> None:
    """A job that has ended, or whose last attempt already has its outcome, keeps that outcome."""
    _require_access(job, actor)
    open_job = Job.objects.filter(pk=job.pk, cancelled_by=None).exclude(state__in=Job.FINAL)
    if open_job.update(cancelled_by=actor):  # this also locks the job, so its attempt count stands still
        job.refresh_from_db(fields=["attempt_count"])
        with transitions.locked(job=job, number=job.attempt_count) as attempt:
            transitions.stop(attempt, Attempt.Outcome.CANCELLED)
        audit.record(actor, "job.cancel", job)


@transaction.atomic
def release(job: Job, *, actor: User) -> None:
    """Stop counting pods that are overdue to stop. Should they still run, the cluster is fuller than it seems."""
    require_operator(actor)
    for attempt_id in job.attempts.filter(claim__in=ledger.overdue()).values_list("pk", flat=True):
        with transitions.locked(pk=attempt_id) as attempt:
            transitions.give_up_on(attempt)
        audit.record(actor, "job.release", job)


def may_act_on(job: Job, user: User) -> bool:
    return Tenant.objects.with_role(user, Role.MEMBER).filter(pk=job.queue_id).exists()


def _require_access(job: Job, actor: User) -> None:
    Job.objects.visible_to(actor).only("pk").find(job.pk)
    if not may_act_on(job, actor):
        raise PermissionDenied("You may watch this queue's jobs, but not act on them.")


def _store(order: Order, prepare: Callable[[], list[Prepared]], key: str, actor: User) -> tuple[list[Job], bool]:
    if earlier := _earlier(order, key, actor):
        return earlier, False
    prepared = prepare()
    try:
        with transaction.atomic():
            return [_create(each, order, key, position, actor) for position, each in enumerate(prepared)], True
    except IntegrityError:
        if earlier := _earlier(order, key, actor):  # a twin request won the race
            return earlier, False
        raise


def _create(prepared: Prepared, order: Order, key: str, position: int, actor: User) -> Job:
    spec = prepared.spec
    job = Job.objects.create(
        queue=prepared.queue,
        owner=actor,
        text=order.text,
        filled_text=prepared.filled_text,
        template=order.template,
        template_version=order.template_version,
        values=order.inputs.values,
        workers=order.inputs.workers,
        given_name=order.inputs.name,
        upload_id=order.upload or None,
        spec_data=spec.model_dump(),
        warnings=prepared.warnings,
        idempotency_key=key,
        position=position,
        fingerprint=order.fingerprint,
        name=spec.name,
        kind=spec.kind,
        priority=spec.priority,
        demand=spec.demand,
    )
    transitions.queue(job)
    audit.record(actor, "job.submit", job, queue=prepared.queue.name)
    return job


def _earlier(order: Order, key: str, actor: User) -> list[Job]:
    jobs = list(actor.jobs.filter(idempotency_key=key).order_by("position")) if key else []
    if jobs and (
        jobs[0].fingerprint != order.fingerprint or not Job.objects.visible_to(actor).filter(pk=jobs[0].pk).exists()
    ):
        raise KeyReused
    return jobs
