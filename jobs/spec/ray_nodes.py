"""What each Ray node is told about itself."""

from collections.abc import Iterator, Mapping

from jobs.spec.model import Group
from portal.text.quantities import MIB, say_memory
from portal.text.yaml import KeyPath

OBJECT_STORE_VARIABLE = "RAY_OBJECT_STORE_MEMORY"
SMALLEST_OBJECT_STORE = 75 * MIB  # Ray refuses less
SMALLEST_NODE = 256 * MIB


def advertised(group: Group, *, alone: bool) -> dict[str, float]:
    """A head only coordinates, unless it is alone. Whatever the file says wins."""
    if group.role == "head" and not alone:
        return {"CPU": 0, "GPU": 0} | group.advertised
    return {"CPU": max(1, group.cpu // 1000), "GPU": group.gpu} | group.advertised


def object_store_size(group: Group, env: Mapping[str, str]) -> int:
    asked = group.advertised.get("object_store_memory") or env.get(OBJECT_STORE_VARIABLE)
    return int(asked) if asked else group.memory * 3 // 10  # Ray's own share


def errors(groups: Mapping[KeyPath, Group], env: Mapping[str, str]) -> Iterator[tuple[KeyPath, str]]:
    variable: KeyPath = ("env_vars", OBJECT_STORE_VARIABLE)
    if not (env.get(OBJECT_STORE_VARIABLE) or "0").isdecimal():
        yield variable, "Ray reads this as a whole number of bytes."
        return
    for path, group in groups.items():
        for name in ("CPU", "GPU"):
            if group.advertised.get(name, 0) % 1:
                yield (*path, "resources", name), f"A Ray node advertises a whole number of {name}s."
        if group.memory < SMALLEST_NODE:
            yield (*path, "required_resources", "memory"), "Ray cannot start in less than 256Mi."
        elif not SMALLEST_OBJECT_STORE <= (store := object_store_size(group, env)) < group.memory:
            place = (*path, "resources") if "object_store_memory" in group.advertised else variable
            bounds = f"at least 75 MiB and less than the {say_memory(group.memory)} of group {group.name}"
            yield place, f"Ray's object store must be {bounds}; this is {say_memory(store)}."
