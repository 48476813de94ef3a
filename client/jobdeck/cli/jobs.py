"""`jobdeck list`, `status`, `logs` and `cancel`."""

import contextlib
import json
import textwrap
from typing import Annotated

import typer

from jobdeck.cli import common, completion, set_logs, sets
from jobdeck.cli import logs as log_output
from jobdeck.cli.common import AsJson, JobId, Raw, print_table, say
from jobdeck.client import Client
from jobdeck.handles import JobList, explanation
from jobdeck.text.amounts import say_money
from jobdeck.text.times import parse_time


def list_jobs(
    queue: Annotated[str | None, typer.Option(help="Only this queue.")] = None,
    state: Annotated[str | None, typer.Option(help="Only this state; “active” is any that has not ended.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    job_set: Annotated[str | None, typer.Option(help="Only those of this set, by name or id.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=500)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the jobs in your queues, newest first."""
    client = Client()
    set_id = client.job_set_id(job_set, queue) if job_set else None
    page = client.get("jobs/", queue=queue, state=state, owner=owner, job_set=set_id, limit=limit)
    if as_json:
        print(json.dumps({"jobs": page["results"]}))
        return
    rows = []
    for job in page["results"]:
        submitted = f"{parse_time(job['created_at']).astimezone():%Y-%m-%d %H:%M}"
        rows.append([job["id"], job["state"], job["queue"], job["owner"], submitted, job["name"]])
    print_table(["ID", "STATE", "QUEUE", "OWNER", "SUBMITTED", "NAME"], rows)
    if page["count"] > limit:
        say(f"These are {limit} of {page['count']:,}. See more with --limit.")


def status(job_id: JobId, as_json: AsJson = False) -> None:
    """Say where a job stands, and why."""
    job = Client().get(f"jobs/{job_id}/")
    if as_json:
        print(json.dumps(job))
        return
    codes = "".join(f" [{finding['code']}]" for finding in job["findings"] if finding["code"] != job["state"])
    print(f"{job['name']} ({job['id']}): {job['state']}{codes}\n{explanation(job)}")
    for evidence in filter(None, (finding["evidence"] for finding in job["findings"])):
        print(textwrap.indent(evidence, "  > "))
    if job["position"]:
        print(Client().get(f"jobs/{job_id}/start-time/")["message"])
    for pod in job["attempts"][-1]["pods"]:
        print(f"  {pod['label']:<24} {pod['phase']:<10} {'ready' if pod['ready'] else pod['reason']}".rstrip())
    if (autoscaling := job["attempts"][-1]["autoscaling"]) and autoscaling["history"] and job["state"] == "running":
        print("Workers: {wanted} wanted, {granted} granted, {busy} busy.".format(**autoscaling["history"][-1]))
        for obstacle in autoscaling["obstacles"]:
            print(obstacle["message"])
    for advice in job["attempts"][-1]["smaller_sizes"]:
        print(advice)
    if (cost := job["cost"]) and cost["is_priced"]:
        unpriced = ", and some unpriced time" if cost["unpriced_s"] else ""
        print(f"Cost: {say_money(float(cost['amount']))} {cost['currency']}{unpriced}")
    print(job["url"])


def logs(
    name: common.JobOrSet,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for the start, and print to the end.")] = False,
    raw: Raw = False,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    pod: Annotated[str | None, typer.Option(help="Only this pod, such as head, main-0 or main-0/CONTAINER.")] = None,
    tail: Annotated[int | None, typer.Option(min=1, help="Begin so many lines before the end.")] = None,
    queue: sets.Queue = None,
) -> None:
    """Print the output of a job, or of every job in a set."""
    client = Client()
    if set_id := set_logs.set_named(client, name, queue):
        with common.following_set(set_id) if follow else contextlib.nullcontext():
            set_logs.show(client, set_id, attempt, pod, raw, tail, follow=follow)
    elif follow:
        with common.following_job(name.lower()):
            say(log_output.follow(client, name.lower(), attempt, pod, raw, tail).reason)
    else:
        log_output.show(client, name.lower(), attempt, pod, raw, tail)


def cancel(
    job_ids: Annotated[list[str], typer.Argument(metavar="ID...", autocompletion=completion.jobs, help="Their ids.")],
) -> None:
    """Stop one job or several."""
    for job in JobList(map(Client().job, job_ids)).cancel():
        print(
            f"{job.id} had already {job.state}."
            if job.state in ("succeeded", "failed")
            else f"{job.id} is {job.state}."
        )
