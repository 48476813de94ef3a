"""Where a submit begins. A repeated idempotency key gives the first answer again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from django.conf import settings
from django.db import IntegrityError
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.models import Job, JobSet
from jobs.spec.model import JobSpec
from jobs.submit import create
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from portal.core.db import health
from portal.core.models import User, random_id
from quotas.models import Department


class KeyReused(InputError):
    def __init__(self) -> None:
        super().__init__("This key was used for a different request.", "Idempotency-Key")


def submit(
    request: SubmitRequest, *, key: str = "", set_name: str = "", env: Mapping[str, str] | None = None, actor: User
) -> tuple[list[Job], bool]:
    """The jobs, all or none, and whether they are new. The same `key` again gives the first ones back.

    `set_name` begins the name of a set that is made for them, and `env` has variables of Jobdeck's own.
    """
    if earlier := earlier_answer(key, request.fingerprint, actor, actor):
        return earlier, False
    prepared = _in_their_set(Preparer(actor).prepare(request), request, set_name)
    if env:
        prepared = [replace(each, spec=each.spec.but(env={**each.spec.env, **env})) for each in prepared]
    return store_once(prepared, key, request.fingerprint, actor, actor)


def _in_their_set(prepared: list[Prepared], request: SubmitRequest, stem: str) -> list[Prepared]:
    """Each run of a pipeline is a new set, and so is a sweep that names none."""
    if prepared[0].spec.step:
        name = _new_set_name(stem or pipeline_name(request, [each.spec for each in prepared]), prepared[0].queue)
        return [replace(each, spec=each.spec.but(job_set=name)) for each in prepared]
    if request.inputs.sweep or any(each.spec.swept for each in prepared):
        name = _new_set_name(stem or request.inputs.name or request.template or "sweep", prepared[0].queue)
        return [replace(each, spec=each.spec.but(job_set=each.spec.job_set or name)) for each in prepared]
    return prepared


def pipeline_name(request: SubmitRequest, specs: Sequence[JobSpec]) -> str:
    named = next(filter(None, [request.inputs.name, *(spec.job_set for spec in specs), request.template]), "")
    usual = [spec for spec in specs if all(each.condition == "succeeded" for each in spec.after)] or specs
    return named or "-to-".join(dict.fromkeys([specs[0].step, usual[-1].step]))


def _new_set_name(stem: str, queue: Department) -> str:
    while True:
        name = f"{stem[:150]}-{timezone.now():%m%d}-{random_id()[:4]}"
        if not JobSet.objects.filter(queue=queue, name=name).exists():
            return name


def store_once(
    prepared: list[Prepared], key: str, fingerprint: str, actor: User, owner: User
) -> tuple[list[Job], bool]:
    create.write_uploads(prepared)
    try:
        return create.store(prepared, key, fingerprint, actor)
    except IntegrityError as error:
        if earlier := earlier_answer(key, fingerprint, actor, owner):  # a twin request won the race
            return earlier, False
        if settings.KEEP_JOBS_DAYS and health.code_of(error) in health.BROKEN_FOREIGN_KEY:
            raise InputError("An old job or set that this request uses has just been removed. Try again.") from None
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
