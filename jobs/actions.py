"""What users do to jobs and job sets. Forms and REST both come through here."""

from collections.abc import Callable
from dataclasses import replace

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.utils import timezone

from jobs import intake, sets
from jobs.lifecycle import transitions
from jobs.models import Attempt, Job, JobQuerySet, JobSet
from jobs.orders import Order, Prepared, Preparer
from jobs.sizing.resolve import widened
from jobs.spec import sweeps
from jobs.spec.schema import MAX_PRIORITY
from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User, random_id
from portal.text.problems import InputError, Problem
from quotas import ledger
from quotas.models import Tenant
from quotas.outline.departments import Role


class KeyReused(InputError):
    def __init__(self) -> None:
        super().__init__(Problem("This key was used for a different request.", "Idempotency-Key"))


def submit(order: Order, *, key: str = "", actor: User) -> tuple[list[Job], bool]:
    """The jobs, all or none, and whether they are new. The same `key` again gives the first ones back."""

    def prepare() -> list[Prepared]:
        prepared = Preparer(actor).prepare(order)
        if not order.inputs.sweep:
            return prepared
        name = f"{order.inputs.name[:150] or order.template or 'sweep'}-{timezone.now():%m%d}-{random_id()[:4]}"
        return [replace(each, spec=each.spec.but(job_set=each.spec.job_set or name)) for each in prepared]

    return _store(prepare, key, order.fingerprint, actor)


def run_again(job: Job, *, key: str = "", actor: User) -> tuple[list[Job], bool]:
    _require_access(job, actor)
    if job.is_build:
        raise InputError(Problem("An image is built for the job that needs it. Run that job again."))
    return _store(lambda: [Preparer(actor).prepare_again(job)], key, Order.of(job).fingerprint, actor)


@transaction.atomic
def widen(job: Job, *, actor: User) -> tuple[list[Job], bool]:
    """Replace a job for which no machine is on offer by one that is less particular."""
    _require_access(job, actor)
    if widened(job.spec) == job.spec:
        raise InputError(Problem("It names no instance type or market that could be widened."))
    ledger.lock()  # before the job's, as admission takes them
    cancel(job, actor=actor)
    return _store(lambda: [Preparer(actor).prepare_again(job, wider=True)], f"wider:{job.pk}", "wider", actor)


@transaction.atomic
def cancel(job: Job, *, actor: User) -> None:
    """A job that has ended, or whose last attempt already has its outcome, keeps that outcome."""
    _require_access(job, actor)
    jobs = [job]
    if job.spec.gang:  # what is left of a gang that waits must not start
        ledger.lock()
        waiting = _gang_of(job).filter(state=Job.State.QUEUED)
        jobs = list(waiting) if waiting.filter(pk=job.pk).exists() else jobs
    for each in jobs:
        if transitions.cancel(each.pk, actor.pk):
            audit.record(actor, "job.cancel", each)


def _gang_of(job: Job) -> JobQuerySet:
    assert job.spec.gang
    of_its_set = Job.objects.filter(job_set=job.job_set_id, queue=job.queue_id)
    return of_its_set.filter(attempts__number=1, attempts__claim__gang=job.spec.gang.name)


@transaction.atomic
def cancel_set(job_set: JobSet, *, actor: User) -> int:
    """How many had not ended."""
    _require_access(job_set, actor)
    ledger.lock()  # or the room that the first ones free would start the rest
    jobs = Job.objects.filter(job_set=job_set)
    count = transitions.cancel_unplaced(jobs, actor)
    count += sum(transitions.cancel(job_id, actor.pk) for job_id in jobs.unfinished().values_list("pk", flat=True))
    audit.record(actor, "job-set.cancel", job_set, jobs=count)
    return count


@transaction.atomic
def reprioritise_set(job_set: JobSet, priority: int, *, actor: User) -> int:
    """How many jobs it changed. One that Kueue has already keeps its class there."""
    _require_access(job_set, actor)
    if abs(priority) > MAX_PRIORITY:
        raise InputError(Problem(f"A priority is from -{MAX_PRIORITY:,} to {MAX_PRIORITY:,}.", "priority"))
    ledger.lock()
    with_kueue = Attempt.objects.filter(job__job_set=job_set, cleared_at=None).exclude(kueue_labels=None)
    jobs = Job.objects.filter(job_set=job_set).unfinished().exclude(pk__in=with_kueue.values("job"))
    count = transitions.reprioritise(jobs, priority, job_set.queue_id)
    audit.record(actor, "job-set.reprioritise", job_set, priority=priority, jobs=count)
    return count


def retry_failed(job_set: JobSet, *, actor: User) -> list[Job]:
    """A new job in the set for each that has failed, and has none yet. A gang is retried whole."""
    _require_access(job_set, actor)
    failed = sets.current_jobs(job_set).filter(state=Job.State.FAILED).select_related("queue", "source")
    preparer, jobs = Preparer(actor), _with_ended_gangs(list(failed.order_by("created_at")[: sweeps.MAX_JOBS]))
    prepared = [replace(preparer.prepare_again(job, with_gang=True), retry_of=job) for job in jobs]
    try:
        return intake.store(prepared, "", "", actor)[0]
    except IntegrityError:
        raise InputError(Problem("Someone else has just retried them.")) from None


def _with_ended_gangs(failed: list[Job]) -> list[Job]:
    jobs = [job for job in failed if not job.spec.gang]
    for one in {job.spec.gang: job for job in failed if job.spec.gang}.values():
        members = list(_gang_of(one).order_by("created_at"))
        jobs += members if all(each.is_final for each in members) else []
    if failed and not jobs:
        raise InputError(Problem("A gang is retried whole, once all its jobs have ended. Wait, or cancel the rest."))
    return jobs


@transaction.atomic
def release(job: Job, *, actor: User) -> None:
    """Stop counting pods that are overdue to stop. Should they still run, the cluster is fuller than it seems."""
    require_operator(actor)
    for attempt_id in job.attempts.filter(claim__in=ledger.overdue()).values_list("pk", flat=True):
        with transitions.locked(pk=attempt_id) as attempt:
            transitions.give_up_on(attempt)
        audit.record(actor, "job.release", job)


def may_act_on(subject: Job | JobSet, user: User) -> bool:
    return Tenant.objects.with_role(user, Role.MEMBER).filter(pk=subject.queue_id).exists()


def _require_access(subject: Job | JobSet, actor: User) -> None:
    type(subject).objects.visible_to(actor).find(subject.pk)
    if not may_act_on(subject, actor):
        raise PermissionDenied("You may watch this queue's jobs, but not act on them.")


def _store(prepare: Callable[[], list[Prepared]], key: str, fingerprint: str, actor: User) -> tuple[list[Job], bool]:
    if earlier := _earlier(key, fingerprint, actor):
        return earlier, False
    prepared = prepare()
    try:
        return intake.store(prepared, key, fingerprint, actor)
    except IntegrityError:
        if earlier := _earlier(key, fingerprint, actor):  # a twin request won the race
            return earlier, False
        raise


def _earlier(key: str, fingerprint: str, actor: User) -> list[Job]:
    jobs = list(Job.objects.filter(owner=actor, idempotency_key=key).for_listing().order_by("position")) if key else []
    if jobs and (
        jobs[0].fingerprint != fingerprint or not Job.objects.visible_to(actor).filter(pk=jobs[0].pk).exists()
    ):
        raise KeyReused
    return jobs
