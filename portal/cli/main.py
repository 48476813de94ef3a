"""The `jobdeck` command of a whole installation: the client's commands, and those that need the portal's code.

It starts without importing Django or the Kubernetes client.
"""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from jobdeck.cli import templates as template_commands
from jobdeck.cli.common import REFUSED, say
from jobdeck.cli.main import client_commands
from portal.cli import access, clusters, offline, quotas, schedules, ssh, templates, workspaces

DEFAULT_DATA_DIR = Path(typer.get_app_dir("jobdeck"))

app = client_commands()


@app.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    data: Annotated[Path, typer.Option(help="Where everything is kept.")] = DEFAULT_DATA_DIR,
    kubeconfig: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Run jobs on this cluster, not on this machine.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Add two departments and run a few small jobs.")] = False,
    admission: Annotated[
        Literal["jobdeck", "kueue"] | None, typer.Option(help="Who admits the cluster's jobs. It is remembered.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_local_runner: Annotated[
        bool, typer.Option("--allow-local-runner", help="Run jobs on this machine although others can reach it.")
    ] = False,
) -> None:
    """Start the whole portal in one process."""
    from portal.up.options import CannotStart, UpOptions
    from portal.up.start import start

    try:
        start(UpOptions(host, port, data, kubeconfig, demo, allow_local_runner, admission))
    except CannotStart as error:
        say(str(error))
        raise typer.Exit(REFUSED) from None


app.command()(offline.check)
app.command()(offline.render)
app.command()(quotas.simulate)
app.command()(access.shell)
app.command("exec")(access.exec_command)
app.command()(access.stacks)
app.command()(access.port_forward)
app.command()(ssh.ssh_config)
app.command(hidden=True)(ssh.ssh_proxy)
app.add_typer(workspaces.app, name="workspace")
app.add_typer(schedules.app, name="schedule")
app.add_typer(clusters.app, name="cluster")
app.add_typer(quotas.app, name="quota")
template_commands.app.command("import")(templates.import_template)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)
def manage(context: typer.Context) -> None:
    """Run a Django command, such as migrate, bootstrap, watch, backup, restore or changepassword."""
    _run_django(context.args)


@app.command()
def doctor(data: Annotated[Path | None, typer.Option(help="The data folder of `jobdeck up`.")] = None) -> None:
    """Test the database, Redis, the workers and each cluster. Run it with the portal's own settings."""
    if data or not {"JOBDECK_DATABASE_URL", "JOBDECK_DATA_DIR"} & os.environ.keys():
        if not (folder := data or DEFAULT_DATA_DIR).is_dir():
            say(f"There is no portal in {folder}. Name its data folder with --data; that of `make run` is .jobdeck.")
            raise typer.Exit(REFUSED)
        os.environ["JOBDECK_DATA_DIR"] = str(folder)
    _run_django(["doctor"])


def _run_django(arguments: list[str]) -> None:
    from django.core.management import execute_from_command_line

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    if arguments[:1] in (["migrate"], ["backup"], ["restore"]):  # one statement of these may well take minutes
        os.environ["JOBDECK_DATABASE_TIMEOUT_SECONDS"] = "0"
    execute_from_command_line([f"{Path(sys.argv[0]).name} manage", *arguments])
