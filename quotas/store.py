"""Between the database and an outline. Callers that write hold `ledger.lock`."""

from collections import defaultdict
from dataclasses import asdict, replace

from django.contrib.auth.models import Group
from django.utils import timezone

from portal.core.models import User
from quotas.engine.resources import pool_pods
from quotas.engine.tree import Order, Quota, Tree
from quotas.models import Cluster, Limit, Membership, Tenant
from quotas.outline.departments import GROUP_PREFIX, Department, Outline, Role, root_of, with_root_named

_PLAIN = (
    "description",
    "pod_profile",
    "priority_factor",
    "reserve_after_s",
    "is_paused",
    "max_priority",
    "gives_personal_queues",
    "cost_centre",
    "budget",
    "budget_warning_percent",
    "budget_holds_jobs",
)


def load(*, with_members: bool = True, with_archived: bool = False) -> Outline:
    quotas: defaultdict[int, dict[str | None, Quota]] = defaultdict(dict)
    limits = Limit.objects.filter(until=None)
    for key, cluster, *parts in limits.values_list("tenant", "cluster__name", "minimum", "maximum", "lending_limit"):
        quotas[key][cluster] = Quota(*parts)
    members: defaultdict[int, dict[str, Role]] = defaultdict(dict)
    memberships = Membership.objects.all() if with_members else Membership.objects.none()
    for key, user, group, role in memberships.values_list("tenant", "user__username", "group__name", "role"):
        members[key][user or f"{GROUP_PREFIX}{group}"] = Role(role)

    tenants = Tenant.objects.all() if with_archived else Tenant.objects.live()
    columns = tenants.order_by("pk").values("pk", "name", "parent__name", "order", "person__username", *_PLAIN)
    if not columns:
        Tenant.root()
        columns = columns.all()
    return {
        row["name"]: Department(
            name=row["name"],
            parent=row["parent__name"],
            quota=quotas[row["pk"]].get(None, Quota()),
            overrides={cluster: quota for cluster, quota in quotas[row["pk"]].items() if cluster},
            order=Order(row["order"]),
            members=members[row["pk"]],
            person=row["person__username"],
            **{name: row[name] for name in _PLAIN},
        )
        for row in columns
    }


def load_tree() -> Tree[Department]:
    """For admission and charts: without members, and with archived nodes, which a claim may yet refer to."""
    return Tree(map(_with_pool_caps, load(with_members=False, with_archived=True).values()))


def tree_of(outline: Outline) -> Tree[Department]:
    """As `load_tree` would give it, had the outline been saved."""
    stored = with_root_named(load(with_members=False, with_archived=True), root_of(outline).name)
    return Tree(map(_with_pool_caps, (stored | outline).values()))


def _with_pool_caps(department: Department) -> Department:
    pools = department.pod_profile.get("node_pools", {})
    caps = {pool_pods(name): pool["max_pods"] for name, pool in pools.items() if pool.get("max_pods") is not None}
    if not caps:
        return department

    def capped(quota: Quota) -> Quota:
        return replace(quota, maximum={**quota.maximum, **caps})

    overrides = {cluster: capped(quota) for cluster, quota in department.overrides.items()}
    return replace(department, quota=capped(department.quota), overrides=overrides)


def save(before: Outline, after: Outline) -> dict[str, Tenant]:
    """The tenants by name, archived ones too. Adding an archived name again brings that department back."""
    Tenant.objects.filter(parent=None).update(name=root_of(after).name)
    before, now = with_root_named(before, root_of(after).name), timezone.now()
    tenants = {tenant.name.lower(): tenant for tenant in Tenant.objects.all()}
    old_tree, tree = Tree(before.values()), Tree(after.values())
    for new in tree:
        old = before.get(new.name)
        tenant = tenants.setdefault(new.name.lower(), Tenant())
        if new != old:
            _save_settings(tenant, new, tenants[new.parent.lower()] if new.parent else None)
            _save_limits(tenant, old, new)
        if old is None or old.members != new.members:
            _save_members(tenant, new)
        path = [node.name for node in tree.path(new.name)]
        if new.name not in old_tree or path != [node.name for node in old_tree.path(new.name)]:
            tenant.lineage.set(tenants[name.lower()] for name in path)
    archived = [tenants[name.lower()].pk for name in before if name not in after]
    Tenant.objects.filter(pk__in=archived).update(archived_at=now, is_paused=False)
    Limit.objects.filter(tenant__in=archived, until=None).update(until=now)
    return {tenant.name: tenant for tenant in tenants.values()}


def _save_settings(tenant: Tenant, department: Department, parent: Tenant | None) -> None:
    for name in ("name", "order", *_PLAIN):
        setattr(tenant, name, getattr(department, name))
    tenant.parent, tenant.archived_at = parent, None
    tenant.person = User.objects.get(username=department.person) if department.person else None
    tenant.save()


def _save_limits(tenant: Tenant, old: Department | None, new: Department) -> None:
    before = {"": old.quota, **old.overrides} if old else {"": Quota()}
    after = {"": new.quota, **new.overrides}
    now = timezone.now()
    for name in {*before, *after}:
        if before.get(name) != after.get(name):
            cluster = Cluster.objects.get(name=name) if name else None
            tenant.limits.filter(cluster=cluster, until=None).update(until=now)
            if name in after:
                tenant.limits.create(cluster=cluster, since=now, **asdict(after[name]))


def _save_members(tenant: Tenant, department: Department) -> None:
    roles = department.members
    tenant.memberships.all().delete()
    users = User.objects.filter(username__in=list(roles))
    Membership.objects.bulk_create(Membership(tenant=tenant, user=user, role=roles[user.username]) for user in users)
    for name in (name for name in roles if name.startswith(GROUP_PREFIX)):
        group, _ = Group.objects.get_or_create(name=name.removeprefix(GROUP_PREFIX))  # an import may name a new one
        tenant.memberships.create(group=group, role=roles[name])
