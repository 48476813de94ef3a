"""Usage against quota as it is now, read from the claims ledger."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from django.db.models import Case, Count, Exists, Q, TextField, When
from django.db.models.functions import Cast

from portal.core.web.template_tags import path_as
from quotas.accounting import ledger
from quotas.departments import store
from quotas.engine import resources
from quotas.engine.borrowing import QuotaStatus, ResourceStatus
from quotas.models import Claim, Cluster, KueueSetup
from quotas.models.claim import amounts
from quotas.spec.departments import DepartmentSpec


@dataclass(frozen=True)
class Usage:
    department: DepartmentSpec
    statuses: list[ResourceStatus]
    active_jobs: int
    waiting_jobs: int
    is_paused: bool  # it, or a department above it

    @property
    def name(self) -> str:
        return self.department.name

    @property
    def url(self) -> str:
        return path_as(self.name, "department")

    def status(self, resource: str) -> ResourceStatus:
        return next(each for each in self.statuses if each.resource == resource)


class Overview:
    """The whole tree on one cluster, since that is where limits apply. Callers choose what a user may see of it."""

    def __init__(self, cluster: Cluster | None) -> None:
        self.cluster = cluster
        self.tree = store.load_tree().on(cluster.name if cluster else "")
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._waiting: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._active_jobs: Counter[str] = Counter()
        self._waiting_jobs: Counter[str] = Counter()
        claims = Claim.objects.filter(Q(cluster=cluster) | Q(cluster=None), state__in=Claim.OPEN)
        # Options are long, and with one cluster they have nothing to add.
        has_choice = Exists(Cluster.objects.exclude(pk=cluster.pk) if cluster else Cluster.objects.none())
        options = Case(When(has_choice, cluster=None, then=Cast("options", TextField())))
        alike = claims.values_list("department__name", "state", "purpose", Cast("resources", TextField()), options)
        for queue, state, purpose, sizes, offered, count in alike.annotate(count=Count("pk")):
            is_waiting = state == Claim.State.WAITING
            demands = _demands(offered or "[]")
            demand = demands.get(str(cluster)) if demands else amounts(sizes)
            if demand is None:  # it waits for other clusters
                continue
            (self._waiting if is_waiting else self._used)[queue].update(resources.times(demand, count))
            for department in () if purpose in Claim.OF_WORKERS else self.tree.path(queue):
                (self._waiting_jobs if is_waiting else self._active_jobs)[department.name] += count

    @cached_property
    def adopted(self) -> set[str]:
        """The departments that follow the cluster's Kueue."""
        setup = KueueSetup.objects.filter(cluster=self.cluster).first()
        return set(setup.departments.values()) if setup else set()

    def resources_of(self, names: list[str]) -> list[str]:
        return resources.names_in(*self._amounts_of(names))

    def resources_shown(self, names: list[str]) -> list[str]:
        """Pages leave GPUs out where the cluster has none, and nobody has asked for any."""
        cluster, sizes = self.cluster, self._amounts_of(names)
        is_fixed = cluster and cluster.capacity and not cluster.autoscales
        if cluster and is_fixed and not any(each.get(resources.GPU) for each in (cluster.capacity, *sizes)):
            return [name for name in resources.names_in(*sizes) if name != resources.GPU]
        return resources.names_in(*sizes)

    def _amounts_of(self, names: list[str]) -> list[resources.Resources]:
        quotas = [self.tree[name].quota for name in names]
        wanted, busy = set(names), {*self._used, *self._waiting}
        queues = [queue for queue in busy if any(department.name in wanted for department in self.tree.path(queue))]
        in_use = (each for queue in queues for each in (self._used[queue], self._waiting[queue]))
        return [*(part for quota in quotas for part in (quota.minimum, quota.maximum)), *in_use]

    def usage(self, name: str, names: list[str] | None = None) -> Usage:
        """Of the named resources, or of those that matter to it."""
        statuses = self._quota_status.of(name, names or self.resources_shown([name]))
        if self.cluster and not self.cluster.takes_jobs:
            statuses = [replace(each, free=0) for each in statuses]
        is_paused = any(department.is_paused for department in self.tree.path(name))
        return Usage(self.tree[name], statuses, self._active_jobs[name], self._waiting_jobs[name], is_paused)

    def is_busy(self, name: str) -> bool:
        return bool(self._active_jobs[name] or self._waiting_jobs[name])

    @cached_property
    def _quota_status(self) -> QuotaStatus:
        return QuotaStatus(self.tree, self.cluster.ceiling if self.cluster else {}, self._used, self._waiting)


@lru_cache(maxsize=10_000)
def _demands(options: str) -> dict[str, resources.Resources]:
    """By cluster, what a waiting claim needs there, whichever pool it gets."""
    return {
        each.cluster: {name: amount for name, amount in each.demand.items() if not resources.pool_of(name)}
        for each in reversed(ledger.OPTIONS.validate_json(options))
    }
