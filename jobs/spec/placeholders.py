"""Filling `${name}` and `{{env["name"]}}`. Values go into parsed data, never YAML text, so they arrive unchanged."""

import copy
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from jobdeck.errors import InputError
from jobdeck.text.files import MAX_BYTES
from jobs.spec import env_references, shell_quoting
from portal.text import large_yaml, yaml
from portal.text.pairs import write_pairs
from portal.text.yaml import Document, KeyPath

PLACEHOLDER = re.compile(r"""\$\{([A-Za-z_]\w*)\}|\{\{ *env\[["']([A-Za-z_]\w*)["']\] *\}\}""", re.ASCII)
MANIFEST_KEYS = ("spec", "jobs", "podSpec", "podSpecs")
VARIABLES: tuple[KeyPath, ...] = (("env_vars",), ("runtime_env", "env_vars"))
MAX_FILLED_CHARACTERS = 2 * MAX_BYTES
MAX_GENERATED_VALUES = 300_000  # in a file with more documents than anyone types, such as a large pipeline
_MOST_TYPED_DOCUMENTS = 100
_ENTRYPOINT: KeyPath = ("entrypoint",)
_BEFORE_PLACEHOLDER = re.compile(rf"\$(\w*)(?={PLACEHOLDER.pattern})", re.ASCII)

# A placeholder's own braces and quotes would be read as YAML, so they are parsed as characters that no text has.
_SYNTAX, _STAND_INS = "{}[]\"'", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5"


def load_all(text: str) -> list[Document]:
    """Like `yaml.load_all`, but a placeholder may stand anywhere that a plain word may."""
    is_generated = text.count("\n---") > _MOST_TYPED_DOCUMENTS and len(text.encode(errors="replace")) <= MAX_BYTES
    text = PLACEHOLDER.sub(lambda match: match[0].translate(str.maketrans(_SYNTAX, _STAND_INS)), text)
    documents = large_yaml.load_all(text, MAX_GENERATED_VALUES, yaml.MAX_DEPTH) if is_generated else yaml.load_all(text)
    return [Document(_restored(document.data), document.lines) for document in documents]


def _restored(data: Any) -> Any:
    if isinstance(data, dict):
        return {_restored(key): _restored(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_restored(value) for value in data]
    return data and data.translate(str.maketrans(_STAND_INS, _SYNTAX))


class Occurrence(NamedTuple):
    path: KeyPath
    name: str
    written: str


def occurrences(data: Any, path: KeyPath = ()) -> Iterator[Occurrence]:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from occurrences(key, path)
            yield from occurrences(value, (*path, key))
    elif isinstance(data, str) and path:
        yield from (Occurrence(path, _name(match), match[0]) for match in PLACEHOLDER.finditer(data))


def script_paths(data: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Where a shell reads the text: the entrypoint and, in a manifest, what follows `sh -c`."""
    if not path:
        yield from [_ENTRYPOINT, ("spec", *_ENTRYPOINT)]  # the second is a RayJob's
    if isinstance(data, dict) and path:
        lists = [(key, data[key]) for key in ("command", "args") if isinstance(data.get(key), list)]
        words = [((*path, key, index), str(word)) for key, each in lists for index, word in enumerate(each)]
        in_shell = has_c = False
        for place, word in words:
            if has_c and not word.startswith("-") and word != "pipefail":
                yield place
                break
            has_c |= in_shell and bool(re.fullmatch(r"-[a-z]+", word)) and "c" in word
            in_shell = posixpath.basename(word) in shell_quoting.SHELLS or (
                in_shell and (word[:1] == "-" or word == "pipefail")
            )
        if in_shell and not has_c:
            yield (*path, "source")  # Argo gives it to the command as a file
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        if path or key in MANIFEST_KEYS:
            yield from script_paths(value, (*path, key))


@lru_cache(maxsize=16)  # a sweep fills the same script for each job
def places_in(script: str, path: KeyPath) -> list[tuple[shell_quoting.QuotingContext, str]]:
    """Each placeholder's, with its name."""
    try:
        found = list(shell_quoting.places(script)) if PLACEHOLDER.search(script) else []
    except ValueError as error:
        raise InputError(str(error), yaml.dotted(path)) from None
    return [(place, _name(match)) for place in found if (match := PLACEHOLDER.match(script, place.start))]


def fill(data: Any, values: Mapping[str, Any], commands: Collection[str] = ()) -> Any:
    """Names without a value, such as the shell's `${HOME}`, stay. Only `commands` enter a script unquoted."""
    return _Filler(values, commands, set(script_paths(data))).fill(data, ())


class _Filler:
    def __init__(self, values: Mapping[str, Any], commands: Collection[str], scripts: set[KeyPath]) -> None:
        self._values, self._commands, self._scripts = values, commands, scripts
        self._characters = 0

    def fill(self, data: Any, path: KeyPath) -> Any:
        if isinstance(data, dict):
            filled: dict[str, Any] = {}
            for key, value in data.items():
                spread = self._whole(key, path) if self._is_whole(key) else self._part(key, ())
                if spread is None or isinstance(spread, dict):  # `${pairs}:` puts its pairs among the keys around it
                    filled |= spread or {}
                else:
                    filled[str(spread)] = self.fill(value, (*path, key))
            return filled
        if isinstance(data, list):
            return [self.fill(value, (*path, index)) for index, value in enumerate(data)]
        if not isinstance(data, str) or ("$" not in data and "{" not in data):
            return data
        # A manifest's script that is nothing but a placeholder is meant to be run.
        if path in self._scripts and (path == _ENTRYPOINT or not self._is_whole(data.strip())):
            return self._script(data, path)
        if self._is_whole(data) and not _is_expanded_by_kubernetes(path):
            return self._whole(data, path)
        return self._part(data, path)

    def _is_whole(self, text: str) -> bool:
        return bool((match := PLACEHOLDER.fullmatch(text)) and _name(match) in self._values)

    def _whole(self, placeholder: str, path: KeyPath) -> Any:
        """It keeps its type, so a mapping or a null can be filled in."""
        [name] = filter(None, PLACEHOLDER.findall(placeholder)[0])
        text, value = self._text(name), self._values[name]
        if isinstance(value, dict):
            return {key: _escaped(each, (*path, key)) for key, each in value.items()}
        return _escaped(text, path) if isinstance(value, str) else copy.copy(value)

    def _part(self, text: str, path: KeyPath) -> str:
        if path[:-1] in VARIABLES:  # or a value would lengthen the name in `$HOME${name}`
            text = _BEFORE_PLACEHOLDER.sub(self._in_braces, text)
        return PLACEHOLDER.sub(
            lambda match: _escaped(self._text(_name(match)), path) if _name(match) in self._values else match[0], text
        )

    def _in_braces(self, match: re.Match[str]) -> str:
        return f"${{{match[1] or '$'}}}" if (match[2] or match[3]) in self._values else match[0]

    def _script(self, script: str, path: KeyPath) -> str:
        pieces, start = [], 0
        for place, name in places_in(script, path):
            if name in self._values and place.within is not shell_quoting.Within.COMMENT:
                try:
                    text = self._text(name) if name in self._commands else place.quote(self._text(name))
                except ValueError as error:
                    raise InputError(f"{script[place.start : place.end]}: {error}", yaml.dotted(path)) from None
                pieces += [script[start : place.start], _escaped(text, path)]
                start = place.end
        return "".join(pieces) + script[start:]

    def _text(self, name: str) -> str:
        text = as_text(self._values[name])
        self._characters += len(text)
        if self._characters > MAX_FILLED_CHARACTERS:
            raise InputError("Counted at each placeholder, the values exceed the limit of 2 MiB.", name)
        return text


def as_text(value: Any) -> str:
    return (
        write_pairs(value) if isinstance(value, dict) else ",".join(value) if isinstance(value, list) else value or ""
    )


def _name(match: re.Match[str]) -> str:
    return match[1] or match[2]


def _is_expanded_by_kubernetes(path: KeyPath) -> bool:
    """It expands `$(NAME)` and halves `$$`."""
    is_in_manifest = bool(path) and path[0] in MANIFEST_KEYS
    return is_in_manifest and bool({"command", "args", "env"} & set(path)) and "lifecycle" not in path


def _escaped(value: str, path: KeyPath) -> str:
    if _is_expanded_by_kubernetes(path):
        return value.replace("$", "$$")
    return env_references.escape(value) if path[:-1] in VARIABLES else value
