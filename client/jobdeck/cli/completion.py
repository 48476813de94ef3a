"""What the shell offers at Tab. Without a portal that answers soon, it offers nothing."""

from typing import Any

from jobdeck.client import Client
from jobdeck.errors import JobdeckError

TIMEOUT_S = 2


def jobs(incomplete: str) -> list[tuple[str, str]]:
    return [(each["id"], each["state"]) for each in _listed("jobs/") if each["id"].startswith(incomplete)]


def files() -> list[str]:
    """The shell completes file names only if it is offered nothing, and Typer would offer the word as it is."""
    return []


def job_sets(incomplete: str) -> list[str]:
    return _names("job-sets/", incomplete)


def templates(incomplete: str) -> list[str]:
    return _names("templates/", incomplete)


def _names(path: str, incomplete: str) -> list[str]:
    """Others chose these names, and a shell would read some characters as code."""
    names = (each["name"] for each in _listed(path) if each["name"].startswith(incomplete))
    return [name for name in names if all(character.isalnum() or character in "-_." for character in name)]


def _listed(path: str) -> list[dict[str, Any]]:
    try:
        found = Client().call("GET", path, timeout_s=TIMEOUT_S)
    except JobdeckError:
        return []
    return list(found["results"] if isinstance(found, dict) else found)
