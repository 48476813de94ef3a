"""What admission is given: the tree, the clusters, what runs and what waits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from quotas.engine.machines import Machine, PodSet
from quotas.engine.resources import Resources
from quotas.engine.tree import DepartmentQuota, Tree


class Option(NamedTuple):
    """One place where a job may run, and what it needs there."""

    cluster: str
    demand: Resources
    pods: Sequence[PodSet] = ()
    pool: str = ""


class Request(NamedTuple):
    id: int
    queue: str
    demand: Resources  # the least it can start with
    priority: float
    since: datetime  # its place in the queue, which an eviction or a retry does not change
    queued_at: datetime  # when this wait began
    pods: Sequence[PodSet] = ()
    may_borrow: bool = True
    reclaims_on: str | None = None  # the cluster where others are being evicted for it
    # In order of preference. Without them it may go to any cluster; with them, `demand` is what the first needs
    # apart from its pool.
    options: Sequence[Option] = ()
    pool: str = ""  # of the option that a decision is about
    part_of: int = 0  # for a worker above a running job's minimum: the id of that job's holding
    is_first: bool = False  # without this worker, its job has nowhere to run its tasks


class HoldingState(Enum):
    RUNNING = auto()
    LEAVING = auto()  # its pods are stopping
    STUCK = auto()  # they should have stopped long ago, so nobody counts on it


class Holding(NamedTuple):
    id: int
    queue: str
    cluster: str
    resources: Resources
    priority: float
    admitted_at: datetime
    pods: Sequence[PodSet] = ()
    state: HoldingState = HoldingState.RUNNING
    part_of: int = 0  # as of a request
    is_idle: bool = False  # such a worker has no work to lose


@dataclass(frozen=True)
class ClusterSnapshot:
    """A cluster. One that autoscales has neither a capacity nor machines."""

    name: str
    capacity: Resources = field(default_factory=dict)  # a resource that is not named has no limit
    machines: Sequence[Machine] = ()
    oversell: float = 1  # of each machine; `capacity` already has it


@dataclass(frozen=True)
class PastUse:
    """What fair share goes by, across all clusters."""

    averages: Mapping[str, Mapping[str, float]]  # by queue; see `fair_share.decayed`
    pool: Resources  # what they are shares of


@dataclass(frozen=True)
class Snapshot:
    tree: Tree[DepartmentQuota]
    clusters: Sequence[ClusterSnapshot]  # in order of preference
    holdings: Sequence[Holding] = ()
    requests: Sequence[Request] = ()
    past_use: PastUse | None = None  # without it, the queue whose next job is oldest goes first
    out_of_budget: Collection[str] = ()  # the departments in which nothing starts for that reason
