"""`jobdeck template`: the portal's templates and stored compute configs."""

from pathlib import Path
from typing import Annotated

import typer

from portal.cli import common
from portal.cli.client import Client
from portal.cli.stream import say
from portal.text import files

app = typer.Typer(help="List and import templates and compute configs.", no_args_is_help=True)


@app.command("list")
def list_templates() -> None:
    """List those that you may use."""
    client = Client()
    for entry in client.get("templates/") + client.get("compute-configs/"):
        name = f"{entry['name']}:{entry['version']}" if entry["version"] else entry["name"]
        print(f"{name:<30} {entry['title'] or 'Compute config':<30} {' '.join(entry['parameters'])}".rstrip())


@app.command("import")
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
