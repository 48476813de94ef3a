"""`jobdeck login` and `jobdeck logout`. The browser may be on any machine, since only a typed code joins the two."""

import os
import secrets
import socket
import sys
import threading
import time
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from jobdeck import login_codes, logins
from jobdeck.cli.common import CommandError, say
from jobdeck.errors import JobdeckError, NotFound
from jobdeck.rest import RestApi
from jobdeck.text.times import parse_time

POLL_SECONDS, WAIT_MINUTES = 1, 10

Url = Annotated[str, typer.Argument(metavar="[URL]", help="The portal's address. Default: the one in use.")]


def login(
    url: Url = "",
    browser: Annotated[bool, typer.Option(help="Open the page, if this machine has a browser.")] = True,
) -> None:
    """Sign in through a browser, and keep the token in a private file."""
    portal, secret = RestApi(_address(url)), secrets.token_urlsafe(32)
    earlier, page = logins.saved().get(portal.url), f"{portal.url}/cli/"
    request = {"secret": secret, "name": f"jobdeck login on {socket.gethostname()}"[:100]}
    try:
        portal.post("login/", request)  # a wrong address is told before anyone is sent there
    except NotFound:
        raise CommandError(
            f"{portal.url} has no jobdeck login. Make a token at {portal.url}/settings/tokens/"
        ) from None
    if portal.url.startswith("http:") and urlsplit(portal.url).hostname not in ("127.0.0.1", "localhost", "::1"):
        say("Warning: this address has no HTTPS, so others on the network can read your token.")
    say(f"Open {page} in a browser on any machine, and enter this code:\n\n    {login_codes.code_for(secret)}\n")
    if browser and _has_browser():
        import webbrowser

        threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()  # it may wait until that is closed
    granted = _wait_for_token(portal, request)
    logins.save(portal.url, granted["token"])
    until = f"{parse_time(granted['expires_at']).astimezone():%Y-%m-%d}"
    print(f"Signed in to {portal.url} as {granted['user']}, until {until}. The token is in {logins.file()}.")
    if earlier and (trouble := _revoke(portal, earlier)):
        say(trouble)
    if overriding := _variables_that_win(portal.url):
        say(f"This shell's variables still win over that. To use the login, run: unset {' '.join(overriding)}")


def logout(url: Url = "") -> None:
    """Revoke the token that jobdeck login has saved, and forget it."""
    portal = RestApi(_address(url))
    if token := logins.saved().get(portal.url):
        trouble = _revoke(portal, token)
        logins.save(portal.url, None)
        if trouble:
            raise CommandError(trouble)
    print(f"Signed out of {portal.url}." if token else f"You were not signed in to {portal.url}.")
    if os.environ.get("JOBDECK_TOKEN"):
        say("The token in JOBDECK_TOKEN still works.")


def _address(typed: str) -> str:
    return logins.choose_url(f"https://{typed}" if typed and "://" not in typed else typed)


def _has_browser() -> bool:
    """Without a screen, Python would start a text browser in this terminal, on top of the code."""
    if sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ:
        return True
    return any(map(os.environ.get, ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]))


def _wait_for_token(portal: RestApi, request: dict[str, str]) -> dict[str, Any]:
    deadline = time.monotonic() + 60 * WAIT_MINUTES
    while time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        if granted := portal.retrying(portal.post, "login/", request):
            return dict(granted)
    raise CommandError(f"Nobody entered the code within {WAIT_MINUTES} minutes. Run jobdeck login again.")


def _revoke(portal: RestApi, token: str) -> str:
    """What went wrong, if anything."""
    try:
        portal.retrying(portal.post, "logout/", {"token": token})
    except JobdeckError as error:
        return f"{error} The old token is forgotten here, but still works. Revoke it at {portal.url}/settings/tokens/"
    return ""


def _variables_that_win(url: str) -> list[str]:
    names = ["JOBDECK_URL"] if os.environ.get("JOBDECK_URL", "").strip().rstrip("/") not in ("", url) else []
    return names + (["JOBDECK_TOKEN"] if os.environ.get("JOBDECK_TOKEN") else [])
