"""What users do to jobs and job sets. Forms and REST both come through here."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobdeck.errors import InputError
from jobs import job_sets, send_task
from jobs.diagnosis.finding import Finding
from jobs.diagnosis.startup import NO_CAPACITY
from jobs.lifecycle import bulk_transitions, transitions
from jobs.models import Attempt, Dependent, ExtraWorker, Job, JobQuerySet, JobSet
from jobs.sizing.job_size import widened
from jobs.spec import sweeps
from jobs.spec.model import Shape
from jobs.spec.schema import MAX_PRIORITY
from jobs.submit import dependencies, later_steps
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from jobs.submit.submitting import earlier_answer, store_once
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from quotas.accounting import ledger
from quotas.models import Department
from quotas.spec.departments import Role

_UNSUCCESSFUL = (Job.State.FAILED, Job.State.CANCELLED)


def run_again(
    job: Job,
    *,
    key: str = "",
    larger: str = "",
    shapes: Mapping[str, Shape] | None = None,
    resume: bool = False,
    actor: User,
) -> tuple[list[Job], bool]:
    """In a set, that of a job which did not succeed is its retry.

    `larger` names a group to give more memory, and `shapes` has smaller sizes by group.
    With `resume` it starts from the job's checkpoint.
    """
    _require_access(job, actor)
    if job.is_build:
        raise InputError("An image is built for the job that needs it. Run that job again.")
    _refuse_workspace(job)
    # Keys are stored by owner, and whose run it would be may have changed since the first request.
    keys = {job.owner: key and f"{key} by {actor.pk}", actor: key}
    fingerprint = SubmitRequest.of(job, resume=resume).fingerprint
    for owner, stored in keys.items():
        if earlier := earlier_answer(stored, fingerprint, actor, owner):
            return earlier, False
    place = _place_of_retry(job)
    owner = _owner_of_retry(job, actor) if place else actor
    _require_prerequisites([job], actor)
    again = Preparer(owner).prepare_again(job, by=actor, is_named=True, larger=larger, shapes=shapes, resume=resume)
    prepared = [replace(again, retry_of=place)]
    if place and job.job_set and (place.spec.after or place.prerequisite_of.exists()):
        retried = _with_later_steps(job.job_set, [place.pk], actor)
        if place not in retried:
            raise InputError("It could not start, since a job that it waits for has not succeeded. Run that one again.")
        prepared += _retries([each for each in retried if each != place], actor)
    return store_once(prepared, keys[owner], fingerprint, actor, owner)


def _with_later_steps(job_set: JobSet, first: Collection[str], actor: User) -> list[Job]:
    ids = later_steps.to_retry(job_set, set(first))[: sweeps.MAX_JOBS]
    jobs = Job.objects.select_related("queue", "owner").prefetch_related("source").in_bulk(ids)
    _require_prerequisites(jobs.values(), actor)
    return [jobs[key] for key in ids]


def _require_prerequisites(jobs: Collection[Job], actor: User) -> None:
    awaited = {job.pk: len(job.spec.after) for job in jobs if job.spec.after}
    if Dependent.objects.filter(job__in=list(awaited)).count() < sum(awaited.values()):
        raise InputError("A job that it waited for has been removed, so it cannot run again. Submit it anew.")
    if not dependencies.are_visible([job for job in jobs if not all(each.is_step for each in job.spec.after)], actor):
        raise InputError("It waits for a job in a queue that you may not see, so you cannot run it again.")


def _refuse_workspace(job: Job) -> None:
    """A copy of its job would get its owner's home folder."""
    if job.spec.home:
        raise InputError("This job is a workspace. Its owner can start that again.")


def _place_of_retry(job: Job) -> Job | None:
    """The job of its set that a new run would replace."""
    if not job.job_set_id or job.spec.gang or not (job.step or job.state in _UNSUCCESSFUL):  # a gang is retried whole
        return None
    latest = job_sets.latest_retry(job)
    if job.step:  # later steps would not know of a second one
        if not latest.is_final:
            raise InputError("This step has not ended yet. Wait for its end, or cancel it.")
        return latest
    return latest if latest.state in _UNSUCCESSFUL else None


def can_widen(job: Job) -> bool:
    is_short = any(each["code"] == NO_CAPACITY for each in job.findings)
    return is_short and not job.spec.home and widened(job.spec) != job.spec


def widen(job: Job, *, actor: User) -> tuple[list[Job], bool]:
    """Replace a job for which no machine is on offer by one that is less particular."""
    _require_access(job, actor)
    _refuse_workspace(job)
    owner = _owner_of_retry(job, actor)
    if earlier := earlier_answer(key := f"wider:{job.pk}", "wider", actor, owner):
        return earlier, False
    if widened(job.spec) == job.spec:
        raise InputError("It names no instance type or market that could be widened.")
    _require_prerequisites([job], actor)
    prepared = Preparer(owner).prepare_again(job, by=actor, wider=True)  # it may read a Dockerfile from the store
    with transaction.atomic():
        ledger.lock()  # before the job's, as admission takes them
        if earlier := earlier_answer(key, "wider", actor, owner):  # a twin request won the race
            return earlier, False
        current = Job.objects.select_for_update(no_key=True).get(pk=job.pk)  # it may have got its machine since
        if not can_widen(current):
            raise InputError("It is not short of a machine, so it is left as it is.")
        cancel(job, actor=actor)
        place = job if job.job_set_id and job_sets.latest_retry(job) == job else None
        jobs, is_new = store_once([replace(prepared, retry_of=place)], key, "wider", actor, owner)
        dependencies.wait_for_successors({job.pk: jobs[0].pk})
        return jobs, is_new


def _retries(jobs: Iterable[Job], actor: User) -> list[Prepared]:
    preparer, may_submit = cache(Preparer), cache(_may_submit)
    owned = ((job, _owner_of_retry(job, actor, may_submit)) for job in jobs)
    return [replace(preparer(owner).prepare_again(job, by=actor, with_gang=True), retry_of=job) for job, owner in owned]


def _may_submit(user: User, queue: Department) -> bool:
    return user.is_active and Department.objects.open_to(user).filter(pk=queue.pk).exists()


def _owner_of_retry(job: Job, actor: User, may_submit: Callable[[User, Department], bool] = _may_submit) -> User:
    """It stays the owner's, with its cost and its notices, for as long as they may submit there.

    But nobody starts a job in the name of someone whose own secrets it would get.
    """
    is_private = job.spec.personal_variables or job.spec.env_file_variables
    return job.owner if not is_private and may_submit(job.owner, job.queue) else actor


@transaction.atomic
def cancel(job: Job, *, actor: User) -> None:
    """A job that has ended, or whose last attempt already has its outcome, keeps that outcome."""
    _require_access(job, actor)
    if not may_cancel(job, actor):
        raise PermissionDenied("A workspace is stopped only by its owner, an owner of its department, or an operator.")
    jobs = [job]
    if job.spec.gang:  # what is left of a gang that waits must not start
        ledger.lock()
        waiting = _gang_of(job).filter(state=Job.State.QUEUED)
        jobs = list(waiting) if waiting.filter(pk=job.pk).exists() else jobs
    for each in jobs:
        if transitions.cancel(each.pk, actor.pk):
            audit.record(actor, "job.cancel", each)


def may_cancel(job: Job, user: User) -> bool:
    """For someone who may act on it. A teammate cannot see what unsaved work a workspace holds."""
    if not job.spec.home or job.owner_id == user.pk:
        return True
    return Department.objects.with_role(user, Role.OWNER).filter(pk=job.queue_id).exists()


def _gang_of(job: Job) -> JobQuerySet:
    assert job.spec.gang
    of_its_set = Job.objects.filter(job_set=job.job_set_id, queue=job.queue_id)
    return of_its_set.filter(attempts__number=1, attempts__claim__gang=job.spec.gang.name)


@transaction.atomic
def cancel_set(job_set: JobSet, *, actor: User) -> int:
    """How many had not ended."""
    _require_access(job_set, actor)
    count = cancel_all(Job.objects.filter(job_set=job_set), actor)
    audit.record(actor, "job-set.cancel", job_set, jobs=count)
    return count


@transaction.atomic
def reprioritise_set(job_set: JobSet, priority: int, *, actor: User) -> int:
    """How many jobs it changed. One that Kueue has already keeps its class there."""
    _require_access(job_set, actor)
    if abs(priority) > MAX_PRIORITY:
        raise InputError(f"A priority is from -{MAX_PRIORITY:,} to {MAX_PRIORITY:,}.", "priority")
    ledger.lock()
    with_kueue = Attempt.objects.filter(job__job_set=job_set, cleared_at=None).filter(kueue_labels__isnull=False)
    jobs = Job.objects.filter(job_set=job_set).unfinished().exclude(pk__in=with_kueue.values("job"))
    count = transitions.reprioritise(jobs, priority, job_set.queue_id)
    audit.record(actor, "job-set.reprioritise", job_set, priority=priority, jobs=count)
    return count


def retry_failed(job_set: JobSet, *, actor: User) -> list[Job]:
    """A new job in the set for each that has failed, and for the steps that follow those. A gang is retried whole."""
    _require_access(job_set, actor)
    current = job_sets.current_jobs(job_set)
    failed = current.filter(state=Job.State.FAILED).only("spec", "state", "queue", "job_set").order_by("created_at")
    first = [job.pk for job in _with_ended_gangs(list(failed[: sweeps.MAX_JOBS]))]
    first += current.filter(counts_as__in=_UNSUCCESSFUL).values_list("pk", flat=True)
    jobs = _with_later_steps(job_set, first, actor)
    return store_once(_retries(jobs, actor), "", "", actor, actor)[0]


def _with_ended_gangs(failed: list[Job]) -> list[Job]:
    jobs = [job for job in failed if not job.spec.gang]
    for one in {job.spec.gang: job for job in failed if job.spec.gang}.values():
        members = list(_gang_of(one).order_by("created_at"))
        jobs += members if all(each.is_final for each in members) else []
    if failed and not jobs:
        raise InputError("A gang is retried whole, once all its jobs have ended. Wait, or cancel the rest.")
    return jobs


@transaction.atomic
def release(job: Job, *, actor: User) -> None:
    """Stop counting pods that are overdue to stop. Should they still run, the cluster is fuller than it seems."""
    require_operator(actor)
    for attempt_id in job.attempts.filter(claim__in=ledger.overdue()).values_list("pk", flat=True):
        with transitions.locked(pk=attempt_id) as attempt:
            transitions.give_up_on(attempt)
        audit.record(actor, "job.release", job)
    for worker in ExtraWorker.objects.open().filter(attempt__job=job, claim__in=ledger.overdue()):
        with transitions.locked(pk=worker.attempt_id):
            ledger.release(worker.claim)
        send_task.admission()
        audit.record(actor, "job.release", job)


def may_act_on(subject: Job | JobSet, user: User) -> bool:
    return Department.objects.with_role(user, Role.MEMBER).filter(pk=subject.queue_id).exists()


def _require_access(subject: Job | JobSet, actor: User) -> None:
    type(subject).objects.visible_to(actor).find(subject.pk)
    if not may_act_on(subject, actor):
        raise PermissionDenied("You may watch this queue's jobs, but not act on them.")


def cancel_jobs_of(user: User, actor: User) -> int:
    """Running ones too, since they run the user's code with the queue's secrets. A build that others wait for stays."""
    awaited = Job.objects.unfinished().exclude(owner=user).exclude(build=None).values("build")
    return cancel_all(Job.objects.filter(owner=user).exclude(pk__in=awaited), actor)


def cancel_all(jobs: JobQuerySet, actor: User, cause: Finding | None = None) -> int:
    ledger.lock()  # or the room that the first ones free would start the rest
    count = bulk_transitions.cancel_unplaced(jobs, actor, cause)
    placed = jobs.unfinished().values_list("pk", flat=True)
    return count + sum(transitions.cancel(pk, actor.pk, cause) for pk in placed)
