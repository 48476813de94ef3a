"""Random scenarios on real Kueue and on Jobdeck's engine. Those that differ are saved, for `jobdeck quota simulate`."""

import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.portal import real_kueue
from benchmarks.portal.rig import Rig
from portal.text import yaml
from quotas.engine.tree import QueueingStrategy, Quota
from quotas.formats import scenario
from quotas.formats.kueue.objects import API_VERSION
from quotas.spec.departments import DepartmentSpec

TREES, STEPS = 60, 20
QUIET_SECONDS = 2  # Kueue's times have whole seconds, so no two steps may share one
DIFFERENCES = Path("build/kueue-differences")

Data = dict[str, Any]


def measure(rig: Rig) -> Iterator[str]:
    if not real_kueue.is_there():
        return
    scenarios = [_scenario(seed) for seed in range(TREES)]
    with real_kueue.running(rig) as kube:
        for each in scenarios:
            real_kueue.add_tree(kube, {it.name: it for it in _departments(each["tree"], None)})
        real_kueue.wait_until_active(kube)
        _play_on_kueue(kube, scenarios)
    shutil.rmtree(DIFFERENCES, ignore_errors=True)
    DIFFERENCES.mkdir(parents=True)
    alike, differing = 0, 0
    for each in scenarios:
        results = scenario.play(yaml.dump(each))
        first = next((number for number, it in enumerate(results) if not it.is_as_expected), STEPS)
        alike, differing = alike + first, differing + (first < STEPS)
        if first < STEPS:  # what follows would differ for that reason alone
            text = yaml.dump(each | {"steps": each["steps"][: first + 1]})
            (DIFFERENCES / f"{each['tree']['name']}.yaml").write_text(text)
    said = f"{alike:,} steps alike, and {differing} differ. Those are in {DIFFERENCES}."
    yield f"| Decisions on {TREES} random trees; Kueue | | | {said} | the manual states why | check by hand |"


def _scenario(seed: int) -> Data:
    """Only every other one has priorities, which are known to mean more in Kueue."""
    dice, name = random.Random(seed), f"tree-{seed}"
    children = [_department(dice, f"{name}-{letter}", depth=1) for letter in "abc"[: dice.randint(2, 3)]]
    size = sum(each["min"]["cpu"] for each in children) + dice.choice([0, 2, 4])
    tree = {"name": name, "min": {"cpu": size}, "max": {"cpu": size}, "children": children}
    departments = list(_departments(tree, None))
    queues = sorted({each.name for each in departments} - {each.parent for each in departments})
    steps, unfinished = list[Data](), list[str]()
    while len(steps) < STEPS:
        if unfinished and dice.random() < 0.25:
            steps.append({"finish": unfinished.pop(dice.randrange(len(unfinished)))})
            continue
        job: Data = {"name": f"{name}-job-{len(steps)}", "queue": dice.choice(queues), "cpu": dice.randint(1, 6)}
        job["priority"] = dice.choice(real_kueue.PRIORITIES) if seed % 2 else 0
        # Jobdeck refuses a job that could never run, and Kueue lets it wait.
        if scenario.play(yaml.dump({"tree": tree, "steps": [{"submit": job}]}))[0].running:
            steps.append({"submit": job})
            unfinished.append(job["name"])
    return {"tree": tree, "steps": steps}


def _department(dice: random.Random, name: str, depth: int) -> Data:
    letters = "ab" if depth < 3 and dice.random() < 0.6 / depth else ""
    children = [_department(dice, f"{name}{letter}", depth + 1) for letter in letters]
    least = sum(each["min"]["cpu"] for each in children) + dice.choice([0, 2] if children else [1, 2, 4, 6])
    entry: Data = {"name": name, "min": {"cpu": least}}
    if dice.random() < 0.3:
        entry["max"] = {"cpu": max([least + dice.randint(0, 8), *(it.get("max", {}).get("cpu", 0) for it in children)])}
    if dice.random() < 0.15:
        entry["lending_limit"] = {"cpu": dice.randint(0, least)}
    return entry | ({"children": children} if children else {"order": dice.choice(["best_effort"] * 3 + ["strict"])})


def _departments(entry: Data, parent: str | None) -> Iterator[DepartmentSpec]:
    limits = ({"cpu": 1000 * entry[key]["cpu"]} if key in entry else {} for key in ("min", "max", "lending_limit"))
    yield DepartmentSpec(
        entry["name"], parent, Quota(*limits), order=QueueingStrategy(entry.get("order", "best_effort"))
    )
    for child in entry.get("children", []):
        yield from _departments(child, entry["name"])


def _play_on_kueue(kube: Any, scenarios: list[Data]) -> None:
    """Each step of all trees at once. It writes what then runs into the steps."""
    workloads: dict[str, Data] = {}
    for steps in zip(*(each["steps"] for each in scenarios), strict=True):
        expected = set(workloads)
        for step in steps:
            if job := step.get("submit"):
                manifest = real_kueue.job(job["name"], job["queue"], cpu=str(job["cpu"]), priority=job["priority"])
                kube.create("jobs", manifest)
                expected.add(job["name"])
            else:
                kube.delete("jobs", step["finish"])
                name = workloads[step["finish"]]["metadata"]["name"]
                kube.request("DELETE", f"{kube.custom_path(API_VERSION, 'Workload')}/{name}").drain_conn()
                expected.remove(step["finish"])
        workloads = _settled(kube, expected)
        running = [name for name, each in workloads.items() if _is(each, "QuotaReserved")]
        for each, step in zip(scenarios, steps, strict=True):
            step["running"] = sorted(name for name in running if name.startswith(f"{each['tree']['name']}-job"))


def _settled(kube: Any, expected: set[str]) -> dict[str, Data]:
    """The Workloads by their jobs' names, once Kueue admits and evicts no more."""
    before, deadline = None, time.monotonic() + 300
    while time.monotonic() < deadline:
        time.sleep(QUIET_SECONDS)
        items = kube.get(kube.custom_path(API_VERSION, "Workload"))["items"]
        workloads = {each["metadata"]["name"].removeprefix("job-").rpartition("-")[0]: each for each in items}
        states = [(name, _is(each, "QuotaReserved")) for name, each in workloads.items()]
        is_evicting = any(_is(each, "QuotaReserved") and _is(each, "Evicted") for each in items)
        if states == before and workloads.keys() == expected and not is_evicting:
            return workloads
        before = states
    raise TimeoutError("Kueue did not come to rest.")


def _is(workload: Data, condition: str) -> bool:
    conditions = workload.get("status", {}).get("conditions", [])
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)
