"""Where a submit begins. A repeated idempotency key gives the first answer again."""

from dataclasses import replace

from django.db import IntegrityError
from django.utils import timezone

from jobs.models import Job
from jobs.submit import create
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from portal.core.models import User, random_id
from portal.text.problems import InputError


class KeyReused(InputError):
    def __init__(self) -> None:
        super().__init__("This key was used for a different request.", "Idempotency-Key")


def submit(request: SubmitRequest, *, key: str = "", actor: User) -> tuple[list[Job], bool]:
    """The jobs, all or none, and whether they are new. The same `key` again gives the first ones back."""
    if earlier := earlier_answer(key, request.fingerprint, actor, actor):
        return earlier, False
    prepared = Preparer(actor).prepare(request)
    if request.inputs.sweep:
        name = f"{request.inputs.name[:150] or request.template or 'sweep'}-{timezone.now():%m%d}-{random_id()[:4]}"
        prepared = [replace(each, spec=each.spec.but(job_set=each.spec.job_set or name)) for each in prepared]
    return store_once(prepared, key, request.fingerprint, actor, actor)


def store_once(
    prepared: list[Prepared], key: str, fingerprint: str, actor: User, owner: User
) -> tuple[list[Job], bool]:
    create.write_uploads(prepared)
    try:
        return create.store(prepared, key, fingerprint, actor)
    except IntegrityError:
        if earlier := earlier_answer(key, fingerprint, actor, owner):  # a twin request won the race
            return earlier, False
        if any(each.retry_of for each in prepared):
            raise InputError("Someone else has just retried that.") from None
        raise


def earlier_answer(key: str, fingerprint: str, actor: User, owner: User) -> list[Job]:
    """The answer that the first request with this key got."""
    made = list(Job.objects.filter(owner=owner, idempotency_key=key).for_listing().order_by("position")) if key else []
    if not made:
        return []
    if made[0].fingerprint != fingerprint or not Job.objects.visible_to(actor).filter(pk=made[0].pk).exists():
        raise KeyReused
    ids, jobs = made[0].answered_ids or [job.pk for job in made], {job.pk: job for job in made}
    for known in Job.objects.filter(pk__in=set(ids) - jobs.keys()).for_listing():
        known.was_known, jobs[known.pk] = True, known
    return [jobs[each] for each in ids]
