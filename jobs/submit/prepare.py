"""From what someone asks for to jobs that are ready to store: read, checked against their queue, and sized."""

import contextlib
import importlib.util
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_some
from jobs import library
from jobs.models import Job
from jobs.secrets import choosing
from jobs.sizing.job_size import enlarged, resized, widened
from jobs.spec import secret_lookalikes, submission, sweeps
from jobs.spec.manifests import profile_limits
from jobs.spec.model import After, JobSpec, KeyMessage, Shape
from jobs.spec.notes import Notes
from jobs.spec.profile_limits import CHECKPOINT_VARIABLE, checkpoint_volume
from jobs.spec.submission import DefaultConfig, Submission
from jobs.submit import builds, checkpoints, dependencies
from jobs.submit.defaults import Defaulter
from jobs.submit.queues import QueueChooser
from jobs.submit.request import SubmitRequest
from jobs.submit.routing import HOPELESS, Route, Router
from jobs.uploads.packer import Packer
from portal.core.models import User
from quotas.engine_input import gangs
from quotas.models import Department

WIDENED = "Unlike its file says, it may use any machine that is at least as large, and one on demand for a spot one."
SHRUNK = "Its pods have the smaller size that was suggested for an earlier run, which its file does not show."
ENLARGED = "The pods of {} have twice the memory of the run before, which its file does not show."
_NO_TORCH = "Jobs run on the portal's machine, and its Python has no PyTorch. Install torch there with pip."
EVERY_CLUSTER = ""  # in place of a cluster's name, for a job that is the same on all


@dataclass(frozen=True)
class Prepared:
    request: SubmitRequest
    owner: User
    packer: Packer  # has its part of an upload, which is not stored yet
    queue: Department
    spec: JobSpec  # sized for the first cluster of its route
    route: Route
    signature: str  # see `Router.signature`
    filled: str = "{}"
    values: Mapping[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    is_sized_by_cluster: bool = False
    build: "Prepared | None" = None
    awaited: Mapping[str, dependencies.Awaited] = field(default_factory=dict)  # by the ids in its `after`
    again_of: Job | None = None  # the job that it repeats
    retry_of: Job | None = None  # the job whose place in a set it takes


class Preparer:
    """What submitting would store, or the reasons to refuse. It changes nothing, and serves one request."""

    def __init__(self, actor: User, *, refuses_hopeless: bool = True) -> None:
        self.actor, self.router = actor, Router(refuses_hopeless=refuses_hopeless)
        self._queues = QueueChooser(actor, self.router)
        self._packer, self._defaulter, self._secrets = Packer(actor), Defaulter(), choosing.SecretChooser(actor)
        self._priority_cap = cache(lambda queue: queue.priority_cap)
        self._awaited = cache(lambda key: dependencies.find(key, actor))
        self._resumed = cache(lambda key: checkpoints.find_job(key, actor))
        self._checkpoint = cache(checkpoints.for_queue)

    def read(self, request: SubmitRequest, most: int = sweeps.MAX_JOBS) -> list[dict[str, Submission]]:
        """Each job of the file, as it reads on each cluster. A sweep with more than `most` jobs gives a sample."""
        file = submission.File(request.text)
        names = [each.name for each in self.router.clusters if file.differs_by_cluster] or [EVERY_CLUSTER]
        default = cache(partial(self._default_config, request))
        contexts = [replace(library.read_context(self.actor, name), default_config=default) for name in names]
        readings = [file.read(request.inputs, context, most) for context in contexts]
        return [dict(zip(names, alike, strict=True)) for alike in zip(*readings, strict=True)]

    def _default_config(self, request: SubmitRequest, written: str, kind: str) -> DefaultConfig:
        queue = self._queues.named(self._chosen_queue(request, written) or written)  # or `prepare` refuses it
        return self._defaulter.compute_config(queue, kind) if queue else DefaultConfig()

    def prepare(self, request: SubmitRequest, jobs: Sequence[Mapping[str, Submission]] | None = None) -> list[Prepared]:
        jobs = jobs or self.read(request)
        prepared = [self._prepare(*each) for each in zip(jobs, _requests_of(jobs, request), strict=True)]
        for position, (each, by_cluster) in enumerate(zip(prepared, jobs, strict=True)):
            job, first = next(iter(by_cluster.values())), prepared[0]
            if each.spec.step and each.spec.resume:
                raise InputError("Each step of a pipeline has its own checkpoint. Resume the step by itself.", "resume")
            if each.spec.step and each.queue != first.queue:
                said = f"A pipeline runs in one queue, and {first.spec.step} goes to {first.queue}."
                raise job.document.error(("queue",), f"{said} To use two, submit the later part with --after.")
            if awaited := {after.name: self._find(after, job) for after in each.spec.after if not after.is_step}:
                prepared[position] = replace(each, awaited=awaited)
        members = defaultdict(list)
        for each in prepared:
            members[each.spec.gang].append(each)
        for together in (each for gang, each in members.items() if gang and self.router.refuses_hopeless):
            if why := self.why_never(together):
                raise InputError(f"{why} {HOPELESS}")
        return prepared

    def _find(self, after: After, job: Submission) -> dependencies.Awaited:
        if found := self._awaited(after.name):
            return found
        message = f"There is no job or set {after.name} in your queues."
        raise job.document.error(after.path, message) if after.path else InputError(message, "after")

    def why_never(self, together: Sequence[Prepared]) -> str:
        """Why one job, or the jobs of one gang, could never start. Blank if they could."""
        first, options = together[0], gangs.together([each.route.options for each in together])
        why = self.router.why_never(first.queue, options, first.spec.may_borrow)
        if not first.spec.gang:
            return why
        why = why if options else "They share no cluster."
        return why and f"The {len(together)} jobs of a gang start together. {why}"

    def prepare_again(
        self,
        job: Job,
        *,
        by: User,
        is_named: bool = False,
        with_gang: bool = False,
        wider: bool = False,
        larger: str = "",
        shapes: Mapping[str, Shape] | None = None,
        resume: bool = False,
    ) -> Prepared:
        """The same description, sized for the clusters as they are now. `larger` names a group to give more memory.

        A retry stays its owner's, though it may be asked for `by` a colleague. It `is_named` if they asked for
        this very job, and not for its set or an earlier step.
        """
        if job.spec.code.is_from_template and job.upload and job.upload.is_expired:
            raise InputError(
                "The job's copy of its template's code has expired. Clone it, to get that from the template."
            )
        if job.upload_id:
            self._packer.find(job.upload_id)  # it may have expired
        changes = {"client_id": "", "gang": job.spec.gang if with_gang else None, "priority": job.shown_priority}
        changes |= {"image": ""} if job.build_id else {}
        changes |= {} if wider else {"resume": None}
        if shapes or larger or job.state == Job.State.SUCCEEDED:  # otherwise its size is still on trial
            changes["shrunk_from"] = job.pk if shapes else ""
        names = job.sizings if job.is_sized_by_cluster else [EVERY_CLUSTER]
        specs = {name: widened(job.spec_on(name)) if wider else job.spec_on(name) for name in names}
        specs = {name: enlarged(spec, larger) if larger else spec for name, spec in specs.items()}
        specs = {name: resized(spec, shapes) if shapes else spec for name, spec in specs.items()}
        jobs = {
            name: Submission(spec.but(**changes), filled=job.filled, values=job.values) for name, spec in specs.items()
        }
        changed = [WIDENED] * wider + [ENLARGED.format(larger)] * bool(larger) + [SHRUNK] * bool(shapes)
        secrets = self._secrets.for_repeat(job, by, is_named=is_named)
        prepared = self._prepare(jobs, SubmitRequest.of(job, resume=resume), secrets)
        # What was said of secrets and checkpoints may no longer hold.
        kept = [
            each for each in job.warnings if not (each.startswith(choosing.WARNING) or checkpoints.is_warning(each))
        ]
        warnings = [*kept, *changed, *secrets.warnings, *filter(checkpoints.is_warning, prepared.warnings)]
        return replace(prepared, warnings=list(dict.fromkeys(warnings)), again_of=job)

    def _prepare(
        self, by_cluster: Mapping[str, Submission], request: SubmitRequest, secrets: choosing.SecretChoice | None = None
    ) -> Prepared:
        """A job that is run again comes with its `secrets`, and already has its team's defaults."""
        for each in by_cluster.values() if request.secret_env else ():
            each.notes.forget({("envs", name) for name in request.secret_env})  # a SkyPilot task leaves them empty
        usable = {name: each for name, each in by_cluster.items() if not (each.notes.errors or each.notes.blockers)}
        job = next(iter((usable or by_cluster).values()))
        queue, notes = self._queues.choose(job, self._chosen_queue(request, job.spec.queue)), job.notes
        profile = self.router.profile(queue)
        spec = self._with_upload(job, request).but(queue=queue.name)
        if request.inputs.resume and not spec.resume:
            spec = checkpoints.resuming(spec, self._checkpoint(queue, self._resumed(request.inputs.resume)))
        stored_template = request.template if request.template_version else ""
        is_new, secrets = (
            secrets is None,
            secrets or self._secrets.for_new(spec, queue, request.secret_env, stored_template),
        )
        spec = secrets.applied_to(spec)
        if is_new:
            notes.warnings += self._variables_left_behind(spec, request)
            spec = self._defaulter.with_image_and_variables(spec, queue, profile)
        notes.errors += secrets.errors
        notes.warnings += secret_lookalikes.warnings(spec)
        if not (spec.image or spec.build or spec.manifest):
            spec = spec.but(image=profile.default_image or job.template.default_image)
        if spec.manifest:
            notes.errors += profile_limits.errors(spec.manifest, profile)
        if (cap := self._priority_cap(queue)) is not None and spec.priority > cap:
            notes.warn(("priority",), f"Priorities in queue {queue} count up to {cap}.")

        def spec_on(cluster: str) -> JobSpec | None:
            if EVERY_CLUSTER in by_cluster or not usable:
                return spec
            there = usable.get(cluster)
            return spec.sized(there.spec.sizing) if there else None

        route = self.router.route(spec_on, queue, self.actor.username, is_new=True)
        notes.add(route.notes)
        job.require_runnable()
        if spec.kind == "pytorch" and route.cluster and route.cluster.is_local and not _has_torch():
            notes.warn((), _NO_TORCH)
        if "install" in spec.setup and route.cluster and route.cluster.is_local:
            notes.warn(("setup",), "Jobs run on the portal's machine, so what this installs stays there.")
        spec, build = self._noting_checkpoints(spec, queue, route, notes).sized(route.sizing), None
        if spec.build and request.will_upload:
            with _refusing_builds(job):
                builds.destination(spec.build, profile, self.router.clusters_of(queue))
        elif spec.build:
            spec, build = self._with_build(spec, job, request, queue)
        # Whoever fills in a template does not see its lines.
        warnings = [
            str(replace(each, line=None) if request.template else each) for each in job.problems(notes.warnings)
        ]
        return replace(
            self._routed(request, queue, spec, route),
            filled=job.filled,
            values=job.values,
            warnings=list(dict.fromkeys(warnings + secrets.warnings)),
            is_sized_by_cluster=EVERY_CLUSTER not in by_cluster,
            build=build,
        )

    def _variables_left_behind(self, spec: JobSpec, request: SubmitRequest) -> Iterator[KeyMessage]:
        before = self._resumed(request.inputs.resume).spec.env_file_variables if request.inputs.resume else []
        if lacking := [name for name in before if name not in {*spec.secret_variables, *spec.env}]:
            said = f"The job that it resumes got {say_some(lacking, 10)} from an env file, and this one does not."
            yield (), f"{said} Add --env-file."

    def _noting_checkpoints(self, spec: JobSpec, queue: Department, route: Route, notes: Notes) -> JobSpec:
        is_in_upload = (
            spec.code.upload and not spec.home and self._packer.mentions(spec.code.upload, CHECKPOINT_VARIABLE)
        )
        if not (is_in_upload or checkpoints.is_named_in(spec)):
            return spec
        clusters = (each for each in self.router.clusters if each.name in route.sizings)
        lacking = [each.name for each in clusters if not checkpoint_volume(spec, self.router.profile_on(each, queue))]
        if lacking:
            notes.warn((), checkpoints.say_missing(spec, queue, lacking))
        return spec.but(uses_checkpoints=True)

    def _routed(self, request: SubmitRequest, queue: Department, spec: JobSpec, route: Route) -> Prepared:
        return Prepared(request, self.actor, self._packer, queue, spec, route, self.router.signature(queue))

    def _with_upload(self, job: Submission, request: SubmitRequest) -> JobSpec:
        spec = job.spec.but(code=job.spec.code.but(is_from_template=True)) if request.has_templates_code else job.spec
        if request.upload and spec.manifest:
            job.notes.error(("upload",), "A manifest's pods cannot be given an upload. Use a ConfigMap.")
        elif (
            request.upload
            and not spec.code.upload
            and (spec.code.needs_upload or not spec.build or request.build_upload)
        ):
            return self._packer.with_code(spec, request.upload, job.notes)
        elif spec.code.needs_upload and not (spec.code.upload or request.will_upload):
            key = "working_dir" if spec.code.working_dir else "py_modules" if spec.code.modules else "requirements"
            how = "Upload the folder with the job, or submit with the command line, which does."
            job.notes.block((key,), f"This is on your machine. {how}")
        return spec

    def _with_build(
        self, spec: JobSpec, job: Submission, request: SubmitRequest, queue: Department
    ) -> tuple[JobSpec, Prepared]:
        assert spec.build
        upload_id = spec.build.upload or request.build_upload or request.upload
        upload, read = self._packer.context(spec, upload_id) if upload_id else None, self._packer.read_member
        with _refusing_builds(job):
            own = builds.plan(spec, self.router.profile(queue), self.router.clusters_of(queue), upload, read)
        route = self.router.route(lambda _: own, queue, self.actor.username, is_new=True)
        for _, message in route.notes.errors or route.notes.blockers:
            raise InputError(f"Its image cannot be built. {message}")
        context = own.code.upload
        dockerfile = SubmitRequest(read(context, own.build.dockerfile if own.build else ""), upload=context)
        build = self._routed(dockerfile, queue, own.sized(route.sizing), route)
        return spec.but(build=spec.build.but(upload=context)), build

    def _chosen_queue(self, request: SubmitRequest, written: str) -> str:
        """Beside the file. Where nothing names one, a job that resumes another goes to that one's queue."""
        if request.queue or written or not request.inputs.resume:
            return request.queue
        return self._resumed(request.inputs.resume).queue.settings_from.name


def _requests_of(jobs: Sequence[Mapping[str, Submission]], request: SubmitRequest) -> list[SubmitRequest]:
    """Where a step of a pipeline names a working directory, the steps that name no path get none of the upload."""
    specs = [next(iter(job.values())).spec for job in jobs]
    if not (request.upload and specs[0].step):
        return [request] * len(jobs)
    is_named = any(spec.code.working_dir for spec in specs)
    without = replace(request, upload="", build_upload=request.build_upload or request.upload)
    return [without if spec.manifest or (is_named and not spec.code.needs_upload) else request for spec in specs]


@contextlib.contextmanager
def _refusing_builds(job: Submission) -> Iterator[None]:
    try:
        yield
    except builds.CannotBuild as error:
        key = "containerfile" if "containerfile" in job.document.data else "image_uri"
        raise InputError.of(*job.problems([((key,), str(error))])) from None


def _has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None
