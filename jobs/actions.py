"""What users do to jobs. Forms and REST both come through here."""

from dataclasses import replace

from django.db import IntegrityError, transaction

from jobs.lifecycle import transitions
from jobs.models import Job
from jobs.spec.model import JobSpec
from jobs.spec.submission import Submission
from portal.core import audit
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import ledger
from quotas.engine.explain import explain
from quotas.models import Cluster, Tenant

DEFAULT_QUEUE = "default"


class KeyReused(Exception):
    """The idempotency key belongs to a different request."""


def prepare(submission: Submission, queue_name: str, *, actor: User) -> tuple[Tenant, JobSpec]:
    """The queue and the spec that submitting would give, or the reason to refuse. It changes nothing."""
    queue = _choose_queue(submission, queue_name, actor)
    image = submission.spec.image or queue.profile.default_image or submission.fallback_image
    if not image and Cluster.objects.filter(takes_jobs=True, backend=Cluster.Backend.KUBERNETES).exists():
        raise InputError(Problem(f"Name an image: queue {queue} has no default one.", "image_uri"))
    spec = submission.spec.model_copy(update={"queue": queue.name, "image": image})
    decision = ledger.decide_alone(queue, spec.demand)
    if decision.can_never_run:
        raise InputError(Problem(f"{explain(decision)} It could never start."))
    return queue, spec


def submit(submission: Submission, queue_name: str = "", *, key: str = "", actor: User) -> tuple[Job, bool]:
    """The job, and whether it is new. The same `key` again gives the first job back."""
    fingerprint = submission.fingerprint(queue_name)
    if earlier := _earlier(actor, key, fingerprint):
        return earlier, False
    try:
        with transaction.atomic():
            queue, spec = prepare(submission, queue_name, actor=actor)
            job = Job.objects.create(
                queue=queue,
                owner=actor,
                text=submission.text,
                template=submission.template,
                values=submission.values,
                given_name=submission.given_name,
                spec_data=spec.model_dump(),
                warnings=submission.warnings,
                idempotency_key=key,
                fingerprint=fingerprint,
                name=spec.name,
                kind=spec.kind,
                priority=spec.priority,
                demand=spec.demand,
            )
            transitions.queue(job)
            audit.record(actor, "job.submit", job, queue=queue.name)
    except IntegrityError:
        if earlier := _earlier(actor, key, fingerprint):  # a twin request won the race
            return earlier, False
        raise
    return job, True


def run_again(job: Job, *, key: str = "", actor: User) -> tuple[Job, bool]:
    _require_access(job, actor)
    again = Submission(job.spec, job.text, job.warnings, job.template, job.values, job.given_name)
    return submit(again, job.queue.name, key=key, actor=actor)


@transaction.atomic
def cancel(job: Job, *, actor: User) -> None:
    """A job that has ended, or whose last attempt already has its outcome, keeps that outcome."""
    _require_access(job, actor)
    open_job = Job.objects.filter(pk=job.pk, cancelled_by=None).exclude(state__in=Job.FINAL)
    if open_job.update(cancelled_by=actor):  # this also locks the job, so its attempt count stands still
        job.refresh_from_db(fields=["attempt_count"])
        with transitions.locked(job=job, number=job.attempt_count) as attempt:
            transitions.stop(attempt, Job.State.CANCELLED)
        audit.record(actor, "job.cancel", job)


def _require_access(job: Job, actor: User) -> None:
    Job.objects.visible_to(actor).only("pk").find(job.pk)


def _earlier(actor: User, key: str, fingerprint: str) -> Job | None:
    job = actor.jobs.filter(idempotency_key=key).first() if key else None
    if job and (job.fingerprint != fingerprint or not Job.objects.visible_to(actor).filter(pk=job.pk).exists()):
        raise KeyReused
    return job


def _choose_queue(submission: Submission, chosen: str, actor: User) -> Tenant:
    queues = {queue.name.lower(): queue for queue in Tenant.objects.visible_to(actor).order_by("name")}
    if not queues:
        raise InputError(Problem("You are in no queue yet. Ask an operator to add you to a department.", "queue"))
    wanted = chosen or submission.spec.queue
    if queue := queues.get(wanted.lower() or (next(iter(queues)) if len(queues) == 1 else DEFAULT_QUEUE)):
        return queue
    trouble = f"You are in no queue named “{wanted}”." if wanted else "Name a queue."
    problem = Problem(f"{trouble} Yours are: {', '.join(map(str, queues.values()))}.", "queue")
    raise InputError(problem if chosen else replace(problem, line=submission.queue_line))
