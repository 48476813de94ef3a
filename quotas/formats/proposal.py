"""What the readers and writers of quota files share."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from portal.text.problems import InputError, Problem
from portal.text.quantities import MIB
from portal.text.validation import findings, sections
from portal.text.yaml import Document
from quotas.engine.resources import MEMORY, Resources, gpu_type, names_in
from quotas.engine.tree import Quota, Tree
from quotas.outline.departments import Department, Outline, find, outline_of, root_of, with_root_named

Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Proposal:
    """The outline as a file would leave it."""

    outline: Outline
    warnings: list[str] = field(default_factory=list)
    lines: dict[str, int | None] = field(default_factory=dict)  # where the file has each department that it names
    is_whole: bool = False

    def put(self, name: str, line: int | None, **settings: Any) -> Department:
        """Change a department, or add it."""
        current = find(self.outline, name) or Department(name, root_of(self.outline).name)
        if current.name in self.lines:
            raise InputError(
                Problem(f"{name} is given twice; the first is on line {self.lines[current.name]}.", "", line)
            )
        if current.parent is None and settings.get("parent"):
            raise InputError(Problem(f"{name} is the name of the tree's root, which is inside nothing.", "", line))
        self.outline[current.name], self.lines[current.name] = replace(current, **settings), line
        return self.outline[current.name]

    def begin_whole_tree(self, root_name: str, line: int | None) -> None:
        taken = find(self.outline, root_name)
        if taken and taken.parent:
            raise InputError(Problem(f"The root cannot be named {root_name}: a department has that name.", "", line))
        self.outline = with_root_named(self.outline, taken.name if taken else root_name)
        self.is_whole = True

    def end_whole_tree(self) -> None:
        """What the file omits keeps its jobs and members, but no guarantee and nothing that the file gives away."""
        given = [self.outline[name] for name in self.lines]
        taken = {namespace for each in given for namespace in each.namespaces}
        queues = {each.name for each in given} - {each.parent for each in given} - {root_of(self.outline).name}
        for name, each in self.outline.items():
            if name not in self.lines and not each.person:
                parent = root_of(self.outline).name if each.parent in queues else each.parent
                each = each.with_namespaces([namespace for namespace in each.namespaces if namespace not in taken])
                self.outline[name] = replace(each, parent=parent, quota=Quota(maximum=each.quota.maximum))

    def check_memory(self, name: str, quota: Quota) -> None:
        if any(0 < part.get(MEMORY, 0) < MIB for part in (quota.minimum, quota.maximum)):
            self.warnings.append(f"{name} has less than 1 MiB of memory. A bare number counts bytes: is Gi missing?")


@dataclass(frozen=True)
class Target:
    """The cluster that an export is for."""

    capacity: Resources = field(default_factory=dict)
    default_namespace: str = "default"


def parse(model: type[Model], document: Document) -> Model:
    try:
        parsed = model.model_validate(document.data)
    except ValidationError as error:
        raise InputError(*(document.problem(path, message) for path, message in findings(error))) from None
    # A misspelt key would take a limit away. What a cluster serves has no lines, and no misspellings.
    for path, part in sections(parsed) if document.lines else ():
        known = {name.lower(): name for name in type(part).model_fields}
        for key in part.model_extra or {}:
            if likely := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8 if len(key) > 4 else 0.65):
                raise InputError(
                    document.problem((*path, key), f"There is no such key. Did you mean {known[likely[0]]}?")
                )
    return parsed


def shared_tree(outline: Outline) -> Tree[Department]:
    """Personal queues are Jobdeck's own affair: other systems see their department as one queue."""
    return Tree(outline_of(each for each in outline.values() if not each.person).values())


def lost_on_export(tree: Tree[Department], also: dict[str, str]) -> Iterator[str]:
    """`also` has the settings that this format lacks, each with its words."""
    plain = Department("")
    lacking = {"reserve_after_s": "waits before reserving", "max_priority": "priority caps", **also}
    lacking["gives_personal_queues"] = "personal queues"
    for setting, words in lacking.items():
        if names := [each.name for each in tree if getattr(each, setting) != getattr(plain, setting)]:
            yield f"The format has no {words}, so these are left out for {', '.join(names)}."
    if names := [each.name for each in tree if any(map(gpu_type, names_in(each.quota.minimum, each.quota.maximum)))]:
        yield f"Limits by GPU type are left out for {', '.join(names)}."
