"""Times the admission function on large snapshots. Run it with `make bench-admission`."""

import random
import statistics
import time
from datetime import timedelta

from quotas.engine.admission import decide
from quotas.engine.machines import Machine, PodSet
from quotas.engine.resources import Resources, times, total
from quotas.engine.simulation import EPOCH
from quotas.engine.snapshot import ClusterSnapshot, Holding, PastUse, Request, Snapshot
from quotas.engine.tree import DepartmentQuota, Quota, Tree

DEPARTMENTS, TEAMS, MACHINES = 40, 25, 500
GIB = 2**30
MACHINE = {"cpu": 64_000, "memory": 256 * GIB, "gpu": 8, "pods": 110}
GUARANTEE = {"cpu": 32_000, "memory": 128 * GIB, "gpu": 4}  # of each queue; together they are the whole cluster
RUNNING_POD = {"cpu": 8000, "memory": 32 * GIB, "gpu": 1, "pods": 1}
RUNS = 5

# How many of its 8 places each machine has filled, every how many queues fill them, and the fewest GPUs of a pod.
SITUATIONS = {
    "Full, every queue at its guarantee": (8, 1, 0),
    "Full, half the queues reclaiming from the other half": (8, 2, 0),
    "Every node one eighth free": (7, 1, 0),
    "The same, and no pod fits any node": (7, 1, 2),
    "Empty": (0, 1, 0),
}


def snapshot(waiting: int, filled: int, every: int, fewest_gpus: int) -> Snapshot:
    dice = random.Random(0)
    queues = [f"d{department}-t{team}" for department in range(DEPARTMENTS) for team in range(TEAMS)]
    nodes = [
        DepartmentQuota("root"),
        *(DepartmentQuota(f"d{number}", "root", Quota(times(GUARANTEE, TEAMS))) for number in range(DEPARTMENTS)),
        *(DepartmentQuota(name, name.partition("-")[0], Quota(GUARANTEE, times(GUARANTEE, 10))) for name in queues),
    ]
    machines = [Machine(f"m{number}", MACHINE) for number in range(MACHINES)]
    holdings = []
    for number in range(MACHINES * filled):
        queue, pods = queues[number * every % len(queues)], [PodSet(RUNNING_POD, 1, machines=[f"m{number % MACHINES}"])]
        holdings.append(Holding(number, queue, "c", RUNNING_POD, 0, EPOCH - timedelta(seconds=number), pods))
    requests = []
    for number in range(waiting):
        # No two jobs need be alike, and most have waited long enough to reserve.
        pod: Resources = {
            "cpu": dice.randint(1, 16_000),
            "memory": dice.randint(1, 64) * GIB,
            "gpu": dice.randint(fewest_gpus, 2),
            "pods": 1,
        }
        size, since = dice.randint(1, 4), EPOCH - timedelta(seconds=dice.uniform(0, 7200))
        queue, priority = queues[number % len(queues)], dice.randint(0, 3)
        requests.append(Request(10**6 + number, queue, times(pod, size), priority, since, since, [PodSet(pod, size)]))
    capacity = total(machine.allocatable for machine in machines)
    past = PastUse({queue: {"cpu": dice.uniform(0, 32_000)} for queue in queues}, capacity)
    return Snapshot(Tree(nodes), [ClusterSnapshot("c", capacity, machines)], holdings, requests, past)


def seconds_for(given: Snapshot) -> float:
    durations = []
    for _ in range(RUNS):
        began = time.perf_counter()
        decisions = decide(given, EPOCH)
        durations.append(time.perf_counter() - began)
        assert sum(1 for _ in decisions) == len(given.requests)
    return statistics.median(durations)


def main() -> None:
    print(f"One pass, {DEPARTMENTS * TEAMS:,} queues, {MACHINES} nodes; median of {RUNS}.\n")
    print("| Cluster | 10,000 waiting | 100,000 waiting | Ratio |\n|---|---|---|---|")
    for name, situation in SITUATIONS.items():
        small, large = (seconds_for(snapshot(waiting, *situation)) for waiting in (10_000, 100_000))
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
