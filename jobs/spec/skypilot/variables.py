"""A task's `envs` and `secrets`, and the variables that its scripts expect of SkyPilot."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jobs.spec import shell_quoting
from jobs.spec.manifests.fields import Reading, text
from jobs.spec.notes import Notes
from jobs.spec.secret_lookalikes import looks_like_a_secret, say_how_to_store
from portal.text.yaml import Document, KeyPath

MAX_PATH = 4096
SCRIPTS = ("setup", "run")
# jobs/kinds/skypilot_start.sh and skypilot.py beside it set these.
_SET_HERE = re.compile(
    r"SKYPILOT_((SETUP_)?(NODE_RANK|NODE_IPS|NUM_GPUS_PER_NODE)|NUM_NODES|TASK_ID|CLUSTER_INFO|JOB_RANK|NUM_JOBS)"
)
_REFERENCE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?", re.ASCII)
_WITHOUT_DEFAULT = re.compile(r"(?<!\\)\$\{?(SKYPILOT_\w++)(?!:?[-=+])", re.ASCII)
_UNQUOTED = re.compile(r"""\b(\w++)["']? *+:\s++(\w++)""", re.ASCII)
_BOOLEANS = {
    spelling: meaning
    for meaning, words in {"True": ("true", "yes", "on"), "False": ("false", "no", "off")}.items()
    for word in words
    for spelling in (word, word.title(), word.upper())
}


def as_written(task: Document, lines: Sequence[str]) -> dict[str, Any]:
    """Its `envs`. SkyPilot gives an unquoted `true` to the script as Python prints it."""
    envs = dict(task.data["envs"]) if isinstance(task.data.get("envs"), dict) else {}
    for line in {task.lines.get(("envs", name), 0) for name in envs} - {0}:
        for name, word in _UNQUOTED.findall("".join(lines[line - 1 : line])):
            if word in _BOOLEANS and envs.get(name) == word and task.lines.get(("envs", name)) == line:
                envs[name] = _BOOLEANS[word]
    return envs


def read_envs(envs: Mapping[str, Any], notes: Notes) -> dict[str, str]:
    for name, value in envs.items():
        how = f"Give it one, under Placeholders or with --set {name}=VALUE."
        if looks_like_a_secret(name):
            shown = "It looks like a secret, and a value in the file or from --set is shown to the whole queue."
            how = f"{shown} List it under secrets: with no value. {say_how_to_store(name)}"
            if value:
                notes.warn(("envs", name), how)
        if value is None:
            notes.block(("envs", name), f"This has no value. {how}")
    for name in (name for name in envs if name.startswith("SKYPILOT_DOCKER_")):
        notes.warn(("envs", name), "Not used to pull the image: an operator adds pull secrets to the queue.")
    return {name: Reading(notes).read(text, value, ("envs", name)) or "" for name, value in envs.items()}


def secrets_of(task: Document) -> Iterator[tuple[KeyPath, str, Any]]:
    """Each one's place, its variable, and the value that the file gives it."""
    for key in ("secrets", "managed_secrets"):
        written = task.data.get(key)
        if isinstance(written, dict):
            yield from (((key, name), _variable(name), value) for name, value in written.items())
        elif isinstance(written, list):
            named = ((position, each) for position, each in enumerate(written) if isinstance(each, str))
            yield from (((key, position), _variable(each), None) for position, each in named)


def _variable(reference: str) -> str:
    return re.sub(r"^(secrets:)?((personal|workspace|global)\.)?", "", reference)


def filled(path: str, envs: Mapping[str, str]) -> str:
    """SkyPilot puts variables into paths too. Raises ValueError."""
    if len(path) + sum(len(envs.get(name, "")) for name in _REFERENCE.findall(path)) > MAX_PATH:
        raise ValueError(f"With its variables, this is longer than {MAX_PATH:,} characters.")
    return _REFERENCE.sub(lambda match: envs.get(match[1], match[0]), path)


def names_in(task: Document) -> set[str]:
    """Those that a submit may give a value. As with `sky launch --env`, they need not be under `envs`."""
    texts = [str(task.data.get(key) or "") for key in (*SCRIPTS, "workdir", "volumes")]
    envs = task.data["envs"] if isinstance(task.data.get("envs"), dict) else {}
    secrets = (variable for _, variable, _ in secrets_of(task))
    return {*envs, *secrets, "SKYPILOT_JOB_RANK", "SKYPILOT_NUM_JOBS", *_REFERENCE.findall("\n".join(texts))}


def unset_in(script: str, envs: Mapping[str, str]) -> list[str]:
    """SkyPilot's own variables that the script reads, and that would be empty here."""
    commands = re.sub(r"(?m)^[ \t]*#.*", "", script)
    read = [name for name in _WITHOUT_DEFAULT.findall(commands) if not (_SET_HERE.fullmatch(name) or name in envs)]
    assigned = shell_quoting.assigned_names(commands) if read else set()
    return [name for name in dict.fromkeys(read) if name not in assigned]
