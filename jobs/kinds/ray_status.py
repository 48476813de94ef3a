"""A running Ray cluster's answers, boiled down to what the job page shows."""

from collections.abc import Callable
from typing import Any

from typing_extensions import TypedDict

from jobs.kinds.ray_launcher import SUBMISSION_ID
from portal.text.terminal import clean_message


class RayResource(TypedDict):
    used: float
    total: float


class Demand(TypedDict):
    resources: dict[str, float]
    count: int


class RayStatus(TypedDict):
    job_state: str  # blank until the entrypoint is submitted
    workers: int
    cpu: RayResource | None  # None until Ray has measured it
    gpu: RayResource | None
    pending: list[Demand]


def read_status(ask: Callable[[str], Any]) -> RayStatus:
    jobs = [job for job in ask("/api/jobs/") if job.get("submission_id") == SUBMISSION_ID]
    nodes = ask("/api/v0/nodes?limit=10000")["data"]["result"]["result"]
    load = (ask("/api/cluster_status")["data"].get("clusterStatus") or {}).get("loadMetricsReport") or {}
    usage = {name.upper(): amounts for name, amounts in load.get("usage", {}).items()}

    def use(resource: str) -> RayResource | None:
        used, total = usage.get(resource, (0, 0))
        return RayResource(used=float(used), total=float(total)) if load else None

    return RayStatus(
        job_state=clean_message(jobs[0]["status"], limit=20) if jobs else "",
        workers=sum(node["state"] == "ALIVE" and not node["is_head_node"] for node in nodes),
        cpu=use("CPU"),
        gpu=use("GPU"),
        pending=[
            Demand(resources={clean_message(name): float(amount) for name, amount in shape.items()}, count=int(count))
            for shape, count in load.get("resourceDemand", [])[:20]
        ],
    )
