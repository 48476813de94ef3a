"""What operators and owners do to departments and clusters. Forms and REST both come through here."""

from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction

from portal.core import audit
from portal.core.access import require_operator
from portal.core.models import User
from portal.text.problems import InputError, Problem
from portal.text.validation import validated
from quotas import revisions, store
from quotas.access import require_owner, require_watcher
from quotas.engine.tree import Tree
from quotas.formats import files
from quotas.formats.proposal import Target
from quotas.models import Cluster, FairShare, Tenant
from quotas.outline.departments import Department, Outline, find, root_of
from quotas.profile import PodProfile
from quotas.revisions import Edit, Revision
from quotas.signals import room_changed

MOST_OVERSELL = 100
HALF_LIVES = (60, 366 * 86400)


def read_profile(settings: Any) -> dict[str, Any]:
    return validated(PodProfile, settings).model_dump(exclude_defaults=True)


def adding(name: str, **settings: Any) -> Edit:
    """`settings` are fields of `Department`. Without a parent it goes inside the root."""

    def edit(outline: Outline) -> Outline:
        if taken := find(outline, name):
            raise InputError(Problem(f"There already is a department named {taken.name}.", "name"))
        return changing(name, **settings)(outline | {name: Department(name, root_of(outline).name)})

    return edit


def changing(name: str, **settings: Any) -> Edit:
    def edit(outline: Outline) -> Outline:
        if name not in outline:
            raise InputError(Problem(f"{name} is archived."))
        given = dict(settings)
        if "pod_profile" in given:
            given["pod_profile"] = read_profile(given["pod_profile"])
        if parent := given.pop("parent", None):
            if outline[name].parent is None or outline[name].person:
                raise InputError(Problem(f"{name} cannot be moved.", "parent"))
            given["parent"] = found.name if (found := find(outline, parent)) else parent
        return outline | {name: replace(outline[name], **given)}

    return edit


def create_department(name: str, *, actor: User, **settings: Any) -> Tenant:
    require_operator(actor)
    revisions.apply(adding(name, **settings), actor=actor)
    return Tenant.objects.get(name=name)


def change_department(tenant: Tenant, *, actor: User, **settings: Any) -> Revision:
    """Attempts that were already admitted keep the pod profile they started with."""
    revision = revisions.apply(changing(tenant.name, **settings), actor=actor)
    tenant.refresh_from_db()
    return revision


def archive_department(tenant: Tenant, *, actor: User) -> None:
    """With everything in it. Their jobs and their part in the charts stay."""
    require_operator(actor)
    if tenant.parent_id is None:
        raise InputError(Problem("The root cannot be archived."))

    def edit(outline: Outline) -> Outline:
        tree = Tree(outline.values())
        return {name: each for name, each in outline.items() if not tree.is_within(name, tenant.name)}

    revisions.apply(edit, actor=actor)


def import_quotas(text: str, *, apply: bool, fingerprint: str = "", actor: User) -> Revision:
    require_owner(actor)
    documents = files.load(text)
    warnings: list[str] = []

    def edit(outline: Outline) -> Outline:
        proposal = files.read(documents, outline, _target(None))
        warnings[:] = proposal.warnings
        for name in proposal.lines:
            department = proposal.outline[name]
            if unknown := revisions.unknown_users(department):
                warnings.append(f"{name}: {', '.join(unknown)} must first be added under Users, and is left out.")
                members = {member: role for member, role in department.members.items() if member not in unknown}
                proposal.outline[name] = replace(department, members=members)
        return proposal.outline

    revision = (
        revisions.apply(edit, fingerprint=fingerprint, actor=actor) if apply else revisions.preview(edit, actor=actor)
    )
    return replace(revision, warnings=[*warnings, *revision.warnings])


@dataclass(frozen=True)
class Export:
    text: str
    warnings: list[str]


def export_quotas(format_name: str, cluster: Cluster | None, *, actor: User) -> Export:
    require_watcher(actor)
    tree = Tree(store.load(with_members=False).values())
    outline = {each.name: each for each in (tree.on(cluster.name) if cluster else tree)}
    text, warnings = files.write(format_name, outline, _target(cluster))
    if cluster is None and (own := sorted({name for each in tree for name in each.overrides})):
        warnings.append(f"Some limits differ on {', '.join(own)}. Name the cluster to get those.")
    return Export(text, warnings)


def _target(cluster: Cluster | None) -> Target:
    cluster = cluster or Cluster.objects.open().first()
    return Target(cluster.ceiling, cluster.default_namespace) if cluster else Target()


@transaction.atomic
def set_half_life(seconds: int, *, actor: User) -> None:
    require_operator(actor)
    if not HALF_LIVES[0] <= seconds <= HALF_LIVES[1]:
        raise InputError(Problem("The half-life is from one minute to one year.", "half_life_s"))
    if (before := FairShare.current().half_life_s) != seconds:
        settings, _ = FairShare.objects.update_or_create(pk=1, defaults={"half_life_s": seconds})
        audit.record(actor, "fair-share.change", settings, before=before, after=seconds)


@transaction.atomic
def set_cluster_size(cluster: Cluster, *, autoscales: bool, oversell: float, actor: User) -> None:
    require_operator(actor)
    if not 1 <= oversell <= MOST_OVERSELL:
        raise InputError(Problem(f"The oversell ratio is from 1 to {MOST_OVERSELL}.", "oversell"))
    if (autoscales, oversell) != (cluster.autoscales, cluster.oversell):
        cluster.autoscales, cluster.oversell = autoscales, oversell
        cluster.save(update_fields=["autoscales", "oversell"])
        audit.record(actor, "cluster.set-size", cluster, autoscales=autoscales, oversell=oversell)
        room_changed.send(Cluster)
