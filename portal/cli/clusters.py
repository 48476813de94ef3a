"""`jobdeck cluster`, for operators."""

import json
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from jobdeck.cli import common
from jobdeck.cli.common import FAILED
from jobdeck.client import Client

app = typer.Typer(help="Add, test, drain and remove clusters.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("list")
def list_clusters(as_json: common.AsJson = False) -> None:
    """List them in the order that jobs try them."""
    found = Client().get("clusters/")
    if as_json:
        print(json.dumps({"clusters": found}))
        return
    rows = [
        [each["name"], each["state"], " ".join(name.rpartition("/")[2] for name in each["serves"]), each["error"]]
        for each in found
    ]
    common.print_table(["NAME", "STATE", "SERVES", "ERROR"], rows)


@app.command()
def add(
    name: Name,
    kubeconfig: Annotated[
        Path | None, typer.Option(help="A path on the portal's machine. The file is not sent.")
    ] = None,
    context: Annotated[str, typer.Option(help="Default: the file's current one.")] = "",
    in_cluster: Annotated[bool, typer.Option("--in-cluster", help="Use the portal's own service account.")] = False,
) -> None:
    """Register a cluster and test it. It stays drained unless the test passes."""
    path = str(kubeconfig.absolute()) if kubeconfig else ""
    added = Client().post("clusters/", {"name": name, "kubeconfig": path, "context": context, "in_cluster": in_cluster})
    print(f"Added {name}, which is {added['state']}.")
    _report(added["test"])


@app.command()
def test(name: Name) -> None:
    """Connect, and name each permission that is missing. Exit 1 unless jobs could run."""
    _report(Client().post(f"{_path(name)}test/"))


@app.command()
def drain(name: Name) -> None:
    """Start nothing more there. What runs goes on."""
    _set_state(name, "drained")


@app.command("open")
def open_cluster(name: Name) -> None:
    """Let jobs start there."""
    _set_state(name, "open")


@app.command()
def remove(
    name: Name,
    force: Annotated[bool, typer.Option("--force", help="It will never answer again: queue its jobs again.")] = False,
) -> None:
    """Remove a cluster that has no jobs left. Its history stays."""
    Client().call("DELETE", f"{_path(name)}?force={force}")
    print(f"Removed {name}.")


def _set_state(name: str, state: str) -> None:
    Client().call("PATCH", _path(name), {"state": state})
    print(f"{name} is {state}.")


def _path(name: str) -> str:
    return f"clusters/{quote(name, safe='')}/"


def _apart_from_verb(permission: dict[str, Any]) -> tuple[str, bool, str]:
    return permission["summary"].partition(" ")[2], permission["is_required"], permission["purpose"]


def _report(checkup: dict[str, Any]) -> None:
    for (_, is_required, purpose), alike in groupby(checkup["missing"], _apart_from_verb):
        *others, last = alike
        verbs = "".join(f"{each['verb']}, " for each in others)
        print(f"{'Missing' if is_required else 'Optional, and missing'}: {verbs}{last['summary']}, to {purpose}")
    for name in checkup["missing_namespaces"]:
        print(f"Missing: the namespace {name}. Create it, or keep its queue off this cluster.")
    print(checkup["error"] or ("Jobs can run there." if checkup["is_usable"] else "Jobs need what is missing."))
    if not checkup["is_usable"]:
        raise typer.Exit(FAILED)
