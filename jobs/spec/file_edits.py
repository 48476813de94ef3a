"""Changing a group's size in a file as its author wrote it, so that comments and layout stay."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from jobs.spec.model import Group
from jobs.spec.placeholders import PLACEHOLDER
from portal.text.quantities import cpu_quantity, memory_quantity
from portal.text.yaml import Document, KeyPath


class Edit(NamedTuple):
    text: str
    values: dict[str, str]  # for the placeholders that stood where a value changes


def resize(text: str, document: Document, group: Group, changed: Group) -> Edit | None:
    """None when the file has no place for the change. The caller should read the result, to be sure of it."""
    if group.written_at:  # a manifest has its count beside the pod's template
        keys = ("parallelism", "replicas", "instances")
        counts = {(*place, key): changed.count for place in (group.path, group.path[:-1]) for key in keys}
    else:
        counts = (
            {(*group.path, "min_nodes"): changed.min_count}
            if group.min_count < group.count
            else {(*group.path, key): changed.count for key in ("min_nodes", "max_nodes")}
        )
    changes = {path: str(count) for path, count in counts.items() if changed.min_count != group.min_count}
    for key, name, write in (("CPU", "cpu", cpu_quantity), ("memory", "memory", memory_quantity), ("GPU", "gpu", str)):
        if (amount := getattr(changed.asked, name)) != getattr(group.asked, name):
            changes[*group.path, "required_resources", key] = write(amount)
    edit = _set(text, document, changes)
    return edit if edit != (text, {}) else None


def _set(text: str, document: Document, changes: Mapping[KeyPath, str]) -> Edit:
    lines, values = text.split("\n"), {}
    for path, value in changes.items():
        if path not in document.lines:
            continue
        key, number = re.escape(str(document.spellings.get(path, path[-1]))), document.lines[path] - 1
        found = re.search(rf"""\b{key}["']?\s*:\s*["']?(?P<value>{PLACEHOLDER.pattern}|[\w.]+)""", lines[number])
        if found and (placeholder := PLACEHOLDER.fullmatch(found["value"])):
            values[placeholder[1] or placeholder[2]] = value
        elif found:
            lines[number] = lines[number][: found.start("value")] + value + lines[number][found.end("value") :]
    return Edit("\n".join(lines), values)
