"""What operators and owners do to departments and clusters. Forms and REST both come through here."""

from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth.permissions import require_operator
from portal.core.models import User
from portal.text.validation import validated
from quotas.departments import revisions, store
from quotas.departments.archive import Archive
from quotas.departments.permissions import require_owner, require_watcher
from quotas.departments.revisions import Edit, Revision
from quotas.engine.resources import PODS, is_subtotal
from quotas.engine.tree import Tree
from quotas.formats import files
from quotas.formats.amounts import our_name
from quotas.formats.proposal import Target
from quotas.models import Cluster, Department, FairShare
from quotas.signals import capacity_changed
from quotas.spec.departments import DepartmentSpec, Role, TreeSpec, find, root_of
from quotas.spec.pod_profile import PodProfile

MOST_OVERSELL = 100
HALF_LIVES = (60, 366 * 86400)


def read_profile(settings: Any) -> dict[str, Any]:
    return validated(PodProfile, settings).model_dump(exclude_defaults=True)


def adding(name: str, **settings: Any) -> Edit:
    """`settings` are fields of `DepartmentSpec`. Without a parent it goes inside the root, or back where it was."""

    def edit(tree_spec: TreeSpec) -> TreeSpec:
        if taken := find(tree_spec, name):
            raise InputError(f"There already is a department named {taken.name}.", "name")
        new = changing(name, **settings)(tree_spec | {name: DepartmentSpec(name, root_of(tree_spec).name)})[name]
        archive = Archive(tree_spec)
        return tree_spec | {name: archive.restored(new)} | archive.inside(name)

    return edit


def changing(name: str, **settings: Any) -> Edit:
    def edit(tree_spec: TreeSpec) -> TreeSpec:
        if name not in tree_spec:
            raise InputError(f"{name} is archived.")
        given = dict(settings)
        if "pod_profile" in given:
            given["pod_profile"] = read_profile(given["pod_profile"])
        if parent := given.pop("parent", None):
            if tree_spec[name].parent is None or tree_spec[name].person:
                raise InputError(f"{name} cannot be moved.", "parent")
            given["parent"] = found.name if (found := find(tree_spec, parent)) else parent
        return tree_spec | {name: replace(tree_spec[name], **given)}

    return edit


def create_department(name: str, *, actor: User, **settings: Any) -> Department:
    require_operator(actor)
    revisions.apply(adding(name, **settings), actor=actor)
    return Department.objects.get(name=name)


def change_department(department: Department, *, actor: User, **settings: Any) -> Revision:
    """Attempts that were already admitted keep the pod profile they started with."""
    revision = revisions.apply(changing(department.name, **settings), actor=actor)
    department.refresh_from_db()
    return revision


def give_role(department: Department, member: str, role: Role, *, actor: User) -> None:
    """To a user or a group. It never lowers one, so that adding an owner a second time does not demote them."""

    def edit(tree_spec: TreeSpec) -> TreeSpec:
        members = tree_spec[department.name].members if department.name in tree_spec else {}
        if members.get(member) in role.or_higher:
            raise InputError(f"{member} has the role {members[member]} in {department} already.", "person")
        return changing(department.name, members={**members, member: role})(tree_spec)

    try:
        revisions.apply(edit, actor=actor)
    except revisions.InvalidRevision as error:
        raise InputError(error.faults[0].message, "person") from None


def archive_department(department: Department, *, actor: User) -> None:
    """With everything in it. Their jobs and their part in the charts stay."""
    require_operator(actor)
    if department.parent_id is None:
        raise InputError("The root cannot be archived.")

    def edit(tree_spec: TreeSpec) -> TreeSpec:
        tree = Tree(tree_spec.values())
        return {name: each for name, each in tree_spec.items() if not tree.is_within(name, department.name)}

    revisions.apply(edit, actor=actor)


def import_quotas(text: str, *, apply: bool, fingerprint: str = "", actor: User) -> Revision:
    require_owner(actor)
    documents = files.load(text)
    warnings: list[str] = []

    def edit(tree_spec: TreeSpec) -> TreeSpec:
        proposal = files.read(documents, tree_spec, _target(None))
        warnings[:], archive = proposal.warnings, Archive(tree_spec)
        for name in proposal.lines:
            department = proposal.tree_spec[name]
            if name not in tree_spec and department.parent:  # the file sets its place and limits, and no more
                stated = {key: getattr(department, key) for key in ("parent", "quota", "overrides")}
                department = proposal.tree_spec[name] = replace(archive.restored(department), **stated)
            if department.members and (unknown := revisions.unknown_users(department)):
                warnings.append(f"{name}: {', '.join(unknown)} must first be added under Users, and is left out.")
                members = {member: role for member, role in department.members.items() if member not in unknown}
                proposal.tree_spec[name] = replace(department, members=members)
        return proposal.tree_spec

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
    tree_spec = {each.name: each for each in (tree.on(cluster.name) if cluster else tree)}
    text, warnings = files.write(format_name, tree_spec, _target(cluster))
    if cluster is None and (own := sorted({name for each in tree for name in each.overrides})):
        warnings.append(f"Some limits differ on {', '.join(own)}. Name the cluster to get those.")
    return Export(text, warnings)


def _target(cluster: Cluster | None) -> Target:
    clusters = list(Cluster.objects.open())
    counted = {name for each in clusters for name, amount in each.capacity.items() if amount and our_name(name) == name}
    resources = {name for name in counted if name != PODS and not is_subtotal(name)}
    cluster = cluster or Cluster.objects.open().first()
    return Target(resources, cluster.default_namespace) if cluster else Target()


@transaction.atomic
def set_half_life(seconds: int, *, actor: User) -> None:
    require_operator(actor)
    if not HALF_LIVES[0] <= seconds <= HALF_LIVES[1]:
        raise InputError("The half-life is from one minute to one year.", "half_life_s")
    if (before := FairShare.current().half_life_s) != seconds:
        settings, _ = FairShare.objects.update_or_create(pk=1, defaults={"half_life_s": seconds})
        audit.record(actor, "fair-share.change", settings, before=before, after=seconds)


@transaction.atomic
def set_cluster_size(cluster: Cluster, *, autoscales: bool, oversell: float, actor: User) -> None:
    require_operator(actor)
    if not 1 <= oversell <= MOST_OVERSELL:
        raise InputError(f"The oversell ratio is from 1 to {MOST_OVERSELL}.", "oversell")
    if (autoscales, oversell) != (cluster.autoscales, cluster.oversell):
        cluster.autoscales, cluster.oversell = autoscales, oversell
        cluster.save(update_fields=["autoscales", "oversell"])
        audit.record(actor, "cluster.set-size", cluster, autoscales=autoscales, oversell=oversell)
        capacity_changed.send(Cluster)
