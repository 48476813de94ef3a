"""The keys `after` and `inputs`: what a job waits for, and whose outputs it gets."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast, get_args

from jobdeck.errors import InputError
from jobs.spec.model import After, Condition, JobSpec, KeyMessage
from portal.text.yaml import Document, KeyPath

CONDITIONS = get_args(Condition)
MAX_IDS = 100  # that one job names
_ID = re.compile(r"[0-9a-hjkmnp-tv-z]{12}")
_INPUT = re.compile(r"""\$\{?JOBDECK_INPUT_DIR(?!:?[-+=?])\b\}?"?(?:/([A-Za-z0-9][-\w]*))?""")
_HOW = "Write it as after: [prepare, train], or with conditions as after: {prepare: succeeded, train: ended}."
_CONDITION_HINT = "The conditions are succeeded, ended and failed."
_ON, _OFF = ("true", "yes", "on", "all"), ("false", "no", "off", "none")


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name.lower()))


def read(document: Document, after: Any, inputs: Any) -> list[After]:
    """The two values are those of the document's keys, with their placeholders filled."""
    found: dict[str, After] = {}
    for path, name, condition in _entries(document, after, ("after",)):
        if condition.lower() not in CONDITIONS:
            raise document.error(path, f"“{condition}” is not a condition. {_CONDITION_HINT}")
        if name.lower() in found:
            raise document.error(path, f"“{name}” is named twice.")
        found[name.lower()] = After(name=name, condition=cast(Condition, condition.lower()), path=path)
    wanted = _wanted_inputs(document, inputs, list(found))
    return [each.but(gives_inputs=key in wanted) for key, each in found.items()]


def parse_ids(given: Sequence[str]) -> list[After]:
    """Those that come beside a file, each as `ID` or `ID:CONDITION`. A set may go by its name."""
    if len(given) > MAX_IDS:
        raise InputError(f"A job waits for at most {MAX_IDS} ids. Name their set instead.", "after")
    found: dict[str, After] = {}
    for text in given:
        name, _, condition = (part.strip() for part in (text if ":" in text else f"{text}:").rpartition(":"))
        name, condition = name.lower() if is_id(name) else name, condition.lower()
        if not (0 < len(name) <= 200 and name.isprintable()):
            raise InputError("Give the id of a job, or the id or name of a set.", "after")
        if (condition or "succeeded") not in CONDITIONS:
            raise InputError(f"“{condition[:60]}” is not a condition. {_CONDITION_HINT}", "after")
        after = After(name=name, condition=cast(Condition, condition or "succeeded"))
        if found.setdefault(name, after) != after:
            raise InputError(f"{name} is named with two conditions.", "after")
    return list(found.values())


def unknown_inputs(spec: JobSpec) -> list[KeyMessage]:
    """A warning if its command reads an input that it will not get."""
    if not (read := _INPUT.findall(spec.entrypoint)):
        return []
    if not spec.after:
        return [(("entrypoint",), "JOBDECK_INPUT_DIR is set only in a job that waits for another, with after.")]
    given = [each.name for each in spec.after if each.gives_inputs]
    is_known = all(each.is_step for each in spec.after)  # the others go by names that only the portal knows
    for name in filter(None, read) if is_known else ():
        if not any(each.startswith(name) for each in given):
            return [(("entrypoint",), f"It gets no input named {name}. Add that step to after.")]
    return []


def _entries(document: Document, value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str, str]]:
    if isinstance(value, dict):
        for name, condition in value.items():
            if not isinstance(condition, str | None):
                raise document.error((*path, name), _HOW)
            yield (*path, name), name.strip(), (condition or "succeeded").strip()
    elif isinstance(value, list):
        if len(path) > 1:
            raise document.error(path, _HOW)
        for index, each in enumerate(value):
            yield from _entries(document, each, (*path, index))
    else:
        for text in _split(value) if len(path) == 1 else filter(None, [(value or "").strip()]):
            name, _, condition = (part.strip() for part in text.rpartition(":"))
            yield (path, name, condition) if name and condition.lower() in CONDITIONS else (path, text, "succeeded")


def _wanted_inputs(document: Document, inputs: Any, names: list[str]) -> set[str]:
    if inputs is None or str(inputs).lower() in _ON:
        return set(names)
    if str(inputs).lower() in _OFF:
        return set()
    listed = _split(inputs) if isinstance(inputs, str) else inputs
    how = "A job gets the outputs of the jobs that its after key names, and inputs lists which of those it needs."
    if not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
        raise document.error(("inputs",), how)
    for index, name in enumerate(listed):
        if name.lower() not in names:
            raise document.error(("inputs", index), f"“{name}” is not in after. {how} Other data belongs on a volume.")
    return {name.lower() for name in listed}


def _split(text: str | None) -> list[str]:
    return [name.strip() for name in re.split("[,\n]", text or "") if name.strip()]
