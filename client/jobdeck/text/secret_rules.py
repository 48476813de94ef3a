"""What a secret's name and value may be. No message repeats either, since people mix the two up."""

import re
from collections.abc import Mapping

from jobdeck.errors import InputError

MAX_VALUE_BYTES = 64 * 2**10
# Of one job. Every line is looked for in its log, and its Kubernetes Secret holds 1 MiB.
MAX_JOB_BYTES, MAX_JOB_LINES = 512 * 2**10, 1000
SHORTEST_MASKED = 6  # anything shorter turns up in a log by chance
RESERVED_PREFIX = "JOBDECK_"
VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")
VARIABLE_RULE = "A variable's name has up to 200 letters, digits and underscores, and does not begin with a digit."


def canonical_name(name: str) -> str:
    """HF_TOKEN and hf-token are one secret."""
    return name.lower().replace("_", "-").strip("-")


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][-a-z0-9]{0,62}", canonical := canonical_name(name)):
        raise InputError("A secret's name has up to 63 letters, digits, hyphens and underscores.", "name")
    return canonical


def check_value(value: str, field: str) -> None:
    if re.search("[\0\ud800-\udfff]", value):
        raise InputError("A variable can hold only text. Encode anything else, as with base64.", field)
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise InputError(f"A value has at most {MAX_VALUE_BYTES // 2**10} KiB.", field)
    if len(value.splitlines()) > MAX_JOB_LINES:
        raise InputError(f"A value has at most {MAX_JOB_LINES:,} lines.", field)


def check_variables(variables: Mapping[str, str], field: str = "") -> None:
    """All that one job gets."""
    for name, value in variables.items():
        if not VARIABLE.fullmatch(name):
            raise InputError(VARIABLE_RULE, field)
        if name.startswith(RESERVED_PREFIX):
            raise InputError(f"Variables that start with {RESERVED_PREFIX} are set by Jobdeck.", field)
        check_value(value, f"{field}.{name}".removeprefix("."))
    size = sum(len(name) + len(value.encode()) for name, value in variables.items())
    if size > MAX_JOB_BYTES or sum(len(each.splitlines()) or 1 for each in variables.values()) > MAX_JOB_LINES:
        most = f"{MAX_JOB_BYTES // 2**10} KiB and {MAX_JOB_LINES:,} lines"
        raise InputError(f"The secrets of one job have at most {most} together.", field)
