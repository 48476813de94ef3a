"""What an hour of some resources costs on one cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from jobdeck.errors import InputError
from portal.text.money import parse_amount
from portal.text.quantities import GIB
from quotas.engine import resources
from quotas.engine.resources import CPU, GPU, MEMORY, Resources, gpu_type

MOST_RATE = 10**7
_UNITS = {CPU: 1000, MEMORY: GIB}


@dataclass(frozen=True)
class Tariff:
    rates: Mapping[str, str]  # by resource, for an hour of a core, a GiB or a device. Empty: by machine.
    exchange_rate: Decimal

    def price(self, demand: Resources, machine_price: Decimal | None) -> Decimal | None:
        """None when unknown. `machine_price` is the catalogue's, in US dollars."""
        if not self.rates:
            return None if machine_price is None else machine_price * self.exchange_rate
        counts = {name: amount for name, amount in demand.items() if name in self.rates or name == GPU}
        # A GPU counts under every name that fits it, and is charged only under the most exact one that has a rate.
        for exact in sorted(filter(gpu_type, counts), key=len, reverse=True):
            for wider in (name for name in counts if name == GPU or exact.startswith(f"{name}-")):
                counts[wider] -= counts[exact]
        if counts.get(GPU, 0) > 0 and GPU not in self.rates:
            return None
        parts = (Decimal(self.rates[name]) * count / _UNITS.get(name, 1) for name, count in counts.items() if count > 0)
        return sum(parts, Decimal(0))


def read_rates(texts: Mapping[str, object]) -> dict[str, str]:
    try:
        rates = {resources.parse_name(name.strip()): parse_amount(str(text)) for name, text in texts.items()}
    except ValueError as error:
        raise InputError(str(error), "rates") from None
    if rates and not {CPU, MEMORY} <= rates.keys():
        raise InputError("Give rates for both cpu and memory. Either may be 0.", "rates")
    if max(rates.values(), default=0) > MOST_RATE:
        raise InputError(f"A rate is at most {MOST_RATE:,}.", "rates")
    return {name: f"{rate:f}" for name, rate in rates.items()}
