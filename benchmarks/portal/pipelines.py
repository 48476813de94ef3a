"""How soon a step follows the one before, and what a step costs in a short pipeline and in a long one."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

from benchmarks.portal.figures import bounded, milliseconds, p50, ratio
from benchmarks.portal.rig import Rig, Site
from tests.helpers import BUSYBOX, wait_for

SHORT, LONG, RUN = 1000, 10_000, 20  # steps, of which the first few are run


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site:
        site.portal.set_queue(pod_profile={"default_image": BUSYBOX})
        (short_ms, short), (long_ms, long) = (_run_the_start(site.portal, count) for count in (SHORT, LONG))
        site.portal.set_queue(maximum={"pods": 2})
        few, many = (_time_for_each_of_a_sweep(site, count) for count in (SHORT, LONG - 1))
    name = f"Accepting a chain of {LONG:,} steps, for each step; one of {SHORT:,}"
    yield ratio(name, 1000 * long_ms / LONG, 1000 * short_ms / SHORT, "µs", most=1.2)
    yield ratio(f"A step has ended → the next is admitted, median; of {SHORT:,}", p50(long), p50(short), "ms", most=1.2)
    yield bounded("The same, the slowest", max(*short, *long), "ms", under=1000)
    yield ratio(f"A job's turn in a step that is a sweep of {LONG:,}; of {SHORT:,}", many, few, "ms", most=1.2)
    with rig.local() as portal:
        _run_the_start(portal, RUN + 1)
        jobs = portal.api.get("jobs/", params={"sort": "submitted"}).json()["results"][:RUN]
    gaps = [_between(first["ended_at"], second["started_at"]) for first, second in pairwise(jobs)]
    yield bounded("A step's process ends → the next one's starts, locally, the slowest", max(gaps), "ms", under=1000)


def _run_the_start(portal: Any, count: int) -> tuple[float, list[float]]:
    """How long the submit took, and the pauses between the steps."""
    steps = (f"name: s{n}\nkind: batch\nentrypoint: 'true'\nafter: {f's{n - 1}' * bool(n)}\n" for n in range(count))
    body, jobs = {"text": "---\n".join(steps)}, list[Any]()
    took = milliseconds(lambda: jobs.extend(portal.api.post("jobs/", json=body).raise_for_status().json()["jobs"]))
    wait_for(lambda: portal.job(jobs[RUN]["id"])["state"] != "queued", 600, every=1)
    portal.api.post(f"job-sets/{jobs[0]['job_set']['id']}/cancel/").raise_for_status()
    events = (portal.api.get(f"jobs/{job['id']}/events/").json() for job in jobs[:RUN])
    times = [{event["reason"]: event["at"] for event in own} for own in events]
    return took, [_between(first["Succeeded"], second["Admitted"]) for first, second in pairwise(times)]


def _time_for_each_of_a_sweep(site: Site, count: int) -> float:
    """In a queue that runs two of its jobs at a time, while all the others wait."""
    text = "name: a\nkind: batch\nentrypoint: 'true'\n---\nname: b\nkind: batch\nentrypoint: echo ${n}\nafter: a\n"
    body = {"text": text, "sweep": {"n": f"1..{count}"}}
    set_id = site.portal.api.post("jobs/", json=body).raise_for_status().json()["jobs"][0]["job_set"]["id"]

    def wait_until_ended(jobs: int) -> None:
        wait_for(
            lambda: site.count(f"jobs_job WHERE job_set_id = '{set_id}' AND state = 'succeeded'") >= jobs, 600, 0.2
        )

    wait_until_ended(3)
    took = milliseconds(lambda: wait_until_ended(3 + 2 * RUN))
    site.portal.api.post(f"job-sets/{set_id}/cancel/").raise_for_status()
    wait_for(lambda: not site.count("jobs_attempt WHERE cleared_at IS NULL"))
    return took / (2 * RUN)


def _between(start: str, end: str) -> float:
    return 1000 * (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
