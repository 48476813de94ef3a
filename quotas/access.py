"""Who may change what in the tree, and who sees all of it."""

from collections.abc import Iterable

from django.core.exceptions import PermissionDenied

from portal.core.models import User
from quotas.engine.resources import say
from quotas.engine.tree import Tree
from quotas.models import Tenant
from quotas.outline.changes import Change
from quotas.outline.departments import Department, Outline

# An owner runs their own node, and shares out what it was given among those below it.
_ON_OWN_NODE = frozenset({"members", "description", "order", "budget_warning_percent"})
_BELOW = _ON_OWN_NODE | {"quota", "overrides", "priority_factor", "is_paused", "budget", "budget_holds_jobs"}


def watches_everything(user: User) -> bool:
    """Operators do, and so does anyone with a role on the root."""
    return user.is_operator or Tenant.objects.visible_to(user).filter(parent=None).exists()


def require_watcher(user: User) -> None:
    if not watches_everything(user):
        raise PermissionDenied("Only operators, and viewers of the whole tree, may see this.")


def owns_any(user: User) -> bool:
    return user.is_operator or Tenant.objects.owned_by(user).exists()


def require_owner(user: User) -> None:
    if not owns_any(user):
        raise PermissionDenied("Only operators and departments' owners may do this.")


class Powers:
    """Which of a department's settings one user may change."""

    def __init__(self, user: User, outline: Outline) -> None:
        self._is_operator, self._tree = user.is_operator, Tree(outline.values())
        self._owned = set() if user.is_operator else set(Tenant.objects.owned_by(user).values_list("name", flat=True))

    def allow(self, department: str, field: str) -> bool:
        if self._is_operator:
            return True
        if department not in self._owned:
            return False
        if field == "gives_personal_queues":  # they share the pod profile, which only an undivided department has
            return all(child.person for child in self._tree.children(department))
        return field in (_BELOW if self._tree[department].parent in self._owned else _ON_OWN_NODE)

    def require(self, changes: Iterable[Change], after: Outline) -> None:
        for change in changes:
            if not self.allow(change.department, change.field):
                who = "Only operators" if change.field not in _BELOW else "Only operators and the owners above it"
                raise PermissionDenied(f"{who} may make this change to {change.department}: {change.what}.")
            if change.field in ("quota", "overrides") and not self._is_operator:
                _require_within_what_was_given(self._tree[change.department], Tree(after.values()))


def _require_within_what_was_given(old: Department, tree: Tree[Department]) -> None:
    for cluster in ["", *tree[old.name].overrides]:
        node, *above = tree.on(cluster).path(old.name)
        for resource, amount in node.quota.maximum.items():
            given = min(each.quota.maximum.get(resource, amount) for each in above)
            if amount > given and amount != old.overrides.get(cluster, old.quota).maximum.get(resource):
                raise PermissionDenied(f"The maximum of {old.name} can be at most {say(resource, given)}.")
