"""References to other variables in `env_vars`, as in `PATH: "${PATH}:/opt/bin"`. They mean what they do to Ray."""

import re
import shlex
from collections.abc import Mapping

DOLLAR = "${$}"  # a dollar sign that starts no reference; Ray has no way to write one
_REFERENCE = re.compile(r"(\$\{\$\}|\$\{[A-Za-z_]\w*\}|\$[A-Za-z_]\w*)", re.ASCII)


def escape(value: str) -> str:
    """So that it arrives as it is, whatever is written after it."""
    return re.sub(r"\$(?=[A-Za-z_{]|\Z)", DOLLAR, value)


def split(variables: Mapping[str, str]) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Those whose values are known now, and in their order those that only the pod can work out."""
    expanded = {name: value for name, value in variables.items() if set(_REFERENCE.findall(value)) - {DOLLAR}}
    literal = {name: value.replace(DOLLAR, "$") for name, value in variables.items() if name not in expanded}
    return literal, list(expanded.items())


def as_shell_word(value: str) -> str:
    """It expands the references, and runs nothing."""
    parts = _REFERENCE.split(value)
    return "".join(_expansion(part) if index % 2 else part and shlex.quote(part) for index, part in enumerate(parts))


def _expansion(reference: str) -> str:
    if reference == DOLLAR:
        return "'$'"
    # Of the references to variables that are not set, Ray drops those like ${NAME} and leaves the others as written.
    if re.fullmatch(r"\$\{[A-Z0-9_]+\}", reference):
        return f'"{reference}"'
    return f'"${{{reference.strip("${}")}-"\\{reference}"}}"'
