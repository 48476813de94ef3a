"""`jobdeck schedule`."""

import io
import json
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from jobdeck.cli import common, completion, submit
from jobdeck.cli.common import REFUSED, CommandError, say
from jobdeck.client import Client
from jobdeck.submitting import SubmitDraft
from jobdeck.text import files
from jobdeck.text.amounts import say_money

MOST_LISTED = 500

app = typer.Typer(help="Run a job, a template or a pipeline on a cron line.", no_args_is_help=True)


def _name(text: str) -> str:
    if not re.fullmatch(r"[-\w]+", text, re.ASCII):
        raise typer.BadParameter("A schedule's name has only letters, digits and hyphens.")
    return text.lower()


Name = Annotated[str, typer.Argument(metavar="NAME", callback=_name, help="The name of one of yours, or any id.")]


@app.command()
def create(
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Argument(
            autocompletion=completion.files,
            help="Any file that submit takes, Anyscale's schedule file, or - for standard input.",
        ),
    ] = None,
    cron: Annotated[str, typer.Option(metavar="LINE", help="Five fields in quotes, as '0 2 * * *', or @daily.")] = "",
    timezone: Annotated[str, typer.Option(help="Such as Europe/Berlin, or local. Default: UTC.")] = "",
    name: Annotated[str, typer.Option(help="The schedule's. Default: after its job.")] = "",
    concurrency_policy: Annotated[
        str, typer.Option(help="If the last run is still going: Forbid (the default), Allow or Replace.")
    ] = "",
    replace: Annotated[bool, typer.Option("--replace", help="If you have one of that name, change that.")] = False,
    template: Annotated[str | None, typer.Option(help="Run a template instead, by NAME or NAME:VERSION.")] = None,
    queue: Annotated[str, typer.Option(help="In place of the file's queue.")] = "",
    values: common.Values = None,
    workers: common.Workers = None,
    cluster: Annotated[str, typer.Option(help="Run only on this cluster.")] = "",
    priority: Annotated[int | None, typer.Option(help="In place of the file's. Higher runs first.")] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="K=VALUES", help="A job for each of a,b,c or of 1..50. Repeatable.")
    ] = None,
    working_dir: Annotated[
        Path | None, typer.Option(exists=True, help="A folder or an archive, in place of the file's working_dir.")
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Make a schedule, and print its name. Its code is uploaded now."""
    from jobs.spec import schedule_file  # slow to import, and the other commands do without
    from portal.text.cron import Cron

    if (file is None) == (template is None):
        raise CommandError("Give either a file or --template.", REFUSED)
    text = files.read_text(file) if file else ""
    if file and (whole := schedule_file.read(text)):
        text, cron, timezone = whole.job_text, cron or whole.cron_expression, timezone or whole.timezone
    if not cron:
        raise CommandError("Say when it runs, as in --cron '0 2 * * *' for 02:00 every day.", REFUSED)
    timezone = _local_zone() if timezone.lower() == schedule_file.LOCAL else timezone
    Cron.parse(cron, timezone, datetime.now().astimezone())  # a refusal comes before a long upload
    client, job_file = Client(), io.BytesIO(text.encode()) if file else None
    if file and job_file:
        job_file.name = file.name  # its paths start beside it
    draft = SubmitDraft(
        client,
        job_file,
        template=template,
        working_dir=working_dir,
        values=common.pairs(values, "--set"),
        sweep=common.pairs(sweep, "--sweep"),
        workers=common.counts(workers),
        queue=queue,
        cluster=cluster,
        priority=priority,
    )
    submit.ask_about_menu(draft)
    job = draft.upload()
    settings = {"name": name, "cron_expression": cron, "timezone": timezone, "concurrency_policy": concurrency_policy}
    schedule = client.post("schedules/", settings | {"job": job, "replace": replace})
    for warning in schedule["warnings"]:
        say(f"Warning: {warning}")
    say(f"{schedule['in_words']}, in {schedule['timezone']}. {_next(schedule)} {schedule['url']}")
    print(json.dumps(schedule) if as_json else schedule["name"])


def _local_zone() -> str:
    import tzlocal

    try:
        if name := tzlocal.get_localzone_name():
            return name
    except (LookupError, OSError, ValueError):
        pass
    raise CommandError("This machine does not name its time zone. Give it, as in --timezone Europe/Berlin.", REFUSED)


@app.command("list")
def list_schedules(
    everyones: Annotated[bool, typer.Option("--all", help="Also other people's, in your queues.")] = False,
    as_json: common.AsJson = False,
) -> None:
    """List your schedules."""
    page = Client().get("schedules/", all=everyones, limit=MOST_LISTED)
    if as_json:
        print(json.dumps({"schedules": page["results"]}))
        return
    rows = [
        [
            *(each[key] for key in ("name", "id", "owner", "queue", "cron_expression", "timezone")),
            "paused" if each["is_paused"] else _time(each["next_run_at"]),
            each["last_run"]["state"] if each["last_run"] else "",
        ]
        for each in page["results"]
    ]
    common.print_table(["NAME", "ID", "OWNER", "QUEUE", "CRON", "TIME ZONE", "NEXT RUN", "LAST RUN"], rows)
    if page["count"] > MOST_LISTED:
        say(f"These are {MOST_LISTED} of {page['count']:,}.")


@app.command()
def status(
    name: Name,
    limit: Annotated[int, typer.Option(min=1, max=MOST_LISTED, help="Of runs.")] = 10,
    as_json: common.AsJson = False,
) -> None:
    """Say when it runs next, and how its latest runs went."""
    client = Client()
    schedule, runs = client.get(f"schedules/{name}/"), client.get(f"schedules/{name}/runs/", limit=limit)["results"]
    if as_json:
        print(json.dumps(schedule | {"runs": runs}))
        return
    print(f"{schedule['name']}: {schedule['in_words']}, in {schedule['timezone']}. {_next(schedule)}")
    if runs:
        common.print_table(["DUE", "STATE", "JOBS", "COST", "REASON"], [_run_row(each) for each in runs])
    print(schedule["url"])


def _run_row(run: dict[str, Any]) -> list[str]:
    jobs = run["job"] or ", ".join(f"{count:,} {state}" for state, count in run["counts"].items())
    cost = run["cost"]
    priced = f"{say_money(float(cost['amount']))} {cost['currency']}" if cost and cost["is_priced"] else ""
    return [_time(run["scheduled_at"]), run["state"], jobs, priced, " ".join(run["reason"].split())]


@app.command()
def pause(name: Name) -> None:
    """Make no more runs until it is resumed. A run that has begun goes on."""
    print(f"{Client().post(f'schedules/{name}/pause/')['name']} is paused.")


@app.command()
def resume(name: Name) -> None:
    """Go on from its next time."""
    schedule = Client().post(f"schedules/{name}/resume/")
    print(f"{schedule['name']} is active. {_next(schedule)}")


@app.command()
def run(name: Name, as_json: common.AsJson = False) -> None:
    """Make a run now, and print the ids of its jobs."""
    client = Client()
    made, ids = client.post(f"schedules/{name}/run/"), list[str]()
    say(f"Submitted a run of {name}: {made['url']}")
    if as_json:
        print(json.dumps(made))
        return
    for offset in range(0, sum(made["counts"].values()), MOST_LISTED):
        page = client.get("jobs/", run=made["id"], sort="submitted", limit=MOST_LISTED, offset=offset)
        ids += [job["id"] for job in page["results"]]
    print("\n".join(ids))


@app.command()
def delete(name: Name, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Delete it, with its list of runs. Its jobs are kept."""
    client = Client()
    schedule = client.get(f"schedules/{name}/")
    if not (yes or common.is_confirmed(f"Delete schedule {schedule['name']} of {schedule['owner']}? [y/N] ")):
        raise CommandError("Nothing was deleted. Give --yes to delete it without being asked.", REFUSED)
    client.call("DELETE", f"schedules/{schedule['id']}/")
    print(f"{schedule['name']} is deleted.")


def _next(schedule: dict[str, Any]) -> str:
    if schedule["is_paused"]:
        return f"It is paused. {schedule['pause_reason']}"
    return f"The next run is at {_time(schedule['next_run_at'])}."


def _time(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M %Z}"
