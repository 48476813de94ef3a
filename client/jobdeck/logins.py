"""Which portal to use, and with which token. A saved token is kept under its portal's address, and goes to no other."""

import json
import os
import re
from pathlib import Path

from jobdeck.errors import JobdeckError, NotConfigured
from jobdeck.private_files import write_private

DEFAULT_URL = "http://127.0.0.1:8000"
_URL = re.compile(r"(?P<origin>https?://[^\s/?#@]+)(?P<path>/[^\s?#]*)?", re.IGNORECASE)


def choose_url(given: str = "") -> str:
    """The one that is given, the variable's, or that of the latest login."""
    return normalise(given or _variable("JOBDECK_URL") or next(reversed(saved()), DEFAULT_URL))


def choose_token(url: str, given: str = "") -> str:
    """The one that is given, the variable's, or the one that was saved for this very address."""
    is_variable_for_it = normalise(_variable("JOBDECK_URL") or url) == url
    token = given.strip() or (is_variable_for_it and _variable("JOBDECK_TOKEN")) or saved().get(url, "")
    if not (token and token.isascii() and token.isprintable()):
        how = f"Run: jobdeck login {url}\nSet JOBDECK_TOKEN instead where there is nobody to sign in."
        raise NotConfigured(f"There is no token for {url}. {how} Make one at {url}/settings/tokens/")
    return token


def normalise(url: str) -> str:
    if not (found := _URL.fullmatch(url.strip())):
        how = f"The portal's address (JOBDECK_URL) must start with http:// or https://, as in {DEFAULT_URL}."
        raise NotConfigured(how)
    return found["origin"].lower() + (found["path"] or "").rstrip("/")


def file() -> Path:
    """No upload holds a folder of this name."""
    return Path(os.path.expanduser("~"), ".jobdeck", "logins.json")  # noqa: PTH111 - a container's user may have no home


def saved(path: Path | None = None) -> dict[str, str]:
    """Tokens by their portal's address. The latest login is last."""
    path = path or file()
    try:
        return {each["url"]: each["token"] for each in json.loads(path.read_text())["logins"]}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise NotConfigured(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError):
        raise NotConfigured(f"{path} is damaged. Delete it, and run jobdeck login again.") from None


def save(url: str, token: str | None) -> None:
    """None forgets that portal."""
    logins = [{"url": other, "token": its_token} for other, its_token in saved().items() if other != url]
    logins += [{"url": url, "token": token}] if token else []
    try:
        write_private(file(), json.dumps({"logins": logins}, indent=2))
    except OSError as error:
        raise JobdeckError(f"{file()} cannot be written: {error.strerror}.") from None


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
