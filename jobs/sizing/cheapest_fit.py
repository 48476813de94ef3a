"""From resources to machines: the cheapest that fits, and those close enough in price to fall back on."""

from collections.abc import Iterable
from decimal import Decimal

from jobdeck.text.amounts import say_count, say_memory
from jobs.sizing.catalogue import InstanceType
from jobs.sizing.hardware import Policy
from jobs.spec.model import Shape
from portal.text.accelerators import satisfies
from portal.text.quantities import cpu_quantity


def fitting(types: Iterable[InstanceType], need: Shape, market: str, policy: Policy) -> list[InstanceType]:
    """The allowed types, best first. One whose price is unknown is chosen only when no priced one fits."""
    fits = [each for each in types if each.automatic and each.is_sold_as(market) and not _lacks(each, need, policy)]
    # Without any spot price, on-demand prices still tell which machine is the cheaper.
    by = (
        "spot"
        if market in ("spot", "prefer_spot") and any(each.spot_price is not None for each in fits)
        else "on_demand"
    )
    priced = [(price, each) for each in fits if (price := each.price_as(by)) is not None]
    if not priced:
        return sorted(fits, key=lambda each: (each.gpu, each.cpu, each.memory, each.name))[:1]
    priced.sort(key=lambda pair: (pair[0], -pair[1].memory, -pair[1].cpu, -pair[1].scratch, pair[1].name))
    ceiling = priced[0][0] * policy.price_ratio + policy.price_margin
    return [each for price, each in priced if price <= ceiling]


def say_nothing_fits(types: Iterable[InstanceType], need: Shape, market: str, policy: Policy) -> str:
    def distance(machine: InstanceType) -> tuple[float, int]:
        return sum(_lacks(machine, need, policy).values()) + (not machine.is_sold_as(market)), machine.cpu

    nearest = min((each for each in types if each.automatic), key=distance, default=None)
    if nearest is None:
        return "The cluster has no instance type to choose from. An operator can add them to its catalogue."
    reasons = [*_lacks(nearest, need, policy), *([] if nearest.is_sold_as(market) else ["market type"])]
    return f"No instance type fits. The nearest is {describe(nearest)}, which fails on {' and '.join(reasons)}."


def describe(machine: InstanceType) -> str:
    gpus = f", {machine.gpu} {machine.accelerator}" if machine.accelerator else f", {say_count(machine.gpu, 'GPU')}"
    return (
        f"{machine.name} ({cpu_quantity(machine.cpu)} CPU, {say_memory(machine.memory)}{gpus if machine.gpu else ''})"
    )


def _usable(machine: InstanceType, policy: Policy) -> int:
    return int(machine.memory * (1 - policy.memory_reserve_percent / Decimal(100)))


def _lacks(machine: InstanceType, need: Shape, policy: Policy) -> dict[str, float]:
    """Each way in which the machine does not fit, and by what share."""
    amounts = {
        "CPU": (machine.cpu, need.cpu),
        "memory": (_usable(machine, policy), need.memory),
        "GPUs": (machine.gpu, need.gpu),
        "scratch disk": (machine.scratch, need.scratch),
        **{name: (machine.extended.get(name, 0), count) for name, count in need.extended.items()},
    }
    lacks = {what: 1 - have / wanted for what, (have, wanted) in amounts.items() if have < wanted}
    if need.accelerator and need.gpu and not satisfies(machine.accelerator, need.accelerator):
        lacks["the type of GPU"] = 1
    if (machine.gpu and not need.gpu) or (machine.extended and not machine.gpu and not need.extended):
        lacks["having accelerators that the job would waste"] = 1
    if machine.architecture != (need.architecture or "x86_64"):
        lacks["architecture"] = 1
    return lacks
