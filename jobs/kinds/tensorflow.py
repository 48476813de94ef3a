"""Every pod runs the entrypoint as one task of the cluster in `TF_CONFIG`. A group's name gives its tasks' type."""

import json
import re
from collections.abc import Sequence
from datetime import datetime

from jobs.kinds.base import SHELL, JobResult, PodLayout, PodStatus, Program, kept_if_failed, keyed_groups
from jobs.kinds.distributed import Distributed, first_rank, result_of_groups
from jobs.spec.model import Group, JobSpec
from jobs.spec.tensorflow_tasks import CHIEFS, task_type

PORT = 2222
# The pods of a group share one template, so only each pod itself can fill in its index.
_WITH_CONFIG = 'export TF_CONFIG="$1$(($2 + JOBDECK_INDEX))}}"; shift 2; exec "$@"'


class TensorFlow(Distributed):
    label = "TensorFlow"
    bystander = re.compile(r"UnavailableError|Collective ops is aborted|Socket closed|Connection reset by peer")

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        cluster: dict[str, list[str]] = {}
        for key, each in keyed_groups(spec).items():
            addresses = [f"{layout.host(key, index)}:{PORT}" for index in range(each.count)]
            cluster.setdefault(task_type(each), []).extend(addresses)
        if task_type(group) != "evaluator":  # it runs no server, and the others would wait for one
            cluster.pop("evaluator", None)
        config = {"cluster": cluster, "environment": "cloud", "task": {"type": task_type(group), "index": 0}}
        up_to_index = json.dumps(config).removesuffix("0}}")
        command = ["/bin/sh", "-c", _WITH_CONFIG, "sh", up_to_index, str(_first_index(spec, group))]
        return Program(kept_if_failed([*command, *SHELL, spec.entrypoint], spec))

    def result(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> JobResult | None:
        """Parameter servers never end, and nor do the workers of a chief that coordinates them."""
        types = {key: task_type(group) for key, group in keyed_groups(spec).items()}
        chief = [key for key in types if types[key] in CHIEFS]
        workers = [key for key in types if types[key] == "worker"]
        return result_of_groups(chief or workers or list(types), spec, pods, now)

    def member(self, spec: JobSpec, pod: PodStatus) -> str:
        group = keyed_groups(spec)[pod.group]
        return f"Task {task_type(group)}:{_first_index(spec, group) + (pod.index or 0)}"


def _first_index(spec: JobSpec, group: Group) -> int:
    return first_rank([each for each in spec.groups if task_type(each) == task_type(group)], group)
