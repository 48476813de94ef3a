"""`jobdeck submit`: upload what the file has on this machine, ask about a menu of groups, and send it."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from portal.cli import common, forecast, sets
from portal.cli import logs as log_output
from portal.cli.client import FAILED, REFUSED, Client, CommandError
from portal.cli.stream import say
from portal.text import files
from portal.text.problems import InputError

if TYPE_CHECKING:
    from jobs.spec.submission import Submission


def submit(
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Argument(help="A job file, manifests or an Armada file, or - for standard input."),
    ] = None,
    template: Annotated[str | None, typer.Option(help="Submit a template instead, by NAME or NAME:VERSION.")] = None,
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
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Submit a sweep without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say whether it would start, and its cost.")] = False,
    working_dir: Annotated[
        Path | None, typer.Option(exists=True, help="A folder or an archive, in place of the file's working_dir.")
    ] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key again gives the same job.")] = None,
    follow: common.Follow = False,
    raw: common.Raw = False,
    as_json: common.AsJson = False,
) -> None:
    """Submit the file's jobs and print their ids."""
    with common.reporting():
        if (file is None) == (template is None):
            raise CommandError("Give either a job file or --template.", REFUSED)
        body: dict[str, Any] = {
            "queue": queue,
            "name": name,
            "values": common.pairs(values, "--set"),
            "workers": common.counts(workers),
            "job_set": job_set,
            "cluster": cluster,
            "priority": priority,
            "sweep": common.pairs(sweep, "--sweep"),
        }
        body |= {"text": files.read_text(file)} if file else {"template": template}
        client = Client()
        jobs = _read_here(client, body)
        if jobs and jobs[0].menu and not workers and sys.stdin.isatty():
            body["workers"] = _ask_how_many(jobs[0])
        if template and jobs:
            _refuse_paths_outside(jobs[0], working_dir)
        if dry_run:
            forecast.report(client.post("jobs/preview/", body | {"will_upload": True}), as_json)
            return
        if sweep:
            forecast.confirm(client.post("jobs/preview/", body | {"will_upload": True}), yes)
        body["upload"] = _upload(client, jobs, working_dir, common.folder_of(file))
        body["build_upload"] = _upload_context(client, jobs, common.folder_of(file))

        answer = client.submit(body, idempotency_key)
        _announce(answer["jobs"])
        if as_json or not follow:
            print(json.dumps(answer) if as_json else "\n".join(job["id"] for job in answer["jobs"]), flush=True)
        if follow and sweep:
            sets.follow(client, answer["jobs"][0]["job_set"]["id"])
        has_failed = False
        for job in answer["jobs"] if follow else []:
            if len(answer["jobs"]) > 1:
                say(f"Following {job['name']} ({job['id']}).")
            ended = log_output.follow(client, job["id"], attempt=1, pod=None, raw=raw)
            say(common.explanation(ended))
            has_failed |= ended["state"] != "succeeded"
        if has_failed:
            raise typer.Exit(FAILED)


def _announce(jobs: list[dict[str, Any]]) -> None:
    for warning in dict.fromkeys(warning for job in jobs for warning in job["warnings"]):
        say(f"Warning: {warning}")
    for job in (job for job in jobs if job["was_known"]):
        say(f"Not submitted again, since its clientId is known: {job['name']} ({job['state']}) {job['url']}")
    jobs = [job for job in jobs if not job["was_known"]]
    job_set = jobs and jobs[0]["job_set"]
    if len(jobs) > 1 and job_set and all(job["job_set"] == job_set for job in jobs):
        say(f"Submitted {len(jobs):,} jobs to set {job_set['name']} in queue {jobs[0]['queue']}: {job_set['url']}")
        return
    for job in jobs:
        say(f"Submitted {job['name']} to queue {job['queue']}: {job['url']}")


def _read_here(client: Client, body: dict[str, Any]) -> list["Submission"]:
    """Only to learn what to upload and to ask. What is wrong with the file is for the portal to say."""
    from jobs.spec import submission, sweeps  # slow to import, and the other commands do without

    def stored(kind: str, reference: str) -> str | None:
        try:
            return str(client.get(f"{kind}/{quote(reference, safe='')}/")["text"])
        except CommandError:
            return None

    text = body.get("text") or stored("templates", body.get("template") or "") or ""
    surroundings = submission.Surroundings(stored_compute_config=lambda reference: stored("compute-configs", reference))
    try:
        values = body["values"] | sweeps.combinations(body["sweep"])[0]
        return submission.read(text, submission.Inputs(body["name"], values), surroundings)
    except InputError:
        return []


def _ask_how_many(job: "Submission") -> dict[str, int]:
    say("These groups are a menu. How many of each do you want?")
    return {
        group.name: typer.prompt(f"  {group.name} (0 to {group.count})", default=0, type=int, err=True)
        for group in job.menu
    }


def _refuse_paths_outside(job: "Submission", working_dir: Path | None) -> None:
    """Someone else wrote the template, so it must not choose what leaves this machine."""
    code = job.spec.code
    paths = ["" if working_dir else code.working_dir, code.requirements_file, *code.modules]
    if build := job.spec.build:
        paths += [build.context, build.dockerfile, str(Path(build.context, build.dockerfile))]
    for path in filter(None, paths):
        if not Path(path).expanduser().resolve().is_relative_to(Path.cwd()):
            raise CommandError(f"The template would upload {path}, which is outside the current folder.", REFUSED)


def _upload(client: Client, jobs: list["Submission"], working_dir: Path | None, beside_file: Path) -> str:
    from jobs.spec.model import Code
    from portal.cli.packing import pack

    if working_dir and working_dir.is_file():
        return str(client.upload(working_dir.read_bytes(), working_dir.name, unwrap=True)["id"])
    code = jobs[0].spec.code if jobs else Code()
    if any(job.spec.code != code for job in jobs) and any(job.spec.code.needs_upload for job in jobs):
        raise CommandError("The jobs of one file share one upload, and these differ. Submit them apart.", REFUSED)
    if working_dir:
        code = code.but(working_dir=str(working_dir.resolve()))
    if not code.needs_upload:
        return ""
    archive, folder_name = pack(code, beside_file)
    upload = client.upload(archive, folder_name, unwrap=False)
    say(f"Uploaded {upload['summary']}")
    return str(upload["id"])


def _upload_context(client: Client, jobs: list["Submission"], beside_file: Path) -> str:
    from portal.cli.packing import pack_context

    builds = [job.spec.build for job in jobs if job.spec.build]
    if not builds:
        return ""
    if any((each.context, each.dockerfile) != (builds[0].context, builds[0].dockerfile) for each in builds):
        raise CommandError(
            "The jobs of one file share one build context, and these differ. Submit them apart.", REFUSED
        )
    upload = client.upload(*pack_context(builds[0], beside_file), unwrap=False)
    say(f"Uploaded the build context {upload['summary']}")
    return str(upload["id"])
