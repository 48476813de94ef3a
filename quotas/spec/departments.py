"""All that is set about the tree, as plain data. Forms, REST and imports each make a new tree spec from the current."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Any

from quotas.engine.tree import DepartmentQuota
from quotas.spec.pod_profile import PodProfile

GROUP_PREFIX = "group:"  # marks a group among `members`; no username has a colon
BUDGET_WARNING_PERCENT = 80
DEFAULT_QUEUE = "default"  # a new portal has it, and it takes the jobs that name no queue


class Role(StrEnum):
    """Each includes the ones before it, and holds for everything below the department too."""

    VIEWER = "viewer"
    MEMBER = "member"
    OWNER = "owner"

    @property
    def or_higher(self) -> list["Role"]:
        return list(Role)[list(Role).index(self) :]


@dataclass(frozen=True)
class DepartmentSpec(DepartmentQuota):
    description: str = ""
    members: Mapping[str, Role] = field(default_factory=dict)
    pod_profile: Mapping[str, Any] = field(default_factory=dict)  # see `quotas.spec.pod_profile`, without its defaults
    gives_personal_queues: bool = False
    person: str | None = None  # whose personal queue it is
    cost_centre: str = ""  # blank: that of the department above
    budget: Decimal | None = None  # for a month, with everything in it
    budget_warning_percent: int = BUDGET_WARNING_PERCENT
    budget_holds_jobs: bool = False  # once it is spent
    # What operators withhold from owners, here and in all that is inside it.
    only_operators_invite: bool = False
    only_operators_set_defaults: bool = False
    default_image_prefixes: Sequence[str] = field(default_factory=list)  # none: owners may choose any image

    @cached_property
    def namespaces(self) -> list[str]:
        return PodProfile.model_validate(self.pod_profile).namespaces if self.pod_profile else []

    def with_namespaces(self, namespaces: Sequence[str]) -> "DepartmentSpec":
        """The default one and the members' own stay what they are, as long as they are among these."""
        profile = self.pod_profile
        if set(namespaces) == set(self.namespaces):
            return self
        own = {user: name for user, name in profile.get("member_namespaces", {}).items() if name in namespaces}
        default = profile["namespace"] if profile.get("namespace") in namespaces else next(iter(namespaces), "")
        others = [name for name in dict.fromkeys(namespaces) if name not in (default, *own.values())]
        changed = {**profile, "namespace": default, "other_namespaces": others, "member_namespaces": own}
        return replace(self, pod_profile={key: value for key, value in changed.items() if value})


TreeSpec = dict[str, DepartmentSpec]


def tree_spec_of(departments: Iterable[DepartmentSpec]) -> TreeSpec:
    return {department.name: department for department in departments}


def root_of(tree_spec: TreeSpec) -> DepartmentSpec:
    return next(department for department in tree_spec.values() if department.parent is None)


def with_root_named(tree_spec: TreeSpec, name: str) -> TreeSpec:
    old = root_of(tree_spec).name
    return tree_spec_of(
        replace(each, name=name) if each.name == old else replace(each, parent=name) if each.parent == old else each
        for each in tree_spec.values()
    )


def find(tree_spec: TreeSpec, name: str) -> DepartmentSpec | None:
    """Letter case does not tell departments apart."""
    return tree_spec.get(name) or next((each for each in tree_spec.values() if each.name.lower() == name.lower()), None)
