"""What is particular to the workers that running jobs ask for: which waiting jobs they leave room for.

Some waiting jobs can start only once a growing job has ended. To keep room for one of those would stall both for ever.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from quotas.engine.allocations import ClusterAllocations
from quotas.engine.cluster_state import ClusterState
from quotas.engine.headroom import Headroom
from quotas.engine.snapshot import ClusterSnapshot, Holding, HoldingState, Request
from quotas.engine.tree import DepartmentQuota, QueueingStrategy, Tree

MOST_CONSIDERED = 5  # of each queue's waiting jobs


class Growth:
    """On one cluster, during one pass."""

    def __init__(
        self,
        cluster: ClusterSnapshot,
        tree: Tree[DepartmentQuota],
        holdings: Sequence[Holding],
        workers: Sequence[Request],
        heads: Mapping[str, Sequence[Request]],
    ) -> None:
        """`heads` has the first waiting jobs of each queue, in their order."""
        self._cluster, self._tree, self._heads = cluster, tree, heads
        growing = {each.part_of for each in workers}
        self._staying = [
            each for each in holdings if (each.part_of or each.id) in growing and each.state is HoldingState.RUNNING
        ]

    def stalled_among(self, reservers: Sequence[Request]) -> list[Request]:
        """Those that wait for the end of a growing job, or for an earlier one of them that does."""
        stalled = []
        for job in reservers:
            if not self._could_start(job):
                self._with_only_them.reserve(job)
                stalled.append(job)
        self.__dict__.pop("_waiting_for", None)
        return stalled

    def takes_guarantee(self, worker: Request, headroom: Headroom, moved: Collection[int]) -> bool:
        """Whether the worker would use a part of a guarantee for which a job still waits."""
        tree, unused = headroom.cluster.tree, headroom.unused_guarantees
        own = headroom.guarantor(worker.demand)
        for department, left in unused.items():
            for job in self._waiting_for.get(department, ()):
                # A queue's own guarantee is not for the other queues of its department.
                if job.id in moved or (own and not tree.is_within(job.queue, own)):
                    continue
                shared = [name for name in left if worker.demand.get(name) and job.demand.get(name)]
                if any(worker.demand[name] + job.demand[name] > left[name] for name in shared):
                    return True
        return False

    @cached_property
    def _with_only_them(self) -> ClusterState:
        return ClusterState(ClusterAllocations(self._cluster, self._tree), self._staying)

    @cached_property
    def _waiting_for(self) -> dict[str, list[Request]]:
        """By department, the jobs that would start within its guarantee once other jobs had ended."""
        found: dict[str, list[Request]] = {}
        for queue, jobs in self._heads.items():
            headroom = Headroom(self._with_only_them, queue)
            is_strict = self._tree[queue].order is QueueingStrategy.STRICT
            for job in self._as_they_are_here(jobs[:1] if is_strict else jobs):
                if (guarantor := headroom.guarantor(job.demand)) and self._could_start(job):
                    found.setdefault(guarantor, []).append(job)
        return found

    def _could_start(self, job: Request) -> bool:
        """If the growing jobs were the only ones to run."""
        headroom = Headroom(self._with_only_them, job.queue)
        may = job.may_borrow or not headroom.borrows(job.demand)
        return may and self._with_only_them.spots_for(job, headroom.guarantor(job.demand)) is not None

    def _as_they_are_here(self, jobs: Sequence[Request]) -> Iterator[Request]:
        for job in jobs:
            here = [each for each in job.options if each.cluster == self._cluster.name]
            yield from [job._replace(demand=each.demand, pods=each.pods) for each in here[:1]] if job.options else [job]
