"""`jobdeck template import`."""

from pathlib import Path
from typing import Annotated

import typer

from jobdeck import submitting
from jobdeck.cli import common
from jobdeck.cli.common import REFUSED, CommandError, say
from jobdeck.client import Client
from jobdeck.text import files


def import_template(
    file: common.JobFile,
    name: Annotated[str, typer.Option(help="Default: the file's own, without its ending.")] = "",
    department: Annotated[str | None, typer.Option(help="Whose it is.")] = None,
    everyone: Annotated[bool | None, typer.Option("--everyone/--department-only", help="Who may use it.")] = None,
    code: Annotated[
        Path | None, typer.Option(exists=True, help="A folder or an archive to carry. Default: the same as before.")
    ] = None,
    no_code: Annotated[bool, typer.Option("--no-code", help="Carry none from this version on.")] = False,
) -> None:
    """Store a template, a job file as a template, or a compute config. The same name again makes the next version."""
    from jobs.spec import placeholders, submission  # slow to import

    client, text = Client(), files.read_text(file)
    is_config = all(map(submission.is_compute_config, placeholders.load_all(text)))
    if code and (no_code or is_config):
        raise CommandError("Give --code only for a template, and without --no-code.", REFUSED)
    name = name or Path(file.name).stem.lower().replace("_", "-")
    body = {"name": name, "text": text, "department": department, "is_public": everyone}
    body |= _upload(client, text, code) if code else {"upload": ""} if no_code else {}
    saved = client.post(
        "compute-configs/" if is_config else "templates/",
        {key: value for key, value in body.items() if value is not None},
    )
    for warning in saved["warnings"]:
        say(f"Warning: {warning}")
    if saved["carries_code"] and not code:
        say("It carries the same code as before. To replace that, give --code.")
    print(f"{saved['name']}:{saved['version']}")


def _upload(client: Client, text: str, code: Path) -> dict[str, str]:
    """What a submit with the template's default values would upload, if its paths started in `code`."""
    from jobdeck.uploads.upload_plan import UploadPlan
    from jobs.spec import template_drafts

    jobs = client.post("jobs/needs/", {"text": text, "values": template_drafts.with_examples(text, {})})["jobs"]
    plan = UploadPlan.of_project(jobs, code)
    plan.refuse_paths_outside(text)
    return submitting.send_uploads(client, plan)
