"""Amounts of resources as Kubernetes objects have them."""

import difflib
import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from portal.text.quantities import memory_quantity, parse_quantity
from quotas.engine import resources
from quotas.engine.resources import CPU, GPU, KUBERNETES_GPU, MEMORY, PODS, Resources

# Neither format has a word for "no limit", so people write a huge number, such as ACK's 2147483647.
_ENDLESS = {CPU: 10**7 * 1000, MEMORY: 2**56}
_ACK_JOB_COUNT = "kube-queue/max-jobs"  # spelt like an extended resource, but no pod asks for it


def endless(resource: str) -> int:
    return _ENDLESS.get(resource, 10**9)


def _spelt_right(name: str) -> str:
    """A misspelt resource would be left out as one that quotas do not count, and its limit with it."""
    meant = {CPU: CPU, MEMORY: MEMORY, "mem": MEMORY, "ram": MEMORY, PODS: PODS, GPU: KUBERNETES_GPU}
    if not our_name(name) and (likely := difflib.get_close_matches(name[:20].lower(), meant, n=1, cutoff=0.75)):
        raise ValueError(f"“{name}” is not a resource. Did you mean {meant[likely[0]]}?")
    return name


ResourceName = Annotated[str, AfterValidator(_spelt_right)]


def _checked(text: str) -> str:
    parse_quantity(text)
    return text


Quantity = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value),
    AfterValidator(_checked),
]


class Part(BaseModel):
    """Of an object. A key with no value counts as absent, and unknown keys are kept so that they can be named."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @property
    def unknown(self) -> list[str]:
        return list(self.model_extra or {})


def our_name(name: str) -> str | None:
    """None for one that quotas do not count, such as ephemeral-storage."""
    try:
        return None if name == _ACK_JOB_COUNT else resources.parse_name(name)
    except ValueError:
        return None


def their_name(resource: str) -> str:
    return KUBERNETES_GPU if resource == GPU else resource


def read_amount(resource: str, quantity: object) -> int:
    return math.ceil(parse_quantity(str(quantity)) * (1000 if resource == CPU else 1))


def read_amounts(quantities: Mapping[str, object]) -> dict[str, int]:
    named = ((our_name(name), quantity) for name, quantity in quantities.items())
    return {name: read_amount(name, quantity) for name, quantity in named if name}


def write_amount(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    return memory_quantity(amount) if resource == MEMORY else str(amount)


def write_amounts(amounts: Resources) -> dict[str, str]:
    """Without GPU types, for which Kubernetes has no resource."""
    names = [name for name in resources.names_in(amounts) if name in amounts and not resources.gpu_type(name)]
    return {their_name(name): write_amount(name, amounts[name]) for name in names}
