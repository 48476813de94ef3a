"""`jobdeck metrics` and `jobdeck set results`."""

import json
import math
from typing import Annotated, Any

import typer

from jobdeck.cli.common import JobId, print_table, say
from jobdeck.client import Client
from jobdeck.text.amounts import say_figure


def metrics(
    job_id: JobId,
    as_json: Annotated[bool, typer.Option("--json", help="Print every point.")] = False,
    name: Annotated[str | None, typer.Option(help="Only this metric.")] = None,
) -> None:
    """Print the last and the best of the numbers that a job has printed."""
    if as_json:
        print(json.dumps(Client().get(f"jobs/{job_id}/metrics/", name=name)))
        return
    found = Client().get(f"jobs/{job_id}/results/")["metrics"]
    rows = [
        [key, _last(each), say_figure(each["best"]), say_figure(each["last_step"]), f"{each['count']:,}"]
        for key, each in found.items()
        if name in (None, key)
    ]
    if rows:
        print_table(["METRIC", "LAST", "BEST", "STEP", "POINTS"], rows)
    else:
        say(f"The job has printed no metric{f' named {name}' if name else 's'}.")


def print_results(client: Client, set_id: str, as_json: bool) -> None:
    found = client.get(f"job-sets/{set_id}/results/")
    if as_json:
        print(json.dumps(found))
        return
    columns = [(name, which) for name, goal in found["goals"].items() for which in ["last", "best"][: 1 + bool(goal)]]
    first, goal = next(iter(found["goals"].items()), ("", ""))

    def rank(job: dict[str, Any]) -> float:
        value = job["metrics"].get(first, {}).get("best" if goal else "last")
        return math.inf if value is None else -value if goal == "max" else value

    def cell(result: dict[str, Any] | None, which: str) -> str:
        return "" if result is None else _last(result) if which == "last" else say_figure(result["best"])

    rows = [
        [job["id"], job["state"], *(" ".join(job["values"].get(name, "").split()) for name in found["swept"])]
        + [cell(job["metrics"].get(name), which) for name, which in columns]
        for job in sorted(found["jobs"], key=rank)
    ]
    print_table(["ID", "STATE", *found["swept"], *(f"{which} {name}" for name, which in columns)], rows)


def _last(result: dict[str, Any]) -> str:
    return "nan" if result["last"] is None else say_figure(result["last"])
