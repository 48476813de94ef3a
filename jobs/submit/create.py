"""Storing prepared jobs. A sweep has thousands, so they are written in batches."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import timedelta
from functools import cache

from django.conf import settings
from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from jobdeck.errors import InputError
from jobs.diagnosis.dependencies import say_waiting
from jobs.models import Attempt, EnvFile, Job, JobSet, Source
from jobs.models.job import WAITING_ITS_TURN
from jobs.secrets import encryption
from jobs.submit import builds, dependencies, new_attempts
from jobs.submit.prepare import Prepared
from jobs.uploads.store import lock_against_expiry
from portal.core import audit
from portal.core.db import bulk, statistics
from portal.core.models import User, random_id
from quotas.accounting import ledger
from quotas.models import Claim, Department

BATCH = 1000  # jobs whose claims, attempts and events are in memory at once
_NOT_ADMITTED = (Claim.State.BLOCKED, Claim.State.WAITING)
_OF_WAITING_JOBS: dict[type[Model], list[str]] = {
    Job: ["state", "reason", "queue_id", "job_set_id"],
    Attempt: ["state", "job_id", "cluster_id", "cleared_at"],
    Claim: ["state", "cluster_id", "department_id", "batch", "signature"],
}


def write_uploads(prepared: Sequence[Prepared]) -> None:
    """Before `store` and its transaction, since the file store may be across the network."""
    for packer in {each.packer for each in prepared}:
        packer.write()


@transaction.atomic
def store(prepared: Sequence[Prepared], key: str, fingerprint: str, actor: User) -> tuple[list[Job], bool]:
    """A job for each, and whether any is new: a clientId that its queue has seen gives that job."""
    # So that two requests cannot both find none, and no dependency is settled while its jobs change.
    if any(each.build or each.spec.client_id or each.awaited or each.again_of for each in prepared):
        ledger.lock()
    for queue in ledger.lock_against_archiving({each.queue for each in prepared}):
        raise InputError(f"Queue {queue} has just been archived.", "queue")
    known = _by_client_id(prepared)
    _refuse_split_gangs(prepared, known)
    _refuse_overfull_queues([each.queue for each in prepared if (each.queue.pk, each.spec.client_id) not in known])
    for packer in {each.packer for each in prepared}:
        packer.keep()
    builder, jobs, new = _JobBuilder(prepared), list[Job](), []
    for each in prepared:
        job = known.get((each.queue.pk, each.spec.client_id))
        if job is None:
            job = builder.job(each)
            job.idempotency_key, job.fingerprint, job.position = key, fingerprint, len(jobs)
            new.append((job, each))
        if each.spec.client_id:
            known[each.queue.pk, each.spec.client_id] = job
        jobs.append(job)
    if key and 0 < len(new) < len(jobs):
        new[0][0].answered_ids = [job.pk for job in jobs]
    new, batches = [*builder.builds, *new], defaultdict[int, str](random_id)
    for part in (new[start : start + BATCH] for start in range(0, len(new), BATCH)):
        bulk.insert([job for job, _ in part])
        new_attempts.queue_first([(job, each.route.options, each.signature) for job, each in part], batches)
    _store_dependencies(new)
    if len(new) >= BATCH:
        statistics.refresh(_OF_WAITING_JOBS)
    _audit([job for job, _ in new], actor)
    return jobs, bool(new)


def _store_dependencies(new: Sequence[tuple[Job, Prepared]]) -> None:
    if successors := {each.retry_of.pk: job.pk for job, each in new if each.retry_of}:
        dependencies.wait_for_successors(successors)
    if again := {each.again_of.pk: job for job, each in new if each.again_of and job.spec.after}:
        dependencies.store_again(again)
    elif first := [job for job, each in new if (job.spec.after or job.step) and not each.again_of]:
        dependencies.store_new(first, {key: found for _, each in new for key, found in each.awaited.items()})


def _audit(jobs: Sequence[Job], actor: User) -> None:
    """Several of one set are one entry, or a sweep would bury everything else."""
    together = {key: count for key, count in Counter(job.job_set for job in jobs).items() if key and count > 1}
    alone = [(job, {"queue": job.queue.name}) for job in jobs if job.job_set not in together]
    audit.record_each(actor, "job.submit", alone)
    for job_set, count in together.items():
        audit.record(actor, "job-set.submit", job_set, queue=job_set.queue.name, jobs=count)


def _refuse_overfull_queues(queues: Sequence[Department]) -> None:
    for queue, count in Counter(queues).items():
        waiting = Claim.objects.of_jobs().filter(department=queue, state__in=_NOT_ADMITTED).count()
        if waiting + count > settings.MAX_WAITING_JOBS:
            limit = f"{settings.MAX_WAITING_JOBS:,} waiting jobs, and these {count:,} would make {waiting + count:,}"
            raise InputError(f"Queue {queue} takes at most {limit}.", "queue")


def _by_client_id(prepared: Sequence[Prepared]) -> dict[tuple[int, str], Job]:
    ids = {each.spec.client_id for each in prepared} - {""}
    earlier = Job.objects.filter(queue__in={each.queue for each in prepared}, client_id__in=ids).exclude(client_id="")
    known = {(job.queue_id, job.client_id): job for job in (earlier.for_listing() if ids else ())}
    for job in known.values():
        job.was_known = True
    return known


def _refuse_split_gangs(prepared: Sequence[Prepared], known: Collection[tuple[int, str]]) -> None:
    seen, repeated = set(known), defaultdict(set)
    for each in prepared:
        key = (each.queue.pk, each.spec.client_id)
        repeated[each.spec.gang].add(key in seen)
        seen |= {key} if each.spec.client_id else set()
    if any(gang and len(answers) > 1 for gang, answers in repeated.items()):
        raise InputError("Only some jobs of a gang have a new clientId. Give each of them a new one.")


def _shared_uploads(prepared: Sequence[Prepared]) -> dict[str, dict[str, str | None]]:
    """By their file's text, the uploads of a request whose jobs got different parts of them."""
    parts = {(each.spec.code.upload, each.spec.build and each.spec.build.upload) for each in prepared}
    if len(parts) < 2 or prepared[0].again_of:
        return {}
    request = max((each.request for each in prepared), key=lambda each: bool(each.upload))
    lock_against_expiry(request.upload, request.build_upload)
    return {request.text: {"upload_id": request.upload or None, "build_upload_id": request.build_upload or None}}


def _job_set(queue: Department, name: str, is_pipeline: bool) -> JobSet:
    return JobSet.objects.get_or_create(queue=queue, name=name, defaults={"is_pipeline": is_pipeline})[0]


def _say_waiting(prepared: Prepared) -> str:
    if not prepared.spec.after:
        return new_attempts.WAITING_FOR_IMAGE if prepared.build else WAITING_ITS_TURN
    names = {key: each.name for key, each in prepared.awaited.items()}
    return say_waiting([(names.get(each.name, each.name), each.condition) for each in prepared.spec.after])


class _JobBuilder:
    def __init__(self, every: Sequence[Prepared]) -> None:
        self._uploads = _shared_uploads(every)
        self._moment = timezone.now()
        self._sources: dict[str, Source] = {}
        self._set = cache(_job_set)
        self._gang = cache(lambda name: random_id())
        self._builds: dict[tuple[int, str], Job] = {}
        self.builds: list[tuple[Job, Prepared]] = []

    def job(self, prepared: Prepared) -> Job:
        spec, request = prepared.spec, prepared.request
        spec = spec.but(gang=spec.gang.but(name=self._gang(spec.gang.name))) if spec.gang else spec
        build = self._build(prepared.build) if prepared.build else None
        self._moment += timedelta(microseconds=1)  # queues and lists keep the file's order
        job = Job(
            queue=prepared.queue,
            owner=prepared.owner,
            job_set=self._set(prepared.queue, spec.job_set, bool(spec.step)) if spec.job_set else None,
            retry_of=prepared.retry_of,
            client_id=spec.client_id,
            step=spec.step,
            source_id=prepared.again_of.source_id if prepared.again_of else self._source(prepared).pk,
            filled=prepared.filled,
            template=request.template,
            template_version=request.template_version,
            values=dict(prepared.values),
            workers=dict(request.inputs.workers),
            given_name=request.inputs.name,
            upload_id=spec.code.upload or (spec.build.upload if spec.build and request.upload else None),
            spec=spec,
            is_sized_by_cluster=prepared.is_sized_by_cluster,
            warnings=prepared.warnings,
            build=build,
            build_key=builds.key_of(spec),
            name=spec.name,
            kind=spec.kind,
            priority=spec.priority,
            demand=spec.demand,
            reason=_say_waiting(prepared),
            attempt_count=1,
            created_at=self._moment,
        )
        job.sizings = job.sizings_to_store(prepared.route.sizings)
        return job

    def _source(self, prepared: Prepared) -> Source:
        if (text := prepared.request.text) not in self._sources:
            given = json.dumps(asdict(prepared.request.inputs))
            self._sources[text] = Source.objects.create(text=text, given=given, **self._uploads.get(text, {}))
            if secret_env := prepared.request.secret_env:
                ciphertext = encryption.encrypt_variables(secret_env)
                EnvFile.objects.create(source=self._sources[text], owner=prepared.owner, ciphertext=ciphertext)
        return self._sources[text]

    def _build(self, prepared: Prepared) -> Job:
        key = (prepared.queue.pk, builds.key_of(prepared.spec))
        if key not in self._builds:
            self._builds[key] = builds.find_same(prepared.spec, prepared.queue) or self.job(prepared)
            if self._builds[key]._state.adding:
                self.builds.append((self._builds[key], prepared))
        return self._builds[key]
