"""`jobdeck quota` and `jobdeck simulate`."""

import json
from typing import Annotated, Any, Literal

import typer

from jobdeck.cli import common, completion
from jobdeck.cli.common import FAILED, CommandError, say
from jobdeck.client import Client
from jobdeck.text import files
from jobdeck.text.amounts import say_count

app = typer.Typer(help="Import and export the quota tree.", no_args_is_help=True)


@app.command("import")
def import_quotas(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(autocompletion=completion.files, help="An ElasticQuotaTree, Kueue objects or Armada queues."),
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Apply the changes without asking.")] = False,
) -> None:
    """Show what a quota file would change, and ask whether to apply it."""
    client, body = Client(), {"text": files.read_text(file, files.MAX_QUOTA_BYTES)}
    preview = client.post("quotas/import/", body)
    _show(preview)
    if not preview["changes"]:
        print("Nothing changes.")
        return
    changes = say_count(len(preview["changes"]), "change")
    if not (yes or common.is_confirmed(f"Apply {changes}? [y/N] ")):
        raise CommandError("Nothing was changed. Answer y, or give --yes.", FAILED)
    client.post("quotas/import/", body | {"apply": True, "fingerprint": preview["fingerprint"]})
    print(f"Applied {changes}.")


def _show(preview: dict[str, Any]) -> None:
    for change in preview["changes"]:
        print(change["summary"])
    for warning in preview["warnings"]:
        print(f"Warning: {warning}")


@app.command("export")
def export_quotas(
    format_name: Annotated[Literal["kueue", "elasticquotatree"], typer.Option("--as", case_sensitive=False)],
    cluster: Annotated[str | None, typer.Option(help="With this cluster's own limits, where there are any.")] = None,
) -> None:
    """Print the tree as Kueue objects or as an ElasticQuotaTree."""
    exported = Client().get("quotas/export/", **{"as": format_name, "cluster": cluster})
    for warning in exported["warnings"]:
        say(f"Warning: {warning}")
    print(exported["text"], end="")


def simulate(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(autocompletion=completion.files, help="A tree, and steps that submit and finish jobs."),
    ],
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a step is not as the file expects.")] = False,
    as_json: common.AsJson = False,
) -> None:
    """Play a scenario through the admission function. It needs no portal."""
    from quotas.formats import scenario  # slow to import

    outcomes = scenario.play(files.read_text(file))
    if as_json:
        print(json.dumps({"steps": [{"running": outcome.running} for outcome in outcomes]}))
    for number, outcome in enumerate([] if as_json else outcomes, start=1):
        print(f"{number}. {outcome.action}: running {', '.join(outcome.running) or 'nothing'}")
        if not outcome.is_as_expected:
            print(f"   The file expects {', '.join(outcome.expected or []) or 'nothing'}.")
        for note in outcome.notes:
            print(f"   {note}")
    if check and not all(outcome.is_as_expected for outcome in outcomes):
        raise typer.Exit(FAILED)
