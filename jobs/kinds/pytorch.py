"""Every pod runs the entrypoint as one node of a `torchrun` group, or as one rank. All must succeed."""

import re
from collections.abc import Mapping, Sequence

from jobs.kinds.base import SHELL, Phase, PodLayout, PodStatus, Program, kept_if_failed, keyed_groups
from jobs.kinds.batch import Batch
from jobs.spec.model import Group, JobSpec

PORT = 29500
_WITH_RANK = 'rank=$(($1 + JOBDECK_INDEX)); shift; export RANK=$rank NODE_RANK=$rank PET_NODE_RANK=$rank; exec "$@"'
# What Gloo, NCCL, the store and torchrun say in a rank that has only lost another, or was told to stop.
_BYSTANDER = re.compile(
    r"Connection (closed|reset) by peer|Connection was likely closed|Broken pipe|remote process exited|"
    r"ncclRemoteError|Dist(Network|Store)Error|Rendezvous\w*Error|got signal: 15"
)


class PyTorch(Batch):
    label = "PyTorch"
    needs_service = True

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        address, port = layout.head_host, str(layout.head_port if layout.shared_host else PORT)
        env = {"MASTER_ADDR": address, "MASTER_PORT": port, "WORLD_SIZE": str(spec.pod_count)}
        # torchrun reads each of its options from a variable too, and sets the others anew for its processes.
        env |= {"PET_MASTER_ADDR": address, "PET_MASTER_PORT": port, "PET_NNODES": str(spec.pod_count)}
        env["PET_NPROC_PER_NODE"] = spec.env.get("PET_NPROC_PER_NODE", str(max(1, group.pod.gpu)))
        # Lightning takes this variable to mean that all the pod's processes are started, and would wait for the others.
        env |= {"LOCAL_RANK": "0"} if env["PET_NPROC_PER_NODE"] == "1" else {}
        env |= {"GLOO_SOCKET_IFNAME": "lo"} if layout.shared_host else {}
        command = ["/bin/sh", "-c", _WITH_RANK, "sh", str(_first_rank(spec, group)), *SHELL, spec.entrypoint]
        return Program(kept_if_failed(command, spec), env)


def _first_rank(spec: JobSpec, group: Group) -> int:
    return sum(each.count for each in spec.groups[: spec.groups.index(group)])


def rank_of(spec: JobSpec, pod: PodStatus) -> int:
    return _first_rank(spec, keyed_groups(spec)[pod.group]) + (pod.index or 0)


def first_to_fail(pods: Sequence[PodStatus], last_lines: Mapping[str, Sequence[tuple[str, str]]]) -> PodStatus | None:
    """The others follow it within the one second that Kubernetes' times tell apart, so their last words decide.

    `last_lines` has the time and text of each, by the pod's name.
    """

    def failed_at(pod: PodStatus) -> str:
        times = [
            time
            for time, text in last_lines.get(pod.name, [])
            if text.lstrip("[rank0123456789]: ").startswith("Traceback")
        ]
        return times[0] if times else pod.finished_at.isoformat() if pod.finished_at else "9"

    def is_at_fault(pod: PodStatus) -> bool:
        has_failed = pod.phase == Phase.FAILED or pod.exit_code not in (None, 0, 137, 143)
        return has_failed and not any(_BYSTANDER.search(text) for _, text in last_lines.get(pod.name, []))

    return min(filter(is_at_fault, pods), key=failed_at, default=None)
