"""A grid of inputs for quotas: the tree editor has a row for each department, a department's form its own."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from quotas.engine import resources
from quotas.engine.tree import Quota
from quotas.spec.departments import DepartmentSpec

PARTS = {"minimum": "Guaranteed", "maximum": "Maximum", "lending_limit": "Lends at most"}
_WHEN_BLANK = {"minimum": "0", "maximum": "No limit", "lending_limit": "All"}


@dataclass
class Input:
    name: str  # `department|part|resource`
    label: str
    placeholder: str
    saved: str
    value: str
    is_locked: bool
    error: str = ""


def input_name(department: str, part: str, resource: str) -> str:
    return f"{department}|{part}|{resource}"


def quota_input(
    department: str, quota: Quota, part: str, resource: str, typed: Mapping[str, str], *, is_locked: bool
) -> Input:
    name, amounts = input_name(department, part, resource), getattr(quota, part)
    saved = resources.write(resource, amounts[resource]) if resource in amounts else ""
    label = f"{resources.label(resource)} {PARTS[part].lower()}{f' for {department}' if department else ''}"
    return Input(name, label, _WHEN_BLANK[part], saved, typed.get(name, saved), is_locked)


def typed_by_department(typed: Mapping[str, str]) -> dict[str, dict[tuple[str, str], str]]:
    """The texts of the inputs that were sent, by department and then by part and resource."""
    grouped: dict[str, dict[tuple[str, str], str]] = {}
    for name in typed:
        if name.count("|") == 2:
            department, part, resource = name.split("|")
            grouped.setdefault(department, {})[part, resource] = typed[name].strip()
    return grouped


def edited_quota(quota: Quota, texts: Mapping[tuple[str, str], str]) -> tuple[Quota, dict[tuple[str, str], str]]:
    """With the errors of the texts that could not be read. What was not sent stays."""
    parts, errors = asdict(quota), {}
    for (part, resource), text in texts.items():
        try:
            if part in PARTS and text:
                parts[part] |= resources.parse_all({resource: text})
            elif part in PARTS:
                parts[part].pop(resource, None)
        except ValueError as error:
            errors[part, resource] = str(error)
    return Quota(**parts), errors


def with_quota(department: DepartmentSpec, cluster: str, quota: Quota) -> DepartmentSpec:
    """On one cluster or, without one, wherever it has no limits of its own."""
    if not cluster:
        return replace(department, quota=quota)
    others = {name: each for name, each in department.overrides.items() if name != cluster}
    if quota == department.overrides.get(cluster, department.quota):
        return department
    return replace(department, overrides=others if quota == department.quota else others | {cluster: quota})
