"""The same work under Jobdeck and under real Kueue. Both are timed by what a watch of the cluster shows."""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.portal import real_kueue
from benchmarks.portal.figures import p50, p95, ratio
from benchmarks.portal.rig import Rig, lines_of, pod_changes
from benchmarks.portal.throughput import JOBS, QUEUES, seconds_to_create, submit_sweep
from quotas.engine.tree import Quota
from quotas.spec.departments import DepartmentSpec, TreeSpec

CLIENTS = 4  # that create Kueue's Jobs side by side
IN_TURN, SCRIPT = 21, "sleep 1"


def measure(rig: Rig) -> Iterator[str]:
    if not real_kueue.is_there():
        return
    with rig.site() as site:
        ours = seconds_to_create(site)
    with real_kueue.running(rig) as kube:
        theirs = _seconds_to_admit(kube)
    yield ratio(f"Submitting and admitting {JOBS:,} jobs in {QUEUES} queues; Kueue", ours, theirs, "s", most=1)
    with rig.site() as site:
        site.portal.api.post("queues/", json={"name": "narrow", "maximum": {"cpu": "10m"}}).raise_for_status()
        our_delays = _delays(site.kube, lambda: submit_sweep(site.portal, "narrow", IN_TURN, f"{SCRIPT} #"))
    with real_kueue.running(rig) as kube:
        _add_queues(kube, {"narrow": Quota({"cpu": 10}, {"cpu": 10})})
        jobs = [real_kueue.job(f"job-{number}", "narrow", SCRIPT) for number in range(IN_TURN)]
        their_delays = _delays(kube, lambda: [kube.create("jobs", each) for each in jobs])
    for name, figure in {"median": p50, "p95": p95}.items():
        title = f"A job's command ends → the pod of the next in its queue is created, {name}; Kueue"
        yield ratio(title, figure(our_delays), figure(their_delays), "ms", most=1)


def _add_queues(kube: Any, quotas: dict[str, Quota]) -> None:
    tree_spec: TreeSpec = {"root": DepartmentSpec("root", None)}
    real_kueue.add_tree(kube, tree_spec | {name: DepartmentSpec(name, "root", each) for name, each in quotas.items()})
    real_kueue.wait_until_active(kube)


def _seconds_to_admit(kube: Any) -> float:
    """Until no Job is suspended any more, which is how Jobdeck creates them."""
    _add_queues(kube, {f"queue-{number}": Quota() for number in range(QUEUES)})
    jobs = [real_kueue.job(f"job-{number}", f"queue-{number * QUEUES // JOBS}") for number in range(JOBS)]
    resumed = set[str]()
    with contextlib.closing(kube.request("GET", f"{kube.path('jobs')}?watch=true")) as watch:
        began = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            created = pool.map(lambda each: kube.create("jobs", each), jobs)
            for line in lines_of(watch):
                if b'"suspend":false' in line:
                    resumed.add(json.loads(line)["object"]["metadata"]["name"])
                if len(resumed) == JOBS:
                    break
            list(created)
        return time.perf_counter() - began


def _delays(kube: Any, submit: Callable[[], object]) -> list[float]:
    """The queue has room for one job. An end counts from when the kubelet reports it, since neither knows before."""
    created: dict[str, float] = {}
    ended: dict[str, float] = {}
    with ThreadPoolExecutor(1) as pool:
        submitting = pool.submit(submit)
        for pod in pod_changes(kube):
            created.setdefault(name := pod["metadata"]["name"], time.perf_counter())
            states = {each["name"]: each["state"] for each in pod["status"].get("containerStatuses", [])}
            if "terminated" in states.get("main", {}):
                ended.setdefault(name, time.perf_counter())
            if len(created) == IN_TURN:
                break
        submitting.result()
    names = list(created)
    return [1000 * (created[later] - ended[earlier]) for earlier, later in itertools.pairwise(names)]
