"""`jobdeck template import`."""

from pathlib import Path
from typing import Annotated

import typer

from jobdeck.cli import common
from jobdeck.cli.common import say
from jobdeck.client import Client
from jobdeck.text import files


def import_template(
    file: common.JobFile,
    name: Annotated[str, typer.Option(help="Default: the file's own, without its ending.")] = "",
    department: Annotated[str | None, typer.Option(help="Whose it is.")] = None,
    everyone: Annotated[bool | None, typer.Option("--everyone/--department-only", help="Who may use it.")] = None,
) -> None:
    """Store a template, a job file as a template, or a compute config. The same name again makes the next version."""
    from jobs.spec import placeholders, submission  # slow to import

    text = files.read_text(file)
    is_config = all(map(submission.is_compute_config, placeholders.load_all(text)))
    name = name or Path(file.name).stem.lower().replace("_", "-")
    body = {"name": name, "text": text, "department": department, "is_public": everyone}
    saved = Client().post(
        "compute-configs/" if is_config else "templates/",
        {key: value for key, value in body.items() if value is not None},
    )
    for warning in saved["warnings"]:
        say(f"Warning: {warning}")
    print(f"{saved['name']}:{saved['version']}")
