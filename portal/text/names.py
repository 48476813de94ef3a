"""The rules Kubernetes has for names, checked early so that the error sits beside its field."""

import contextlib
import re
from urllib.parse import urlsplit

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"(?=[^/]{{1,253}}(?:/|$)){_LABEL}(?:\.{_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def _check(pattern: str, text: str, rule: str) -> str:
    if not re.fullmatch(pattern, text):
        raise ValueError(f"“{text}” is not {rule}.")
    return text


def is_namespace(text: str) -> bool:
    return bool(re.fullmatch(_LABEL, text))


def check_web_address(text: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(text)
        has_host = parts.hostname and parts.port != 0 and "@" not in parts.netloc
        if parts.scheme in ("http", "https") and has_host and re.fullmatch("[!-~]+", text):
            return text
    raise ValueError("Give a whole address, starting with https:// or http://, without a password.")


def check_namespace(text: str) -> str:
    return _check(_LABEL, text, "a namespace: use up to 63 lower-case letters, digits and inner hyphens")


def check_container_name(text: str) -> str:
    return _check(_LABEL, text, "a container's name: use up to 63 lower-case letters, digits and inner hyphens")


def check_object_name(text: str) -> str:
    return _check(_SUBDOMAIN, text, "a Kubernetes name: use lower-case letters, digits, inner hyphens and dots")


def check_label_key(text: str) -> str:
    return _check(f"(?:{_SUBDOMAIN}/)?{_WORD}", text, "a Kubernetes key such as team or example.com/team")


def check_label_value(text: str) -> str:
    return _check(
        f"(?:{_WORD})?", text, "a label value: use up to 63 letters, digits, inner hyphens, underscores and dots"
    )


def check_resource_name(text: str) -> str:
    return _check(f"{_SUBDOMAIN}/{_WORD}", text, "an extended resource such as vpc.amazonaws.com/efa")


def check_short_name(text: str) -> str:
    return _check(
        r"[a-z0-9](?:[-a-z0-9]{0,48}[a-z0-9])?", text, "a name of up to 50 lower-case letters, digits and inner hyphens"
    )


def check_absolute_path(text: str) -> str:
    return _check(r"(?:/(?!\.\.?(?:/|$))[-\w.]+)+", text.rstrip("/") or text, "an absolute path such as /mnt/data")


def check_variable_name(text: str) -> str:
    if text.startswith("JOBDECK_"):
        raise ValueError(f"{text} cannot be set: variables that start with JOBDECK_ are set by Jobdeck.")
    return _check(r"[A-Za-z_][A-Za-z0-9_]*", text, "a variable name: use letters, digits and underscores")


def check_image(text: str) -> str:
    return _check(r"[A-Za-z0-9][-A-Za-z0-9_.:/@]{0,499}", text, "an image name such as python:3.12-slim")
