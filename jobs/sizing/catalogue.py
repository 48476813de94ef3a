"""Instance types: what each has and costs."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal

from portal.text.accelerators import canonical

# n1-standard-8-nvidia-t4-16gb-1, n1-standard-8-nvidia-tesla-t4-4, a2-ultragpu-1g-nvidia-a100-80gb-1
_WITH_GPUS = re.compile(r"(.+?)-nvidia-(.+)-([1-9][0-9]?)")


@dataclass(frozen=True)
class InstanceType:
    name: str  # as in the node's instance-type label
    cpu: int  # millicores
    memory: int  # bytes
    gpu: int = 0
    accelerator: str = ""
    scratch: int = 0
    architecture: str = "x86_64"
    price: Decimal | None = None  # for an hour; None is unknown, never free
    spot_price: Decimal | None = None
    extended: dict[str, int] = field(default_factory=dict)
    market: str = ""  # "on_demand" or "spot" when it is sold only that way
    automatic: bool = True  # False: used only when a job names it, as for burstable types

    def price_as(self, market: str) -> Decimal | None:
        if market == "prefer_spot":  # it may end up on demand
            return self.spot_price if self.market == "spot" else self.price
        return self.spot_price if market == "spot" else self.price

    def is_sold_as(self, market: str) -> bool:
        return market == "prefer_spot" or self.market in ("", market or "on_demand")


class Catalogue:
    def __init__(self, types: Iterable[InstanceType]) -> None:
        self._by_name = {each.name.lower(): each for each in types}

    def __iter__(self) -> Iterator[InstanceType]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def find(self, name: str) -> InstanceType | None:
        name = name.strip().lower()
        if name in self._by_name:
            return self._by_name[name]
        suffixed = _WITH_GPUS.fullmatch(name)
        if not suffixed or (base := self._by_name.get(suffixed[1])) is None:
            return None
        accelerator, count = canonical(suffixed[2]), int(suffixed[3])
        if base.gpu:
            return base if (base.gpu, base.accelerator.split("-")[0]) == (count, accelerator.split("-")[0]) else None
        return replace(base, gpu=count, accelerator=accelerator, price=None, spot_price=None)  # the GPUs cost extra

    def say_unknown(self, name: str) -> str:
        close = difflib.get_close_matches(name.lower(), self._by_name, n=1, cutoff=0.8)
        hint = f"Did you mean {self._by_name[close[0]].name}?" if close else "Give required_resources instead."
        return f"The cluster's catalogue has no instance type “{name}”. {hint}"
