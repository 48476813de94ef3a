"""Amounts of resources by name: `cpu` in millicores, `memory` in bytes, and counts of the rest.

The rest are `gpu`, `pods`, and Kubernetes' extended resources under their own names, such as `google.com/tpu`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from portal.text import quantities
from portal.text.names import check_resource_name

Resources = Mapping[str, int]

CPU, MEMORY, GPU, PODS = "cpu", "memory", "gpu", "pods"
LABELS = {CPU: "CPU", MEMORY: "Memory", GPU: "GPU", PODS: "Pods"}


def total(parts: Iterable[Resources]) -> dict[str, int]:
    summed: Counter[str] = Counter()
    for part in parts:
        summed.update(part)
    return dict(summed)


def times(amounts: Resources, count: int) -> dict[str, int]:
    return {name: amount * count for name, amount in amounts.items()}


def label(resource: str) -> str:
    return LABELS.get(resource, resource)


def names_in(*amounts: Resources) -> list[str]:
    """The four that are always shown, then any extended ones."""
    return [*LABELS, *sorted({name for each in amounts for name in each} - LABELS.keys())]


def parse_all(texts: Mapping[str, str]) -> dict[str, int]:
    return {
        name if name in LABELS else check_resource_name(name): parse(name, text.strip()) for name, text in texts.items()
    }


def parse(resource: str, text: str) -> int:
    if resource == CPU:
        return quantities.parse_cpu(text)
    if resource == MEMORY:
        return quantities.parse_memory(text)
    if not (text.isascii() and text.isdigit() and len(text) <= 9):
        raise ValueError(f"“{text}” is not a whole number from 0 to 999,999,999.")
    return int(text)


def write(resource: str, amount: int) -> str:
    """The exact amount, as `parse` reads it."""
    if resource == CPU:
        return quantities.cpu_quantity(amount)
    return quantities.memory_quantity(amount) if resource == MEMORY else str(amount)


def say_amount(resource: str, amount: int) -> str:
    """For a place that already names the resource: `1.5`, `8 GiB`."""
    return quantities.say_memory(amount) if resource == MEMORY else write(resource, amount)


def say(resource: str, amount: int) -> str:
    """For a sentence: `1.5 CPU`, `8 GiB of memory`, `3 pods`."""
    if resource == CPU:
        return f"{say_amount(CPU, amount)} CPU"
    if resource == MEMORY:
        return f"{say_amount(MEMORY, amount)} of memory" if amount else "no memory"
    if resource in (GPU, PODS):
        return quantities.say_count(amount, "GPU" if resource == GPU else "pod")
    return f"{amount:,} {resource}"


def in_public_units(amounts: Resources) -> dict[str, float]:
    """As the API gives them: CPU in cores."""
    return {name: amount / 1000 if name == CPU else amount for name, amount in amounts.items()}
