"""`jobdeck submit`: ask about a menu of groups or a sweep, submit, and follow."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from jobdeck import submitting
from jobdeck.cli import common, completion, forecast, sets
from jobdeck.cli import logs as log_output
from jobdeck.cli.common import FAILED, REFUSED, CommandError, say
from jobdeck.client import Client
from jobdeck.handles import JobList

MOST_IDS = 10  # in a command that is suggested


class SubmitCommand(TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        """The parser drops the --, and would then take the command's first word for the file."""
        if "--" in arguments:
            at = arguments.index("--")
            arguments, context.meta["command"] = arguments[:at], arguments[at + 1 :]
        words = list(arguments)  # the parser uses them up
        try:
            return super().parse_args(context, arguments)
        except typer.BadParameter as error:
            word = next((each for each in words if f"'{each}'" in error.message), "")
            if error.param and error.param.name == "file" and word and not Path(word).suffix:
                error.message += f". To run a command, put -- before it: jobdeck submit [OPTIONS] -- {word} ..."
            raise

    def collect_usage_pieces(self, context: Any) -> list[str]:
        return [*super().collect_usage_pieces(context), "[-- COMMAND]"]


def submit(
    context: typer.Context,
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Argument(
            autocompletion=completion.files,
            help="A job file, manifests, or a SkyPilot or Armada file, or - for standard input.",
        ),
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(autocompletion=completion.templates, help="Submit a template instead, by NAME or NAME:VERSION."),
    ] = None,
    queue: Annotated[str, typer.Option(help="In place of the file's queue.")] = "",
    name: common.Name = "",
    values: common.Values = None,
    workers: common.Workers = None,
    job_set: Annotated[str, typer.Option(help="In place of the file's job set.")] = "",
    cluster: Annotated[str, typer.Option(help="Run only on this cluster.")] = "",
    priority: Annotated[int | None, typer.Option(help="In place of the file's. Higher runs first.")] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="K=VALUES", help="A job for each of a,b,c or of 1..50. Repeatable.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            autocompletion=completion.jobs,
            help="Start once this job or set has succeeded. ID:ended and ID:failed wait for those. Repeatable.",
        ),
    ] = None,
    resume: Annotated[
        str,
        typer.Option(
            metavar="ID",
            autocompletion=completion.jobs,
            help="Start from this ended job's checkpoint. Without a file or a command, run that job again from there.",
        ),
    ] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Submit a sweep without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say whether it would start, and its cost.")] = False,
    working_dir: Annotated[
        Path | None, typer.Option(exists=True, help="A folder or an archive, in place of the file's working_dir.")
    ] = None,
    env_file: Annotated[
        list[Path] | None,
        typer.Option(autocompletion=completion.files, help="Give its NAME=value lines as secrets. Repeatable."),
    ] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key again gives the same job.")] = None,
    follow: common.Follow = False,
    raw: common.Raw = False,
    as_json: common.AsJson = False,
) -> None:
    """Submit a file's jobs, a template, or the command after --, and print the ids."""
    command = context.meta.get("command")
    is_same_job = bool(resume) and file is None and template is None and not command
    if (file is None) == (template is None and not command) and not is_same_job:
        raise CommandError("Give either a job file, or --template, a command after -- or both.", REFUSED)
    options = submitting.SubmitOptions(
        template=template,
        command=command,
        working_dir=working_dir,
        env_file=env_file or [],
        values=common.pairs(values, "--set"),
        sweep=common.pairs(sweep, "--sweep"),
        workers=common.counts(workers),
        name=name,
        queue=queue,
        job_set=job_set,
        cluster=cluster,
        priority=priority,
        after=after or [],
        resume=resume,
    )
    client = Client()
    if is_same_job:
        if dry_run or any(value not in (None, "", {}, []) for key, value in options.items() if key != "resume"):
            raise CommandError(
                "By itself, --resume runs the job as it was. For other options, give its file too.", REFUSED
            )
        _report(client, client.resume(resume, idempotency_key=idempotency_key), follow, False, raw, as_json)
        return
    draft = submitting.SubmitDraft(client, file, **options)
    ask_about_menu(draft)
    if dry_run:
        preview = draft.preview()
        draft.tell_uploads()
        forecast.report(preview, as_json)
        return
    if sweep:
        forecast.confirm(draft.preview(), yes)

    _report(client, submitting.send(client, draft.upload(), idempotency_key), follow, bool(sweep), raw, as_json)


def _report(client: Client, jobs: JobList, follow: bool, is_sweep: bool, raw: bool, as_json: bool) -> None:
    with _following(jobs):
        answer = [job.data for job in jobs]
        _announce(answer)
        if as_json or not follow:
            print(json.dumps({"jobs": answer}) if as_json else "\n".join(job.id for job in jobs), flush=True)
        if follow and is_sweep:
            sets.follow(client, answer[0]["job_set"]["id"])
        elif follow:
            _follow(client, jobs, raw)


def _follow(client: Client, jobs: JobList, raw: bool) -> None:
    """In their order, in which each comes after those that it waits for."""
    has_failed = False
    for job in jobs:
        if len(jobs) > 1:
            say(f"Following {job.name} ({job.id}).")
        ended = log_output.follow(client, job.id, attempt=1, pod=None, raw=raw)
        say(ended.reason)
        has_failed |= ended.has_failed
    if has_failed:
        raise typer.Exit(FAILED)


def _following(jobs: JobList) -> contextlib.AbstractContextManager[None]:
    if len(jobs) == 1:
        return common.following_job(jobs[0].id)
    set_id = jobs[0].job_set_id if len({job.job_set_id for job in jobs}) == 1 else None
    if set_id and len(jobs) > MOST_IDS:
        return common.following_set(set_id)
    ids = " ".join(job.id for job in jobs)
    return common.following("The jobs go on.", f"jobdeck logs {set_id or 'ID'} --follow", f"jobdeck cancel {ids}")


def _announce(jobs: list[dict[str, Any]]) -> None:
    for job in (job for job in jobs if job["was_known"]):
        say(f"Not submitted again, since its clientId is known: {job['name']} ({job['state']}) {job['url']}")
    jobs = [job for job in jobs if not job["was_known"]]
    job_set = jobs and jobs[0]["job_set"]
    if len(jobs) > 1 and job_set and all(job["job_set"] == job_set for job in jobs):
        say(f"Submitted {len(jobs):,} jobs to set {job_set['name']} in queue {jobs[0]['queue']}: {job_set['url']}")
        return
    for job in jobs:
        say(f"Submitted {job['name']} to queue {job['queue']}: {job['url']}")


def ask_about_menu(draft: submitting.SubmitDraft) -> None:
    if draft.menu and "workers" not in draft.body and sys.stdin.isatty():
        say("These groups are a menu. How many of each do you want?")
        draft.body["workers"] = {
            name: typer.prompt(f"  {name} (0 to {most})", default=0, type=int, err=True)
            for name, most in draft.menu.items()
        }
