"""A Kueue Workload, read into Jobdeck's terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any, cast

from typing_extensions import TypedDict

from portal.text.terminal import clean_message
from quotas.engine.resources import PODS, Resources, times, total
from quotas.formats.amounts import read_amounts
from quotas.formats.pods import pod_demand


class WorkloadStage(IntEnum):
    WAITING = 0
    RESERVED = 1  # it has quota, and admission checks remain
    ADMITTED = 2
    EVICTING = 3  # it keeps its quota until its pods have been told to stop
    FINISHED = 4


@dataclass(frozen=True)
class Condition:
    type: str
    status: bool
    reason: str
    message: str
    at: datetime


class WorkloadSummary(TypedDict):
    """What a job's page and REST show."""

    name: str
    local_queue: str
    cluster_queue: str
    flavors: list[str]
    priority: int
    evictions: int
    is_active: bool
    conditions: list[Condition]


@dataclass(frozen=True)
class Workload:
    uid: str
    namespace: str
    name: str
    owner: str  # the name of the Job or other object that it stands for
    pod_labels: Mapping[str, str]
    local_queue: str
    cluster_queue: str  # blank until it has quota
    flavors: list[str]
    priority: int
    demand: Resources
    created_at: datetime
    conditions: Mapping[str, Condition]
    evictions: int
    is_active: bool = True
    is_deleted: bool = False

    def holds(self, condition: str) -> bool:
        return condition in self.conditions and self.conditions[condition].status

    @property
    def stage(self) -> WorkloadStage:
        if self.holds("Finished"):
            return WorkloadStage.FINISHED
        if not self.holds("QuotaReserved"):
            return WorkloadStage.WAITING
        if self.holds("Evicted"):
            return WorkloadStage.EVICTING
        return WorkloadStage.ADMITTED if self.holds("Admitted") else WorkloadStage.RESERVED

    @property
    def ending(self) -> str:
        """Succeeded, Failed, OwnerNotFound or OutOfSync, once it has finished."""
        return self.conditions["Finished"].reason if self.holds("Finished") else ""

    @property
    def round(self) -> int:
        """Each eviction begins the next, once it is complete."""
        return max(0, self.evictions - (self.stage is WorkloadStage.EVICTING))

    @property
    def progress(self) -> int:
        """It only grows, which tells old news from new when a list and a watch overtake each other."""
        return self.round * len(WorkloadStage) + self.stage

    @property
    def reason(self) -> str:
        """Why it waits, in Kueue's words."""
        unmet = (self.conditions.get(name) for name in ("QuotaReserved", "Admitted"))
        return next((each.message for each in unmet if each and not each.status), "")

    @property
    def preemptor(self) -> str:
        """The uid of the Workload for which it was last evicted, if it was for one."""
        eviction = self.conditions.get("Evicted")
        named = re.search(r"\(UID: ([-\w]+)", eviction.message) if eviction else None
        return named[1] if named else ""

    @property
    def summary(self) -> WorkloadSummary:
        shown = {name: getattr(self, name) for name in WorkloadSummary.__annotations__}
        return cast(WorkloadSummary, shown | {"conditions": list(self.conditions.values())})


def read_workload(data: Mapping[str, Any], *, is_deleted: bool = False) -> Workload:
    metadata, spec, status = data["metadata"], data["spec"], data.get("status", {})
    admission, pod_sets = status.get("admission", {}), spec.get("podSets", [])
    assignments = admission.get("podSetAssignments", [])
    if assignments:
        pods = {PODS: sum(each.get("count", 0) for each in assignments)}
        demand = total(read_amounts(each.get("resourceUsage", {})) for each in assignments) | pods
    else:
        demand = total(times(pod_demand(each["template"].get("spec", {})), each.get("count", 1)) for each in pod_sets)
    return Workload(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        owner=next((each["name"] for each in metadata.get("ownerReferences", [])), metadata["name"]),
        pod_labels=next((each["template"].get("metadata", {}).get("labels", {}) for each in pod_sets), {}),
        local_queue=spec.get("queueName", ""),
        cluster_queue=admission.get("clusterQueue", ""),
        flavors=sorted({flavor for each in assignments for flavor in each.get("flavors", {}).values()}),
        priority=spec.get("priority", 0),
        demand=demand,
        created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
        conditions={each["type"]: _condition(each) for each in status.get("conditions", [])},
        evictions=sum(each["count"] for each in status.get("schedulingStats", {}).get("evictions", [])),
        is_active=spec.get("active", True),
        is_deleted=is_deleted,
    )


def _condition(data: Mapping[str, str]) -> Condition:
    words = clean_message(data["reason"]), clean_message(data["message"])
    return Condition(data["type"], data["status"] == "True", *words, datetime.fromisoformat(data["lastTransitionTime"]))
