"""How soon a step follows the one before, and what a step costs in a short pipeline and in a long one."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

from benchmarks.portal.figures import bounded, milliseconds, p50, ratio
from benchmarks.portal.rig import Rig
from tests.helpers import BUSYBOX, wait_for

SHORT, LONG, RUN = 1000, 10_000, 20  # steps, of which the first few are run


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site:
        site.portal.set_queue(pod_profile={"default_image": BUSYBOX})
        (short_ms, short), (long_ms, long) = (_run_the_start(site.portal, count) for count in (SHORT, LONG))
    name = f"Accepting a chain of {LONG:,} steps, for each step; one of {SHORT:,}"
    yield ratio(name, 1000 * long_ms / LONG, 1000 * short_ms / SHORT, "µs", most=1.2)
    yield ratio(f"A step has ended → the next is admitted, median; of {SHORT:,}", p50(long), p50(short), "ms", most=1.2)
    yield bounded("The same, the slowest", max(*short, *long), "ms", under=1000)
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


def _between(start: str, end: str) -> float:
    return 1000 * (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
