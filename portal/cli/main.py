"""The `jobdeck` command. The client commands start without importing Django or the Kubernetes client."""

import atexit
import gc
import io
import json
import os
import sys
import textwrap
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from portal.cli import access, clusters, download, metrics, offline, quotas, set_logs, sets, ssh, templates, workspaces
from portal.cli import logs as log_output
from portal.cli import schedules as schedule_commands
from portal.cli.client import REFUSED, Client, CommandError
from portal.cli.common import AsJson, JobId, Raw, explanation, print_table
from portal.cli.stream import say
from portal.cli.submit import submit
from portal.text.money import say_money
from portal.text.problems import InputError

DEFAULT_DATA_DIR = Path(typer.get_app_dir("jobdeck"))


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """A job's output and name can hold any character, while a pipe on Windows takes only those of its code page."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as Python has it for standard error
        return super().main(*arguments, **options)

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except CommandError as error:
            say(str(error))
            raise typer.Exit(error.exit_status) from None
        except InputError as error:
            say("\n".join(map(str, error.problems)))
            raise typer.Exit(REFUSED) from None


app = typer.Typer(
    cls=_Commands,
    help="Run and follow compute jobs. The client commands read JOBDECK_URL and JOBDECK_TOKEN.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("jobdeck"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    # Collecting among all that was imported only delays a short command.
    gc.freeze()
    atexit.register(gc.freeze)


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


app.command()(submit)
app.command()(offline.check)
app.command()(offline.render)
app.command()(quotas.simulate)
app.command()(sets.watch)
app.command()(metrics.metrics)
app.command()(download.download)
app.command()(access.shell)
app.command("exec")(access.exec_command)
app.command()(access.stacks)
app.command()(access.port_forward)
app.command()(ssh.ssh_config)
app.command(hidden=True)(ssh.ssh_proxy)
app.add_typer(workspaces.app, name="workspace")
app.add_typer(schedule_commands.app, name="schedule")
app.add_typer(sets.app, name="set")
app.add_typer(clusters.app, name="cluster")
app.add_typer(quotas.app, name="quota")
app.add_typer(templates.app, name="template")


@app.command("list")
def list_jobs(
    queue: Annotated[str | None, typer.Option(help="Only this queue.")] = None,
    state: Annotated[str | None, typer.Option(help="Only this state; “active” is any that has not ended.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    job_set: Annotated[str | None, typer.Option(help="Only those of this set, by name or id.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=500)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the jobs in your queues, newest first."""
    client = Client()
    set_id = sets.find(client, job_set, queue) if job_set else None
    page = client.get("jobs/", queue=queue, state=state, owner=owner, job_set=set_id, limit=limit)
    if as_json:
        print(json.dumps({"jobs": page["results"]}))
        return
    rows = []
    for job in page["results"]:
        submitted = f"{datetime.fromisoformat(job['created_at']).astimezone():%Y-%m-%d %H:%M}"
        rows.append([job["id"], job["state"], job["queue"], job["owner"], submitted, job["name"]])
    print_table(["ID", "STATE", "QUEUE", "OWNER", "SUBMITTED", "NAME"], rows)
    if page["count"] > limit:
        say(f"These are {limit} of {page['count']:,}. See more with --limit.")


@app.command()
def status(job_id: JobId, as_json: AsJson = False) -> None:
    """Say where a job stands, and why."""
    job = Client().get(f"jobs/{job_id}/")
    if as_json:
        print(json.dumps(job))
        return
    codes = "".join(f" [{finding['code']}]" for finding in job["findings"] if finding["code"] != job["state"])
    print(f"{job['name']} ({job['id']}): {job['state']}{codes}\n{explanation(job)}")
    for evidence in filter(None, (finding["evidence"] for finding in job["findings"])):
        print(textwrap.indent(evidence, "  > "))
    if job["position"]:
        print(Client().get(f"jobs/{job_id}/start-time/")["message"])
    for pod in job["attempts"][-1]["pods"]:
        print(f"  {pod['label']:<24} {pod['phase']:<10} {'ready' if pod['ready'] else pod['reason']}".rstrip())
    if (autoscaling := job["attempts"][-1]["autoscaling"]) and autoscaling["history"] and job["state"] == "running":
        print("Workers: {wanted} wanted, {granted} granted, {busy} busy.".format(**autoscaling["history"][-1]))
        for obstacle in autoscaling["obstacles"]:
            print(obstacle["message"])
    for advice in job["attempts"][-1]["smaller_sizes"]:
        print(advice)
    if (cost := job["cost"]) and cost["is_priced"]:
        unpriced = ", and some unpriced time" if cost["unpriced_s"] else ""
        print(f"Cost: {say_money(float(cost['amount']))} {cost['currency']}{unpriced}")
    print(job["url"])


@app.command()
def logs(
    name: Annotated[str, typer.Argument(metavar="ID", help="A job's id, or the name or id of a job set.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for the start, and print to the end.")] = False,
    raw: Raw = False,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    pod: Annotated[str | None, typer.Option(help="Only this pod, such as head, main-0 or main-0/CONTAINER.")] = None,
    tail: Annotated[int | None, typer.Option(min=1, help="Begin so many lines before the end.")] = None,
    queue: sets.Queue = None,
) -> None:
    """Print the output of a job, or of every job in a set."""
    client = Client()
    if set_id := set_logs.set_named(client, name, queue):
        set_logs.show(client, set_id, attempt, pod, raw, tail, follow=follow)
    elif follow:
        say(explanation(log_output.follow(client, name.lower(), attempt, pod, raw, tail)))
    else:
        log_output.show(client, name.lower(), attempt, pod, raw, tail)


@app.command()
def cancel(job_id: JobId) -> None:
    """Stop a job."""
    job = Client().post(f"jobs/{job_id}/cancel/")
    if job["state"] in ("succeeded", "failed"):
        print(f"{job['id']} had already {job['state']}.")
    else:
        print(f"{job['id']} is {job['state']}.")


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
