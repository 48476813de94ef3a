"""`jobdeck watch` and `jobdeck set`."""

import json
from typing import Annotated, Any

import typer

from jobdeck.cli import common, completion, metrics
from jobdeck.cli.common import FAILED, say
from jobdeck.client import Client
from jobdeck.sockets import messages
from jobdeck.text.amounts import say_count
from jobdeck.text.times import parse_time

app = typer.Typer(help="List job sets, and act on all of one's jobs.", no_args_is_help=True)

SetName = Annotated[str, typer.Argument(metavar="SET", autocompletion=completion.job_sets, help="Its name or id.")]
Queue = Annotated[str | None, typer.Option(help="Its queue, if several of yours have a set of that name.")]


def watch(
    name: SetName,
    queue: Queue = None,
    after: Annotated[int, typer.Option(min=0, max=10**15, help="Leave out the events up to this number.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Print a job set's events until all its jobs have ended. Exit 1 unless they all succeeded."""
    client = Client()
    follow(client, client.job_set_id(name, queue), after, as_json)


def follow(client: Client, set_id: str, after: int = 0, as_json: bool = False) -> None:
    with common.following_set(set_id):
        progress = _print_events(client, set_id, after, as_json)
    say(f"{say_count(progress['total'], 'job')}: {_counts(progress)}.")
    if not progress["has_succeeded"]:
        raise typer.Exit(FAILED)


def _print_events(client: Client, set_id: str, after: int, as_json: bool) -> dict[str, Any]:
    """Returns the set's progress once it has finished."""
    for message in messages(client, f"job-sets/{set_id}/events/", "events", after):
        for event in message["events"]:
            when = f"{parse_time(event['at']).astimezone():%H:%M:%S}"
            line = f"{when}  {event['job']}  {event['reason']:<10}  {event['job_name']}: {event['message']}"
            print(json.dumps(event) if as_json else line, flush=True)
        if message["progress"]["is_finished"] and not message["more"]:
            break
    return dict(message["progress"])


@app.command("list")
def list_sets(
    queue: Annotated[str | None, typer.Option(help="Only this queue.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=500)] = 50,
    as_json: common.AsJson = False,
) -> None:
    """List the job sets in your queues, newest first."""
    found = Client().get("job-sets/", queue=queue, limit=limit)["results"]
    if as_json:
        print(json.dumps({"job_sets": found}))
    else:
        rows = [[each["id"], each["queue"], each["name"], _counts(each["progress"])] for each in found]
        common.print_table(["ID", "QUEUE", "NAME", "JOBS"], rows)


@app.command()
def results(name: SetName, queue: Queue = None, as_json: common.AsJson = False) -> None:
    """Print each job's swept values beside the best of its metrics."""
    client = Client()
    metrics.print_results(client, client.job_set_id(name, queue), as_json)


@app.command()
def cancel(name: SetName, queue: Queue = None) -> None:
    """Stop every job that has not ended."""
    print(f"Cancelled {say_count(_act(name, queue, 'cancel')['count'], 'job')}.")


@app.command(context_settings={"ignore_unknown_options": True})  # so that -5 is a number
def reprioritise(
    name: SetName, priority: Annotated[int, typer.Argument(help="Higher runs first.")], queue: Queue = None
) -> None:
    """Give every job that has not ended this priority."""
    count = _act(name, queue, "reprioritise", {"priority": priority})["count"]
    print(f"Gave {say_count(count, 'job')} priority {priority}. Higher runs first.")


@app.command()
def retry(name: SetName, queue: Queue = None) -> None:
    """Submit each failed job anew, into the same set, with the steps that follow it."""
    jobs = _act(name, queue, "retry-failed")["jobs"]
    print(f"Submitted {say_count(len(jobs), 'job')} again.")
    if not jobs:
        say("None of its jobs has failed. To repeat one that was cancelled, choose Run again on its page.")


def _act(name: str, queue: str | None, action: str, body: Any = None) -> Any:
    client = Client()
    return client.post(f"job-sets/{client.job_set_id(name, queue)}/{action}/", body)


def _counts(progress: dict[str, Any]) -> str:
    counts = progress["counts"] | {"not needed": progress["skipped"]}
    counts["cancelled"] -= progress["skipped"]
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
