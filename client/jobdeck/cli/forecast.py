"""What `jobdeck submit` says before it submits: for a sweep, and with --dry-run."""

import json
import shlex
from typing import Any

import typer

from jobdeck.cli import common
from jobdeck.cli.common import FAILED, REFUSED, CommandError, say
from jobdeck.text.amounts import say_count, say_memory, say_money


def confirm(preview: dict[str, Any], yes: bool) -> None:
    if (verdict := preview["verdict"])["code"] == "never":
        raise CommandError(f"{verdict['reason']} {verdict['message']}", REFUSED)
    say(_size_and_cost(preview))
    if not (yes or common.is_confirmed("Submit them? [y/N] ")):
        raise CommandError("Nothing was submitted. Answer y, or give --yes.", FAILED)


def report(preview: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(preview) if as_json else "\n".join(filter(None, _lines(preview))))
    if preview["verdict"]["code"] == "never":
        raise typer.Exit(REFUSED)


def _lines(preview: dict[str, Any]) -> list[str]:
    verdict, suggestion, is_one = preview["verdict"], preview["suggestion"], preview["count"] == 1
    lines = [f"{verdict['message']} {verdict['reason']}".strip()]
    lines += [f"  {job['id']}  {job['name']}" for job in verdict["jobs"]]
    lines += [f"That is of the first job. Starting now: {verdict['starting']:,}." * (not is_one)]
    lines += ["Kueue decides, so this is an estimate." * verdict["is_estimate"]]
    if suggestion:
        options = [f"--set={name}={value}" for name, value in suggestion["values"].items()]
        options += [f"--workers={name}={count}" for name, count in suggestion["workers"].items()]
        how = f": {shlex.join(options)}" if options and not suggestion["text"] else "."
        lines += [f"It would start now with {suggestion['message']}{how}"]
    if applied := preview.get("defaults", {}).get("in_words"):
        lines += ["From the team's defaults:", *(f"  {each}" for each in applied)]
    return [*lines, _size_and_cost(preview), *(f"Warning: {each}" for each in preview["warnings"])]


def _size_and_cost(preview: dict[str, Any]) -> str:
    demand, price, count = preview["demand"], preview["price"], preview["count"]
    bound = "up to " if preview["is_elastic"] else "about " * preview["is_estimate"]
    size = f"{bound}{demand.get('cpu', 0):,.6g} CPU, {say_memory(demand.get('memory', 0))}"
    size += f", {demand['gpu']:,} GPU" if demand.get("gpu") else ""
    per = "an hour" if count == 1 else "if each runs for an hour"
    about = "Up to" if preview["is_elastic"] else "About"
    cost = "The cost is unknown." if price is None else f"{about} {say_money(price)} {preview['currency']} {per}."
    return f"This makes {say_count(count, 'job')}, with {size} in all. {cost}"
