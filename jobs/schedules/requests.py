"""What a schedule submits: the request that it stores, and the one that a job or a set came from."""

from dataclasses import dataclass, replace

from jobdeck.errors import InputError
from jobs import library
from jobs.models import Job, JobSet, Schedule
from jobs.spec import placeholders
from jobs.submit import clones, create
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from portal.core.models import User

_CLIENT_ID = "A job with a clientId is submitted only once, so a schedule would never run it again. Remove that."
_BY_HAND = "Make the schedule from the form, or with jobdeck schedule create."


@dataclass(frozen=True)
class CheckedRequest:
    request: SubmitRequest
    jobs: list[Prepared]

    @property
    def warnings(self) -> list[str]:
        awaited = {each.name: None for job in self.jobs for each in job.awaited.values()}
        same = [f"Every run waits for the same earlier {name}, and gets its outputs." for name in awaited]
        resumed = {job.spec.resume.job for job in self.jobs if job.spec.resume}
        same += [f"Every run starts from the same checkpoint, that of job {key}." for key in resumed]
        return [*dict.fromkeys(warning for job in self.jobs for warning in job.warnings), *same]

    def put_into(self, schedule: Schedule) -> None:
        """Inside the transaction that saves the schedule, which then holds the uploads."""
        request = self.request
        for packer in {job.packer for job in self.jobs}:
            packer.keep()
        store.lock_against_expiry(request.upload, request.build_upload)
        schedule.text, schedule.inputs = request.text.lstrip("\n"), request.inputs
        schedule.swept = list(request.inputs.sweep)
        schedule.queue, schedule.given_queue = self.jobs[0].queue, request.queue
        schedule.template, schedule.template_version = request.template, request.template_version
        schedule.upload_id, schedule.build_upload_id = request.upload or None, request.build_upload or None


def check(request: SubmitRequest, actor: User) -> CheckedRequest:
    """All that a submit would check. Not in a transaction, since it may write to the file store."""
    if request.secret_env:
        raise InputError("A schedule keeps no env file. Store the values as secrets, and name them in its job file.")
    require_template(request, actor)
    for key in filter(None, (request.upload, request.build_upload)):
        store.find(key, actor)
    preparer = Preparer(actor)
    read = preparer.read(request)
    jobs = preparer.prepare(request, read)
    if any(job.spec.client_id for job in jobs):
        raise InputError(_CLIENT_ID)
    # A queue that was only the default would stop being that when its owner joins a second one.
    if request.queue or not any(job.spec.queue for by_cluster in read for job in by_cluster.values()):
        request = replace(request, queue=jobs[0].queue.name) if len({job.queue for job in jobs}) == 1 else request
    create.write_uploads(jobs)
    return CheckedRequest(request, jobs)


def require_template(request: SubmitRequest, user: User) -> None:
    """Its authors may have taken it back."""
    reference = f"{request.template}:{request.template_version}"
    if request.template_version and not library.find(library.Kind.TEMPLATE, reference, user):
        raise InputError(f"The template {request.template} is archived, or is no longer shared with {user}.")


def of_schedule(schedule: Schedule) -> SubmitRequest:
    template = (schedule.template, schedule.template_version)
    upload, build_upload = schedule.upload_id or "", schedule.build_upload_id or ""
    inputs = replace(schedule.inputs, sweep={name: schedule.inputs.sweep[name] for name in schedule.swept})
    return SubmitRequest(schedule.text, inputs, schedule.given_queue, upload, *template, build_upload)


def of_job(job: Job, user: User) -> SubmitRequest:
    """With its own values, so that one job of a sweep gives one job. A file of several gives them all."""
    if job.is_build or job.spec.home:
        raise InputError("An image build or a workspace cannot be scheduled.")
    chosen, (upload, build_upload) = clones.choices_of(job, user), clones.uploads_of(job, user)
    if not job.step and (job.spec.swept or len(placeholders.load_all(job.text)) > 1):
        chosen.pop("job_set", None)  # it was made for that one request
    queue = chosen.pop("queue", "")
    inputs = replace(clones.inputs_of(job), **chosen)
    return SubmitRequest(job.text, inputs, queue, upload, job.template, job.template_version, build_upload)


def of_set(job_set: JobSet, user: User) -> SubmitRequest:
    jobs = Job.objects.filter(job_set=job_set, retry_of=None)
    if job_set.is_pipeline:
        return of_job(jobs.earliest("created_at"), user)
    if jobs.values("source").distinct().count() != 1:
        raise InputError("The jobs of this set came from several requests. Schedule each from its own page.")
    first = jobs.earliest("created_at")
    if (given := first.source.inputs) is None:
        raise InputError(f"This set is from a release that did not keep its sweep. {_BY_HAND}")
    request = of_job(first, user)
    return replace(request, inputs=replace(request.inputs, values=given.values, sweep=given.sweep))
