"""The one way to change the tree: from the current tree spec to a new one, checked as a whole."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from django.db import transaction

from jobdeck.errors import InputError
from portal.core import audit
from portal.core.auth.groups import is_group_name
from portal.core.models import User
from quotas.accounting import ledger
from quotas.billing import budgets
from quotas.broadcast_topics import broadcast_to_queue
from quotas.departments import store
from quotas.departments.permissions import Permissions
from quotas.engine.tree import Tree
from quotas.models import Cluster, Department, Invitation, KueueSetup, Service
from quotas.signals import capacity_changed
from quotas.spec import changes, rules
from quotas.spec.changes import Change
from quotas.spec.departments import GROUP_PREFIX, DepartmentSpec, Role, TreeSpec, root_of
from quotas.spec.rules import Fault

Edit = Callable[[TreeSpec], TreeSpec]  # it is given a copy, which it may change

KUEUES_OWN = ("name", "parent", "order", "is_paused", "priority_factor", "archived")


class InvalidRevision(InputError):
    def __init__(self, faults: list[Fault]) -> None:
        self.faults, self.problems = faults, [fault.problem for fault in faults]


_OTHER_MEMBERS = f"A group is written as {GROUP_PREFIX}NAME. Invite someone new under Settings → People."


@dataclass(frozen=True)
class Revision:
    before: TreeSpec
    after: TreeSpec
    changes: list[Change]
    warnings: list[str] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self.changes).encode()).hexdigest()[:16]


def preview(edit: Edit, *, actor: User) -> Revision:
    """What `apply` would do, or why it would refuse. It changes nothing."""
    before = store.load()
    edited = edit(dict(before))
    if faults := rules.new_faults(before, edited):
        # So that a form shows them all at once. Nothing more can be said of a tree that is not one.
        is_a_tree = not any(fault.field == "parent" or not fault.department for fault in faults)
        raise InvalidRevision(faults + (_against_the_rest(before, edited) if is_a_tree else []))
    Permissions(actor, before).require(changes.between(before, edited), edited)
    after = _with_personal_queues(edited)
    changed = changes.between(before, after)
    if faults := rules.new_faults(before, after) + _against_the_rest(before, after):
        raise InvalidRevision(faults)
    capacities = {cluster.name: cluster.ceiling for cluster in Cluster.objects.open()}
    known = rules.warnings(Tree(before.values()), capacities)
    warnings = [each for each in rules.warnings(Tree(after.values()), capacities) if each not in known]
    for name in dict.fromkeys(change.department for change in changed if change.field == "quota"):
        if differing := sorted(after[name].overrides.keys() & capacities.keys()):
            warnings.append(f"{name} has other limits on cluster {', '.join(differing)}, so this has no effect there.")
    return Revision(before, after, changed, warnings)


@transaction.atomic
def apply(edit: Edit, *, fingerprint: str = "", actor: User) -> Revision:
    """With the fingerprint of a preview, only if the changes are still those. Lowering a quota stops nothing."""
    ledger.lock()
    revision = preview(edit, actor=actor)
    if fingerprint and fingerprint != revision.fingerprint:
        raise InputError("The tree has changed since the preview, so nothing was applied. Look again.")
    record(revision.before, revision.after, actor)
    return revision


def record(before: TreeSpec, after: TreeSpec, actor: User | None) -> None:
    """Store and announce a new tree spec, unchecked."""
    if before == after:
        return
    departments, by_department = store.save(before, after), defaultdict(list)
    for change in changes.between(before, after):
        by_department[change.department].append(change)
    by_action = defaultdict(list)
    for name, own in by_department.items():
        action = {"added": "department.create", "archived": "department.archive"}.get(own[0].field, "department.change")
        details = {"changes": [[each.what, each.before, each.after] for each in own]}
        by_action[action].append((departments[name], details))
        broadcast_to_queue(departments[name].pk)
    for action, entries in by_action.items():
        audit.record_each(actor, action, entries)
    if any(each.field.startswith("budget") for own in by_department.values() for each in own):
        budgets.check()
    Invitation.objects.revoke_groundless()
    capacity_changed.send(Department)


@transaction.atomic
def add_missing_personal_queues() -> None:
    """After a group has got new members."""
    ledger.lock()
    before = store.load()
    record(before, _with_personal_queues(before), None)


def _with_personal_queues(tree_spec: TreeSpec) -> TreeSpec:
    """Someone who leaves keeps their queue, for its history, but can no longer reach it."""
    tree = Tree(tree_spec.values())
    result = {
        name: each
        for name, each in tree_spec.items()
        if not each.person or (each.parent and tree_spec[each.parent].gives_personal_queues)
    }
    givers = [each for each in tree if each.gives_personal_queues]
    past = (
        {name.lower(): person for name, person in Department.objects.values_list("name", "person__username")}
        if givers
        else {}
    )
    taken = {name.lower() for name in tree_spec}
    for giver in givers:
        members = [
            name
            for department in tree.path(giver.name)
            for name, role in department.members.items()
            if role != Role.VIEWER
        ]
        groups = [name.removeprefix(GROUP_PREFIX) for name in members if name.startswith(GROUP_PREFIX)]
        people = User.objects.filter(username__in=members) | User.objects.filter(groups__name__in=groups)
        services = Service.objects.filter(
            department__name__in=[department.name for department in tree.path(giver.name)], role=Role.MEMBER
        )
        people |= User.objects.filter(pk__in=services.values("user"), is_active=True)
        served = {child.person for child in tree.children(giver.name)}
        for username in sorted(set(people.values_list("username", flat=True)) - served):
            free = (name for name in _names(giver.name, username) if name.lower() not in taken)
            name = next(name for name in free if past.get(name.lower(), username) == username)
            result[name] = DepartmentSpec(name, giver.name, person=username)
            taken.add(name.lower())
    for name, each in result.items():
        if each.person and each.parent:
            giver = result[each.parent]
            result[name] = replace(each, order=giver.order, reserve_after_s=giver.reserve_after_s)
    return result


def _names(department: str, username: str) -> Iterator[str]:
    stem = f"{department[:30]}-{re.sub(r'[^A-Za-z0-9]+', '-', username.partition('@')[0]).strip('-')}"[:57]
    yield stem
    yield from (f"{stem}-{number}" for number in range(2, 100_000))


def _against_the_rest(before: TreeSpec, after: TreeSpec) -> list[Fault]:
    changed = changes.between(before, after)
    return [
        *_against_the_records(changed, after),
        *_against_the_clusters(before, after, changed),
        *_against_kueue(before, after, changed),
    ]


def _against_the_records(changed: list[Change], after: TreeSpec) -> Iterator[Fault]:
    for name in {change.department for change in changed if change.field == "members"}:
        for member in unknown_users(after[name]):
            yield Fault(name, "members", f"There is no user {member}. {_OTHER_MEMBERS}")
        groups = (
            member.removeprefix(GROUP_PREFIX) for member in after[name].members if member.startswith(GROUP_PREFIX)
        )
        if not all(map(is_group_name, groups)):
            yield Fault(name, "members", "A group's name is one line of up to 150 characters.")
    archived = [change.department for change in changed if change.field == "archived"]
    for name in ledger.busy(archived):
        yield Fault(name, "archived", f"{name} has jobs that have not ended, so it cannot be archived yet.")
    root = root_of(after).name
    if Department.objects.filter(name__iexact=root).exclude(archived_at=None).exists():
        yield Fault(root, "name", f"The root cannot be named {root}: an archived department has that name.")


def _against_the_clusters(before: TreeSpec, after: TreeSpec, changed: list[Change]) -> Iterator[Fault]:
    known = set(Cluster.objects.values_list("name", flat=True))
    for_builds = Cluster.objects.registered().values_list("build_namespace", flat=True)
    for name in {change.department for change in changed} & after.keys():
        old, new = before.get(name, DepartmentSpec(name)), after[name]
        for cluster in new.overrides.keys() - old.overrides.keys() - known:
            yield Fault(name, "overrides", f"There is no cluster {cluster}.")
        for cluster in set(new.pod_profile.get("clusters", [])) - known:
            yield Fault(name, "clusters", f"There is no cluster {cluster}.")
        for namespace in set(new.namespaces) & set(for_builds):
            yield Fault(name, "namespace", f"Namespace {namespace} is for builds: it has the push credentials.")


def unknown_users(department: DepartmentSpec) -> list[str]:
    names = [name for name in department.members if not name.startswith(GROUP_PREFIX)]
    known = set(User.objects.filter(username__in=names).values_list("username", flat=True))
    return [name for name in names if name not in known]


def _against_kueue(before: TreeSpec, after: TreeSpec, changed: list[Change]) -> Iterator[Fault]:
    for setup in KueueSetup.objects.select_related("cluster"):
        adopted, cluster = set(setup.departments.values()), setup.cluster.name
        for change in changed:
            name = change.before if change.field == "name" else change.department
            old, new = before.get(name), after.get(change.department)
            is_kueues = change.field in KUEUES_OWN or (
                change.field == "overrides" and old and new and old.overrides.get(cluster) != new.overrides.get(cluster)
            )
            is_kueues = is_kueues and (name, change.field) != (root_of(before).name, "is_paused")
            if name in adopted and is_kueues:
                yield Fault(name, change.field, f"{name} follows Kueue on cluster {cluster}. Change it there.")
            elif (
                change.field in ("added", "parent")
                and new
                and not new.person
                and new.parent in adopted - {root_of(before).name}
            ):
                yield Fault(name, "parent", f"{new.parent} follows Kueue on cluster {cluster}. Add to it there.")
