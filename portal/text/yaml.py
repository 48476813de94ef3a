"""YAML that remembers its line numbers and keeps every scalar as it was typed (`007`, `no`, `1.10`)."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarstring import LiteralScalarString, SingleQuotedScalarString

from jobdeck.errors import InputError, Problem
from jobdeck.text.files import MAX_BYTES, TOO_LARGE

MAX_VALUES = 20_000  # counted after aliases are expanded
MAX_DEPTH = 40

KeyPath = tuple[str | int, ...]

# Double-quoted escapes can spell these, but no database, command line or environment holds them.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# What comes along with text that is copied from a chat or a web page.
_FENCED = re.compile(r"(\s*)```[\w ]*(\r?\n(?:.*\n)?)```\s*", re.DOTALL)
_FENCE = re.compile(r"^```")
ODD_SPACE = re.compile(r"(?:^ *-?|:)[\xa0\u2000-\u200b\u202f\u3000]")
SAY_ODD_SPACE = "This line has a no-break space or its like, which YAML reads as a letter. Type its spaces again."


@dataclass
class Document:
    data: Any
    lines: dict[KeyPath, int] = field(default_factory=dict)
    spellings: dict[KeyPath, str] = field(default_factory=dict)  # of keys that were renamed after reading
    origins: dict[KeyPath, KeyPath] = field(default_factory=dict)  # of parts rebuilt from elsewhere; longest first

    def problem(self, path: KeyPath, message: str) -> Problem:
        """A problem at `path`, on the line of the nearest key that the text has."""
        if rebuilt := next((each for each in self.origins if path[: len(each)] == each), None):
            path = (*self.origins[rebuilt], *path[len(rebuilt) :])
        prefixes = [path[:end] for end in range(1, len(path) + 1)]
        line = next((self.lines[prefix] for prefix in reversed(prefixes) if prefix in self.lines), None)
        return Problem(message, dotted(tuple(self.spellings.get(prefix, prefix[-1]) for prefix in prefixes)), line)

    def error(self, path: KeyPath, message: str) -> InputError:
        return self.errors([(path, message)])

    def errors(self, found: Iterable[tuple[KeyPath, str]]) -> InputError:
        return InputError.of(*(self.problem(*each) for each in found))

    def part(self, path: KeyPath) -> "Document":
        """What is at `path`, as a document of its own."""
        data = self.data
        for key in path:
            data = data[key]
        return Document(data, {key[len(path) :]: line for key, line in self.lines.items() if key[: len(path)] == path})

    def move_lines(self, old: KeyPath, new: KeyPath) -> None:
        """After data has moved, its problems still point at where it was written."""
        self.lines |= {(*new, *path[len(old) :]): line for path, line in self.lines.items() if path[: len(old)] == old}


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def load_all(text: str, max_values: int = MAX_VALUES, max_depth: int = MAX_DEPTH) -> list[Document]:
    """The documents that are not empty; at least one."""
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise InputError(TOO_LARGE)
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2]
    builder = _Builder(text, max_values, max_depth)  # shared, so that the limits hold for the file as a whole
    documents = []
    for root in _compose(text, max_values, max_depth):
        builder.lines = {(): root.start_mark.line + 1}
        if not _is_null(root):
            documents.append(Document(builder.build(root, ()), builder.lines))
    if not documents:
        raise InputError("The file is empty.")
    return documents


def only(documents: list[Document]) -> Document:
    if len(documents) > 1:
        message = "A second document starts here. Give one document at a time."
        raise InputError(message, line=documents[1].lines[()])
    return documents[0]


def load(text: str) -> Document:
    return only(load_all(text))


def dump(data: Any, *, keep_types: bool = False) -> str:
    """Our reader takes every scalar as text, so `2` needs no quotes unless another program will read it."""
    writer = YAML()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    output = io.StringIO()
    writer.dump(_styled(data, keep_types), output)
    return output.getvalue()


def dump_all(documents: list[Any]) -> str:
    return "---\n".join(dump(document, keep_types=True) for document in documents)


def _styled(data: Any, keep_types: bool) -> Any:
    if isinstance(data, dict):
        return {key: _styled(value, keep_types) for key, value in data.items()}
    if isinstance(data, list):
        return [_styled(value, keep_types) for value in data]
    if not isinstance(data, str):
        return data
    if not keep_types and re.fullmatch(r"true|false|(0|[1-9][0-9]{0,8})(\.[0-9]{0,2}[1-9])?", data):
        return json.loads(data)
    if re.fullmatch(r"(?i)y|n|yes|no|on|off|[-+]?[0-9][0-9_:.]*", data):  # not text in YAML 1.1, which kubectl reads
        return SingleQuotedScalarString(data)
    # A block is easier to read, but cannot hold control characters or lead with white space.
    is_block = "\n" in data and not data[0].isspace() and data.replace("\n", "").replace("\t", "").isprintable()
    return LiteralScalarString(data) if is_block else data


class _BoundedComposer(Composer):
    """Stops at the limit, where parsing a whole megabyte of tiny values would take half a minute."""

    max_values = MAX_VALUES
    _values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += 1
        if self._values > self.max_values:
            raise InputError(f"The file has more than the limit of {self.max_values:,} values.")
        return super().compose_node(parent, index)


def _compose(text: str, max_values: int, max_depth: int) -> list[Node]:
    try:
        reader = YAML(typ="safe", pure=True)
        reader.Composer = _BoundedComposer
        reader.composer.max_values = max_values
        return list(reader.compose_all(text))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        for pattern, cause in [(_FENCE, "This line is a code fence. Remove it."), (ODD_SPACE, SAY_ODD_SPACE)]:
            near = (each for each in _lines_with(pattern, text) if line - 1 <= each <= line or pattern is _FENCE)
            if found := next(near, None):
                raise InputError(cause, line=found) from None
        # An unclosed quote or bracket is noticed at the end of the file; its start is the useful place.
        unclosed = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        message = f"This is not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}."
        if "'\\t'" in error.problem:
            message = "This line has a tab. YAML is indented with spaces."
        elif "mapping values are not allowed" in error.problem:
            message += " Check the indentation, and put quotes around a value that holds “: ”."
        raise InputError(message, line=mark.line + 1) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError("This line has a control character, which YAML does not allow.", line=line) from None
    except RecursionError:
        raise InputError(f"The file is nested more than {max_depth} levels deep.") from None


def _lines_with(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    return (number for number, line in enumerate(text.split("\n"), start=1) if pattern.search(line))


def _is_null(node: Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def _refuse(node: Node, message: str) -> InputError:
    return InputError(message, line=node.start_mark.line + 1)


class _Builder:
    def __init__(self, text: str, max_values: int, max_depth: int) -> None:
        self.text, self.max_values, self.max_depth = text, max_values, max_depth
        self.lines: dict[KeyPath, int] = {}
        self.values = 0
        self.characters = 0

    def build(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > self.max_values or self.characters > 2 * MAX_BYTES:
            raise _refuse(node, f"With its aliases expanded the file exceeds {self.max_values:,} values or 2 MiB.")
        if depth > self.max_depth:
            raise _refuse(node, f"The file is nested more than {self.max_depth} levels deep, or an alias holds itself.")
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            self.lines |= {(*path, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self.build(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        return None if _is_null(node) else self._text(node)

    def _text(self, node: Node) -> str:
        self.characters += len(node.value)
        if isinstance(node, ScalarNode) and not node.style and self._has_swallowed_an_odd_space(node):
            raise _refuse(node, SAY_ODD_SPACE)
        # JSON spells an emoji as two escapes, which the parser leaves apart.
        text: str = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if _UNSTORABLE.search(text):
            raise _refuse(node, "This value has a NUL or half a character, which a job cannot be given.")
        return text

    def _has_swallowed_an_odd_space(self, node: Node) -> bool:
        """As its indentation, or in place of the space that would have ended a key. Further on, it is just text."""
        found = ODD_SPACE.search(node.value)
        follows_key = self.text[max(0, node.start_mark.index - 2) : node.start_mark.index] == ": "
        return bool(found and (found.start() == 0 or not follows_key))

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
