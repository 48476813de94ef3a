"""Between the database and a tree spec. Callers that write hold `ledger.lock`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from datetime import datetime

from django.contrib.auth.models import Group
from django.utils import timezone

from portal.core.models import User
from quotas.engine.resources import pool_pods
from quotas.engine.tree import QueueingStrategy, Quota, Tree
from quotas.models import Cluster, Department, Limit, Membership
from quotas.spec.departments import GROUP_PREFIX, DepartmentSpec, Role, TreeSpec, root_of, with_root_named

_STORED_APART = ("name", "parent", "quota", "overrides", "order", "members", "person")
PLAIN_SETTINGS = [each.name for each in fields(DepartmentSpec) if each.name not in _STORED_APART]


def load(*, with_members: bool = True, with_archived: bool = False) -> TreeSpec:
    quotas: defaultdict[int, dict[str | None, Quota]] = defaultdict(dict)
    limits = Limit.objects.filter(until=None)
    for key, cluster, *parts in limits.values_list(
        "department", "cluster__name", "minimum", "maximum", "lending_limit"
    ):
        quotas[key][cluster] = Quota(*parts)
    members: defaultdict[int, dict[str, Role]] = defaultdict(dict)
    memberships = Membership.objects.all() if with_members else Membership.objects.none()
    for key, user, group, role in memberships.values_list("department", "user__username", "group__name", "role"):
        members[key][user or f"{GROUP_PREFIX}{group}"] = Role(role)

    departments = Department.objects.all() if with_archived else Department.objects.live()
    columns = departments.order_by("pk").values(
        "pk", "name", "parent__name", "order", "person__username", *PLAIN_SETTINGS
    )
    if not columns:
        Department.root()
        columns = columns.all()
    return {
        row["name"]: DepartmentSpec(
            name=row["name"],
            parent=row["parent__name"],
            quota=quotas[row["pk"]].get(None, Quota()),
            overrides={cluster: quota for cluster, quota in quotas[row["pk"]].items() if cluster},
            order=QueueingStrategy(row["order"]),
            members=members[row["pk"]],
            person=row["person__username"],
            **{name: row[name] for name in PLAIN_SETTINGS},
        )
        for row in columns
    }


def as_archived(department: DepartmentSpec, record: Department) -> DepartmentSpec:
    """With the limits that ended when it was archived."""
    ended = record.limits.filter(until=record.archived_at)
    rows = ended.values_list("cluster__name", "minimum", "maximum", "lending_limit")
    quotas = {cluster or "": Quota(*parts) for cluster, *parts in rows}
    return replace(department, quota=quotas.pop("", Quota()), overrides=quotas)


def load_tree() -> Tree[DepartmentSpec]:
    """For admission and charts: without members, and with archived departments, which a claim may yet refer to."""
    return Tree(map(_with_pool_caps, load(with_members=False, with_archived=True).values()))


def tree_of(tree_spec: TreeSpec) -> Tree[DepartmentSpec]:
    """As `load_tree` would give it, had the tree spec been saved."""
    stored = with_root_named(load(with_members=False, with_archived=True), root_of(tree_spec).name)
    return Tree(map(_with_pool_caps, (stored | tree_spec).values()))


def _with_pool_caps(department: DepartmentSpec) -> DepartmentSpec:
    pools = department.pod_profile.get("node_pools", {})
    caps = {pool_pods(name): pool["max_pods"] for name, pool in pools.items() if pool.get("max_pods") is not None}
    if not caps:
        return department

    def capped(quota: Quota) -> Quota:
        return replace(quota, maximum={**quota.maximum, **caps})

    overrides = {cluster: capped(quota) for cluster, quota in department.overrides.items()}
    return replace(department, quota=capped(department.quota), overrides=overrides)


def save(before: TreeSpec, after: TreeSpec) -> dict[str, Department]:
    """The departments by name, archived ones too. Adding an archived name again brings that department back."""
    Department.objects.filter(parent=None).update(name=root_of(after).name)
    before, now = with_root_named(before, root_of(after).name), timezone.now()
    departments = {department.name.lower(): department for department in Department.objects.all()}
    old_tree, tree = Tree(before.values()), Tree(after.values())
    limits, lineages = list[Limit](), dict[int, list[int]]()  # written together, since an import has thousands
    for new in tree:
        old, is_first_time = before.get(new.name), new.name.lower() not in departments
        department = departments.setdefault(new.name.lower(), Department())
        if new != old:
            _save_settings(department, new, departments[new.parent.lower()] if new.parent else None)
            limits += _replace_limits(department, old, new, now, is_first_time=is_first_time)
        if new.members if is_first_time else old is None or old.members != new.members:
            _save_members(department, new)
        path = [each.name for each in tree.path(new.name)]
        if new.name not in old_tree or path != [each.name for each in old_tree.path(new.name)]:
            lineages[department.pk] = [departments[name.lower()].pk for name in path]
    Limit.objects.bulk_create(limits, batch_size=500)
    link = Department.lineage.through
    link.objects.filter(from_department__in=lineages).delete()
    links = (link(from_department_id=key, to_department_id=each) for key, above in lineages.items() for each in above)
    link.objects.bulk_create(links, batch_size=5000)
    archived = [departments[name.lower()].pk for name in before if name not in after]
    Department.objects.filter(pk__in=archived).update(archived_at=now, is_paused=False)
    Limit.objects.filter(department__in=archived, until=None).update(until=now)
    return {department.name: department for department in departments.values()}


def _save_settings(record: Department, department: DepartmentSpec, parent: Department | None) -> None:
    for name in ("name", "order", *PLAIN_SETTINGS):
        setattr(record, name, getattr(department, name))
    record.parent, record.archived_at = parent, None
    record.person = User.objects.get(username=department.person) if department.person else None
    record.save()


def _replace_limits(
    department: Department, old: DepartmentSpec | None, new: DepartmentSpec, now: datetime, *, is_first_time: bool
) -> Iterator[Limit]:
    """End those that have changed, and give the rows that follow them."""
    before = {"": old.quota, **old.overrides} if old else {"": Quota()}
    after = {"": new.quota, **new.overrides}
    for name in {*before, *after}:
        if before.get(name) != after.get(name):
            cluster = Cluster.objects.get(name=name) if name else None
            if not is_first_time:
                department.limits.filter(cluster=cluster, until=None).update(until=now)
            if name in after:
                yield Limit(department=department, cluster=cluster, since=now, **asdict(after[name]))


def _save_members(record: Department, department: DepartmentSpec) -> None:
    roles = department.members
    record.memberships.all().delete()
    users = User.objects.filter(username__in=list(roles))
    Membership.objects.bulk_create(
        Membership(department=record, user=user, role=roles[user.username]) for user in users
    )
    for name in (name for name in roles if name.startswith(GROUP_PREFIX)):
        group, _ = Group.objects.get_or_create(name=name.removeprefix(GROUP_PREFIX))  # an import may name a new one
        record.memberships.create(group=group, role=roles[name])
