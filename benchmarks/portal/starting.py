"""From a submit to the first line, and from a pod's change to its open page."""

import json
import threading
import time
from collections.abc import Iterator
from statistics import mean
from typing import Any

from benchmarks.portal.browser import signed_in
from benchmarks.portal.figures import milliseconds, p50, p95, ratio, row
from benchmarks.portal.rig import Rig, Site, follow_bare_job, pod_changes
from tests.helpers import job_file, wait_for

RUNS = 30
STARTS = 50
SCRIPT = "echo first; sleep 1"
# When each pod's row first said so.
NOTE_CHANGES = """() => {
  window.shownAt = {};
  const note = () => document.querySelectorAll("#pods .list-group-item").forEach((row) => {
    if (row.textContent.includes("Succeeded")) shownAt[/main-(\\d+)/.exec(row.textContent)[1]] ??= Date.now();
  });
  new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site:
        # The kubelet looks at its pods once a second, so the starts are spread evenly over a second.
        runs = [_first_lines(site, number) for number in range(STARTS + 1)]
        ours, bare, with_sidecar = map(mean, zip(*runs[1:], strict=True))
        yield ratio("Submit → first line at a socket, mean; a bare Job", ours, bare, "ms", most=1.1)
        # Every pod whose outputs are collected has one.
        yield ratio("The same of a bare Job with a second container; without", with_sidecar, bare, "ms", most=1.1)
        later = p95(_page_delays(site))
        name = "Pod change → shown in Chromium, p95; a bare watch"
        yield row(name, "", "", f"{later:.0f} ms later", "≤ 100 ms", is_met=later <= 100)
    with rig.local() as portal:
        ours = p50([_first_line(portal, number / RUNS) for number in range(RUNS + 1)][1:])
    name = "Submit → first line on the local runner, median; Ray's Jobs API"
    yield ratio(name, ours, p50(rig.ray["first_line"]), "ms", most=0.1)


def _first_lines(site: Site, number: int) -> tuple[float, float, float]:
    pause = number / STARTS
    return (
        _first_line(site.portal, pause),
        _bare_first_line(site, f"bare-{number}", pause, has_sidecar=False),
        _bare_first_line(site, f"with-sidecar-{number}", pause, has_sidecar=True),
    )


def _first_line(portal: Any, pause: float) -> float:
    time.sleep(pause)
    began, job_id = time.perf_counter(), portal.submit(job_file(SCRIPT))
    with portal.open_socket(f"jobs/{job_id}/log/") as socket:
        next(message for message in socket if json.loads(message)["lines"])
        took = 1000 * (time.perf_counter() - began)
        next(message for message in socket if json.loads(message)["is_complete"])
    wait_for(lambda: portal.job(job_id)["attempts"][0]["cleared_at"])
    return took


def _bare_first_line(site: Site, name: str, pause: float, *, has_sidecar: bool) -> float:
    time.sleep(pause)
    lines = follow_bare_job(site.kube, name, SCRIPT, has_sidecar=has_sidecar)
    took = milliseconds(lambda: next(lines))
    wait_for(lambda: all(each["status"]["phase"] == "Succeeded" for each in site.kube.items("pods")))
    # Or the kubelet would have more pods to look at with each start.
    site.kube.request("DELETE", site.kube.path(f"jobs/{name}?propagationPolicy=Background"))
    return took


def _page_delays(site: Site) -> list[float]:
    """Of one job's pods, which end one after another."""
    seen_at: dict[str, float] = {}

    def watch() -> None:
        for pod in pod_changes(site.kube, "labelSelector=batch.kubernetes.io/job-completion-index"):
            # The portal goes by the container, whose end the pod's phase follows a second later.
            states = {each["name"]: each["state"] for each in pod["status"].get("containerStatuses", [])}
            if "terminated" in states.get("main", {}):
                seen_at.setdefault(pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"], time.time())
                if len(seen_at) == RUNS:
                    return

    watcher = threading.Thread(target=watch)
    watcher.start()
    with signed_in(site.portal) as page:
        page.goto(f"/jobs/{site.portal.submit(job_file('sleep $((20 + 2 * JOBDECK_INDEX))', pods=RUNS))}/")
        page.evaluate(NOTE_CHANGES)
        watcher.join()
        page.wait_for_function(f"() => Object.keys(shownAt).length == {RUNS}")
        return [shown_at - 1000 * seen_at[index] for index, shown_at in page.evaluate("shownAt").items()]
