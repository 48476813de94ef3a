"""From what someone asks for to jobs that are ready to store: read, checked against their queue, and sized."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from jobs import library, machines
from jobs.kueue import handover
from jobs.models import Job
from jobs.sizing.pod_sets import pod_sets
from jobs.sizing.resolve import size_job
from jobs.spec import code, grants, placeholders, submission
from jobs.spec.model import JobSpec
from jobs.spec.notes import Notes
from jobs.spec.submission import Inputs, Submission
from jobs.uploads import store
from portal.core.models import User
from portal.text.accelerators import satisfies
from portal.text.problems import InputError, Problem
from quotas import ledger, snapshots
from quotas import store as quota_store
from quotas.engine.explain import explain
from quotas.engine.resources import GPU, gpu_type
from quotas.models import Cluster, KueueSetup, Tenant

DEFAULT_QUEUE = "default"
MOST_NAMED = 20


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


def usable_queues(user: User) -> list[Tenant]:
    """The user's own, without those that the cluster's Kueue does not know."""
    queues = Tenant.objects.open_to(user).order_by("name")
    setup = KueueSetup.objects.filter(cluster=target_cluster()).first()
    known = {each["department"] for each in setup.local_queues} if setup else set()
    return [queue for queue in queues if setup is None or queue.shared.name in known]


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
    if not notes.errors:
        _check_against_limits(spec, queue, cluster, notes)
        if cluster and cluster.uses_kueue:
            handover.check(spec, queue, cluster, actor.username, notes)
    job.require_runnable()

    decision = snapshots.decide_alone(queue, spec.smallest.demand, pod_sets(spec, profile), spec.may_borrow)
    if decision.can_never_run:
        raise InputError(Problem(f"{explain(decision)} It could never start."))
    return Prepared(queue, cluster, spec, job.filled_text, [str(warning) for warning in job.problems(notes.warnings)])


def _check_against_limits(spec: JobSpec, queue: Tenant, cluster: Cluster | None, notes: Notes) -> None:
    if (cap := queue.priority_cap) is not None and spec.priority > cap:
        notes.warnings.append((("priority",), f"Priorities in queue {queue} count up to {cap}."))
    if not spec.demand.get(GPU) or (cluster and cluster.uses_kueue):
        return
    tree = quota_store.load_tree().on(cluster.name if cluster else "")
    limited = sorted({gpu_type(name) for node in tree.path(queue.name) for name in node.quota.maximum} - {""})
    for group in spec.groups:
        # A pod that takes any GPU might land on a limited one, uncounted.
        asked = group.pod.accelerator
        vague = [name for name in limited if name != asked and (not asked or satisfies(name, asked))]
        if group.pod.gpu and vague:
            message = f"Queue {queue} has a limit for {', '.join(vague)}, so name the exact type as its accelerator."
            notes.errors.append(((*group.path, "required_resources"), message))


def _choose_queue(job: Submission, chosen: str, actor: User) -> Tenant:
    queues = {queue.name.lower(): queue for queue in Tenant.objects.open_to(actor).order_by("name")}
    if not queues:
        raise InputError(Problem("You are in no queue yet. Ask an operator to add you to a department.", "queue"))
    wanted = chosen or job.spec.queue
    personal = {queue.shared.name.lower(): queue for queue in queues.values() if queue.person_id}
    if queue := (personal | queues).get(wanted.lower() or (next(iter(queues)) if len(queues) == 1 else DEFAULT_QUEUE)):
        return queue
    trouble = f"You are in no queue named “{wanted}”." if wanted else "Name a queue."
    if Tenant.objects.visible_to(actor).live().filter(name__iexact=wanted, children__isnull=False).exists():
        trouble = f"{wanted} is divided, and jobs go to the queues in it."
    names = [queue.name for queue in queues.values()]
    message = f"{trouble} Yours are: {', '.join(names[:MOST_NAMED])}{' and more' * (len(names) > MOST_NAMED)}."
    raise InputError(Problem(message, "queue") if chosen else job.document.problem(("queue",), message))
