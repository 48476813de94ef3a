"""What an hour of a job costs at today's prices."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property

from jobs.clusters import machines
from jobs.diagnosis.price_shares import MEASURABLE, OTHER, PriceBasis
from jobs.sizing import csv_catalogue
from jobs.sizing.catalogue import Catalogue
from jobs.sizing.job_size import machine_price, pod_price
from jobs.spec.model import Group, JobSpec, KeyMessage
from quotas.accounting.charges import tariff_of
from quotas.engine.resources import CPU, GPU, MEMORY, gpu_type
from quotas.models import Billing, Cluster, Department


@dataclass(frozen=True)
class Quote:
    price: Decimal | None  # None when unknown
    currency: str
    basis: str  # what it is based on, or why it is unknown


class Pricer:
    """It reads the prices once, so it serves one request or one admission pass."""

    def __init__(self) -> None:
        self.tariff, self._catalogue = cache(tariff_of), cache(_catalogue)
        self._billing = cache(Billing.current)

    @cached_property
    def _holders(self) -> dict[int, str]:
        """By the id of each department, the name of the oldest one at or above it whose budget holds jobs."""
        holders = Department.objects.filter(budget_holds_jobs=True).exclude(budget=None)
        return dict(holders.order_by("-pk").values_list("subtree", "name"))

    def machine_price(self, spec: JobSpec, cluster: Cluster | None) -> Decimal | None:
        return machine_price(spec, self._catalogue(cluster))

    def price(self, spec: JobSpec, cluster: Cluster | None) -> Decimal | None:
        return self.tariff(cluster).price(spec.demand, self.machine_price(spec, cluster))

    def of_pod(self, group: Group, cluster: Cluster) -> tuple[float, PriceBasis]:
        """The price of one pod, and how it is made up. Both are empty when it has none."""
        tariff, catalogue, demand = self.tariff(cluster), self._catalogue(cluster), group.pod_demand
        price = tariff.price(demand, pod_price(group, catalogue))
        if not price:
            return 0, PriceBasis()
        if tariff.rates:
            gpus = {name: amount for name, amount in demand.items() if name == GPU or gpu_type(name)}
            demands = {CPU: {CPU: demand[CPU]}, MEMORY: {MEMORY: demand[MEMORY]}, GPU: gpus}
            prices = {name: tariff.price(own, None) or Decimal(0) for name, own in demands.items()}
            prices[OTHER] = price - sum(prices.values())
            return float(price), PriceBasis({name: float(own / price) for name, own in prices.items() if own > 0})
        machine = catalogue.find(group.priced_as)
        shares = {name: demand[name] / size for name in MEASURABLE if demand[name] and (size := getattr(machine, name))}
        parts = {name: share / max(shares.values()) for name, share in shares.items()}
        return float(price), PriceBasis(parts | ({OTHER: 1} if group.pod.extended else {}), adds_up=False)

    def quote(self, spec: JobSpec, cluster: Cluster | None) -> Quote:
        price = self.price(spec, cluster)
        if self.tariff(cluster).rates:
            basis = f"cluster {cluster} has no rate for its GPUs" if price is None else f"at the rates of {cluster}"
        elif cluster and cluster.is_local:
            basis = "the local runner has no rates"
        elif price is None:
            unpriced = (each for each in spec.groups if pod_price(each, self._catalogue(cluster)) is None)
            basis = f"the catalogue has no price for {_listed([each.priced_as or each.name for each in unpriced])}"
        else:
            basis = f"at the price of {_listed([each.priced_as for each in spec.groups])}"
        return Quote(price, self._billing().currency, basis)

    def budget_errors(self, spec: JobSpec, queue: Department, cluster: Cluster | None) -> list[KeyMessage]:
        """A budget that holds jobs lets nothing run that it could not count. The local runner costs nothing."""
        holder = self._holders.get(queue.pk)
        if cluster is None or cluster.is_local or not holder or self.price(spec, cluster) is not None:
            return []
        why = f"It has no price: {self.quote(spec, cluster).basis}."
        rule = f"The budget of {holder} holds jobs that it cannot count."
        return [((), f"{why} {rule} An operator sets prices under Settings → Billing.")]

    def budget_signature(self, queue: Department, clusters: Sequence[Cluster]) -> list[object]:
        """It changes when `budget_errors` may."""
        if queue.pk not in self._holders:
            return []
        prices = [each.rates or list(self._catalogue(each)) for each in clusters]
        return [hashlib.sha256(repr(prices).encode()).hexdigest()]


def _catalogue(cluster: Cluster | None) -> Catalogue:
    if cluster is None:
        return csv_catalogue.shipped()
    return Catalogue([]) if cluster.is_local else machines.catalogue_of(machines.machines_of(cluster))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(names))
