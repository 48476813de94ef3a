"""`jobdeck template`: the portal's templates and stored compute configs."""

import typer

from jobdeck.client import Client

app = typer.Typer(help="Templates and stored compute configs.", no_args_is_help=True)


@app.command("list")
def list_templates() -> None:
    """List those that you may use."""
    client = Client()
    for entry in client.get("templates/") + client.get("compute-configs/"):
        name = f"{entry['name']}:{entry['version']}" if entry["version"] else entry["name"]
        print(f"{name:<30} {entry['title'] or 'Compute config':<30} {' '.join(entry['parameters'])}".rstrip())
