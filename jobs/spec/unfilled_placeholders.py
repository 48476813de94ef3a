"""Placeholders that were given no value. `${name}` may also be a variable of the shell's, so each is weighed."""

import contextlib
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from jobs.spec import placeholders, shell_quoting
from jobs.spec.notes import Notes
from jobs.spec.placeholders import MANIFEST_KEYS, Occurrence
from portal.text.yaml import Document, KeyPath

NAME_PLACEHOLDER = "arnold_job_name"
_MAY_HAVE_VARIABLES = ("entrypoint", "env_vars", "runtime_env", "requirements", *MANIFEST_KEYS)
_IN_ANY_LANGUAGE = ("files", "data")
# What images, Kubernetes, Jobdeck and the frameworks are known to set.
_USUAL = re.compile(
    r"PWD|USER|UID|HOSTNAME|TMPDIR|SHELL|LANG|RANDOM|SECONDS|VIRTUAL_ENV|WORLD_SIZE|\w*(HOME|PATH|RANK)|(?i:\w+_proxy)|"
    r"(JOBDECK|RAY|PET|MASTER|CUDA|NCCL|NVIDIA|KUBERNETES|JOB|TF|OMPI|SPARK|ARMADA|CONDA|BASH)_\w+"
)
_ALMOST_A_PLACEHOLDER = re.compile(r"\$\{([a-z][a-z0-9_]*+)(?:[-.][A-Za-z]\w*+)++\}", re.ASCII)
_NOT_TEXT = {
    *("name", "kind", "priority", "max_retries", "timeout_s", "image_uri", "workload_starting_timeout"),
    *("borrow", "grace_period_s", "keep_failed_s", "stall_timeout_s", "metrics"),
    *("instance_type", "market_type", "min_nodes", "max_nodes", "min_workers", "max_workers", "CPU", "GPU", "memory"),
}


class Unfilled(NamedTuple):
    needed: list[Occurrence]  # the job cannot be meant to run without them
    doubtful: list[Occurrence]  # the image may set them, or another program read them
    misspelt: list[Occurrence]  # like `${batch-size}`, which the shell would read as `batch`, or else "size"

    def drop(self, document: Document) -> None:
        """So that the rest of the file can be read. Text is harmless, and an unknown key should still be named."""
        for use in self.needed:
            if isinstance(parent := _at(document.data, use.path[:-1]), dict) and use.path[-1] in _NOT_TEXT:
                parent[use.path[-1]] = None

    def note(self, notes: Notes) -> None:
        ignored = {path for path, _ in notes.warnings}
        for use in self.needed:
            how = "Give the job a name." if use.name == NAME_PLACEHOLDER else f"Give {use.name} a value."
            if use.path[-1] == "entrypoint" and not _is_always_ours(use):
                how += f" If it is a variable of the shell's, write ${{{use.name}:-}}."
            if any(use.path[:end] in ignored for end in range(len(use.path) + 1)):
                notes.warn(use.path, f"{use.written} is not filled, which does no harm here.")
            else:
                notes.block(use.path, f"{use.written} is not filled. {how}")
        for use in self.misspelt:
            how = f"A placeholder's name has only letters, digits and underscores, as in ${{{use.name}}}."
            how += " For a variable of the shell's with a default, write ${name:-default}."
            notes.block(use.path, f"{use.written} is not a placeholder. {how}")
        notes.warnings.extend(
            (use.path, f"{use.written} was given no value, and the file sets no such variable. It is left as written.")
            for use in self.doubtful
        )


def find(data: Any, uses: Collection[Occurrence], given: Collection[str]) -> Unfilled:
    """Among these uses of the placeholders in `data`."""
    found, variables = Unfilled([], [], []), set(_variables(data))
    scripts = set(placeholders.script_paths(data))

    @cache
    def names_in(path: KeyPath) -> tuple[set[str], set[str] | None]:
        """Those that the text sets and, if it is a shell's, those that the shell would expand."""
        text = _at(data, path)
        if not isinstance(text, str):
            return set(), None
        if path not in scripts:  # several lines are most likely a program in some other language
            return shell_quoting.assigned_names(text), set() if "\n" in text else None
        places = placeholders.places_in(text, path)
        meant = {name for place, name in places if place.within is not shell_quoting.Within.COMMENT}
        passed_over = {name for _, name in places} - meant
        return shell_quoting.assigned_names(text) | passed_over, {name for place, name in places if place.is_expanded}

    for use in dict.fromkeys(use for use in uses if use.name not in given):
        if _is_always_ours(use):
            found.needed.append(use)
        elif use.path[0] not in _IN_ANY_LANGUAGE and use.name not in variables and not _USUAL.fullmatch(use.name):
            assigned, expanded = names_in(use.path)
            if use.name not in assigned:
                is_needed = not use.name.isupper() and (expanded is None or use.name in expanded)
                (found.needed if is_needed else found.doubtful).append(use)
    for path in sorted(scripts, key=str):
        if isinstance(script := _at(data, path), str):
            found.misspelt.extend(_misspelt(script, path, variables))
    return found


def _misspelt(script: str, path: KeyPath, variables: set[str]) -> Iterator[Occurrence]:
    written = {match.start(): match for match in _ALMOST_A_PLACEHOLDER.finditer(script)}
    if written:
        known = variables | shell_quoting.assigned_names(script)
        respelt = _ALMOST_A_PLACEHOLDER.sub(lambda match: re.sub("[-.]", "_", match[0]), script)
        for place, name in placeholders.places_in(respelt, path):
            if (match := written.get(place.start)) and place.is_expanded and match[1] not in known:
                yield Occurrence(path, name, match[0])


def _is_always_ours(use: Occurrence) -> bool:
    has_variables = use.path[0] in (*_MAY_HAVE_VARIABLES, *_IN_ANY_LANGUAGE)
    return not has_variables or use.written[0] != "$" or use.name.startswith("arnold_")


def _variables(data: Any, key: str | int = "") -> Iterator[str]:
    """The names of those that the file gives to its pods. `lr: ${lr}` only passes one on."""
    if isinstance(data, dict):
        if key in ("env_vars", "secrets"):
            yield from (name for name, value in data.items() if value != f"${{{name}}}")
        elif key == "env" and data.get("value") != f"${{{data.get('name')}}}":
            yield str(data.get("name"))
        for inner_key, inner in data.items():
            yield from _variables(inner, inner_key)
    elif isinstance(data, list):
        for inner in data:
            yield from _variables(inner, key)


def _at(data: Any, path: KeyPath) -> Any:
    with contextlib.suppress(LookupError, TypeError):  # an empty parameter took it along
        for key in path:
            data = data[key]
        return data
    return None
