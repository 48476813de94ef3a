"""Amounts of resources by name: `cpu` in millicores, `memory` in bytes, and counts of the rest.

The rest are `gpu`, `pods`, and Kubernetes' extended resources under their own names, such as `google.com/tpu`. A GPU
of a known type counts under `gpu` and also under a name such as `gpu:A100`. Pods in a node pool that has a cap
count under `pods` and also under a name such as `pool:spot`.
"""

import re
from collections.abc import Iterable, Mapping

from jobdeck.text.amounts import say_count, say_memory
from portal.text import accelerators, quantities
from portal.text.names import check_resource_name

Resources = Mapping[str, int]

CPU, MEMORY, GPU, PODS = "cpu", "memory", "gpu", "pods"
POOL_PREFIX = "pool:"
KUBERNETES_GPU = "nvidia.com/gpu"
LABELS = {CPU: "CPU", MEMORY: "Memory", GPU: "GPU", PODS: "Pods"}


def total(parts: Iterable[Resources]) -> dict[str, int]:
    summed: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, 0) + amount
    return summed


def times(amounts: Resources, count: int) -> dict[str, int]:
    return {name: amount * count for name, amount in amounts.items()}


def label(resource: str) -> str:
    if pool_of(resource):
        return f"Pods in {pool_of(resource)}"
    return f"{gpu_type(resource)} GPU" if gpu_type(resource) else LABELS.get(resource, resource)


def gpu_type(resource: str) -> str:
    return resource.removeprefix(f"{GPU}:") if resource.startswith(f"{GPU}:") else ""


def pool_pods(pool: str) -> str:
    return POOL_PREFIX + pool


def pool_of(resource: str) -> str:
    return resource.removeprefix(POOL_PREFIX) if resource.startswith(POOL_PREFIX) else ""


def is_subtotal(resource: str) -> bool:
    """It counts some of what another resource counts."""
    return bool(gpu_type(resource) or pool_of(resource))


def typed_gpus(accelerator: str, count: int) -> dict[str, int]:
    """An A100-80G is also an A100."""
    words = accelerators.canonical(accelerator).split("-") if accelerator and count else []
    return {f"{GPU}:{'-'.join(words[: end + 1])}": count for end in range(len(words))}


def names_in(*amounts: Resources) -> list[str]:
    """The four that are always shown, then any extended ones."""
    return [*LABELS, *sorted({name for each in amounts for name in each} - LABELS.keys())]


def parse_all(texts: Mapping[str, str]) -> dict[str, int]:
    return {parse_name(name): parse(parse_name(name), text.strip()) for name, text in texts.items()}


def parse_name(text: str) -> str:
    if text.lower() in LABELS or text == KUBERNETES_GPU:
        return GPU if text == KUBERNETES_GPU else text.lower()
    if typed := re.fullmatch(r"gpu: ?(\w[-\w ]{0,40})", text, re.ASCII | re.IGNORECASE):
        return f"{GPU}:{accelerators.canonical(typed[1])}"
    try:
        return check_resource_name(text)
    except ValueError:
        examples = "cpu, memory, gpu, pods, a type such as gpu:A100, or an extended one such as example.com/fpga"
        raise ValueError(f"“{text}” is not a resource. Use {examples}.") from None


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
    return say_memory(amount) if resource == MEMORY else write(resource, amount)


def say(resource: str, amount: int) -> str:
    """For a sentence: `1.5 CPU`, `8 GiB of memory`, `3 pods`."""
    if resource == CPU:
        return f"{say_amount(CPU, amount)} CPU"
    if resource == MEMORY:
        return f"{say_amount(MEMORY, amount)} of memory" if amount else "no memory"
    if pool_of(resource):
        return f"{say_count(amount, 'pod')} in pool {pool_of(resource)}"
    if resource in (GPU, PODS) or gpu_type(resource):
        return say_count(amount, "pod" if resource == PODS else label(resource))
    return f"{amount:,} {resource}"


def in_public_units(amounts: Resources) -> dict[str, float]:
    """As the API gives them: CPU in cores."""
    return {name: amount / 1000 if name == CPU else amount for name, amount in amounts.items()}
