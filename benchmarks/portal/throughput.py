"""Many jobs at once: how fast they reach the cluster, and how fast a sweep is accepted."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

from benchmarks.portal.figures import bounded, milliseconds, p50, peak_mib, ratio
from benchmarks.portal.rig import Rig, Site, bare_job
from tests.helpers import job_file, wait_for

QUEUES, JOBS, SWEEP, RUNS = 30, 1500, 10_000, 5


def measure(rig: Rig) -> Iterator[str]:
    with rig.site() as site:
        yield from _sweeps(site)
    # In turns, so that both meet the same load on the machine.
    bare, ours = map(p50, zip(*(_rates(rig) for _ in range(RUNS)), strict=True))
    name = f"Jobs accepted, admitted and created a second, {QUEUES} queues; bare suspended Jobs"
    yield ratio(name, ours, bare, "", least=0.6)


def _rates(rig: Rig) -> tuple[float, float]:
    with rig.site() as site:
        suspended = [bare_job(f"bare-{number}", "true", suspend=True) for number in range(JOBS)]
        bare = 1000 * JOBS / milliseconds(lambda: [site.kube.create("jobs", each) for each in suspended])
    with rig.site() as site:
        return bare, JOBS / seconds_to_create(site)


def submit_sweep(portal: Any, queue: str, count: int, command: str = "echo") -> None:
    body = {"text": job_file(command + " ${n}", queue=queue), "sweep": {"n": f"1..{count}"}}
    assert len(portal.api.post("jobs/", json=body).raise_for_status().json()["jobs"]) == count


def seconds_to_create(site: Site) -> float:
    """One request for each queue. For lack of their service account, the Job controller makes no pods."""
    portal, profile = site.portal, {"service_account": "missing"}
    portal.api.patch("clusters/test/", json={"autoscales": True}).raise_for_status()
    for number in range(QUEUES):
        portal.api.post("queues/", json={"name": f"queue-{number}", "pod_profile": profile}).raise_for_status()
    portal.wait_for_state(portal.submit(job_file(queue="default")), "succeeded")  # every process is warm
    began = time.time()
    for number in range(QUEUES):
        submit_sweep(portal, f"queue-{number}", JOBS // QUEUES)
    # Seldom, since each look takes the cores from what is measured.
    wait_for(lambda: site.count("jobs_attempt WHERE launched_at IS NOT NULL") > JOBS, 300, every=2)
    took = float(site.ask("SELECT max(launched_at) FROM jobs_attempt")[0][0].timestamp()) - began
    assert len(site.kube.items("jobs")) == JOBS
    return took


def _sweeps(site: Site) -> Iterator[str]:
    """In a queue that runs two of its jobs at a time, while jobs go to another."""
    portal, waits = site.portal, []
    queue = {"name": "sweeps", "maximum": {"pods": 2}}
    portal.api.post("queues/", json=queue).raise_for_status()
    portal.wait_for_state(portal.submit(job_file(queue="default")), "succeeded")

    portal.set_queue(pod_profile={"service_account": "missing"})  # or starting their pods would take the cores
    other_user = {"Authorization": f"Bearer {site.add_users(1, 'member')[0]}"}

    def admit_another() -> float:
        time.sleep(0.3)
        began, body = time.time(), {"text": job_file(queue="default")}
        [job] = portal.api.post("jobs/", json=body, headers=other_user).raise_for_status().json()["jobs"]
        admitted_at = wait_for(lambda: portal.job(job["id"])["attempts"][0]["admitted_at"], every=0.2)
        return 1000 * (datetime.fromisoformat(admitted_at).timestamp() - began)

    def cancel() -> None:
        portal.api.post(f"job-sets/{portal.api.get('job-sets/').json()['results'][0]['id']}/cancel/").raise_for_status()
        wait_for(lambda: not site.count("jobs_attempt WHERE cleared_at IS NULL"))

    seconds, growth, web = {}, {}, site.processes["web"].pid
    before = peak_mib(web)
    for count in (SWEEP // 10, SWEEP):
        seconds[count] = milliseconds(lambda count=count: submit_sweep(portal, "sweeps", count)) / 1000  # type: ignore[misc]
        growth[count] = peak_mib(web) - before
        cancel()
    yield bounded(f"Accepting a sweep of {SWEEP:,} jobs", seconds[SWEEP], "s", under=5)
    yield ratio("The same; a tenth of them", seconds[SWEEP], seconds[SWEEP // 10], "s", most=12)
    yield ratio("The web process's growth meanwhile", growth[SWEEP], growth[SWEEP // 10], "MiB", most=12)
    idle = [admit_another() for _ in range(20)]
    with ThreadPoolExecutor(1) as pool:
        sweeping, after = pool.submit(submit_sweep, portal, "sweeps", SWEEP), 0
        while after < 5:
            waits.append(admit_another())
            after += sweeping.done()
        sweeping.result()
    for name, ours, alone in [("median", p50(waits), p50(idle)), ("slowest", max(waits), max(idle))]:
        title = f"Another user's submit → admitted meanwhile, {name}; without the sweep"
        yield ratio(title, ours, alone, "ms", most=1.5)
