"""The tree editor: every department's limits in one grid, checked and saved together."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from django.core.exceptions import PermissionDenied

from portal.core.models import User
from portal.text.problems import InputError, Problem
from quotas import revisions, store
from quotas.access import Powers
from quotas.engine import resources
from quotas.engine.tree import Tree
from quotas.forms import limits
from quotas.forms.limits import Input
from quotas.models import Cluster, KueueSetup, Tenant
from quotas.outline.departments import Department, Outline
from quotas.revisions import Revision

FACTOR = ("priority_factor", "")


@dataclass(frozen=True)
class Row:
    department: Department
    depth: range
    inputs: list[Input]
    has_own_limits: bool  # on the cluster being edited


class TreeEditor:
    def __init__(self, typed: Mapping[str, str], cluster: Cluster | None, actor: User) -> None:
        """`typed` has only the inputs that were changed, so two people can edit different parts at once."""
        self.typed, self.cluster, self.actor = typed, cluster.name if cluster else "", actor
        self.errors: dict[str, str] = {}  # by input
        self.problems: list[str] = []
        self.outline = store.load()
        self._owned = set(Tenant.objects.owned_by(actor).values_list("name", flat=True))
        self._adopted = {name for each in KueueSetup.objects.all() for name in each.departments.values()}
        self._follows_kueue = KueueSetup.objects.filter(cluster=cluster).exists()

    def check(self) -> Revision | None:
        return self._attempt(lambda: revisions.preview(self.edit, actor=self.actor))

    def save(self) -> Revision | None:
        return self._attempt(lambda: revisions.apply(self.edit, actor=self.actor))

    def _attempt(self, revise: Callable[[], Revision]) -> Revision | None:
        try:
            return revise()
        except revisions.Faulty as error:
            self.problems = [fault.message for fault in error.faults]
            for fault in error.faults:
                self.errors[limits.input_name(fault.department, fault.field, fault.resource)] = fault.message
        except (InputError, PermissionDenied) as error:
            self.problems = self.problems or [str(error)]
        return None

    def edit(self, outline: Outline) -> Outline:
        for name, texts in limits.typed_by_department(self.typed).items():
            if name not in outline or name not in self._owned:
                self.problems.append(f"{name} is no longer a department of yours.")
                continue
            department = outline[name]
            quota, errors = limits.edited_quota(department.overrides.get(self.cluster, department.quota), texts)
            outline[name] = limits.with_quota(department, self.cluster, quota)
            try:
                outline[name] = replace(
                    outline[name], priority_factor=float(texts.get(FACTOR, department.priority_factor) or 1)
                )
            except ValueError:
                errors[FACTOR] = f"“{texts[FACTOR]}” is not a number."
            for key, message in errors.items():
                self.errors[limits.input_name(name, *key)] = message
                self.problems.append(f"{name}: {message}")
        if self.problems:
            raise InputError(*map(Problem, self.problems))
        return outline

    def resources(self, added: list[str]) -> list[str]:
        quotas = [
            quota
            for name in self._owned
            for quota in (self.outline[name].quota, *self.outline[name].overrides.values())
        ]
        extra = {}
        for name in added:
            with contextlib.suppress(ValueError):
                extra[resources.parse_name(name.strip())] = 0
        return resources.names_in(extra, *(part for quota in quotas for part in (quota.minimum, quota.maximum)))

    def rows(self, names: list[str], parts: list[str]) -> list[Row]:
        tree, powers = Tree(self.outline.values()), Powers(self.actor, self.outline)
        rows = []
        for each in (each for each in tree if each.name in self._owned):
            is_locked = self._follows_kueue or not powers.allow(each.name, "quota")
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
            depth = sum(node.name in self._owned for node in tree.path(each.name)[1:])
            rows.append(Row(each, range(depth), inputs, self.cluster in each.overrides))
        return rows
