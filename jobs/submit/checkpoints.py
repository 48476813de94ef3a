"""Finding the checkpoint that a job resumes, and noticing that a job counts on a checkpoint folder."""

import json

from jobdeck.errors import InputError
from jobs.diagnosis.checkpoints import NO_CHECKPOINT
from jobs.models import Job
from jobs.spec import profile_limits
from jobs.spec.model import JobSpec, Resume
from jobs.spec.profile_limits import CHECKPOINT_VARIABLE
from jobs.uploads.packer import scripts_of
from portal.core.models import User
from quotas.models import Department

FIELD = "resume"
_NOT_SET = f"It uses {CHECKPOINT_VARIABLE}, which will not be set"


def find_job(job_id: str, user: User) -> Job:
    jobs = Job.objects.visible_to(user).select_related("queue")
    if job := jobs.filter(pk=job_id.lower()).first() if job_id.isalnum() else None:
        return job
    raise InputError(f"There is no job {job_id} in your queues.", FIELD)


def left_by(job: Job) -> Resume | None:
    """A job that never started passes on the checkpoint that it was given."""
    attempt = job.attempts.exclude(started_at=None).select_related("cluster").defer("manifests").last()
    if attempt is None:
        return job.spec.resume
    profile = attempt.admission.profile
    if not (name := profile_limits.checkpoint_volume(job.spec, profile)):
        return None
    volume = profile.volumes[name]
    namespace = "" if volume.nfs or attempt.is_local else attempt.namespace
    return Resume(job=job.pk, cluster=str(attempt.cluster), namespace=namespace, volume=name, source=volume.source)


def can_resume(job: Job) -> bool:
    has_found_none = any(each["code"] == NO_CHECKPOINT for each in job.findings)
    return job.is_final and not has_found_none and left_by(job) is not None


def for_queue(queue: Department, job: Job) -> Resume:
    """That job's checkpoint, for a job of this queue to start from."""
    if not job.is_final:
        raise InputError(f"Job {job.pk} has not ended, so its checkpoint may still change. Wait, or cancel it.", FIELD)
    if not (resume := left_by(job)):
        why = "had no checkpoint folder" if job.started_at else "never started"
        raise InputError(f"Job {job.pk} {why}, so there is nothing to resume.", FIELD)
    if queue.settings_from.pk != job.queue.settings_from.pk:
        raise InputError(f"The checkpoint of job {job.pk} belongs to queue {job.queue}. Submit to that queue.", FIELD)
    return resume


def resuming(spec: JobSpec, resume: Resume) -> JobSpec:
    its_checkpoint = f"The checkpoint of job {resume.job}"
    if not spec.has_checkpoint_folder:
        raise InputError("A manifest's pods get no checkpoint folder, so they cannot resume.", FIELD)
    if spec.cluster not in ("", resume.cluster):
        raise InputError(f"{its_checkpoint} is on cluster {resume.cluster}, not {spec.cluster}.", FIELD)
    if spec.checkpoint_volume not in ("", resume.volume):
        raise InputError(f"{its_checkpoint} is on the volume {resume.volume}, not {spec.checkpoint_volume}.", FIELD)
    return spec.but(resume=resume)


def is_named_in(spec: JobSpec) -> bool:
    texts = [*scripts_of(spec), *(value for _, value in spec.expanded_env), *spec.env.values()]
    texts += [json.dumps([spec.manifest.body, spec.manifest.config_maps])] if spec.manifest else []
    return any(CHECKPOINT_VARIABLE in text for text in texts)


def say_missing(spec: JobSpec, queue: Department, clusters: list[str]) -> str:
    if spec.manifest:
        return f"{_NOT_SET}: a manifest's pods get no checkpoint folder. Mount one of the queue's volumes."
    return (
        f"{_NOT_SET}: queue {queue} has no checkpoint volume on {' or '.join(clusters)}. "
        "An operator can name a storage class for checkpoints in the cluster's settings."
    )


def is_warning(text: str) -> bool:
    return _NOT_SET in text
