"""Bringing an archived department back, when its name is added again."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from functools import cached_property
from typing import Any

from quotas.departments import store
from quotas.engine.tree import Quota
from quotas.models import Department
from quotas.spec.departments import DepartmentSpec, TreeSpec, root_of, tree_spec_of


class Archive:
    def __init__(self, tree_spec: TreeSpec) -> None:
        self._tree_spec = tree_spec
        departments = Department.objects.filter(person=None).exclude(archived_at=None)
        self._departments = {department.name.lower(): department for department in departments}

    @cached_property
    def _stored(self) -> TreeSpec:
        return store.load(with_archived=True)

    def restored(self, new: DepartmentSpec) -> DepartmentSpec:
        """As it was when it was archived, but for what `new` sets. One that never was stays as it is."""
        if (department := self._departments.get(new.name.lower())) is None:
            return new
        old = store.as_archived(self._stored[department.name], department)
        blank = DepartmentSpec(old.name, root_of(self._tree_spec).name)
        given = {
            each.name: _over(getattr(old, each.name), getattr(new, each.name))
            for each in fields(new)
            if getattr(new, each.name) != getattr(blank, each.name)
        }
        return replace(old, **{"parent": old.parent if old.parent in self._tree_spec else blank.parent} | given)

    def inside(self, name: str) -> TreeSpec:
        """The departments that were archived together with it."""
        if (department := self._departments.get(name.lower())) is None:
            return {}
        together = (
            department.subtree.filter(archived_at=department.archived_at).exclude(pk=department.pk).order_by("pk")
        )
        departments = (store.as_archived(self._stored[each.name], each) for each in together)
        return tree_spec_of(
            replace(each, parent=name) if each.parent == department.name else each for each in departments
        )


def _over(old: Any, new: Any) -> Any:
    if isinstance(new, Quota):
        return Quota(**{part: _over(getattr(old, part), amounts) for part, amounts in asdict(new).items()})
    return {**old, **new} if isinstance(new, Mapping) else new
