"""How far a running Ray job has come from ready pods to busy CPUs, and when that is a reason to worry."""

from collections.abc import Mapping

from jobdeck.text.amounts import say_count
from jobs.diagnosis.finding import Finding
from jobs.kinds.ray_status import RayStatus

JOINING, STARVED, UNUSED = "joining", "starved", "unused"
# Each is normal for this many seconds. A driver may well load its data before it starts any task.
PATIENCE_S = {JOINING: 30, STARVED: 120, UNUSED: 300}


def symptom(status: RayStatus, ready_workers: int) -> str:
    """Blank when all is well."""
    cpu, gpu = status["cpu"], status["gpu"]
    if status["workers"] < ready_workers:
        return JOINING
    has_other_work = status["pending"] or (gpu and gpu["used"])
    if status["job_state"] != "RUNNING" or has_other_work or not cpu or cpu["used"] >= cpu["total"] / 2:
        return ""
    return STARVED if cpu["used"] else UNUSED


def finding(status: RayStatus, ready_workers: int, seconds: Mapping[str, float]) -> Finding | None:
    """`seconds` says for how long a symptom has lasted."""
    found = symptom(status, ready_workers)
    if not found or seconds.get(found, 0) < PATIENCE_S[found]:
        return None
    if found == JOINING:
        message = (
            f"Ray has only {status['workers']:,} of the {say_count(ready_workers, 'worker')} whose pods are ready."
        )
        fix = "See those pods' logs. They must reach the head over the network, and have the same version of Ray."
        return Finding("workers-joining", message, fix)
    assert status["cpu"]
    message = f"Ray is using {status['cpu']['used']:g} of its {status['cpu']['total']:g} CPUs, and no task is waiting."
    fix = "The driver hands out too little work. Let it keep more tasks in flight, or ask for fewer workers."
    return Finding("driver-starved", message, fix)


def stage(status: RayStatus, workers: int) -> str:
    """Without the figures that change at every answer, since each change rewrites the job."""
    if status["workers"] < workers:
        return f"Ray has {status['workers']:,} of {say_count(workers, 'worker')} so far."
    is_busy = any(use and use["used"] for use in (status["cpu"], status["gpu"]))
    return (
        f"Ray {'has all its workers' if workers else 'is up'}, and {'runs tasks' if is_busy else 'runs no task now'}."
    )
