"""The tree editor: every department's limits in one grid, checked and saved together."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import QueryDict

from jobdeck.errors import InputError, Problem
from portal.core.models import User
from portal.core.web import edit_conflicts
from portal.core.web.advanced import AdvancedPart
from portal.core.web.forms import ParsedField
from portal.text.durations import parse_duration, say_duration
from quotas.departments import revisions, store
from quotas.departments.permissions import Permissions
from quotas.departments.revisions import Revision
from quotas.engine import resources
from quotas.engine.tree import Tree
from quotas.forms import limits
from quotas.forms.limits import Input
from quotas.models import Cluster, Department, FairShare, KueueSetup
from quotas.spec.departments import DepartmentSpec, TreeSpec

FACTOR = ("priority_factor", "")


class HalfLifeForm(edit_conflicts.EditForm):
    half_life = ParsedField(
        parse_duration,
        lambda seconds: say_duration(seconds, parts=4),
        label="Half-life of fair share",
        required=True,
        widget=forms.TextInput({"id": "half-life"}),
    )

    def __init__(self, data: QueryDict | None = None) -> None:
        super().__init__(data, initial={"half_life": FairShare.current().half_life_s})

    @property
    def advanced(self) -> AdvancedPart:
        return AdvancedPart.of(self, self.fields, {"half_life": FairShare().half_life_s})


@dataclass(frozen=True)
class EditorRow:
    department: DepartmentSpec
    depth: range
    inputs: list[Input]
    has_own_limits: bool  # on the cluster being edited


class TreeEditor:
    def __init__(self, typed: Mapping[str, str], cluster: Cluster | None, actor: User) -> None:
        """`typed` has only the inputs that were changed, so two people can edit different parts at once."""
        self.typed, self.cluster, self.actor = typed, cluster.name if cluster else "", actor
        self.errors: dict[str, str] = {}  # by input
        self.problems: list[str] = []
        self.changes: list[edit_conflicts.FieldChange] = []
        self.tree_spec = store.load()
        self._readable = self.tree_spec  # with the inputs that could be read, when others could not
        self._owned = set(Department.objects.owned_by(actor).values_list("name", flat=True))
        self._adopted = {name for each in KueueSetup.objects.all() for name in each.departments.values()}
        self._follows_kueue = KueueSetup.objects.filter(cluster=cluster).exists()

    def check(self) -> Revision | None:
        return self._attempt(lambda: revisions.preview(self.edit, actor=self.actor))

    def save(self) -> Revision | None:
        if opened := edit_conflicts.read_opened(self.typed.get(edit_conflicts.OPENED)):
            rows = self.rows(self.resources(self.typed_resources), list(limits.PARTS))
            inputs = {each.name: each for row in rows for each in row.inputs if each.name in opened}
            saved, typed = ({key: getattr(each, part) for key, each in inputs.items()} for part in ("saved", "value"))
            self.changes = edit_conflicts.changes_since(opened, saved, typed, lambda key: inputs[key].label)
        if self.changes:
            self.problems = [edit_conflicts.REFUSAL]
            return None
        return self._attempt(lambda: revisions.apply(self.edit, actor=self.actor))

    @property
    def typed_resources(self) -> list[str]:
        return [resource for texts in limits.typed_by_department(self.typed).values() for _, resource in texts]

    def _attempt(self, revise: Callable[[], Revision]) -> Revision | None:
        try:
            return revise()
        except revisions.InvalidRevision as error:
            self._show(error)
        except (InputError, PermissionDenied) as error:
            if self.problems:
                self._check_what_is_readable()
            else:
                self.problems = [str(error)]
        return None

    def _check_what_is_readable(self) -> None:
        try:
            revisions.preview(lambda _: self._readable, actor=self.actor)
        except revisions.InvalidRevision as error:
            self._show(error)
        except PermissionDenied as error:
            self.problems.append(str(error))

    def _show(self, error: revisions.InvalidRevision) -> None:
        unreadable = set(self.errors)
        for fault in error.faults:
            if (name := limits.input_name(fault.department, fault.field, fault.resource)) not in unreadable:
                self.errors[name] = fault.message
                self.problems.append(fault.message)

    def edit(self, tree_spec: TreeSpec) -> TreeSpec:
        for name, texts in limits.typed_by_department(self.typed).items():
            if name not in tree_spec or name not in self._owned:
                self.problems.append(f"{name} is no longer a department of yours.")
                continue
            department = tree_spec[name]
            quota, errors = limits.edited_quota(department.overrides.get(self.cluster, department.quota), texts)
            tree_spec[name] = limits.with_quota(department, self.cluster, quota)
            try:
                tree_spec[name] = replace(
                    tree_spec[name], priority_factor=float(texts.get(FACTOR, department.priority_factor) or 1)
                )
            except ValueError:
                errors[FACTOR] = f"“{texts[FACTOR]}” is not a number."
            for key, message in errors.items():
                self.errors[limits.input_name(name, *key)] = message
                self.problems.append(f"{name}: {message}")
        if self.problems:
            self._readable = tree_spec
            raise InputError.of(*map(Problem, self.problems))
        return tree_spec

    def resources(self, added: list[str]) -> list[str]:
        quotas = [
            quota
            for name in self._owned
            for quota in (self.tree_spec[name].quota, *self.tree_spec[name].overrides.values())
        ]
        extra = {}
        for name in added:
            with contextlib.suppress(ValueError):
                extra[resources.parse_name(name.strip())] = 0
        return resources.names_in(extra, *(part for quota in quotas for part in (quota.minimum, quota.maximum)))

    def rows(self, names: list[str], parts: list[str]) -> list[EditorRow]:
        tree, permissions = Tree(self.tree_spec.values()), Permissions(self.actor, self.tree_spec)
        rows = []
        for each in (each for each in tree if each.name in self._owned):
            is_locked = self._follows_kueue or not permissions.allow(each.name, "quota")
            quota = each.overrides.get(self.cluster, each.quota)
            inputs = [
                limits.quota_input(
                    each.name,
                    quota,
                    part,
                    name,
                    self.typed,
                    is_locked=is_locked or (part == "lending_limit" and not each.parent),
                )
                for name in names
                for part in parts
            ]
            name, saved = limits.input_name(each.name, *FACTOR), f"{each.priority_factor:.10g}"
            label = f"Priority factor for {each.name}"
            inputs.append(
                Input(
                    name,
                    label,
                    "1",
                    saved,
                    self.typed.get(name, saved),
                    is_locked or not each.parent or each.name in self._adopted,
                )
            )
            for field in inputs:
                field.error = self.errors.get(field.name, "")
            depth = sum(department.name in self._owned for department in tree.path(each.name)[1:])
            rows.append(EditorRow(each, range(depth), inputs, self.cluster in each.overrides))
        return rows
