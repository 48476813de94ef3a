"""What users do to workspaces. Forms and REST both come through here."""

import re
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.utils import timezone

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_count
from jobs import send_task
from jobs.clusters import kueue_queues
from jobs.clusters.connections import namespace_for
from jobs.kinds import workspace as kind
from jobs.lifecycle import transitions
from jobs.models import Job, Workspace
from jobs.spec.model import VolumeClaim
from jobs.spec.submission import Inputs
from jobs.spec.workspace_settings import WorkspaceSettings
from jobs.submit import create as create_jobs
from jobs.submit.prepare import Prepared, Preparer
from jobs.submit.request import SubmitRequest
from jobs.submit.routing import Router
from jobs.workspaces import inspection
from portal.core import audit
from portal.core.models import User
from portal.text import yaml
from portal.text.quantities import parse_memory
from portal.text.validation import validated
from quotas.accounting import ledger
from quotas.broadcast_topics import broadcast_to_queue
from quotas.engine.resources import GPU
from quotas.models import Cluster, Department

MAX_PER_USER = 50
MAX_RETRIES = 2


def create(name: str, given: dict[str, Any], queue: str = "", cluster: str = "", *, actor: User) -> Workspace:
    """It starts at once."""
    name, settings = name.strip().lower(), validated(WorkspaceSettings, given)
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", name):
        raise InputError("It is also a host name for SSH: use up to 40 letters, digits and hyphens.", "name")
    if Workspace.objects.visible_to(actor).filter(owner=actor, name=name).exists():
        raise InputError(f"You already have a workspace named {name}.", "name")
    if Workspace.objects.visible_to(actor).filter(owner=actor).count() >= MAX_PER_USER:
        raise InputError(f"You have {MAX_PER_USER} workspaces, which is the limit. Delete one first.")
    workspace = Workspace(owner=actor, name=name, settings=settings)
    first = _prepare(workspace, queue, cluster, "")
    limits = first.queue.profile.workspaces
    workspace.queue, workspace.cluster = first.queue, _choose_cluster(first)
    workspace.namespace = _namespace(first.queue, workspace.cluster, actor)
    size, storage_class = parse_memory(limits.home_size), limits.storage_class or ""
    workspace.home = VolumeClaim(claim=f"jd-home-{workspace.pk}", size=size, storage_class=storage_class)
    prepared = _prepare_start(workspace)
    try:
        with transaction.atomic():
            _submit(workspace, prepared)
            workspace.save()
            audit.record(actor, "workspace.create", workspace, queue=workspace.queue.name)
    except IntegrityError:
        raise InputError(f"You already have a workspace named {name}.", "name") from None
    return workspace


def start(workspace: Workspace, *, actor: User) -> None:
    """One that has been started already is left as it is."""
    require_owner(workspace, actor)
    prepared = _prepare_start(workspace)
    with transaction.atomic():
        ledger.lock()
        current = Workspace.objects.find(workspace.pk, actor)
        if current.job.state == Job.State.STOPPING or (current.job.cancelled_by_id and not current.job.is_final):
            raise InputError("It is still stopping. Start it when it has stopped.")
        if current.job.is_final:
            _submit(workspace, prepared)
            cleared = dict.fromkeys(["inspected_at", "active_at", "warned_at"])
            Workspace.objects.filter(pk=workspace.pk).update(job=workspace.job, **cleared)
            workspace.idle_stops.filter(until=None).update(until=timezone.now())
            audit.record(actor, "workspace.start", workspace)
    workspace.refresh_from_db()


def change(workspace: Workspace, given: dict[str, Any], *, actor: User) -> None:
    """For its next start."""
    require_owner(workspace, actor)
    before, workspace.settings = workspace.settings, validated(WorkspaceSettings, dict(workspace.settings) | given)
    try:
        _prepare_start(workspace)
    except InputError:
        workspace.settings = before
        raise
    with transaction.atomic():
        workspace.save(update_fields=["settings"])
        audit.record(actor, "workspace.change", workspace)


def stop(workspace: Workspace, *, actor: User) -> None:
    inspection.refresh(workspace)
    _cancel_job(workspace, actor)


@transaction.atomic
def _cancel_job(workspace: Workspace, actor: User) -> None:
    ledger.lock()  # as a start does
    if transitions.cancel(Workspace.objects.find(workspace.pk, actor).job_id, actor.pk):
        audit.record(actor, "workspace.stop", workspace, owner=workspace.owner.username)
    workspace.refresh_from_db()


@transaction.atomic
def delete(workspace: Workspace, *, actor: User) -> None:
    """With its home folder, which `upkeep` removes once its pods have gone."""
    _cancel_job(workspace, actor)
    Workspace.objects.filter(pk=workspace.pk).update(deleted_at=timezone.now())
    workspace.idle_stops.filter(until=None).update(until=timezone.now())
    audit.record(actor, "workspace.delete", workspace, owner=workspace.owner.username, volume=workspace.home.claim)
    broadcast_to_queue(workspace.queue_id)
    send_task.workspaces()


def keep_running(workspace: Workspace, *, actor: User) -> None:
    """Its idle time begins again."""
    require_owner(workspace, actor)
    Workspace.objects.filter(pk=workspace.pk).mark_active(timezone.now())


def require_owner(workspace: Workspace, actor: User) -> None:
    if workspace.owner_id != actor.pk:
        raise PermissionDenied("Only its owner can do that.")


def _prepare_start(workspace: Workspace) -> Prepared:
    namespace = "" if workspace.cluster.is_local else workspace.namespace
    return _prepare(workspace, workspace.queue.name, workspace.cluster.name, namespace, workspace.home)


def _prepare(
    workspace: Workspace, queue: str, cluster: str, namespace: str, home: VolumeClaim | None = None
) -> Prepared:
    settings, preparer = workspace.settings, Preparer(workspace.owner)
    text = yaml.dump(settings.job_file(workspace.name, "jupyter-lab") | {"max_retries": MAX_RETRIES})
    request = SubmitRequest(text, Inputs(cluster=cluster), queue)
    try:
        [readings] = preparer.read(request)
        for each in readings.values():
            each.spec = each.spec.but(entrypoint=kind.ENTRYPOINT, home=home, namespace=namespace)
        [prepared] = preparer.prepare(request, [readings])
    except InputError as error:
        if any(each.field == "metadata.namespace" for each in error.problems):
            raise InputError(
                f"Its home folder is in namespace {namespace}, which is no longer yours in queue {queue}. "
                "An operator can add that to the queue's other namespaces."
            ) from None
        problems = (replace(each, field=settings.setting_for(each.field), line=None) for each in error.problems)
        raise InputError.of(*dict.fromkeys(problems)) from None
    if prepared.spec.kind == "batch" and prepared.spec.pod_count > 1:
        raise InputError("Without Ray, a workspace has one pod.", "job_keys")
    return replace(prepared, warnings=[re.sub(r"^line \d+: \S+: ", "", each) for each in prepared.warnings])


def _choose_cluster(prepared: Prepared) -> Cluster:
    """Its queue's first that could run it, and of those an open one."""
    router, queue, able = Router(refuses_hopeless=True), prepared.queue, []
    for cluster in router.clusters_of(queue):
        options = [each for each in prepared.route.options if each.cluster == cluster.name]
        able += [cluster] if options and not router.why_never(queue, options, prepared.spec.may_borrow) else []
    if not able:
        raise InputError("The portal has no cluster for it. An operator can add one.")
    return min(able, key=lambda cluster: not cluster.takes_jobs)


def _namespace(queue: Department, cluster: Cluster, user: User) -> str:
    setup = kueue_queues.setup_of(cluster) if cluster.uses_kueue else None
    place = setup and kueue_queues.destination(setup, queue, user.username, 0)
    return place.namespace if place else namespace_for(queue, cluster, user)


def _submit(workspace: Workspace, prepared: Prepared) -> None:
    ledger.lock()  # so that two starts cannot both take the last place
    department = prepared.queue.settings_from  # personal queues share their department's caps
    limits, started = prepared.queue.profile.workspaces, Workspace.objects.started()
    demands = list(started.filter(queue__in=[department, *department.children.all()]).values_list("job__demand"))
    if limits.max_running is not None and len(demands) >= limits.max_running:
        most = say_count(limits.max_running, "workspace")
        raise InputError(
            f"Queue {department} may run {most} at once, and has no place left. Stop one, or submit a job."
        )
    held, asked = sum(demand.get(GPU, 0) for (demand,) in demands), prepared.spec.demand.get(GPU, 0)
    if limits.max_gpus is not None and asked and held + asked > limits.max_gpus:
        most = say_count(limits.max_gpus, "GPU")
        raise InputError(
            f"The workspaces of queue {department} may hold {most}. They hold {held}, and this asks for {asked}."
        )
    [workspace.job], _ = create_jobs.store([prepared], "", "", workspace.owner)
