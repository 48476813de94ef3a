"""What a job's pods use against what they asked for, and what follows from that."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from jobs.kinds.base import keyed_groups
from jobs.spec.model import Group, JobSpec, Shape
from jobs.spec.ray_nodes import USUAL_HEAD
from portal.text.quantities import GIB, MIB, cpu_quantity, memory_quantity
from quotas.engine.resources import CPU, GPU, MEMORY

IDLE_SHARE = 0.05
FEWEST_SAMPLES = 4
ENOUGH_COVERAGE = 0.8  # of a run, for its peaks to be known
WORTH_IT = 0.6  # a suggestion is at most this share of the request
# Samples miss short bursts. Too little memory kills a pod, while too little CPU only slows it.
HEADROOM = {CPU: 1.25, MEMORY: 1.5}
# A burst between two samples can be of any size, so memory goes down in steps, and in smaller ones where it is cheap.
DEEPEST_CUT, LITTLE_MEMORY = 4, GIB

Reading = Mapping[str, float]  # of one pod, in the units of `resources`; a GPU that is half busy is 0.5


class ResourceUse(NamedTuple):
    """Of one resource, by one pod of a group."""

    latest: float = 0  # this and `mean` are means over the pods
    mean: float = 0
    peak: float = 0  # of the busiest pod
    samples: int = 0

    def with_sample(self, amounts: Sequence[float]) -> "ResourceUse":
        latest, samples = fmean(amounts), self.samples + 1
        return ResourceUse(latest, self.mean + (latest - self.mean) / samples, max(self.peak, *amounts), samples)


UseByGroup = dict[str, dict[str, ResourceUse]]  # by the key of a group, and by resource


def with_readings(uses: UseByGroup, readings: Mapping[str, Sequence[Reading]]) -> UseByGroup:
    result = {key: dict(each) for key, each in uses.items()}
    for key, pods in readings.items():
        for name in (CPU, MEMORY, GPU):
            if amounts := [each[name] for each in pods if name in each]:
                own = result.setdefault(key, {})
                own[name] = own.get(name, ResourceUse()).with_sample(amounts)
    return result


def idle_resource(spec: JobSpec, readings: Mapping[str, Sequence[Reading]]) -> str:
    """Blank while it works. Where its GPUs are measured, they decide."""
    groups = keyed_groups(spec)
    for name in (GPU, CPU):
        pairs = [
            (each[name], groups[key].pod_demand[name]) for key in readings for each in readings[key] if name in each
        ]
        if asked := sum(amount for _, amount in pairs):
            return name if sum(used for used, _ in pairs) < IDLE_SHARE * asked else ""
    return ""


def well_sampled(uses: UseByGroup) -> UseByGroup:
    """Without what was seen only now and then, as a GPU is when its exporter is mostly down."""
    found = {}
    for key, own in uses.items():
        fewest = max([FEWEST_SAMPLES, *(ENOUGH_COVERAGE * each.samples for each in own.values())])
        found[key] = {name: use for name, use in own.items() if use.samples >= fewest}
    return found


def smaller_shapes(spec: JobSpec, uses: UseByGroup) -> dict[str, Shape]:
    """By the key of each group that would have done with much less."""
    shapes = {}
    for key, group in keyed_groups(spec).items():
        measured = {name: use for name, use in uses.get(key, {}).items() if use.samples >= FEWEST_SAMPLES}
        enough = {name: _enough(name, measured[name].peak, group, spec) for name in HEADROOM if name in measured}
        less = {name: amount for name, amount in enough.items() if amount <= WORTH_IT * group.pod_demand[name]}
        if spec.kind == "spark":  # its pods must hold their heaps, however little of those is used
            less.pop(MEMORY, None)
        shape = group.pod.but(**less)
        if group.pod.gpu and GPU in measured and measured[GPU].peak < IDLE_SHARE:
            shape = shape.but(gpu=0, accelerator="")
        if shape != group.pod:
            shapes[key] = shape
    return shapes


def say_shapes(spec: JobSpec, shapes: Mapping[str, Shape]) -> list[str]:
    """A sentence for each of the `smaller_shapes`."""
    advice, groups = [], keyed_groups(spec)
    for key, shape in shapes.items():
        pod = groups[key].pod
        memory = f"{memory_quantity(shape.memory)} of memory instead of {memory_quantity(pod.memory)}"
        changes = {
            f"{cpu_quantity(shape.cpu)} CPU instead of {cpu_quantity(pod.cpu)}": shape.cpu < pod.cpu,
            memory: shape.memory < pod.memory,
            "no GPU": shape.gpu < pod.gpu,
        }
        said = ", and ".join(words for words, is_smaller in changes.items() if is_smaller)
        advice.append(f"Each pod of {groups[key].name} would probably do with {said}.")
    return advice


def _enough(resource: str, peak: float, group: Group, spec: JobSpec) -> int:
    amount = peak * HEADROOM[resource]
    if resource == CPU:
        step = 1000 if amount > 1000 or spec.kind == "ray" else 100  # Ray counts whole cores
    else:
        asked = group.pod_demand[MEMORY]
        amount = max(amount, asked / DEEPEST_CUT, min(asked / 2, LITTLE_MEMORY))
        amount = max(amount, USUAL_HEAD if (spec.kind, group.role) == ("ray", "head") else 0)
        step = GIB if amount > GIB or spec.kind == "ray" else 128 * MIB
    return max(1, math.ceil(amount / step)) * step
