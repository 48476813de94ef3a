"""Reading JOBDECK_S3_URL. The settings do that before Django is loaded. No message repeats any of the value."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

FORM = "s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME]"

# Not `urlsplit`, which would end the keys at the first / of a secret.
_ADDRESS = re.compile(
    r"s3://(?:(?P<key>[^:/?\s]+):(?P<secret>[^?\s]+)@)?"
    r"(?P<bucket>[-\w.]{1,255})(?P<prefix>/[-\w./=]*)?(?:\?(?P<query>\S*))?",
    re.ASCII,
)
_OPTIONS = {
    "endpoint": (r"https?://([a-z0-9][-a-z0-9.]*|\[[0-9a-f:]+\])(:\d{1,5})?(/[-\w./]*)?", "https://s3.example.com"),
    "region": (r"[a-z0-9]+(-[a-z0-9]+)*", "eu-west-1"),
}


@dataclass(frozen=True)
class S3Address:
    bucket: str
    prefix: str  # blank, or with a / at its end
    key: str = field(repr=False)
    secret: str = field(repr=False)
    endpoint: str = ""
    region: str = ""


def parse(url: str) -> S3Address:
    if not (found := _ADDRESS.fullmatch(url)):
        raise ValueError(f"JOBDECK_S3_URL must have the form {FORM}. Percent-encode a ? or % in the secret.")
    options: dict[str, str] = {}
    for name, value in parse_qsl(found["query"] or "", keep_blank_values=True):
        if name not in _OPTIONS or name in options:
            raise ValueError("JOBDECK_S3_URL takes only the options endpoint and region, each once.")
        pattern, example = _OPTIONS[name]
        if not re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE):
            raise ValueError(f"The {name} in JOBDECK_S3_URL must be like {example}.")
        options[name] = value
    prefix = "".join(f"{folder}/" for folder in (found["prefix"] or "").split("/") if folder)
    return S3Address(found["bucket"], prefix, unquote(found["key"] or ""), unquote(found["secret"] or ""), **options)
