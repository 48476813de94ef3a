"""How the memory of a Spark job's pod is shared: by a heap, what lives outside it, and the master or the worker."""

import math
import re
from collections.abc import Mapping, Sequence

from jobdeck.text.amounts import say_memory
from jobs.spec.model import Group
from jobs.spec.notes import Notes
from portal.text.quantities import GIB, MIB

HEAPS = {"head": "spark.driver.memory", "worker": "spark.executor.memory"}  # by a group's role
_DAEMON_MIB = 256
_OVERHEAD_FACTOR = 1.4  # what Spark on Kubernetes allows beside the heap of a Python job
_LEAST_POD = GIB  # Spark refuses a heap below 450 MiB
_USUAL_POD = 2 * GIB


def mebibytes(value: str) -> int:
    """In Java's notation `512m` is mebibytes, and to Spark so is a bare number."""
    match = re.fullmatch(r"(\d{1,15})(b|[kmgtp]b?)?", value.strip().lower())
    if not match:
        raise ValueError(f"“{value}” is not an amount of memory as Spark reads it. Write it like 512m or 4g.")
    size: int = int(match[1]) * 1024 ** "bkmgtp".index((match[2] or "m")[0])
    return size // MIB


def beside_daemon(pod_memory: int) -> int:
    """In mebibytes, as is `heap_in`."""
    return pod_memory // MIB - _DAEMON_MIB


def heap_in(pod_memory: int) -> int:
    return int(beside_daemon(pod_memory) / _OVERHEAD_FACTOR)


def default_for(role: str, spark_conf: Mapping[str, str]) -> int:
    """For a pod whose memory the file does not give."""
    if HEAPS[role] not in spark_conf:
        return _USUAL_POD
    return max(_LEAST_POD, (math.ceil(mebibytes(spark_conf[HEAPS[role]]) * _OVERHEAD_FACTOR) + _DAEMON_MIB) * MIB)


def check(groups: Sequence[Group], spark_conf: Mapping[str, str], notes: Notes) -> None:
    for group in groups:
        key, memory = HEAPS[group.role], group.pod.memory
        if memory < _LEAST_POD:
            notes.error((*group.path, "required_resources", "memory"), "A pod of a Spark job needs at least 1Gi.")
        elif mebibytes(spark_conf.get(key, "0")) > beside_daemon(memory):
            message = f"This does not fit beside Spark's own {_DAEMON_MIB}Mi in a pod of {say_memory(memory)}."
            notes.error(("spark_conf", key), message)
