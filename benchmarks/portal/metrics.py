"""How soon a bar is seen, how fast a long curve is drawn, and what reading metrics costs the storing of logs."""

import json
import time
from collections.abc import Iterator

from playwright.sync_api import expect

from benchmarks.portal.browser import signed_in
from benchmarks.portal.figures import bounded, milliseconds, p50, ratio
from benchmarks.portal.rig import Rig, Site
from tests.helpers import RAY_IMAGE, job_file, wait_for

POINTS, BURST, RUNS = 1_000_000, 50_000, 3
BAR = """python3 -c 'import random, time
for _ in range(40):
    print(end=f"\\r{time.time()}")
    time.sleep(2 * random.random() ** 2)'"""
# In bursts, so that no more is printed between two of the kubelet's rotations than it keeps.
CURVE = f"""for n in $(seq 0 {BURST} {POINTS - 1}); do
  awk -v n=$n 'BEGIN {{ for (i = n; i < n + {BURST}; i++) print "step=" i, "loss=" 1000 / (i + 1000.5) + rand() / 9 }}'
  sleep 1
done; sleep 5"""


def measure(rig: Rig) -> Iterator[str]:
    rig.provide("ray-image")
    with rig.site() as site:
        yield bounded("A bar's redraw → viewer, the slowest", max(_bar_delays(site)), "ms", under=2000)
        runs = [(_storing_seconds(site, is_read), is_read) for _ in range(RUNS) for is_read in (False, True)]
        with_, without = (POINTS / p50(seconds for (seconds, _), each in runs if each == is_read) for is_read in (1, 0))
        yield ratio("Lines stored a second, each with a metric; with metrics off", with_, without, "", least=0.9)

        job_id = runs[-1][0][1]
        assert site.portal.api.get(f"jobs/{job_id}/results/", timeout=300).json()["metrics"]["loss"]["count"] == POINTS
        with signed_in(site.portal) as page:

            def open_tab() -> None:
                page.get_by_role("tab", name="Metrics").click()
                page.locator("#metrics-panel .scatterlayer .js-line").first.wait_for(state="attached")

            times = []
            for _ in range(5):
                page.goto(f"/jobs/{job_id}/")
                expect(page.locator("#log-state")).to_contain_text("complete")
                times.append(milliseconds(open_tab))
        yield bounded(f"Click → a chart of {POINTS:,} points, median", p50(times), "ms", under=1000)


def _bar_delays(site: Site) -> Iterator[float]:
    """From each drawing until it, or a later one, was shown."""
    job_id, shown = (
        site.portal.submit(job_file(BAR + " | tee /tmp/all; echo; tr '\\r' ' ' </tmp/all", image_uri=RAY_IMAGE)),
        [],
    )
    with site.portal.open_socket(f"jobs/{job_id}/log/") as viewer:
        for message in map(json.loads, viewer):
            shown += [(float(each["text"].split()[0]), time.time()) for each in message["unfinished"]]
            if message["is_complete"]:
                break
    drawn = list(map(float, site.portal.log(job_id)[-1].split()))
    for at in (each for each in drawn if each <= shown[-1][0]):
        yield 1000 * (next(seen_at for text, seen_at in shown if text >= at) - at)


def _storing_seconds(site: Site, is_read: bool) -> tuple[float, str]:
    """The time from the first stored line of each burst to its last, added up."""
    job_id = site.portal.submit(job_file(CURVE, metrics=is_read))
    began, seconds = dict[int, float](), dict[int, float]()
    with site.portal.open_socket(f"jobs/{job_id}/log/?tail=1") as viewer:
        for message in map(json.loads, viewer):
            total, now = message["total"], time.time()
            began.setdefault((total - 1) // BURST, now)
            seconds[(total - 1) // BURST] = now - began[(total - 1) // BURST]
            if message["is_complete"]:
                break
    assert total == POINTS, "Lines were lost."
    wait_for(lambda: not site.ask("SELECT 1 FROM jobs_podlog WHERE NOT are_metrics_read"), 300, every=1)
    return sum(seconds.values()), job_id
