"""`jobdeck template`: the portal's templates and stored compute configs."""

from typing import Annotated
from urllib.parse import quote

import typer

from jobdeck.cli import completion
from jobdeck.client import Client

app = typer.Typer(help="Templates and stored compute configs.", no_args_is_help=True)


@app.command("list")
def list_templates() -> None:
    """List those that you may use."""
    client = Client()
    for entry in client.get("templates/") + client.get("compute-configs/"):
        name = f"{entry['name']}:{entry['version']}" if entry["version"] else entry["name"]
        print(f"{name:<30} {entry['title'] or 'Compute config':<30} {' '.join(entry['parameters'])}".rstrip())


@app.command()
def show(name: Annotated[str, typer.Argument(autocompletion=completion.templates, help="NAME[:VERSION]")]) -> None:
    """Print a template as YAML, with the files that it carries as comments."""
    entry = Client().get(f"templates/{quote(name, safe=':')}/")
    print(entry["text"].rstrip("\n"))
    if code := entry["code"]:
        print(
            f"\n# It carries {_one_line(code['summary'])}:",
            *(f"#   {_one_line(each)}" for each in code["files"]),
            sep="\n",
        )


def _one_line(name: str) -> str:
    return name if name.isprintable() else ascii(name)
