"""YAML of many megabytes, which programs write. libyaml reads it many times as fast as the parser in `yaml` does.

That one has the better words for people's mistakes, and so reads the files that a person could have typed.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any

import yaml as pyyaml

from jobdeck.errors import InputError
from portal.text import yaml
from portal.text.yaml import Document, KeyPath

_NULLS = ("", "~", "null", "Null", "NULL")
_CHARACTERS_PER_VALUE = 100  # so that an alias of a long text counts for its length


def load_all(text: str, max_values: int, max_depth: int) -> list[Document]:
    """As `yaml.load_all`, but a problem inside an alias is placed on the alias's line."""
    try:
        documents = _Reader(text, max_values, max_depth).documents()
    except pyyaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        message = f"This is not valid YAML: {getattr(error, 'problem', None) or 'it has a control character'}."
        raise InputError(message, line=mark and mark.line + 1) from None
    if not documents:
        raise InputError("The file is empty.")
    return documents


class _Reader:
    def __init__(self, text: str, max_values: int, max_depth: int) -> None:
        self._events: Iterator[Any] = pyyaml.parse(text.encode(errors="replace"), pyyaml.CSafeLoader)
        self._max_values, self._max_depth, self._values = max_values, max_depth, 0
        self._lines: dict[KeyPath, int] = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each with its count of values, and its height
        self._deepest = 0

    def documents(self) -> list[Document]:
        found = []
        for event in self._events:
            if isinstance(event, pyyaml.NodeEvent):
                self._lines, self._anchors = {(): _line(event)}, {}
                if (data := self._value(event, ())) is not None:
                    found.append(Document(data, self._lines))
        return found

    def _value(self, event: Any, path: KeyPath) -> Any:
        if isinstance(event, pyyaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refuse(event, f"No value before this one has the anchor “{event.anchor}”.")
            value, count, height = self._anchors[event.anchor]
            self._count(event, count, len(path) + height)
            return value
        if not event.anchor:
            return self._written(event, path)
        values, deepest, self._deepest = self._values, self._deepest, 0
        value = self._written(event, path)
        self._anchors[event.anchor] = value, self._values - values, self._deepest - len(path)
        self._deepest = max(deepest, self._deepest)
        return value

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values, self._deepest = self._values + values, max(self._deepest, depth)
        if self._values > self._max_values:
            raise _refuse(event, f"With its aliases expanded the file exceeds {self._max_values:,} values.")
        if depth > self._max_depth:
            raise _refuse(event, f"The file is nested more than {self._max_depth} levels deep.")

    def _written(self, event: Any, path: KeyPath) -> Any:
        if isinstance(event, pyyaml.ScalarEvent):
            self._count(event, 1 + len(event.value) // _CHARACTERS_PER_VALUE, len(path))
            return None if event.implicit[0] and event.value in _NULLS else _text(event)
        self._count(event, 1, len(path))
        if isinstance(event, pyyaml.MappingStartEvent):
            return self._mapping(path)
        return [self._child(item, (*path, index), item) for index, item in enumerate(self._inside())]

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._inside():
            if not isinstance(event, pyyaml.ScalarEvent):
                raise _refuse(event, "A key must be plain text.")
            key = sys.intern(_text(event))
            self._values += len(key) // _CHARACTERS_PER_VALUE
            if key in own:
                raise _refuse(event, f"“{key}” is given twice; the first is on line {self._lines[*path, key]}.")
            value = self._child(next(self._events), (*path, key), event)
            if key != "<<" or not event.implicit[0]:
                own[key] = value
                continue
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _refuse(event, "Only mappings can be merged with <<.")
                merged |= source
        return merged | own if merged else own

    def _child(self, event: Any, path: KeyPath, start: Any) -> Any:
        self._lines[path] = _line(start)
        return self._value(event, path)

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), pyyaml.CollectionEndEvent):
            yield event


def _text(event: Any) -> str:
    text: str = event.value
    if "\0" in text:
        raise _refuse(event, "This value has a NUL.")
    if event.implicit[0] and not text.isascii() and yaml.ODD_SPACE.search(text):
        raise _refuse(event, yaml.SAY_ODD_SPACE)
    return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _refuse(event: Any, message: str) -> InputError:
    return InputError(message, line=_line(event))


class _Dumper(pyyaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# kubectl would not read these as text either, so they get quotes.
_Dumper.add_implicit_resolver("!other", re.compile(r"(?i)([yn]|[0-9][0-9_.]*(e[-+]?[0-9]+)?|0[box]\w+)$"), None)


def dump_all(documents: list[Any]) -> str:
    return pyyaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=4096)
