"""YAML that remembers its line numbers and keeps every scalar as it was typed (`007`, `no`, `1.10`)."""

import io
import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarstring import LiteralScalarString

from portal.text.files import MAX_BYTES, TOO_LARGE
from portal.text.problems import InputError, Problem
from portal.text.terminal import CONTROL

MAX_VALUES = 20_000  # counted after aliases are expanded
MAX_DEPTH = 40

KeyPath = tuple[str | int, ...]

# Double-quoted escapes can spell these, but no database, command line or environment holds them.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass
class Document:
    data: Any
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def problem(self, path: KeyPath, message: str) -> Problem:
        """A problem at `path`, on the line of the nearest key that the text has."""
        line = next((self.lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self.lines), None)
        return Problem(message, dotted(path), line)


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def load(text: str) -> Document:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise InputError(TOO_LARGE)
    roots = [root for root in _compose(text) if not _is_null(root)]
    if not roots:
        raise InputError(Problem("The file is empty."))
    if len(roots) > 1:
        raise _refuse(roots[1], "A second document starts here. Give one document at a time.")
    builder = _Builder()
    return Document(builder.build(roots[0], ()), builder.lines)


def dump(data: Any) -> str:
    writer = YAML()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    output = io.StringIO()
    writer.dump(_with_blocks(data), output)
    return output.getvalue()


def _with_blocks(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _with_blocks(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_with_blocks(value) for value in data]
    # A block is easier to read, but cannot hold control characters or lead with white space.
    if isinstance(data, str) and "\n" in data and not data[0].isspace() and not CONTROL.search(data):
        return LiteralScalarString(data) if data.replace("\n", "").replace("\t", "").isprintable() else data
    return data


class _BoundedComposer(Composer):
    """Stops at the limit, where parsing a whole megabyte of tiny values would take half a minute."""

    _values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise InputError(Problem(f"The file has more than the limit of {MAX_VALUES:,} values."))
        return super().compose_node(parent, index)


def _compose(text: str) -> list[Node]:
    try:
        reader = YAML(typ="safe", pure=True)
        reader.Composer = _BoundedComposer
        return list(reader.compose_all(text))
    except MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed at the end of the file; its start is the useful place.
        unclosed = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        message = f"This is not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}."
        if "'\\t'" in error.problem:
            message = "This line has a tab. YAML is indented with spaces."
        elif "mapping values are not allowed" in error.problem:
            message += " Check the indentation, and put quotes around a value that holds “: ”."
        raise InputError(Problem(message, line=mark.line + 1)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(Problem("This line has a control character, which YAML does not allow.", line=line)) from None
    except RecursionError:
        raise InputError(Problem(f"The file is nested more than {MAX_DEPTH} levels deep.")) from None


def _is_null(node: Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def _refuse(node: Node, message: str) -> InputError:
    return InputError(Problem(message, line=node.start_mark.line + 1))


class _Builder:
    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.values = 0
        self.characters = 0

    def build(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or self.characters > 2 * MAX_BYTES:
            raise _refuse(node, f"With its aliases expanded the file exceeds {MAX_VALUES:,} values or 2 MiB.")
        if depth > MAX_DEPTH:
            raise _refuse(node, f"The file is nested more than {MAX_DEPTH} levels deep, or an alias holds itself.")
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            self.lines |= {(*path, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self.build(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        return None if _is_null(node) else self._text(node)

    def _text(self, node: Node) -> str:
        self.characters += len(node.value)
        # JSON spells an emoji as two escapes, which the parser leaves apart.
        text: str = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if _UNSTORABLE.search(text):
            raise _refuse(node, "This value has a NUL or half a character, which a job cannot be given.")
        return text

    def _mapping(self, node: Node, path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node.value, str):
                raise _refuse(key_node, "A key must be plain text. Put quotes around a value that starts with { or [.")
            key = self._text(key_node)
            if key_node.tag == "tag:yaml.org,2002:merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise _refuse(key_node, "Only mappings can be merged with <<.")
                    merged = self.build(source, path, depth) | merged
            elif key in own:
                raise _refuse(key_node, f"“{key}” is given twice; the first is on line {self.lines[*path, key]}.")
            else:
                self.lines[*path, key] = key_node.start_mark.line + 1
                own[key] = self.build(value, (*path, key), depth)
        return merged | own
