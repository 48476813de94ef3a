"""`jobdeck ssh-config`, and the command that it gives SSH as a proxy."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from jobdeck import logins
from jobdeck.cli.common import CommandError, say
from jobdeck.client import Client
from jobdeck.private_files import write_private


def ssh_config(
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the hosts, and leave ~/.ssh/config alone.")
    ] = False,
) -> None:
    """Make ssh NAME, rsync and VS Code reach your workspaces."""
    client, own = Client(), Path.home() / ".ssh" / "config"
    workspaces, folder = client.get("workspaces/"), _folder(client)
    try:
        write_private(folder / "portal.json", _access(client))
        if not (folder / "key").exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / "key"], check=True)
        if only_print:
            print(_hosts(folder, workspaces))
            return
        write_private(folder / "config", _hosts(folder, workspaces))
        include = f'Include "{folder.parent.as_posix()}/*/config"'
        if include not in (text := own.read_text() if own.exists() else ""):
            # First, since an Include below a Host would count only for that host.
            write_private(own.resolve(), f"{include}\n\n{text}".rstrip("\n"))
            say(f"Added a line to {own}, which includes {folder / 'config'}.")
    except (OSError, subprocess.CalledProcessError) as error:
        raise CommandError(f"SSH could not be set up: {error}") from None
    for each in workspaces:
        print(f"ssh {_aliases(each['name'])[0]}" if each["ssh_user"] else f"{each['name']}: {_why_not(each)}")
    if not workspaces:
        say("You have no workspace yet. Make one with: jobdeck workspace create NAME")


def _why_not(workspace: dict[str, Any]) -> str:
    said = [f"{each['message']} {each['fix']}" for each in workspace["findings"] if each["code"].startswith("no-ssh")]
    return said[0] if said else "Start it, and then run this again."


def refresh_config(client: Client) -> None:
    """For someone who has set SSH up, so that a new workspace needs no further step."""
    folder = _folder(client)
    # With another token, these may be someone else's workspaces.
    if (folder / "config").exists() and _access(client) == (folder / "portal.json").read_text().strip():
        write_private(folder / "config", _hosts(folder, client.get("workspaces/")))


def _access(client: Client) -> str:
    """An editor starts SSH without this shell's variables, and a token on a command line is there for all to see.

    A login's token is not copied, so that SSH follows the next login or logout.
    """
    if logins.saved().get(client.url) == client.token:
        return json.dumps({"url": client.url, "logins": str(logins.file())})
    return json.dumps({"url": client.url, "token": client.token})


def _folder(client: Client) -> Path:
    """One for each portal."""
    return Path.home() / ".ssh" / "jobdeck" / hashlib.sha256(client.url.encode()).hexdigest()[:8]


def _aliases(name: str) -> list[str]:
    """A host that the user has set up themselves keeps its name."""
    own = Path.home() / ".ssh" / "config"
    lines = re.findall(r"(?im)^\s*Host[\s=]+(.*)", own.read_text(errors="replace")) if own.exists() else []
    is_taken = name == "localhost" or name in " ".join(lines).split()
    return [f"{name}.jobdeck"] if is_taken else [name, f"{name}.jobdeck"]


def _hosts(folder: Path, workspaces: list[dict[str, Any]]) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    proxy = join([str(Path(sys.argv[0]).absolute()), "ssh-proxy", str(folder)]).replace("%", "%%")
    blocks = [
        f"""Host {" ".join(_aliases(each["name"]))}
  User {each["ssh_user"] or "unknown"}
  ProxyCommand {proxy} {each["name"]}
  IdentityFile "{(folder / "key").as_posix().replace("%", "%%")}"
  IdentitiesOnly yes
  ServerAliveInterval 0
  StrictHostKeyChecking no
  UserKnownHostsFile {os.devnull}
  LogLevel ERROR"""
        for each in workspaces
        if re.fullmatch(r"[-\w.]+ [-\w.]*", f"{each['name']} {each['ssh_user']}", re.ASCII)
    ]
    note = "# Written by jobdeck ssh-config. Host keys are not checked: the portal vouches for the pod."
    return "\n\n".join([note, *blocks])


def ssh_proxy(folder: Path, name: str) -> None:
    """SSH runs this."""
    from portal.cli import pod_streams  # slow to import

    try:
        access = json.loads((folder / "portal.json").read_text())
        url = access["url"]
        token = access.get("token") or logins.saved(Path(access["logins"])).get(url)
        key = " ".join((folder / "key.pub").read_text().split()[:2])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise CommandError(f"Run jobdeck ssh-config again. {error}") from None
    if not token:
        raise CommandError(f"You are signed out. Run: jobdeck login {url}")
    raise typer.Exit(pod_streams.attach(Client(url, token), f"workspaces/{name}/ssh/", {"public_key": key}))
