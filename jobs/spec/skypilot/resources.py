"""A task's `resources`, as the alternatives that they allow. Each becomes a group of a compute config."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from jobs.spec.manifests import fields
from jobs.spec.manifests.fields import Custom, Object, Reading, alike, left_out, refused, text
from jobs.spec.model import KeyMessage
from jobs.spec.notes import Notes
from portal.text.accelerators import canonical
from portal.text.quantities import GIB, cpu_quantity, memory_quantity, parse_cpu
from portal.text.yaml import KeyPath

MAX_ALTERNATIVES = 50
MAX_PORTS = 20
PATH: KeyPath = ("resources",)
# As SkyPilot sizes a pod whose task does not say.
_CPU, _CPU_PER_GPU, _MEMORY_PER_CPU, _MEMORY_PER_CPU_WITH_GPUS = 2000, 4000, GIB, 4 * GIB
_SIZE = re.compile(r"(\d{1,12}(?:\.\d{0,12})?|\.\d{1,12}) ?(?:([kmgtp])(?:b|ib?))?\+?", re.IGNORECASE | re.ASCII)
_BY_MEMORY = re.compile(r"(\w+:)?\d+[mgt]b\+?(:\d+)?", re.IGNORECASE)
_POD_SIZE = re.compile(r"([\d.]+)CPU--([\d.]+)GB(?:--(.+))?", re.IGNORECASE)
_NOT_NVIDIA = re.compile(r"tpu|inferentia|trainium|gaudi|mi\d|radeon", re.IGNORECASE)
_FIRST_THAT_FITS = (
    "Jobdeck takes the first of these that the cluster has nodes for. It does not compare prices, "
    "or move on to the next while the first is busy."
)


def _cpus(value: str) -> int:
    """`4+` means at least four, and a pod can have exactly that."""
    return _positive(parse_cpu(value.removesuffix("+")))


def _size(value: str) -> int:
    if not (found := _SIZE.fullmatch(value)):
        raise ValueError(f"“{value}” is not a size. Write it like 16, 16+ or 512MB; a bare number is in GB.")
    return _positive(math.ceil(Decimal(found[1]) * 1024 ** ("kmgtp".index((found[2] or "g").lower()) + 1)))


def _positive(amount: int) -> int:
    if not amount:
        raise ValueError("This must be more than 0.")
    return amount


def _accelerator(value: str) -> tuple[str, float]:
    if _BY_MEMORY.fullmatch(value):
        return value, 1
    name, colon, count = value.partition(":")
    if re.fullmatch(r"[\d. ]+", value):
        raise ValueError(f"Name the GPU's type too, as in L4:{value}.")
    if not (re.fullmatch(r"[\w. -]+", name) and (not colon or re.fullmatch(r" *\d{0,6}\.?\d{1,6}", count))):
        raise ValueError(f"“{value}” is not an accelerator. Write it like L4 or A100:8.")
    if colon and not float(count):
        raise ValueError("The count must be more than 0.")
    return name.strip(), float(count or 1)


def _accelerators(reading: Reading, value: Any, path: KeyPath) -> list[tuple[str, float]]:
    """YAML reads `{L4:1, A10G}` as keys without values."""
    if isinstance(value, dict):
        value = [name if count is None else f"{name}:{count}" for name, count in value.items()]
    found = [reading.read(_accelerator, each, path) for each in (value if isinstance(value, list) else [value])]
    return [each for each in found if each]


def _instance_type(reading: Reading, value: Any, path: KeyPath) -> str | Object:
    """A machine's name or, for SkyPilot's name of a pod's size, the settings that it stands for."""
    name = str(reading.read(text, value, path) or "")
    if not (found := _POD_SIZE.fullmatch(name)):
        return name
    gpus = {"accelerators": [_accelerator(found[3])]} if found[3] else {}
    return {"cpus": _cpus(found[1]), "memory": _size(found[2]), **gpus}


def _image(reading: Reading, value: Any, path: KeyPath) -> str:
    """With its `docker:`, if it is a container's. A mapping has one for each region."""
    if isinstance(value, dict):
        images = reading.read(fields.texts, value, path)
        if "docker" in images:
            return f"docker:{images['docker'].removeprefix('docker:')}"
        if len(set(images.values())) > 1 and all(each.startswith("docker:") for each in images.values()):
            reading.notes.warn(path, "Only the first of these images is used.")
        value = next(iter(images.values()), "")
    return str(reading.read(text, value, path) or "")


def _ports(reading: Reading, value: Any, path: KeyPath) -> dict[str, str]:
    numbers: list[int] = []
    for each in value if isinstance(value, list) else [value]:
        for word in str(each).split(","):
            found = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", word.strip())
            if not (found and 1 <= int(found[1]) <= int(found[2] or found[1]) <= 65535):
                raise ValueError("Expected a port such as 8080, or a range such as 8080-8083.")
            numbers += range(int(found[1]), int(found[2] or found[1]) + 1)[: MAX_PORTS + 1]
    numbers = list(dict.fromkeys(numbers))
    which = f"Only the first {MAX_PORTS} are used. " * (len(numbers) > MAX_PORTS)
    reading.notes.warn(path, f"{which}Ports are not public here: you reach those of the first pod through the portal.")
    return {f"port-{number}": str(number) for number in numbers[:MAX_PORTS]}


_STRATEGY = left_out("Not used: a job that loses a node or is evicted always runs again, where its queue allows.")
_RECOVERY = {
    "strategy": _STRATEGY,
    "max_restarts_on_errors": fields.count,
    "recover_on_exit_codes": left_out("Not used: these codes count as failures, up to max_restarts_on_errors."),
}


def _recovery(reading: Reading, value: Any, path: KeyPath) -> Any:
    return reading.read(_RECOVERY if isinstance(value, dict) else _STRATEGY, value, path)


def _autostop(reading: Reading, value: Any, path: KeyPath) -> None:
    if isinstance(value, dict) and value.get("hook"):
        reading.notes.block((*path, "hook"), "Jobdeck runs no hooks. Put these commands at the end of run.")
    else:
        reading.notes.warn(path, "Not needed: a job's pods are removed when it ends.")


_ONE = {
    "cpus": _cpus,
    **alike(_size, "memory disk_size ephemeral_storage"),
    **alike(Custom(_accelerators), "accelerators gpus"),
    "instance_type": Custom(_instance_type),
    "use_spot": fields.flag,
    "image_id": Custom(_image),
    "ports": Custom(_ports),
    "priority": fields.whole,
    "job_recovery": Custom(_recovery),
    "spot_recovery": _STRATEGY,  # its former name
    "autostop": Custom(_autostop),
    **alike(left_out("Not used: the queue's cluster decides where jobs run."), "infra cloud region zone"),
    **alike(
        left_out("Not used: settings for a cloud provider do not apply to pods."),
        "disk_tier network_tier local_disk accelerator_args",
    ),
    **alike(left_out("Not used: the queue's pod profile sets these."), "labels priority_class"),
    "max_hourly_cost": left_out("Not used: a queue has a budget, but a job has no limit on its price."),
    "volumes": refused("Jobdeck creates no disks. Name one of the queue's volumes under the task's own volumes."),
}
RULES = _ONE | {"any_of": [_ONE], "ordered": [_ONE]}


@dataclass
class Alternative:
    """One way to give a task its resources."""

    settings: Object
    own_keys: dict[str, KeyPath] = field(default_factory=dict)  # where those are that it does not share
    accelerator: str = ""
    count: float = 0

    def path(self, key: str) -> KeyPath:
        key = "gpus" if key == "accelerators" and "gpus" in self.settings else key
        return self.own_keys.get(key, (*PATH, key))

    @property
    def image(self) -> str:
        return str(self.settings.get("image_id", "")).removeprefix("docker:").strip()

    @property
    def refusal(self) -> KeyMessage | None:
        if _BY_MEMORY.fullmatch(self.accelerator):
            return self.path("accelerators"), "Jobdeck cannot choose a GPU by its memory. Name its type, as in L4:1."
        if _NOT_NVIDIA.match(self.accelerator):
            how = "A job file can ask for other devices, under required_resources."
            return self.path("accelerators"), f"{self.accelerator} is not an NVIDIA GPU. {how}"
        image = self.settings.get("image_id", "")
        # On Kubernetes SkyPilot takes a container's name without the prefix too.
        if re.match(r"skypilot:|ami-|projects/|ocid1\.|/subscriptions/|[^:/]+(:[^:/]+){3}$", image):
            return self.path("image_id"), f"{image} is a machine's image. Name a container's, as in docker:python:3.12."
        return None

    def as_group(self, notes: Notes) -> Object:
        given, gpus = self.settings, math.ceil(self.count)
        group: Object = {"required_resources": {}}
        if scratch := given.get("ephemeral_storage") or given.get("disk_size"):
            group["required_resources"]["scratch"] = memory_quantity(scratch)
        if "use_spot" in given:
            group["market_type"] = "PREFER_SPOT" if given["use_spot"] else "ON_DEMAND"
        if given.get("use_spot"):
            notes.warn(self.path("use_spot"), "Spot nodes are preferred, but the job may also run on others.")
        if given.get("instance_type") and not gpus:
            for key in (key for key in ("cpus", "memory") if key in given):
                notes.warn(self.path(key), "Not used: instance_type gives the size.")
            return group | {"instance_type": given["instance_type"]}

        if given.get("instance_type"):
            notes.warn(self.path("instance_type"), "Not used: accelerators, cpus and memory give the size.")
        if gpus != self.count:
            notes.warn(self.path("accelerators"), f"Pods do not share a GPU, so each gets {gpus}.")
        if re.search(r"\dGB$", self.accelerator.upper()) and not canonical(self.accelerator).endswith("G"):
            taken = f"Jobdeck takes {self.accelerator} for any {canonical(self.accelerator)}, whatever its memory."
            notes.warn(self.path("accelerators"), taken)
        cpu = given.get("cpus") or _CPU_PER_GPU * gpus or _CPU
        memory = given.get("memory") or cpu * (_MEMORY_PER_CPU_WITH_GPUS if gpus else _MEMORY_PER_CPU) // 1000
        group["required_resources"] |= {"CPU": cpu_quantity(cpu), "memory": memory_quantity(memory)}
        group["required_resources"] |= {"GPU": str(gpus), "accelerator": self.accelerator} if gpus else {}
        return group


def alternatives(resources: Object, notes: Notes) -> list[Alternative]:
    """At least one, in the order to try them. `resources` has been read by `RULES`."""
    if "any_of" in resources and "ordered" in resources:
        notes.error((*PATH, "ordered"), "Give either any_of or ordered, not both.")
    list_key = "any_of" if "any_of" in resources else "ordered"
    found = []
    for position, own in enumerate(resources.get(list_key) or [{}]):
        settings, own_keys = resources | own, {key: (*PATH, list_key, position, key) for key in own}
        if "accelerators" in settings and "gpus" in settings:
            notes.error(Alternative(settings, own_keys).path("gpus"), "Give either accelerators or gpus, not both.")
        if isinstance(settings.get("instance_type"), dict):
            own_keys |= dict.fromkeys(settings["instance_type"], Alternative(settings, own_keys).path("instance_type"))
            settings |= settings.pop("instance_type")
        offered = settings.get("accelerators") or settings.get("gpus") or [("", 0)]
        found += [Alternative(settings, own_keys, name, count) for name, count in offered]
        if len(found) > MAX_ALTERNATIVES:
            notes.error(PATH, f"A task has at most {MAX_ALTERNATIVES} alternatives.")
            return found[:1]

    usable = _usable(found, notes)
    shapes = [each.as_group(Notes()) for each in usable]
    usable = [each for position, each in enumerate(usable) if shapes[position] not in shapes[:position]]
    if len(usable) > 1:
        notes.warn((*PATH, list_key) if resources.get(list_key) else usable[0].path("accelerators"), _FIRST_THAT_FITS)
    return usable


def _usable(found: list[Alternative], notes: Notes) -> list[Alternative]:
    first = next((each for each in found if not each.refusal), None)
    if first is None:
        notes.blockers += filter(None, (each.refusal for each in found))
        return [Alternative({key: value for key, value in found[0].settings.items() if key != "image_id"})]
    usable = []
    for each in found:
        of_the_job = ("image_id", "ports", "priority", "job_recovery")
        differing = next((key for key in of_the_job if each.settings.get(key) != first.settings.get(key)), None)
        if refusal := each.refusal:
            notes.warn(refusal[0], f"This alternative is left out. {refusal[1]}")
        elif differing:
            place = each.own_keys.get(differing) or next(iter(each.own_keys.values()), PATH)
            notes.warn(place, f"This alternative is left out, since a job has the same {differing} wherever it runs.")
        else:
            usable.append(each)
    return usable
