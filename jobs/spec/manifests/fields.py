"""Reading a manifest against a list of allowed fields.

A rule is a dict (an object with those keys), a list of one rule, or a function. Our YAML keeps every scalar as text,
so the rules also give each value the type that Kubernetes expects. What no rule allows is left out, and blocks the job.
"""

import contextlib
import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jobs.spec.model import Reference, ReferenceKind
from jobs.spec.notes import Notes
from portal.text.quantities import parse_quantity
from portal.text.yaml import KeyPath

Object = dict[str, Any]
Rule = Any
_NOT_ALLOWED = "Jobdeck does not allow this field."


class NotAllowed(Exception):
    pass


@dataclass
class Reading:
    notes: Notes
    references: list[Reference] = field(default_factory=list)

    def read(self, rule: Rule, value: Any, path: KeyPath) -> Any:
        """None for what is left out."""
        if value is None:
            return None
        try:
            if isinstance(rule, dict):
                return self._object(rule, value, path)
            if isinstance(rule, list):
                if not isinstance(value, list) or None in value:
                    raise ValueError("Expected a list here, each item starting with “- ”.")
                return [self.read(rule[0], item, (*path, index)) for index, item in enumerate(value)]
            return rule.apply(self, value, path) if isinstance(rule, Custom) else rule(_scalar(value))
        except ValueError as error:
            self.notes.error(path, str(error))
        except NotAllowed as refusal:
            self.notes.block(path, str(refusal))
        return None

    def _object(self, rules: Object, value: Any, path: KeyPath) -> Object:
        for key in _mapping(value):
            if key not in rules and value[key] is not None:
                close = difflib.get_close_matches(key, rules, n=1, cutoff=0.85)
                self.notes.block((*path, key), _NOT_ALLOWED + "".join(f" Did you mean {n}?" for n in close))
        read = {key: self.read(rules[key], inner, (*path, key)) for key, inner in value.items() if key in rules}
        return {key: inner for key, inner in read.items() if inner is not None}


@dataclass(frozen=True)
class Custom:
    """A rule that needs more than the text of one value."""

    apply: Callable[[Reading, Any, KeyPath], Any]


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("Expected a single value here. Put quotes around one that starts with { or [, or holds “: ”.")
    return value


def _mapping(value: Any) -> Object:
    if not isinstance(value, dict):
        raise ValueError("Expected keys and values (name: value) here.")
    return value


text = str


def whole(value: str) -> int:
    with contextlib.suppress(ValueError):
        if abs(found := int(value)) < 2**63:
            return found
    raise ValueError("Expected a whole number.")


def count(value: str) -> int:
    if (found := whole(value)) < 0:
        raise ValueError("This cannot be negative.")
    return found


def file_mode(value: str) -> int:
    """`0755` is octal, as kubectl reads it."""
    try:
        return int(value.removeprefix("0o"), 8) if value.startswith("0") else int(value)
    except ValueError:
        raise ValueError("Expected a file mode such as 0644.") from None


def number(value: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(found := float(value)):
            return found
    raise ValueError("Expected a number.")


def flag(value: str) -> bool:
    if value.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("Expected true or false.")
    return value.lower() in ("true", "yes", "on")


def number_or_name(value: str) -> int | str:
    return whole(value) if value.isdecimal() else value


def quantity(value: str) -> str:
    parse_quantity(value)
    return value.replace(" ", "")


def only(*allowed: Any, why: str, rule: Callable[[str], Any] = text) -> Rule:
    def check(value: str) -> Any:
        if (found := rule(value)) not in allowed:
            raise NotAllowed(why)
        return found

    return check


def never(why: str) -> Rule:
    """A flag that has to stay off."""
    return only(False, why=why, rule=flag)


def refused(why: str) -> Rule:
    def refuse(reading: Reading, value: Any, path: KeyPath) -> None:
        if value:
            raise NotAllowed(why)

    return Custom(refuse)


def left_out(warning: str = "") -> Rule:
    return Custom(lambda reading, _, path: reading.notes.warn(path, warning) if warning else None)


def mapping_of(rule: Rule, key: Callable[[str], str] = text) -> Rule:
    def read(reading: Reading, value: Any, path: KeyPath) -> Object:
        allowed = [name for name in _mapping(value) if reading.read(key, name, (*path, name)) is not None]
        found = {name: reading.read(rule, value[name], (*path, name)) for name in allowed}
        return {name: inner for name, inner in found.items() if inner is not None}

    return Custom(read)


def uses(kind: ReferenceKind, rule: Rule) -> Rule:
    """It names something outside the manifest. Whether the queue may use that is asked later."""

    def read(reading: Reading, value: Any, path: KeyPath) -> Any:
        if found := reading.read(rule, value, path):
            reading.references.append(Reference(kind=kind, path=path))
        return found

    return Custom(read)


def checked(rule: Rule, check: Callable[[Any, KeyPath, Notes], None]) -> Rule:
    """For what concerns several fields together, once each has been read without fault."""

    def read(reading: Reading, value: Any, path: KeyPath) -> Any:
        faults = len(reading.notes.errors)
        found = reading.read(rule, value, path)
        if found is not None and len(reading.notes.errors) == faults:
            check(found, path, reading.notes)
        return found

    return Custom(read)


def alike(rule: Rule, names: str) -> Object:
    return dict.fromkeys(names.split(), rule)


anything = Custom(lambda _, value, path: value)
texts = mapping_of(text)
jobdecks_to_set = left_out()
cleanup = left_out("Not used: Jobdeck removes the job once its logs are saved.")


def at(data: Any, path: KeyPath) -> Any:
    for key in path:
        data = data[key]
    return data
