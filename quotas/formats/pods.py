"""What a pod asks of its node, counted as the scheduler and Kueue count it."""

from collections.abc import Iterable, Mapping
from typing import Any

from quotas.engine.resources import CPU, MEMORY, PODS, Resources, total
from quotas.formats.amounts import read_amounts


def pod_demand(spec: Mapping[str, Any]) -> dict[str, int]:
    """Init containers run one by one before the rest, but a sidecar among them stays to the end."""
    sidecars: dict[str, int] = {}
    stages = []
    for container in spec.get("initContainers") or []:
        stages.append(total([sidecars, _requests(container)]))
        if container.get("restartPolicy") == "Always":
            sidecars = stages[-1]
    stages.append(total([sidecars, *map(_requests, spec.get("containers") or [])]))
    whole_pod = {name: amount for name, amount in _requests(spec).items() if name in (CPU, MEMORY)}
    return total([_largest(stages) | whole_pod, read_amounts(spec.get("overhead") or {}), {PODS: 1}])


def _requests(holder: Mapping[str, Any]) -> dict[str, int]:
    """A limit without a request is the request."""
    given = holder.get("resources") or {}
    return read_amounts(given.get("limits") or {}) | read_amounts(given.get("requests") or {})


def _largest(stages: Iterable[Resources]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for stage in stages:
        largest |= {name: max(amount, largest.get(name, 0)) for name, amount in stage.items()}
    return largest
