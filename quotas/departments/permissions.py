"""Who may change what in the tree, and who sees all of it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from django.core.exceptions import PermissionDenied

from jobdeck.errors import InputError
from portal.core.models import User
from quotas.engine.resources import say
from quotas.engine.tree import Tree
from quotas.models import Department
from quotas.spec.changes import Change
from quotas.spec.departments import DepartmentSpec, Role, TreeSpec

# An owner runs their own department, and shares out what it was given among those below it.
_ON_OWN_DEPARTMENT = frozenset({"members", "description", "order", "budget_warning_percent"})
_BELOW = _ON_OWN_DEPARTMENT | {"quota", "overrides", "priority_factor", "is_paused", "budget", "budget_holds_jobs"}


def watches_everything(user: User) -> bool:
    """Operators do, and so does anyone with a role on the root."""
    return user.is_operator or Department.objects.visible_to(user).filter(parent=None).exists()


def require_watcher(user: User) -> None:
    if not watches_everything(user):
        raise PermissionDenied("Only operators, and viewers of the whole tree, may see this.")


def owns_any(user: User) -> bool:
    return user.is_operator or Department.objects.owned_by(user).exists()


def require_owner(user: User) -> None:
    if not owns_any(user):
        raise PermissionDenied("Only operators and departments' owners may do this.")


class Permissions:
    """Which of a department's settings one user may change."""

    def __init__(self, user: User, tree_spec: TreeSpec) -> None:
        self._is_operator, self._tree = user.is_operator, Tree(tree_spec.values())
        self._owned = (
            set() if user.is_operator else set(Department.objects.owned_by(user).values_list("name", flat=True))
        )

    def allow(self, department: str, field: str) -> bool:
        if self._is_operator:
            return True
        if department not in self._owned:
            return False
        if field == "gives_personal_queues":  # they share the pod profile, which only an undivided department has
            return all(child.person for child in self._tree.children(department))
        return field in (_BELOW if self._tree[department].parent in self._owned else _ON_OWN_DEPARTMENT)

    def require(self, changes: Iterable[Change], after: TreeSpec) -> None:
        tree_on = cache(Tree(after.values()).on)
        for change in changes:
            if not self.allow(change.department, change.field):
                who = "Only operators" if change.field not in _BELOW else "Only operators and the owners above it"
                raise PermissionDenied(f"{who} may make this change to {change.department}: {change.what}.")
            if change.field == "members" and not self._is_operator:
                _require_an_owner(tree_on("").path(change.department))
            if change.field in ("quota", "overrides") and not self._is_operator:
                _require_within_what_was_given(self._tree[change.department], tree_on)


def _require_an_owner(path: Sequence[DepartmentSpec]) -> None:
    if not any(Role.OWNER in each.members.values() for each in path):
        raise InputError(f"{path[0].name} would have no owner left. Make someone else an owner first.")


def _require_within_what_was_given(old: DepartmentSpec, tree_on: Callable[[str], Tree[DepartmentSpec]]) -> None:
    for cluster in ["", *tree_on("")[old.name].overrides]:
        department, *above = tree_on(cluster).path(old.name)
        for resource, amount in department.quota.maximum.items():
            given = min(each.quota.maximum.get(resource, amount) for each in above)
            if amount > given and amount != old.overrides.get(cluster, old.quota).maximum.get(resource):
                raise PermissionDenied(f"The maximum of {old.name} can be at most {say(resource, given)}.")
