"""Times the replay of a week of 10,000 jobs. Run it with `make bench-replay`."""

import random
import statistics
import time
from datetime import timedelta

from quotas.engine.machines import Machine, PodSet
from quotas.engine.replay import PastAttempt, PastSubmission, ReplayInput, replay
from quotas.engine.resources import times, total
from quotas.engine.simulation import EPOCH
from quotas.engine.snapshot import ClusterSnapshot, Request, Snapshot
from quotas.engine.tree import DepartmentQuota, Quota, Tree

JOBS, DEPARTMENTS, TEAMS, MACHINES = 10_000, 6, 5, 20
WEEK = timedelta(days=7)
MACHINE = {"cpu": 64_000, "memory": 256 * 2**30, "pods": 110}
LOADS = (0.5, 0.8, 1.1)  # the CPU-hours asked for, as a share of the cluster's


def week(load: float) -> tuple[Snapshot, ReplayInput]:
    dice = random.Random(0)
    machines = [Machine(f"m{number}", MACHINE) for number in range(MACHINES)]
    capacity = total(each.allocatable for each in machines)
    queues = [f"d{department}-t{team}" for department in range(DEPARTMENTS) for team in range(TEAMS)]
    share = {"cpu": capacity["cpu"] // len(queues)}
    nodes = [
        DepartmentQuota("root"),
        *(DepartmentQuota(f"d{number}", "root", Quota(times(share, TEAMS))) for number in range(DEPARTMENTS)),
        *(DepartmentQuota(name, name.partition("-")[0], Quota(share, times(share, 10))) for name in queues),
    ]
    drawn = []
    for number in range(JOBS):
        cores, size = dice.choice([1, 2, 4, 8, 16]), dice.choice([1, 1, 1, 2, 4, 8])
        pod = {"cpu": 1000 * cores, "memory": cores * dice.choice([1, 2, 4]) * 2**30, "pods": 1}
        at = EPOCH + timedelta(days=dice.randrange(7), hours=dice.triangular(0, 24))  # most come around noon
        [queue] = dice.choices(queues, [1 + place % 7 for place in range(len(queues))])
        request = Request(number, queue, times(pod, size), dice.randint(0, 2), at, at, [PodSet(pod, size)])
        drawn.append((request, dice.lognormvariate(0, 1)))
    stretch = load * capacity["cpu"] * WEEK.total_seconds() / sum(each.demand["cpu"] * run for each, run in drawn)
    submissions = [PastSubmission(request, [[PastAttempt(run * stretch, stop_s=30)]]) for request, run in drawn]
    return Snapshot(Tree(nodes), [ClusterSnapshot("c", capacity, machines)]), ReplayInput(
        EPOCH, EPOCH + WEEK, submissions, 86_400
    )


def week_of_one_size(apart: timedelta) -> tuple[Snapshot, ReplayInput]:
    """Its jobs go to one queue, which runs about 80 at a time."""
    origin, history = week(0.8)
    dice, pod = random.Random(0), {"cpu": 5000, "memory": 2**32, "pods": 1}
    moments = (EPOCH + number * apart for number in range(JOBS))
    requests = [Request(number, "d0-t0", pod, 0, at, at, [PodSet(pod, 1)]) for number, at in enumerate(moments)]
    sweep = [PastSubmission(each, [[PastAttempt(dice.uniform(1800, 5400))]], batch="sweep") for each in requests]
    return origin, history._replace(submissions=sweep)


def main() -> None:
    print(f"A week of {JOBS:,} jobs, {DEPARTMENTS * TEAMS} queues, {MACHINES} nodes.\n")
    print("| Load | Mean wait | Evictions | Replay |\n|---|---|---|---|")
    weeks = {f"{load:.0%}": week(load) for load in LOADS}
    weeks |= {"One sweep": week_of_one_size(timedelta()), "One by one": week_of_one_size(timedelta(seconds=1))}
    for name, (origin, history) in weeks.items():
        began = time.perf_counter()
        stints = replay(origin, history)
        seconds = time.perf_counter() - began
        wait = statistics.mean(((each.admitted_at or history.end) - each.queued_at).total_seconds() for each in stints)
        evictions = sum(each.is_evicted for each in stints)
        print(f"| {name} | {wait / 60:.0f} min | {evictions:,} | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
