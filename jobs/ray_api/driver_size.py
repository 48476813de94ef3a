"""`--entrypoint-num-cpus` and its like. The driver always runs on the head, so the head must have what they ask for."""

import math
from collections.abc import Sequence
from typing import Any

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_memory
from jobs.ray_api.request import JobSubmitRequest
from jobs.spec import ray_nodes
from jobs.spec.groups import read_groups
from jobs.spec.model import Group
from jobs.spec.notes import Notes
from jobs.spec.schema import JobFile
from portal.text.quantities import MIB


def is_asked_for(request: JobSubmitRequest) -> bool:
    sizes = (request.entrypoint_num_cpus, request.entrypoint_num_gpus, request.entrypoint_memory)
    return any([*sizes, *request.entrypoint_resources.values()])


def lone_head(request: JobSubmitRequest) -> dict[str, Any]:
    """For an address without a compute config. The memory comes on top of a usual head's, which Ray itself needs."""
    [usual] = read_groups(JobFile(entrypoint="true"), Notes())
    size = {
        "CPU": max(usual.asked.cpu // 1000, math.ceil(request.entrypoint_num_cpus)),
        "memory": f"{math.ceil((usual.asked.memory + request.entrypoint_memory) / MIB)}Mi",
        "GPU": math.ceil(request.entrypoint_num_gpus),
    }
    custom = {name: math.ceil(amount) for name, amount in request.entrypoint_resources.items()}
    return {"required_resources": size} | ({"resources": custom} if custom else {})


def require_room(request: JobSubmitRequest, head: Group) -> None:
    if request.entrypoint_label_selector:
        raise InputError("The driver always runs on the head. Leave this option out.", "entrypoint_label_selector")
    amounts = [
        ("entrypoint_num_cpus", request.entrypoint_num_cpus, head.shape.cpu / 1000, "{:g} CPU".format),
        ("entrypoint_num_gpus", request.entrypoint_num_gpus, head.shape.gpu, "{:g} GPU".format),
        ("entrypoint_memory", request.entrypoint_memory, head.shape.memory, say_memory),
    ]
    for key, asked, held, say in amounts:
        if asked > held:
            raise _refusal(say(held), key)
    for name, asked in request.entrypoint_resources.items():
        if asked > (held := head.advertised.get(name, 0)):
            raise _refusal(f"{held:g} of {name}", "entrypoint_resources")


def warnings(request: JobSubmitRequest, groups: Sequence[Group]) -> list[str]:
    """The driver has a head to itself only if that runs no tasks."""
    if is_asked_for(request) and ray_nodes.runs_tasks(groups[0], groups):
        return ["The head has what the entrypoint asks for, but Ray does not reserve it. Tasks there may use it too."]
    return []


def _refusal(held: str, key: str) -> InputError:
    how = "Choose a compute config with a larger head, or ask for this in a task or an actor."
    return InputError(f"The driver always runs on the head, which has {held}. {how}", key)
