"""Every pod runs the entrypoint as one node of a `torchrun` group, or as one rank. All must succeed."""

import re

from jobs.kinds.base import SHELL, PodLayout, PodStatus, Program, kept_if_failed
from jobs.kinds.distributed import Distributed, first_rank, rank_of
from jobs.spec.model import Group, JobSpec

PORT = 29500
_WITH_RANK = 'rank=$(($1 + JOBDECK_INDEX)); shift; export RANK=$rank NODE_RANK=$rank PET_NODE_RANK=$rank; exec "$@"'
# What Gloo, NCCL, the store and torchrun say in a rank that has only lost another, or was told to stop.
_BYSTANDER = re.compile(
    r"Connection (closed|reset) by peer|Connection was likely closed|Broken pipe|remote process exited|"
    r"ncclRemoteError|Dist(Network|Store)Error|Rendezvous\w*Error|got signal: 15"
)


class PyTorch(Distributed):
    label = "PyTorch"
    needs_cluster = False
    bystander = _BYSTANDER

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        address, port = layout.head_host, str(layout.head_port if layout.shared_host else PORT)
        env = {"MASTER_ADDR": address, "MASTER_PORT": port, "WORLD_SIZE": str(spec.pod_count)}
        # torchrun reads each of its options from a variable too, and sets the others anew for its processes.
        env |= {"PET_MASTER_ADDR": address, "PET_MASTER_PORT": port, "PET_NNODES": str(spec.pod_count)}
        env["PET_NPROC_PER_NODE"] = spec.env.get("PET_NPROC_PER_NODE", str(max(1, group.pod.gpu)))
        # Lightning takes this variable to mean that all the pod's processes are started, and would wait for the others.
        env |= {"LOCAL_RANK": "0"} if env["PET_NPROC_PER_NODE"] == "1" else {}
        env |= {"GLOO_SOCKET_IFNAME": "lo"} if layout.shared_host else {}
        command = ["/bin/sh", "-c", _WITH_RANK, "sh", str(first_rank(spec.groups, group)), *SHELL, spec.entrypoint]
        return Program(kept_if_failed(command, spec), env)

    def member(self, spec: JobSpec, pod: PodStatus) -> str:
        return f"Rank {rank_of(spec, pod)}"
