"""`jobdeck costs` and `jobdeck waste`."""

import json
from decimal import Decimal
from typing import Annotated, Any

import typer

from jobdeck.cli.common import AsJson, print_table
from jobdeck.client import Client
from jobdeck.text.amounts import say_part

Range = Annotated[
    str | None, typer.Option("--range", help="this-week, last-week, this-month, last-month or last-30-days.")
]
First = Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first day, such as 2027-01-04.")]
Last = Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last day. Without it, today.")]
InDepartment = Annotated[str | None, typer.Option(help="Only this one, with everything in it.")]
OfUser = Annotated[str | None, typer.Option(help="Only this person's jobs.")]
_WASTE_COLUMNS = {"waste": "WASTE", "unused": "UNUSED", "failed": "FAILED", "idle": "IDLE", "unknown": "NOT MEASURED"}


def costs(
    named: Range = None,
    first: First = None,
    last: Last = None,
    department: InDepartment = None,
    user: OfUser = None,
    limit: Annotated[int, typer.Option(min=1, help="How many jobs to list, the dearest first.")] = 25,
    as_json: AsJson = False,
) -> None:
    """Print what was spent, by department, person and job. Without a range, it is this month."""
    report = _get("costs/range/", named, first, last, department, user)
    # By its dates, so that both cover the same days even at midnight.
    days = (None, report["first_day"], report["last_day"])
    report["jobs"] = _get("costs/range/jobs/", *days, department, user, limit=limit)
    if as_json:
        print(json.dumps(report))
        return
    _print_heading(report, f"{_money(report, report['total']['cost'])} {report['currency']} spent")
    departments = [("  " * (len(each["path"]) - 1) + each["name"], each["total"]) for each in report["departments"]]
    for title, totals in (("DEPARTMENT", departments), ("USER", list(report["users"].items()))):
        if totals:
            print()
            print_table(
                [title, "JOBS", "COST"], [[name, f"{it['jobs']:,}", _money(report, it["cost"])] for name, it in totals]
            )
    if jobs := report["jobs"]:
        print()
        rows = [[it["id"], it["name"], it["queue"], it["user"], _money(report, it["total"]["cost"])] for it in jobs]
        print_table(["ID", "NAME", "QUEUE", "USER", "COST"], rows)
        if len(jobs) < report["total"]["jobs"]:
            print(f"These are the dearest {len(jobs):,} of {report['total']['jobs']:,} jobs. --limit lists more.")


def waste(
    named: Range = None,
    first: First = None,
    last: Last = None,
    department: InDepartment = None,
    user: OfUser = None,
    as_json: AsJson = False,
) -> None:
    """Rank people and jobs by the money that went on unused resources, failed attempts and idle workspaces."""
    report = _get("waste/", named, first, last, department, user)
    if as_json:
        print(json.dumps(report))
        return

    def cells(total: dict[str, Any]) -> list[str]:
        return [_money(report, total[key]) for key in ("cost", *_WASTE_COLUMNS)]

    cost, wasted, *_ = cells(report["total"])
    _print_heading(report, f"{cost} {report['currency']} spent, of which wasted: {wasted}")
    if report["users"]:
        columns = ["COST", *_WASTE_COLUMNS.values()]
        print()
        print_table(["USER", *columns], [[name, *cells(each)] for name, each in report["users"].items()])
        print()
        rows = [[it["id"], it["kind"], it["name"], it["user"], *cells(it["total"])] for it in report["jobs"]]
        print_table(["ID", "KIND", "NAME", "USER", *columns], rows)


def _get(path: str, *given: str | None, **more: int) -> Any:
    return Client().get(path, **dict(zip(("range", "from", "to", "department", "user"), given, strict=True)), **more)


def _print_heading(report: dict[str, Any], words: str) -> None:
    print(f"{report['first_day']} to {report['last_day']} ({report['time_zone']}): {words}.")
    if hours := report["total"]["unpriced_s"] / 3600:
        print(f"Jobs also ran for {hours:,.2f} hours at no known price.")


def _money(report: dict[str, Any], amount: str | None) -> str:
    return "unknown" if amount is None else say_part(Decimal(amount), Decimal(report["total"]["cost"]))
