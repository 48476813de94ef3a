"""From what someone asks for to jobs that are ready to store: read, checked against their queue, and sized."""

import contextlib
import hashlib
import importlib.util
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, partial

from jobs import builds, library
from jobs.clusters import own_namespaces
from jobs.models import Job
from jobs.routing import HOPELESS, Route, Router
from jobs.sizing.resolve import widened
from jobs.spec import code, placeholders, submission, sweeps
from jobs.spec.model import JobSpec
from jobs.spec.native import grants
from jobs.spec.submission import Inputs, Submission
from jobs.uploads import store
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import gangs
from quotas.models import Cluster, KueueSetup, Tenant

DEFAULT_QUEUE = "default"
_WIDENED = "Unlike its file says, it may use any machine that is at least as large, and one on demand for a spot one."
_NO_TORCH = "Jobs run on the portal's machine, and its Python has no PyTorch. Install torch there with pip."
MOST_NAMED = 20
MAX_STORED_CHARACTERS = 200 * 2**20  # of one request's job files together


@dataclass(frozen=True)
class Order:
    text: str
    inputs: Inputs = field(default_factory=Inputs)
    queue: str = ""
    upload: str = ""
    template: str = ""
    template_version: int | None = None
    build_upload: str = ""  # the context of its image, unless that is in `upload`
    will_upload: bool = False  # it is only asked about, and what it needs from the user's machine is yet to come

    @classmethod
    def of(cls, job: Job) -> "Order":
        inputs = Inputs(job.given_name, job.values, job.workers)
        return cls(job.text, inputs, job.queue.name, job.upload_id or "", job.template, job.template_version)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two requests that ask for the same. A template's later version is still the same request."""
        content = asdict(self) | ({"text": "", "template_version": None} if self.template else {})
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Prepared:
    order: Order
    queue: Tenant
    spec: JobSpec  # sized for the first cluster of its route
    route: Route
    signature: str  # see `Router.signature`
    filled: str
    values: Mapping[str, str]
    warnings: list[str]
    is_sized_by_cluster: bool = False
    build: "Prepared | None" = None
    retry_of: Job | None = None


def from_template(reference: str, order: Order, *, actor: User) -> Order:
    """The order, with that template as its text."""
    entry = library.find(library.Kind.TEMPLATE, reference, actor)
    if entry is None:
        names = ", ".join(each.name for each in library.entries(library.Kind.TEMPLATE, actor))
        raise InputError(Problem(f"There is no template “{reference}”. There are: {names}.", "template"))
    inputs = order.inputs
    if not inputs.name and "name" not in placeholders.load_all(entry.text)[0].data:
        inputs = replace(inputs, name=entry.name)
    return replace(order, text=entry.text, inputs=inputs, template=entry.name, template_version=entry.version)


def usable_queues(user: User) -> list[Tenant]:
    """The user's own, without those that no cluster would take because its Kueue does not know them."""
    queues, clusters = Tenant.objects.open_to(user).order_by("name"), Cluster.objects.registered()
    setups = KueueSetup.objects.filter(cluster__in=clusters)
    if not setups or len(setups) < len(clusters):
        return list(queues)
    known = {each["department"] for setup in setups for each in setup.local_queues}
    return [queue for queue in queues if queue.shared.name in known]


class Preparer:
    """What submitting would store, or the reasons to refuse. It changes nothing, and serves one request."""

    def __init__(self, actor: User, *, refuses_hopeless: bool = True) -> None:
        self.actor, self.router = actor, Router(refuses_hopeless=refuses_hopeless)
        self._queues = {each.name.lower(): each for each in Tenant.objects.open_to(actor).order_by("name")}
        self._upload, self._read_member = cache(partial(store.find, user=actor)), cache(store.read_member)
        self._priority_cap = cache(lambda queue: queue.priority_cap)

    def read(self, order: Order, combinations: list[dict[str, str]] | None = None) -> list[dict[str, Submission]]:
        """Each job by the name of a cluster, or by a blank one where it is the same on all."""
        file, combinations = submission.File(order.text), combinations or sweeps.combinations(order.inputs.sweep)
        if len(combinations) * (len(order.text) + sum(map(len, order.inputs.values.values()))) > MAX_STORED_CHARACTERS:
            raise InputError(Problem("Together these jobs' files exceed 200 MiB. Put the large parts in an upload."))
        names = [each.name for each in self.router.clusters if file.differs_by_cluster] or [""]
        readings = [file.read(order.inputs, library.surroundings(self.actor, name), combinations) for name in names]
        return [dict(zip(names, alike, strict=True)) for alike in zip(*readings, strict=True)]

    def prepare(self, order: Order, jobs: Sequence[Mapping[str, Submission]] | None = None) -> list[Prepared]:
        prepared = [self._prepare(job, order) for job in jobs or self.read(order)]
        members = defaultdict(list)
        for each in prepared:
            members[each.spec.gang].append(each)
        for together in (each for gang, each in members.items() if gang and self.router.refuses_hopeless):
            if why := self.why_never(together):
                raise InputError(Problem(f"{why} {HOPELESS}"))
        return prepared

    def why_never(self, together: Sequence[Prepared]) -> str:
        """Of one job, or of a gang's. Blank if they could start some day."""
        first, options = together[0], gangs.together([each.route.options for each in together])
        why = self.router.why_never(first.queue, options, first.spec.may_borrow)
        if not first.spec.gang:
            return why
        why = why if options else "They share no cluster."
        return why and f"The {len(together)} jobs of a gang start together. {why}"

    def prepare_again(self, job: Job, *, with_gang: bool = False, wider: bool = False) -> Prepared:
        """The same description, sized for the clusters as they are now."""
        if job.upload_id:
            self._upload(job.upload_id)  # it may have expired
        changes = {"client_id": "", "gang": job.spec.gang if with_gang else None, "priority": job.shown_priority}
        changes |= {"image": ""} if job.build_id else {}
        names = job.sizings if job.is_sized_by_cluster else [""]
        specs = {name: widened(job.spec_on(name)) if wider else job.spec_on(name) for name in names}
        jobs = {
            name: Submission(spec.but(**changes), filled=job.filled, values=job.values) for name, spec in specs.items()
        }
        return replace(self._prepare(jobs, Order.of(job)), warnings=job.warnings + [_WIDENED] * wider)

    def _prepare(self, by_cluster: Mapping[str, Submission], order: Order) -> Prepared:
        usable = {name: each for name, each in by_cluster.items() if not (each.notes.errors or each.notes.blockers)}
        job = next(iter((usable or by_cluster).values()))
        queue, notes = self._choose_queue(job, order.queue), job.notes
        profile = self.router.profile(queue)
        spec = self._with_upload(job, order).but(queue=queue.name)
        if not (spec.image or spec.build or spec.native):
            spec = spec.but(image=profile.default_image or job.template.default_image)
        if spec.native:
            notes.errors += grants.errors(spec.native, profile)
        if (cap := self._priority_cap(queue)) is not None and spec.priority > cap:
            notes.warnings.append((("priority",), f"Priorities in queue {queue} count up to {cap}."))

        def spec_on(cluster: str) -> JobSpec | None:
            there = None if "" in by_cluster else usable.get(cluster, job if not usable else None)
            if there is None:
                return spec if "" in by_cluster else None
            return spec.but(groups=there.spec.groups, start_timeout_s=there.spec.start_timeout_s)

        route = self.router.route(spec_on, queue, self.actor.username, is_new=True)
        notes.add(route.notes)
        job.require_runnable()
        if spec.kind == "pytorch" and route.cluster and route.cluster.is_local and not _has_torch():
            notes.warnings.append(((), _NO_TORCH))
        spec, build = spec.but(**route.sized), None
        if spec.build and not order.will_upload:
            spec, build = self._with_build(spec, job, order, queue)
        warnings = [str(warning) for warning in job.problems(notes.warnings)]
        signature, is_by_cluster = self.router.signature(queue), "" not in by_cluster
        return Prepared(order, queue, spec, route, signature, job.filled, job.values, warnings, is_by_cluster, build)

    def _with_upload(self, job: Submission, order: Order) -> JobSpec:
        spec = job.spec
        if order.upload and spec.native:
            job.notes.errors.append((("upload",), "A manifest's pods cannot be given an upload. Use a ConfigMap."))
        elif order.upload and not spec.code.upload and (spec.code.needs_upload or not spec.build or order.build_upload):
            upload = self._upload(order.upload)
            return code.with_upload(
                spec, upload.pk, upload.file_names, partial(self._read_member, upload.pk), job.notes
            )
        elif spec.code.needs_upload and not (spec.code.upload or order.will_upload):
            key = "working_dir" if spec.code.working_dir else "py_modules" if spec.code.modules else "requirements"
            how = "Upload the folder with the job, or submit with the command line, which does."
            job.notes.blockers.append(((key,), f"This is on your machine. {how}"))
        return spec

    def _with_build(self, spec: JobSpec, job: Submission, order: Order, queue: Tenant) -> tuple[JobSpec, Prepared]:
        assert spec.build
        upload_id = spec.build.upload or order.build_upload or order.upload
        upload = self._upload(upload_id) if upload_id else None
        try:
            own = builds.plan(
                spec, self.router.profile(queue), self.router.clusters_of(queue), upload, self._read_member
            )
        except builds.CannotBuild as error:
            key = "containerfile" if "containerfile" in job.document.data else "image_uri"
            raise InputError(*job.problems([((key,), str(error))])) from None
        route = self.router.route(lambda _: own, queue, self.actor.username, is_new=True)
        for _, message in route.notes.errors or route.notes.blockers:
            raise InputError(Problem(f"Its image cannot be built. {message}"))
        dockerfile = Order(self._read_member(upload_id, own.build.dockerfile if own.build else ""), upload=upload_id)
        build = Prepared(dockerfile, queue, own.but(**route.sized), route, self.router.signature(queue), "{}", {}, [])
        return spec.but(build=spec.build.but(upload=upload_id)), build

    def _choose_queue(self, job: Submission, chosen: str) -> Tenant:
        queues, wanted = self._queues, chosen or job.spec.queue
        if not queues:
            raise InputError(Problem("You are in no queue yet. Ask an operator to add you to a department.", "queue"))
        if job.spec.namespace and not wanted:
            queues = {name: each for name, each in queues.items() if self._has(each, job.spec.namespace)} or queues
        personal = {queue.shared.name.lower(): queue for queue in queues.values() if queue.person_id}
        with contextlib.suppress(KeyError):
            return (personal | queues)[wanted.lower() or (next(iter(queues)) if len(queues) == 1 else DEFAULT_QUEUE)]
        trouble = f"You are in no queue named “{wanted}”." if wanted else "Name a queue."
        if Tenant.objects.visible_to(self.actor).live().filter(name__iexact=wanted, children__isnull=False).exists():
            trouble = f"{wanted} is divided, and jobs go to the queues in it."
        names = [queue.name for queue in queues.values()]
        message = f"{trouble} Yours are: {', '.join(names[:MOST_NAMED])}{' and more' * (len(names) > MOST_NAMED)}."
        raise InputError(Problem(message, "queue") if chosen else job.document.problem(("queue",), message))

    def _has(self, queue: Tenant, namespace: str) -> bool:
        clusters = self.router.clusters_of(queue)
        return any(namespace in own_namespaces(queue, cluster, self.actor.username) for cluster in clusters)


def _has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None
