"""`jobdeck secret`: storing, listing and deleting secrets. A value is never an argument, which others could see."""

import getpass
import json
import sys
from typing import Annotated

import typer

from jobdeck.cli import common
from jobdeck.cli.common import REFUSED, CommandError, say
from jobdeck.client import Client
from jobdeck.text import files, secret_rules

app = typer.Typer(help="API keys and passwords for jobs and workspaces.", no_args_is_help=True)

SecretName = Annotated[str, typer.Argument(metavar="NAME", help="HF_TOKEN and hf-token are the same name.")]
Team = Annotated[str, typer.Option(help="A department that you own. Without it, the secret is yours alone.")]
_WHOSE = {"personal": "you", "team": "team {}", "pod-profile": "queue {} (pod profile)"}


# Typer's own refusal of a further argument would print it.
@app.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_secret(context: typer.Context, name: SecretName, team: Team = "") -> None:
    """Store a secret, or replace its value. It asks for the value, or reads it from standard input."""
    if context.args or "=" in name:
        how = "Run jobdeck secret set NAME [--team TEAM], and type the value or pipe it in."
        raise CommandError(f"A value is not taken as an argument, which the shell's history keeps. {how}", REFUSED)
    name, client = secret_rules.checked_name(name), Client()
    stored = client.set_secret(name, _typed_value(name) if sys.stdin.isatty() else _piped_value(), team=team)
    secret = stored["secret"]
    say(f"{'Stored' if stored['is_new'] else 'Replaced'} {name} for {_WHOSE[secret['kind']].format(secret['team'])}.")
    for warning in stored["warnings"]:
        say(f"Warning: {warning}")
    if stored["is_new"]:
        say(f"A job file asks for it with: secrets: {{{name.upper().replace('-', '_')}: {name}}}")


def _typed_value(name: str) -> str:
    try:
        value = getpass.getpass(f"Value of {name} (not shown): ").strip()
    except EOFError:
        return ""
    if value == "{" or (value.startswith("-----BEGIN") and "-----END" not in value):
        raise CommandError(f"The prompt takes one line. For a file, run: jobdeck secret set {name} < FILE", REFUSED)
    return value


def _piped_value() -> str:
    """Without the one newline that `echo` adds."""
    value = files.read_text(sys.stdin.buffer)
    return value.removesuffix("\r\n" if value.endswith("\r\n") else "\n")


@app.command("list")
def list_secrets(as_json: common.AsJson = False) -> None:
    """List those that your jobs can use, without their values."""
    secrets = Client().secrets()
    if as_json:
        print(json.dumps(secrets))
        return
    if not secrets:
        say("There are none yet. Store one with: jobdeck secret set NAME")
        return
    rows = [
        [
            each["name"],
            _WHOSE[each["kind"]].format(each["team"]),
            f"{each['updated_at'][:10]} by {each['updated_by']}" if each["updated_at"] else "",
            (each["hides"] and f"In place of {each['hides']}") if each["is_readable"] else "Its key is lost",
        ]
        for each in secrets
    ]
    common.print_table(["NAME", "FOR", "LAST SET", "NOTE"], rows)


@app.command()
def delete(name: SecretName, team: Team = "") -> None:
    """Delete a secret. Running jobs keep it, and waiting jobs that need it will fail."""
    Client().delete_secret(name, team=team)
    say(f"Deleted {secret_rules.canonical_name(name)}.")
