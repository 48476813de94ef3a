"""What an hour of a job costs at today's prices."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from jobs import machines
from jobs.sizing import csv_catalogue
from jobs.sizing.catalogue import Catalogue
from jobs.sizing.resolve import machine_price, pod_price
from jobs.spec.model import JobSpec
from quotas.billing.charges import tariff_of
from quotas.models import Billing, Cluster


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

    def machine_price(self, spec: JobSpec, cluster: Cluster | None) -> Decimal | None:
        return machine_price(spec, self._catalogue(cluster))

    def price(self, spec: JobSpec, cluster: Cluster | None) -> Decimal | None:
        return self.tariff(cluster).price(spec.demand, self.machine_price(spec, cluster))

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


def _catalogue(cluster: Cluster | None) -> Catalogue:
    if cluster is None:
        return csv_catalogue.shipped()
    return Catalogue([]) if cluster.is_local else machines.catalogue_of(machines.machines_of(cluster))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(names))
