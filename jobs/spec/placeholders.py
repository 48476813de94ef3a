"""Filling `${name}` in a job file. Values go into the parsed data, never into YAML text, so they arrive unchanged."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from portal.text.yaml import KeyPath

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_ENTRYPOINT: KeyPath = ("entrypoint",)
_SHELL_TOKEN = re.compile(rf"{PLACEHOLDER.pattern}|\$\(|.", re.ASCII | re.DOTALL)


def uses(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Each placeholder's place and name."""
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from uses(value, (*path, key))
    elif isinstance(data, str):
        yield from ((path, name) for name in PLACEHOLDER.findall(data))


def fill(data: Any, values: Mapping[str, Any], commands: Collection[str] = (), path: KeyPath = ()) -> Any:
    """Names without a value, such as the shell's `${HOME}`, stay. Only `commands` enter the entrypoint unquoted."""
    if isinstance(data, dict):
        return {key: fill(value, values, commands, (*path, key)) for key, value in data.items()}
    if isinstance(data, list):
        return [fill(value, values, commands, (*path, index)) for index, value in enumerate(data)]
    if not isinstance(data, str):
        return data
    if path == _ENTRYPOINT:
        return _fill_command(data, values, commands)
    whole = PLACEHOLDER.fullmatch(data)
    if whole and whole[1] in values:
        return values[whole[1]]  # it keeps its type, so a mapping or a null can be filled in
    return PLACEHOLDER.sub(lambda match: _text(values[match[1]]) if match[1] in values else match[0], data)


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _fill_command(command: str, values: Mapping[str, Any], commands: Collection[str]) -> str:
    """Make each value one shell word, whether its placeholder stands bare or between the author's quotes."""
    pieces: list[str] = []
    quotes = [""]  # the open quote at each level of $(...)
    escaped = in_comment = False
    for match in _SHELL_TOKEN.finditer(command):
        token, name, quote = match[0], match[1], quotes[-1]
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
