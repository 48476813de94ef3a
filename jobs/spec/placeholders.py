"""Filling `${name}` and `{{env["name"]}}`. Values go into parsed data, never YAML text, so they arrive unchanged."""

import copy
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from portal.text import yaml
from portal.text.pairs import write_pairs
from portal.text.problems import InputError, Problem
from portal.text.yaml import Document, KeyPath

PLACEHOLDER = re.compile(r"""\$\{([A-Za-z_]\w*)\}|\{\{ *env\[["']([A-Za-z_]\w*)["']\] *\}\}""", re.ASCII)
_ENTRYPOINT: KeyPath = ("entrypoint",)
_MANIFEST_KEYS = ("spec", "jobs", "podSpec", "podSpecs")
# Where `${HOME}` is not ours.
_SHELL_KEYS = ("entrypoint", "env_vars", "files", "runtime_env", "requirements", "data", *_MANIFEST_KEYS)
_SHELL_TOKEN = re.compile(rf"{PLACEHOLDER.pattern}|\$\(|.", re.ASCII | re.DOTALL)
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<-? *(?P<quote>["'\\]?)(?P<end>[A-Za-z_]\w*)[^\n]*\n(?P<body>.*?)^\t*(?P=end)$""",
    re.DOTALL | re.MULTILINE,
)

# A placeholder's own braces and quotes would be read as YAML, so they are parsed as characters that no text has.
_SYNTAX, _STAND_INS = "{}[]\"'", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5"


def load_all(text: str) -> list[Document]:
    """Like `yaml.load_all`, but a placeholder may stand anywhere that a plain word may."""
    documents = yaml.load_all(
        PLACEHOLDER.sub(lambda match: match[0].translate(str.maketrans(_SYNTAX, _STAND_INS)), text)
    )
    return [Document(_restored(document.data), document.lines) for document in documents]


def _restored(data: Any) -> Any:
    if isinstance(data, dict):
        return {_restored(key): _restored(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_restored(value) for value in data]
    return data and data.translate(str.maketrans(_STAND_INS, _SYNTAX))


class Use(NamedTuple):
    path: KeyPath
    name: str
    written: str

    @property
    def may_be_the_shells(self) -> bool:
        return self.path[0] in _SHELL_KEYS and self.written[0] == "$" and not self.name.startswith("arnold_")


def uses(data: Any, path: KeyPath = ()) -> Iterator[Use]:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from uses(key, path)
            yield from uses(value, (*path, key))
    elif isinstance(data, str) and path:
        yield from (Use(path, _name(match), match[0]) for match in PLACEHOLDER.finditer(data))


def fill(data: Any, values: Mapping[str, Any], commands: Collection[str] = (), path: KeyPath = ()) -> Any:
    """Names without a value, such as the shell's `${HOME}`, stay. Only `commands` enter the entrypoint unquoted."""
    if isinstance(data, dict):
        filled: dict[str, Any] = {}
        for key, value in data.items():
            spread = fill(key, values)
            if spread is None or isinstance(spread, dict):  # `${pairs}:` puts its pairs among the keys around it
                filled |= spread or {}
            else:
                filled[str(spread)] = fill(value, values, commands, (*path, key))
        return filled
    if isinstance(data, list):
        return [fill(value, values, commands, (*path, index)) for index, value in enumerate(data)]
    if not isinstance(data, str):
        return data
    if path == _ENTRYPOINT:
        return _fill_command(data, values, commands)
    if "$" not in data and "{" not in data:
        return data
    if path[:1] and path[0] in _MANIFEST_KEYS and {"command", "args", "env"} & set(path):
        # There Kubernetes expands `$(NAME)` and halves `$$`.
        return PLACEHOLDER.sub(
            lambda m: _text(values[_name(m)]).replace("$", "$$") if _name(m) in values else m[0], data
        )
    whole = PLACEHOLDER.fullmatch(data)
    if whole and _name(whole) in values:
        return copy.copy(values[_name(whole)])  # it keeps its type, so a mapping or a null can be filled in
    return PLACEHOLDER.sub(lambda match: _text(values.get(_name(match), match[0])), data)


def _name(match: re.Match[str]) -> str:
    return match[1] or match[2]


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return write_pairs(value)
    return ",".join(value) if isinstance(value, list) else value or ""


def _fill_command(command: str, values: Mapping[str, Any], commands: Collection[str]) -> str:
    filled, start = "", 0
    for document in _HERE_DOCUMENT.finditer(command):
        filled += _fill_words(command[start : document.start("body")], values, commands)
        filled += _fill_here_document(document, values, commands)
        start = document.end("body")
    return filled + _fill_words(command[start:], values, commands)


def _fill_here_document(document: re.Match[str], values: Mapping[str, Any], commands: Collection[str]) -> str:
    """Here quotes mean nothing, and `$` is special only when the end marker is unquoted."""

    def value(match: re.Match[str]) -> str:
        text = _text(values.get(_name(match), match[0]))
        is_literal = document["quote"] or _name(match) in commands or _name(match) not in values
        return text if is_literal else re.sub(r"[\\$`]", r"\\\g<0>", text)

    body = PLACEHOLDER.sub(value, document["body"])
    if document["end"] in (line.lstrip("\t") for line in body.split("\n")):
        raise InputError(
            Problem(f"A value has the line {document['end']}, which would end its here-document.", "entrypoint")
        )
    return body


def _fill_words(command: str, values: Mapping[str, Any], commands: Collection[str]) -> str:
    """Make each value one shell word, whether its placeholder stands bare or between the author's quotes."""
    pieces: list[str] = []
    quotes = [""]  # the open quote at each level of $(...)
    escaped = in_comment = False
    for match in _SHELL_TOKEN.finditer(command):
        token, name, quote = match[0], _name(match), quotes[-1]
        if in_comment:
            in_comment = token != "\n"
        elif escaped:
            escaped = False
        elif name in values:
            text = _text(values[name])
            token = text if name in commands else f"{quote}{shlex.quote(text)}{quote}"
        elif token == quote:
            quotes[-1] = ""
        elif quote != "'":
            escaped = token == "\\"
            if token == "$(" or (token == "(" and not quote):
                quotes.append("")
            elif not quote:
                in_comment = token == "#" and (not pieces or pieces[-1].isspace())
                if token in "'\"":
                    quotes[-1] = token
                elif token == ")" and len(quotes) > 1:
                    quotes.pop()
        pieces.append(token)
    return "".join(pieces)
