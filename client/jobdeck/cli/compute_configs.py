"""`jobdeck compute-config`: the stored compute configs that a job file can name."""

import json
from typing import Annotated
from urllib.parse import quote

import typer

from jobdeck.cli import common
from jobdeck.cli.common import say
from jobdeck.client import Client

app = typer.Typer(help="The stored compute configs that you may use.", no_args_is_help=True)


@app.command("list")
def list_configs(as_json: common.AsJson = False) -> None:
    """List them, with what each gives and where it is the default."""
    configs = Client().compute_configs()
    if as_json:
        print(json.dumps(configs))
        return
    if not configs:
        say("No compute config is shared with you. An owner of your department can store one.")
    for config in configs:
        default = f"  (the default in {', '.join(config['default_in'])})" if config["default_in"] else ""
        print(f"{config['name']}:{config['version']}{default}")
        for line in config["groups"] or [f"It depends on: {', '.join(config['placeholders'])}"]:
            print(f"  {line}")


@app.command()
def show(name: Annotated[str, typer.Argument(help="NAME, or NAME:VERSION.")]) -> None:
    """Print one as YAML."""
    print(Client().get(f"compute-configs/{quote(name, safe=':')}/")["text"].rstrip("\n"))
