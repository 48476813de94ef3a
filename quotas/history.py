"""The past of some departments on one cluster, read from the claims ledger. Nothing is sampled, so totals are exact."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Q

from quotas.engine import series
from quotas.engine.resources import Resources
from quotas.engine.tree import Quota
from quotas.models import Claim, Cluster, Limit, Tenant


class Use(NamedTuple):
    lineage: str
    user: str | None
    subject: str
    resources: Resources
    queued_at: datetime
    admitted_at: datetime
    released_at: datetime | None


class Eviction(NamedTuple):
    victim: int  # the ids of the two queues
    displacer: int | None
    is_taken: bool  # the victim was in the department
    is_given: bool  # the displacer was


@dataclass(frozen=True)
class History:
    tenants: list[Tenant]  # each with all that was below it at the time
    cluster: Cluster | None
    resource: str
    start: datetime
    end: datetime

    @cached_property
    def uses(self) -> list[Use]:
        claims = Claim.objects.filter(
            Q(released_at=None) | Q(released_at__gt=self.start), self._within(), cluster=self.cluster
        ).exclude(admitted_at=None)
        return [Use(*row) for row in claims.values_list("lineage", "user__username", *Use._fields[2:])]

    def _within(self, prefix: str = "") -> Q:
        below = (Q(**{f"{prefix}lineage__contains": f"/{tenant.pk}/"}) for tenant in self.tenants)
        return Q(*below, _connector=Q.OR) if self.tenants else Q(pk=None)

    def steps(self, tenant: Tenant) -> list[series.Step]:
        own = (use for use in self.uses if f"/{tenant.pk}/" in use.lineage)
        spans = ((use.admitted_at, use.released_at, use.resources.get(self.resource, 0)) for use in own)
        return series.steps(spans, self.start, self.end)

    def quotas(self, tenant: Tenant) -> list[tuple[datetime, datetime, Quota]]:
        """As they were on the cluster, each from and until."""
        limits = tenant.limits.filter(
            Q(until=None) | Q(until__gt=self.start), Q(cluster=None) | Q(cluster=self.cluster)
        )
        changes = {moment for limit in limits for moment in (limit.since, limit.until) if moment}
        moments = sorted({self.start, self.end, *(each for each in changes if self.start < each < self.end)})
        return [(since, until, quota_at(list(limits), since)) for since, until in pairwise(moments)]

    def hours_by(self, field: str) -> dict[str | None, float]:
        """Resource-hours within the span, by a field of `Use`, the largest first."""
        hours: defaultdict[str | None, float] = defaultdict(float)
        for use in self.uses:
            held = min(use.released_at or self.end, self.end) - max(use.admitted_at, self.start)
            hours[getattr(use, field)] += use.resources.get(self.resource, 0) * max(0, held.total_seconds()) / 3600
        return dict(sorted(((key, each) for key, each in hours.items() if each), key=lambda pair: -pair[1]))

    def waits(self) -> list[float]:
        """In seconds, of the claims that were admitted within the span."""
        admitted = (use for use in self.uses if use.admitted_at >= self.start)
        return sorted(max(0, (use.admitted_at - use.queued_at).total_seconds()) for use in admitted)

    def evictions(self) -> list[Eviction]:
        [tenant] = self.tenants
        subtree = set(tenant.subtree.values_list("pk", flat=True))
        evicted = Claim.objects.filter(evicted_at__gte=self.start, cluster=self.cluster)
        found = []
        for lineage, victim, other_lineage, other in evicted.values_list(
            "lineage", "tenant", "evicted_for__lineage", "evicted_for__tenant"
        ):
            # A displacer has no lineage until it is admitted.
            is_given = f"/{tenant.pk}/" in other_lineage if other_lineage else other in subtree
            found.append(Eviction(victim, other, f"/{tenant.pk}/" in lineage, is_given))
        return [each for each in found if each.is_taken or each.is_given]


def quota_at(limits: list[Limit], moment: datetime) -> Quota:
    valid = [each for each in limits if each.since <= moment and (each.until is None or moment < each.until)]
    limit = max(valid, key=lambda each: each.cluster_id is not None, default=None)
    return Quota(limit.minimum, limit.maximum) if limit else Quota()
