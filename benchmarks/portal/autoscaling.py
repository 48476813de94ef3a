"""What a Ray job saves by autoscaling, and how long it waits for a new worker."""

import json
import random
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from benchmarks.portal.figures import p50, ratio, row
from benchmarks.portal.rig import Rig
from tests.end_to_end.ray_job import RayJob
from tests.helpers import wait_for

WORKERS, BURSTS, BUSY_S, QUIET_S = 3, 2, 20, 200
RUNS = 7
BURST = f"ray.get([task.remote({BUSY_S}) for _ in range({WORKERS})]); time.sleep({QUIET_S})"
STARTED_AT = "ray.get(ray.remote(resources={{'{}': 1}})(lambda: time.time()).remote())"


def measure(rig: Rig) -> Iterator[str]:
    rig.provide("ray-image")
    with rig.site() as site:
        job = RayJob(
            site.portal, site.kube, "default", {"added": {"max_nodes": 1, "resources": {"added": 1}}}, idle_s=2
        )
        pairs = [_first_tasks(job, number) for number in range(RUNS)]
        [attempt] = job.end()["attempts"]
        assert len(attempt["pods"]) == 1 + RUNS
        ours, bare = (p50(each) for each in zip(*pairs, strict=True))
        name = "Task submitted → running on a new worker, median; a worker's Job created by hand"
        yield row(
            name, f"{ours:.1f} s", f"{bare:.1f} s", f"{ours - bare:.1f} s later", "≤ 5 s", is_met=ours - bare <= 5
        )

        sizes = [{"min_nodes": least, "max_nodes": WORKERS} for least in (0, WORKERS)]
        jobs = [RayJob(site.portal, site.kube, "default", {"w": size}) for size in sizes]
        for each in jobs:
            each.tell("; ".join([BURST] * BURSTS + ["raise SystemExit"]))
        ours, fixed = (_worker_seconds(site.portal, each.id) for each in jobs)
        yield ratio("Worker-seconds of a bursty job; with a fixed size", ours, fixed, "s", most=0.5)


def _first_tasks(job: Any, number: int) -> tuple[float, float]:
    """Seconds until a task runs: on a worker that Jobdeck adds, and on a copy of that worker."""
    time.sleep(random.random())  # or each run would be in step with the portal's looks
    job.tell(f"began = time.time(); said = {STARTED_AT.format('added')} - began")
    [added] = wait_for(lambda: [each for each in job.kube.items("jobs") if "--" in each["metadata"]["name"]], every=1)
    ours = float(job.answer())
    job.wait_for_workers()

    job.tell(f"said = {STARTED_AT.format('bare')}")
    time.sleep(1)
    pod = json.loads(json.dumps(added["spec"]["template"]["spec"]).replace("added", "bare"))
    labels = {"jobdeck.io/job": "none", "jobdeck.io/index": str(1000 + number)}
    template = {"metadata": {"labels": labels}, "spec": pod | {"terminationGracePeriodSeconds": 0}}
    began = time.time()
    job.kube.create("jobs", {"metadata": {"name": "bare"}, "spec": {"backoffLimit": 0, "template": template}})
    bare = float(job.answer()) - began
    job.kube.request("DELETE", job.kube.path("jobs/bare"), {"propagationPolicy": "Foreground"}).drain_conn()
    wait_for(lambda: len(job.kube.items("jobs")) == 1)
    job.do("while 'bare' in ray.cluster_resources(): time.sleep(0.2)")
    return ours, bare


def _worker_seconds(portal: Any, job_id: str) -> float:
    wait_for(lambda: portal.job(job_id)["ended_at"], 2 * BURSTS * (BUSY_S + QUIET_S), every=2)
    [attempt] = portal.wait_for_state(job_id, "succeeded")["attempts"]
    spans = [(pod["started_at"], pod["finished_at"]) for pod in attempt["pods"] if pod["group"] != "head"]
    return sum((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() for start, end in spans)
