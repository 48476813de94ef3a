"""Usage against quota, now and over time, read from the claims ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from quotas import ledger
from quotas.engine import resources, series
from quotas.engine.resources import Resources
from quotas.models import Claim, Limit, Tenant

MOST_STEPS = 1000


@dataclass(frozen=True)
class Gauge:
    resource: str
    used: int
    waiting: int
    maximum: int | None

    @property
    def label(self) -> str:
        return resources.label(self.resource)

    @property
    def percent(self) -> int:
        return min(100, round(100 * self.used / self.maximum)) if self.maximum else 0

    @property
    def words(self) -> str:
        used = resources.say_amount(self.resource, self.used)
        if self.maximum is None:
            return used
        maximum = resources.say_amount(self.resource, self.maximum)
        unit = maximum.lstrip("0123456789.")
        return f"{used.removesuffix(unit)} of {maximum}"


@dataclass
class Usage:
    tenant: Tenant
    maximum: Resources
    used: Counter[str] = field(default_factory=Counter)
    waiting: Counter[str] = field(default_factory=Counter)
    active_jobs: int = 0
    waiting_jobs: int = 0

    def gauge(self, resource: str) -> Gauge:
        return Gauge(resource, self.used[resource], self.waiting[resource], self.maximum.get(resource))

    @property
    def gauges(self) -> list[Gauge]:
        return [self.gauge(resource) for resource in resources.names_in(self.maximum, self.used, self.waiting)]


@dataclass(frozen=True)
class History:
    tenant: Tenant
    used: list[series.Step]
    maximum: list[tuple[datetime, int | None]]


def current(tenants: Iterable[Tenant]) -> list[Usage]:
    maxima = ledger.maxima()
    usages = {tenant.pk: Usage(tenant, maxima.get(tenant.name, {})) for tenant in tenants}
    claims = Claim.objects.filter(tenant__in=list(usages), state__in=[Claim.State.WAITING, *Claim.COUNTED])
    for tenant_id, state, amounts in claims.values_list("tenant_id", "state", "resources"):
        usage = usages[tenant_id]
        if state == Claim.State.WAITING:
            usage.waiting.update(amounts)
            usage.waiting_jobs += 1
        else:
            usage.used.update(amounts)
            usage.active_jobs += 1
    return list(usages.values())


def history(tenants: list[Tenant], resource: str, start: datetime, end: datetime) -> list[History]:
    spans: defaultdict[int, list[series.Span]] = defaultdict(list)
    claims = Claim.objects.filter(Q(released_at=None) | Q(released_at__gt=start), tenant__in=tenants)
    for tenant_id, since, until, amounts in claims.values_list("tenant_id", "admitted_at", "released_at", "resources"):
        if since:
            spans[tenant_id].append((since, until, amounts.get(resource, 0)))

    maxima: defaultdict[int, list[tuple[datetime, int | None]]] = defaultdict(list)
    for limit in Limit.objects.filter(Q(until=None) | Q(until__gt=start), tenant__in=tenants).order_by("since"):
        amount = limit.maximum.get(resource)
        maxima[limit.tenant_id] += [(max(limit.since, start), amount), (limit.until or end, amount)]

    return [
        History(tenant, series.peaks(series.steps(spans[tenant.pk], start, end), MOST_STEPS), maxima[tenant.pk])
        for tenant in tenants
    ]
