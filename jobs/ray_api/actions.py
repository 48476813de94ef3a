"""What Ray's client does to jobs, and how it names them."""

from dataclasses import replace

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.http import Http404

from jobdeck.errors import InputError, Problem
from jobs import actions, library
from jobs.models import Job, JobQuerySet, RaySubmission
from jobs.ray_api import driver_size, job_file
from jobs.ray_api.request import JobSubmitRequest
from jobs.submit import create
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.queues import MOST_NAMED
from jobs.submit.request import SubmitRequest
from portal.core import audit
from portal.core.models import User
from quotas.models import Department

MOST_LISTED = 500


def _visible_to(user: User) -> JobQuerySet:
    jobs = Job.objects.visible_to(user).exclude(ray_submission__is_deleted=True)
    return jobs.select_related("ray_submission").defer("filled", "sizings", "values")


def _lookup(name: str, user: User) -> Job | None:
    jobs = _visible_to(user)
    own = RaySubmission.objects.filter(owner=user, submission_id=name, is_deleted=False)
    return jobs.filter(pk__in=own.values("job")).first() or jobs.filter(pk=name).first()


def find(name: str, user: User) -> Job:
    """By one of the user's own submission ids, or else by Jobdeck's id."""
    job = _lookup(name, user) if name.isprintable() else None
    if job is None:
        raise Http404(f"Job {name} does not exist")
    return job


def own_submission(job: Job, user: User) -> RaySubmission | None:
    return job.ray_submission if hasattr(job, "ray_submission") and job.owner_id == user.pk else None


def newest_in(queue: str, user: User) -> list[Job]:
    """The queue's Ray jobs, however they were submitted. A department's name stands for the user's own queue in it."""
    named = Q(name__iexact=queue) | Q(parent__name__iexact=queue, person=user)
    queues = list(Department.objects.visible_to(user).filter(named))
    if not queues:
        raise Http404(f"You are in no queue named “{queue}”")
    jobs = _visible_to(user).filter(queue__in=queues, kind="ray")
    return list(jobs.order_by("-created_at")[:MOST_LISTED])


def submit(request: JobSubmitRequest, queue: str, compute_config: str, *, actor: User) -> RaySubmission:
    if request.chosen_id and _lookup(request.chosen_id, actor):
        raise _repeated(request.chosen_id)
    if compute_config and not library.find(library.Kind.COMPUTE_CONFIG, compute_config, actor):
        names = [each.name for each in library.entries(library.Kind.COMPUTE_CONFIG, actor)][:MOST_NAMED]
        raise InputError(f"There is no compute config “{compute_config}”. You can use: {', '.join(names) or 'none'}.")
    prepared = _prepare(job_file.write(request, queue, compute_config, actor=actor), actor)
    for sizing in [prepared.spec.sizing, *prepared.route.sizings.values()]:
        driver_size.require_room(request, sizing.groups[0])
    prepared = replace(prepared, warnings=[*prepared.warnings, *driver_size.warnings(request, prepared.spec.groups)])
    create.write_uploads([prepared])
    try:
        with transaction.atomic():
            [job], _ = create.store([prepared], "", prepared.request.fingerprint, actor)
            return RaySubmission.objects.create(
                job=job,
                owner=actor,
                submission_id=request.chosen_id or job.pk,
                metadata=request.metadata,
                runtime_env=request.sent_runtime_env,
            )
    except IntegrityError:
        if _lookup(request.chosen_id, actor):  # a twin request won the race
            raise _repeated(request.chosen_id) from None
        raise


def _repeated(name: str) -> InputError:
    """Programs look for Ray's words "already exists"."""
    return InputError(f"A job with submission_id {name} already exists. Choose another, or delete that job.")


def _prepare(request: SubmitRequest, actor: User) -> Prepared:
    try:
        [prepared] = Preparer(actor).prepare(request)
    except InputError as error:
        raise InputError.of(*map(_for_rays_client, error.problems)) from None
    return prepared


def _for_rays_client(problem: Problem) -> Problem:
    """Its user has not seen the job file, and cannot change all of it."""
    if problem.field == "image_uri" and "no default" in problem.message:
        how = "Ask an operator to set default_image, or an owner to set the team's image, to one that has Ray."
        return Problem(f"The queue has no default image. {how}")
    return replace(problem, line=None)


def stop(job: Job, *, actor: User) -> bool:
    """Whether it had yet to end."""
    actions.cancel(job, actor=actor)
    return not job.is_final


@transaction.atomic
def delete(job: Job, *, actor: User) -> None:
    """Ray's client no longer finds it, and its id is free again. The job, its log and its cost stay."""
    submission = own_submission(job, actor)
    if submission is None:
        raise PermissionDenied("You can delete only the jobs that you submitted with Ray's client.")
    if not job.is_final:
        raise InputError(f"Job {submission.submission_id} has not ended. Stop it first.")
    if RaySubmission.objects.filter(pk=job.pk, is_deleted=False).update(is_deleted=True):
        audit.record(actor, "job.hide-from-ray", job, submission_id=submission.submission_id)
