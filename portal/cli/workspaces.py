"""`jobdeck workspace`."""

import json
import re
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from jobdeck.cli import common, completion
from jobdeck.cli.common import REFUSED, CommandError, say
from jobdeck.client import Client
from jobdeck.handles import explanation
from jobdeck.rest import UPLOAD_TIMEOUT_S
from portal.cli import access, ssh

POLL_SECONDS = 0.5

app = typer.Typer(help="JupyterLab, a terminal and SSH on the cluster, with a lasting home.", no_args_is_help=True)


def _name(text: str) -> str:
    if not re.fullmatch(r"[-\w]+", text, re.ASCII):
        raise typer.BadParameter("A workspace's name has only letters, digits and hyphens.")
    return text.lower()


Name = Annotated[str, typer.Argument(metavar="NAME", callback=_name, help="The workspace's name.")]
Wait = Annotated[bool, typer.Option(help="Wait until it is done.")]
Image = Annotated[str | None, typer.Option(help="Default: the queue's.")]
Cpu = Annotated[str | None, typer.Option(help="Default: 1.")]
Memory = Annotated[str | None, typer.Option(help="Default: 4Gi.")]
Gpus = Annotated[int | None, typer.Option("--gpus", "--gpu", min=0)]
Accelerator = Annotated[str | None, typer.Option(help="The type of GPU, such as A10G.")]
RayWorkers = Annotated[
    int | None, typer.Option(min=0, help="Make it the head of a Ray cluster with so many workers of this size.")
]
Keys = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(
        "--keys", autocompletion=completion.files, help="A YAML file with env_vars, secrets, volumes or ports."
    ),
]


@app.command()
def create(
    name: Name,
    image: Image = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpus: Gpus = None,
    accelerator: Accelerator = None,
    ray_workers: RayWorkers = None,
    keys: Keys = None,
    queue: Annotated[str, typer.Option(help="Needed if you are in several.")] = "",
    cluster: Annotated[str, typer.Option(help="Default: the queue's first that fits.")] = "",
    wait: Wait = True,
) -> None:
    """Make a workspace, and start it."""
    client, settings = Client(), _settings(image, cpu, memory, gpus, accelerator, ray_workers, keys)
    _follow_start(
        client, client.post("workspaces/", {"name": name, "queue": queue, "cluster": cluster} | settings), wait
    )


@app.command()
def edit(
    name: Name,
    image: Image = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpus: Gpus = None,
    accelerator: Accelerator = None,
    ray_workers: RayWorkers = None,
    keys: Keys = None,
) -> None:
    """Change a workspace's image or size, from its next start."""
    Client().call("PATCH", f"workspaces/{name}/", _settings(image, cpu, memory, gpus, accelerator, ray_workers, keys))
    print("Saved. It takes effect at the next start.")


def _settings(*given: Any) -> dict[str, Any]:
    from jobdeck.text import files
    from portal.text import yaml

    *plain, keys = given
    names = ["image", "cpu", "memory", "gpus", "accelerator", "ray_workers", "job_keys"]
    values = [*plain, (yaml.load(files.read_text(keys)).data or {}) if keys else None]
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


@app.command("list")
def list_workspaces(
    everyones: Annotated[bool, typer.Option("--all", help="For operators: everyone's.")] = False,
    as_json: common.AsJson = False,
) -> None:
    """List your workspaces."""
    found = Client().get("workspaces/", all=everyones)
    if as_json:
        print(json.dumps({"workspaces": found}))
        return
    keys = [*["id", "owner"] * everyones, "name", "state", "queue", "job"]
    rows = [[*(each[key] for key in keys), each["settings"]["image"]] for each in found]
    common.print_table([*map(str.upper, keys), "IMAGE"], rows)


@app.command()
def start(name: Name, wait: Wait = True) -> None:
    """Start a workspace again, with the home folder that it had."""
    client = Client()
    _follow_start(client, client.post(f"workspaces/{name}/start/"), wait)


def _follow_start(client: Client, workspace: dict[str, Any], wait: bool) -> None:
    if wait:
        workspace = _follow(client, workspace, until=("running", "stopped", "failed"))
        if workspace["state"] != "running":
            raise CommandError(f"{workspace['name']} did not start. {explanation(workspace)}")
        for finding in workspace["findings"]:
            say(f"{finding['message']} {finding['fix']}")
        ssh.refresh_config(client)
    print(f"{workspace['name']} is {workspace['state']}: {workspace['url']}")


def _follow(client: Client, workspace: dict[str, Any], until: tuple[str, ...]) -> dict[str, Any]:
    said = ""
    while workspace["state"] not in until:
        if said != (said := explanation(workspace)):
            say(said)
        time.sleep(POLL_SECONDS)
        workspace = client.get(f"workspaces/{workspace['id']}/")
    return workspace


@app.command()
def stop(name: Name, wait: Wait = True) -> None:
    """Stop a workspace. Its home folder is kept, and it holds no quota."""
    client = Client()
    workspace = client.post(f"workspaces/{name}/stop/")
    workspace = _follow(client, workspace, until=("stopped", "failed")) if wait else workspace
    print(f"{workspace['name']} is {workspace['state']}.")


@app.command()
def delete(name: Name, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Delete a workspace, with every file in its home folder."""
    client = Client()
    workspace = client.get(f"workspaces/{name}/", inspect=not yes)
    if not (yes or common.is_confirmed(f"This deletes {workspace['home']}\nDelete {workspace['name']}? [y/N] ")):
        raise CommandError("Nothing was deleted.")
    client.call("DELETE", f"workspaces/{workspace['id']}/")
    ssh.refresh_config(client)
    print(f"{workspace['name']} is deleted.")


@app.command()
def run(
    name: Name,
    command: access.Command,
    folder: Annotated[Path, typer.Option(exists=True, file_okay=False, help="What to send.")] = Path(),
    to: Annotated[str, typer.Option(help="Where, inside the home folder. Default: the folder's own name.")] = "",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that were also changed there.")] = False,
) -> None:
    """Send the files that have changed to a workspace, and run a command among them."""
    from portal.cli import workspace_sync  # slow to import

    client = Client()
    job_id, target = _running(client, name)["job"], to or folder.resolve().name
    target = workspace_sync.send_changes(client, job_id, folder, target, overwrite=overwrite)
    request = {"command": ["/bin/sh", "-c", workspace_sync.RUN, "sh", target, *command], "tty": access.has_terminal()}
    access.run_attached(client, job_id, request)


@app.command()
def submit(
    name: Name,
    command: access.Command,
    folder: Annotated[str, typer.Option(help="Inside the workspace's home folder. Default: all of that.")] = "",
    job_name: Annotated[str, typer.Option("--name", help="The job's name.")] = "",
) -> None:
    """Run a folder of a workspace as a job, with the workspace's image and size."""
    body = {"command": shlex.join(command), "folder": folder, "name": job_name}
    job = Client().call("POST", f"workspaces/{name}/run-as-job/", body, timeout_s=UPLOAD_TIMEOUT_S)
    for warning in job["warnings"]:
        say(warning)
    say(f"Submitted {job['name']} to queue {job['queue']}: {job['url']}")
    print(job["id"])


def _running(client: Client, name: str) -> dict[str, Any]:
    workspace: dict[str, Any] = client.get(f"workspaces/{name}/")
    if workspace["state"] in ("stopped", "stopping", "failed"):
        raise CommandError(f"Workspace {name} is {workspace['state']}. Run: jobdeck workspace start {name}", REFUSED)
    return _follow(client, workspace, until=("running", "stopped", "failed"))
