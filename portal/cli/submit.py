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
from portal.text.quantities import say_memory

if TYPE_CHECKING:
    from jobs.spec.submission import Submission
    from portal.cli.packing import Packed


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
    if jobs and jobs[0].menu and jobs[0].spec.kind != "ray" and not workers and sys.stdin.isatty():
        body["workers"] = _ask_how_many(jobs[0])
    if working_dir and not jobs:  # without its excludes, nothing may leave this machine
        client.post("jobs/preview/", body | {"will_upload": True})
        raise CommandError("This jobdeck cannot read the file, though the portal can. Upgrade it.", REFUSED)
    if template and jobs:
        _refuse_paths_outside(jobs[0], working_dir)
    if dry_run:
        preview = client.post("jobs/preview/", body | {"will_upload": True})
        for field, packed in _pack(jobs, working_dir, common.folder_of(file)).items():
            _say_packed("Would upload", field, packed)
        forecast.report(preview, as_json)
        return
    if sweep:
        forecast.confirm(client.post("jobs/preview/", body | {"will_upload": True}), yes)
    elif working_dir or any(job.spec.build or job.spec.code.needs_upload for job in jobs):
        client.post("jobs/preview/", body | {"will_upload": True})  # a refusal comes before a long upload
    for field, packed in _pack(jobs, working_dir, common.folder_of(file)).items():
        body[field] = _upload(client, field, packed)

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
    from jobs.spec import submission  # slow to import, and the other commands do without

    def stored(kind: str, reference: str) -> str | None:
        try:
            return str(client.get(f"{kind}/{quote(reference, safe='')}/")["text"])
        except CommandError:
            return None

    text = body.get("text") or stored("templates", body.get("template") or "") or ""
    read_context = submission.ReadContext(stored_compute_config=lambda reference: stored("compute-configs", reference))
    try:
        file, inputs = submission.File(text), submission.Inputs(body["name"], body["values"], sweep=body["sweep"])
        return file.read(inputs, read_context, most=1)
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


def _pack(jobs: list["Submission"], working_dir: Path | None, beside_file: Path) -> dict[str, "Packed"]:
    """By the field of the request that is to name each upload."""
    from portal.cli import packing

    packed, specs = {}, [job.spec for job in jobs]
    if specs and (working_dir or any(spec.code.needs_upload for spec in specs)):
        if any(spec.code != specs[0].code for spec in specs):
            raise CommandError("The jobs of one file share one upload, and these differ. Submit them apart.", REFUSED)
        if working_dir and working_dir.is_file():
            packed["upload"] = packing.pack_archive(working_dir, specs[0])
        else:
            packed["upload"] = packing.pack(specs[0].code, beside_file, working_dir)
    if builds := [spec.build for spec in specs if spec.build]:
        if any((each.context, each.dockerfile) != (builds[0].context, builds[0].dockerfile) for each in builds):
            raise CommandError(
                "The jobs of one file share one build context, and these differ. Submit them apart.", REFUSED
            )
        packed["build_upload"] = packing.pack_context(builds[0], beside_file)
    return packed


def _upload(client: Client, field: str, packed: "Packed") -> str:
    from portal.cli import uploading

    sent = uploading.upload(client, packed)
    _say_packed("Uploaded", field, packed, f" ({say_memory(sent.size)} sent)")
    return sent.upload_id


def _say_packed(verb: str, field: str, packed: "Packed", after: str = "") -> None:
    say(f"{verb} {'the build context ' * (field == 'build_upload')}{packed.summary}{after}")
    if packed.left_out:
        say(packed.left_out)
