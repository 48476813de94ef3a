"""How many lines of one log can be stored. A line has 100 bytes, and each rate counts from the first to the last."""

import json
import time
from collections.abc import Iterator

from benchmarks.portal.figures import p50, peak_mib, ratio
from benchmarks.portal.rig import Rig, Site, follow_bare_job
from tests.helpers import job_file

LINES, RUNS = 200_000, 15
FLOOD = "echo ready; sleep 3; awk 'BEGIN { for (n = 1; n <= %d; n++) printf \"%%099d\\n\", n }'; sleep 3"


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site:
        watcher = site.processes["watcher"].pid
        site.portal.wait_for_state(site.portal.submit(job_file()), "succeeded")
        empty = peak_mib(watcher)
        tenth = p50(_stored_in(site, LINES // 10) for _ in range(RUNS))
        small = peak_mib(watcher)
        # In turns, so that all meet the same load on the machine.
        runs = [
            (_read_in(site, f"plain-{run}"), _read_in(site, f"stamped-{run}", timestamps=True), _stored_in(site, LINES))
            for run in range(RUNS)
        ]
        large = peak_mib(watcher)
    bare, stamped, ours = map(p50, zip(*runs, strict=True))
    yield ratio("Lines stored a second, none lost; a bare follower", LINES / ours, LINES / bare, "", least=0.95)
    # A stream can only be resumed by its timestamps, so no reader that loses nothing gets past this.
    yield ratio("A bare follower that asks for timestamps; without", LINES / stamped, LINES / bare, "", least=0.95)
    yield ratio(f"Time to store {LINES:,} lines; a tenth of them", ours, tenth, "s", most=12)
    yield ratio("The watcher's growth meanwhile", large - empty, small - empty, "MiB", most=12)


def _read_in(site: Site, name: str, *, timestamps: bool = False) -> float:
    """Until it has them all. A rotation ends a bare follower's stream, and such a run is repeated."""
    for attempt in range(5):
        lines = follow_bare_job(site.kube, f"{name}-{attempt}", FLOOD % LINES, timestamps=timestamps)
        times = [time.time() for _ in lines]
        if len(times) == 1 + LINES:
            return times[-1] - times[1]
    raise AssertionError("The bare follower keeps losing lines.")


def _stored_in(site: Site, count: int) -> float:
    job_id = site.portal.submit(job_file(FLOOD % count))
    with site.portal.open_socket(f"jobs/{job_id}/log/?tail=1") as viewer:
        totals = ((json.loads(message), time.time()) for message in viewer)
        early, began = next((message["total"] - 1, at) for message, at in totals if message["total"] > 1)
        ended = next(at for message, at in totals if message["total"] > count or message["is_complete"])
    site.portal.wait_for_state(job_id, "succeeded")
    assert list(map(int, site.portal.log(job_id)[1:])) == list(range(1, count + 1)), "Lines were lost."
    return float(ended - began) * count / int(count - early)  # the first batch came before the clock started
