"""Which plain variables seem to hold a secret, by their names."""

import re
from collections.abc import Iterator

from jobdeck.text.secret_rules import canonical_name
from jobs.spec.model import JobSpec, KeyMessage

_SECRET = re.compile(r"(TOKEN|(^|_|API)KEY|PASSWORD|PASSWD|SECRET)(_ID|_V?\d+|_BASE|_RO|_RW)?$", re.IGNORECASE)
# A tokenizer's special tokens, the keys of records, and switches.
_HARMLESS = re.compile(
    r"(^|_)((EOS|BOS|EOT|EOD|PAD|UNK|SEP|CLS|MASK|START|END|STOP|SPECIAL|IMAGE|PER|MAX|NEXT|FIRST|LAST)_TOKEN"
    r"|(PUBLIC|SORT|CACHE|PRIMARY|PARTITION|INPUT|OUTPUT|TEXT|LABEL|PROMPT|METRIC|OBJECT|S3)_KEY)(_ID)?$"
    r"|^(USE|ADD|NO|SKIP|HAS|IS)_",
    re.IGNORECASE,
)


def looks_like_a_secret(variable: str) -> bool:
    return bool(_SECRET.search(variable)) and not _HARMLESS.search(variable)


def warnings(spec: JobSpec) -> Iterator[KeyMessage]:
    """A SkyPilot task gets its own as it is read, since it names its secrets in another way."""
    for name, value in spec.env.items() if spec.kind != "skypilot" else ():
        if value and looks_like_a_secret(name):
            how = f"Store it with “jobdeck secret set {name}”, and write secrets: {{{name}: {canonical_name(name)}}}."
            yield ("env_vars", name), f"It looks like a secret, and its value is shown to the whole queue. {how}"


def say_how_to_store(variable: str) -> str:
    return f"Store it with “jobdeck secret set {variable}”, or pass it with --env-file."
