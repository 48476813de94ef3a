"""From what someone asks for to jobs that are ready to store: read, checked against their queue, and sized."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from jobs import library, machines
from jobs.models import Job
from jobs.sizing.resolve import size_job
from jobs.spec import code, grants, placeholders, submission
from jobs.spec.model import JobSpec
from jobs.spec.submission import Inputs, Submission
from jobs.uploads import store
from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import ledger
from quotas.engine.explain import explain
from quotas.models import Cluster, Tenant

DEFAULT_QUEUE = "default"


@dataclass(frozen=True)
class Order:
    text: str
    inputs: Inputs = field(default_factory=Inputs)
    queue: str = ""
    upload: str = ""
    template: str = ""
    template_version: int | None = None

    @classmethod
    def of(cls, job: Job) -> "Order":
        inputs = Inputs(job.given_name, job.values, job.workers)
        return cls(job.text, inputs, job.queue.name, job.upload_id or "", job.template, job.template_version)

    @property
    def fingerprint(self) -> str:
        """Equal for two requests that ask for the same. A template's later version is still the same request."""
        content = asdict(self) | ({"text": "", "template_version": None} if self.template else {})
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Prepared:
    queue: Tenant
    cluster: Cluster | None
    spec: JobSpec
    filled_text: str
    warnings: list[str]


def from_template(reference: str, inputs: Inputs, queue: str = "", upload: str = "", *, actor: User) -> Order:
    entry = library.find(library.Kind.TEMPLATE, reference, actor)
    if entry is None:
        names = ", ".join(each.name for each in library.entries(library.Kind.TEMPLATE, actor))
        raise InputError(Problem(f"There is no template “{reference}”. There are: {names}.", "template"))
    if not inputs.name and "name" not in placeholders.load_all(entry.text)[0].data:
        inputs = replace(inputs, name=entry.name)
    return Order(entry.text, inputs, queue, upload, entry.name, entry.version)


def target_cluster() -> Cluster | None:
    return ledger.open_clusters().first()


def read(order: Order, actor: User) -> list[Submission]:
    return submission.read(order.text, order.inputs, library.surroundings(actor, target_cluster()))


def prepare(job: Submission, order: Order, actor: User) -> Prepared:
    """What submitting would store, or the reasons to refuse. It changes nothing."""
    queue, cluster, notes = _choose_queue(job, order.queue, actor), target_cluster(), job.notes
    profile, is_local = queue.profile, cluster is None or cluster.is_local
    spec = job.spec.but(queue=queue.name, image=job.spec.image or profile.default_image or job.template.default_image)
    if not (spec.image or is_local):
        notes.blockers.append((("image_uri",), f"Name an image: queue {queue} has no default one."))
    if order.upload and not spec.code.upload:
        upload = store.find(order.upload, actor)
        spec = code.with_upload(spec, upload.pk, upload.file_names, partial(store.read_member, upload.pk), notes)
    elif spec.code.needs_upload and not spec.code.upload:
        key = "working_dir" if spec.code.working_dir else "py_modules" if spec.code.modules else "requirements"
        how = "Upload the folder with the job, or submit with the command line, which does."
        notes.blockers.append(((key,), f"This is on your machine. {how}"))
    notes.errors += grants.errors(spec, profile, local=is_local)
    if not notes.errors:
        spec = size_job(spec, machines.site_of(cluster), profile, notes)
    job.require_runnable()

    decision = ledger.decide_alone(queue, spec.smallest.demand)
    if decision.can_never_run:
        raise InputError(Problem(f"{explain(decision)} It could never start."))
    return Prepared(queue, cluster, spec, job.filled_text, [str(warning) for warning in job.problems(notes.warnings)])


def _choose_queue(job: Submission, chosen: str, actor: User) -> Tenant:
    queues = {queue.name.lower(): queue for queue in Tenant.objects.visible_to(actor).order_by("name")}
    if not queues:
        raise InputError(Problem("You are in no queue yet. Ask an operator to add you to a department.", "queue"))
    wanted = chosen or job.spec.queue
    if queue := queues.get(wanted.lower() or (next(iter(queues)) if len(queues) == 1 else DEFAULT_QUEUE)):
        return queue
    trouble = f"You are in no queue named “{wanted}”." if wanted else "Name a queue."
    message = f"{trouble} Yours are: {', '.join(map(str, queues.values()))}."
    raise InputError(Problem(message, "queue") if chosen else job.document.problem(("queue",), message))
