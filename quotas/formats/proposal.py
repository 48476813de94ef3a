"""What the readers and writers of quota files share."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_some
from portal.text.quantities import MIB
from portal.text.validation import findings, sections
from portal.text.yaml import Document
from quotas.engine.resources import MEMORY, gpu_type, label, names_in
from quotas.engine.tree import Quota, Tree
from quotas.spec.departments import DepartmentSpec, TreeSpec, root_of, tree_spec_of, with_root_named

Model = TypeVar("Model", bound=BaseModel)

MAX_RESOURCES = 100  # each gives every ClusterQueue a limit, so a small file could otherwise make millions
MOST_PROBLEMS = 20
MOST_NAMED = 10


@dataclass
class Proposal:
    """The tree spec as a file would leave it."""

    tree_spec: TreeSpec
    warnings: list[str] = field(default_factory=list)
    lines: dict[str, int | None] = field(default_factory=dict)  # where the file has each department that it names
    is_whole: bool = False

    def __post_init__(self) -> None:
        self._names = {name.lower(): name for name in self.tree_spec}

    def find(self, name: str) -> DepartmentSpec | None:
        """Letter case does not tell departments apart."""
        return self.tree_spec.get(self._names.get(name.lower(), name))

    def find_or_add(self, name: str) -> DepartmentSpec:
        if found := self.find(name):
            return found
        self._names[name.lower()], self.tree_spec[name] = name, DepartmentSpec(name, root_of(self.tree_spec).name)
        return self.tree_spec[name]

    def put(self, name: str, line: int | None, **settings: Any) -> DepartmentSpec:
        """Change a department, or add it."""
        current = self.find_or_add(name)
        if current.name in self.lines:
            raise InputError(f"{name} is given twice; the first is on line {self.lines[current.name]}.", "", line)
        if current.parent is None and settings.get("parent"):
            raise InputError(f"{name} is the name of the tree's root, which is inside nothing.", "", line)
        self.tree_spec[current.name], self.lines[current.name] = replace(current, **settings), line
        return self.tree_spec[current.name]

    def begin_whole_tree(self, root_name: str, line: int | None) -> None:
        taken = self.find(root_name)
        if taken and taken.parent:
            raise InputError(f"The root cannot be named {root_name}: a department has that name.", "", line)
        self.tree_spec = with_root_named(self.tree_spec, taken.name if taken else root_name)
        self._names, self.is_whole = {name.lower(): name for name in self.tree_spec}, True

    def end_whole_tree(self) -> None:
        """What the file omits keeps its jobs and members, but no guarantee and nothing that the file gives away."""
        given = [self.tree_spec[name] for name in self.lines]
        taken = {namespace for each in given for namespace in each.namespaces}
        queues = {each.name for each in given} - {each.parent for each in given} - {root_of(self.tree_spec).name}
        for name, each in self.tree_spec.items():
            if name not in self.lines and not each.person:
                parent = root_of(self.tree_spec).name if each.parent in queues else each.parent
                each = each.with_namespaces([namespace for namespace in each.namespaces if namespace not in taken])
                self.tree_spec[name] = replace(each, parent=parent, quota=Quota(maximum=each.quota.maximum))

    def check_memory(self, name: str, quota: Quota) -> None:
        if any(0 < part.get(MEMORY, 0) < MIB for part in (quota.minimum, quota.maximum)):
            self.warnings.append(f"{name} has less than 1 MiB of memory. A bare number counts bytes: is Gi missing?")


@dataclass(frozen=True)
class Target:
    """The clusters that a file is for."""

    resources: Collection[str] = ()  # those that their nodes have
    default_namespace: str = "default"


def parse(model: type[Model], document: Document) -> Model:
    try:
        parsed = model.model_validate(document.data)
    except ValidationError as error:
        first = islice(findings(error), MOST_PROBLEMS)
        raise document.errors(first) from None
    # A misspelt key would take a limit away. What a cluster serves has no lines, and no misspellings.
    for path, part in sections(parsed) if document.lines else ():
        for key in part.model_extra or {}:
            if likely := _likely_key(type(part), key[:100]):
                raise document.error((*path, key), f"There is no such key. Did you mean {likely}?")
    return parsed


@lru_cache(maxsize=1000)
def _likely_key(model: type[BaseModel], key: str) -> str | None:
    known = {name.lower(): name for name in model.model_fields}
    likely = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8 if len(key) > 4 else 0.65)
    return known[likely[0]] if likely else None


def require_few(resources: Collection[str]) -> None:
    if len(resources) > MAX_RESOURCES:
        raise InputError(f"The file names more than the limit of {MAX_RESOURCES} kinds of resource.")


def some_of(names: Iterable[str]) -> str:
    listed = list(names)
    return say_some(listed, MOST_NAMED)


def shared_tree(tree_spec: TreeSpec) -> Tree[DepartmentSpec]:
    """Personal queues are Jobdeck's own affair: other systems see their department as one queue."""
    return Tree(tree_spec_of(each for each in tree_spec.values() if not each.person).values())


def lost_on_export(tree: Tree[DepartmentSpec], also: dict[str, str]) -> Iterator[str]:
    """`also` has the settings that this format lacks, each with its words."""
    plain = DepartmentSpec("")
    lacking = {"reserve_after_s": "waits before reserving", "max_priority": "priority caps", **also}
    lacking["gives_personal_queues"] = "personal queues"
    for setting, words in lacking.items():
        if names := [each.name for each in tree if getattr(each, setting) != getattr(plain, setting)]:
            yield f"The format has no {words}, so these are left out for {some_of(names)}."
    if names := [each.name for each in tree if any(map(gpu_type, names_in(each.quota.minimum, each.quota.maximum)))]:
        yield f"Limits by GPU type are left out for {some_of(names)}."
    root = tree.root.quota
    if any(root.maximum.get(name) != amount for name, amount in root.minimum.items()):
        yield "The format gives the root one amount. That is its maximum, and its guarantee is left out."
    if unbounded := [label(name) for name in sorted(tree.guaranteed - root.maximum.keys()) if not gpu_type(name)]:
        yield (
            f"The root has no maximum for {some_of(unbounded)}, so the file sets none. A scheduler that is given it "
            "admits more than the cluster holds, and evicts no borrower. To prevent that, give the root a maximum."
        )
