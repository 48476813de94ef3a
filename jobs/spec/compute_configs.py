"""A stored compute config by itself: what it gives, and which kinds of job it suits."""

from dataclasses import dataclass
from functools import lru_cache

from jobdeck.errors import InputError
from jobs.spec import groups, placeholders
from jobs.spec.model import Group
from jobs.spec.notes import Notes
from jobs.spec.reader import read_job


@dataclass(frozen=True)
class ConfigSummary:
    groups: tuple[str, ...] = ()  # each in words
    placeholders: tuple[str, ...] = ()  # with any, only a job's values tell its groups
    has_head: bool = False


@lru_cache(maxsize=1024)
def summary_of(text: str) -> ConfigSummary:
    try:
        data = placeholders.load_all(text)[0].data
    except InputError:  # it was stored under an earlier release's rules
        return ConfigSummary()
    if names := tuple(dict.fromkeys(use.name for use in placeholders.occurrences(data))):
        return ConfigSummary(placeholders=names)
    without_head, notes = _read(text, "batch")
    has_head = bool(notes.errors) or bool(data.get("auto_select_worker_config"))
    found = _read(text, "ray")[0] if has_head else without_head
    return ConfigSummary(tuple(map(_say, found)), has_head=has_head)


@lru_cache(maxsize=256)
def why_unsuited(text: str, kind: str) -> str:
    """As the default of a job that says nothing of its size, and so can answer no questions. Blank if it suits."""
    if summary_of(text).placeholders:
        return "It has placeholders."
    found, notes = _read(text, kind)
    if any(path[-1:] == ("head_node",) for path, _ in notes.errors):
        return f"It has a head, and a {kind} job has none."
    if notes.errors:
        return notes.errors[0][1]
    return "Its groups are a menu, from which only Ray chooses by itself." * (
        kind != "ray" and bool(groups.menu(found))
    )


def _read(text: str, kind: str) -> tuple[list[Group], Notes]:
    document, notes = placeholders.load_all(text)[0], Notes()
    document.data = {"kind": kind, "entrypoint": "true", "compute_config": placeholders.fill(document.data, {})}
    spec = read_job(document, notes)
    return spec.groups if spec else [], notes


def _say(group: Group) -> str:
    if not group.name:
        return "1 worker like the head"
    count = f"{group.min_count} to {group.count}" if group.min_count < group.count else str(group.count)
    size = " or ".join(group.asked.instance_types) or ", ".join(group.asked.in_words)
    name = "worker" if group.name in group.asked.instance_types else group.name
    return f"{count} × {name}: {size}{', spot' * ('spot' in group.asked.market)}"
