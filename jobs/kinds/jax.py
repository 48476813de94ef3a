"""Every pod runs the entrypoint as one process of `jax.distributed`. All must succeed."""

import re

from jobs.kinds.base import SHELL, PodLayout, PodStatus, Program, kept_if_failed
from jobs.kinds.distributed import Distributed, first_rank, rank_of, sitecustomize, unless_set
from jobs.spec.model import Group, JobSpec

PORT = 6666
_START = """id=$(($1 + JOBDECK_INDEX))
export JAX_PROCESS_ID=$id OMPI_COMM_WORLD_RANK=$id PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$2"
shift 2
exec "$@"
"""


class Jax(Distributed):
    label = "JAX"
    bystander = re.compile(r"Connection (closed|reset) by peer|JAX distributed service detected fatal errors")

    def helper_files(self) -> dict[str, str]:
        return sitecustomize()

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        address = f"{layout.head_host}:{PORT}"
        env = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": str(spec.pod_count)}
        # JAX itself reads a process's id and their number only from a launcher's variables, such as Open MPI's.
        env |= {"OMPI_MCA_orte_hnp_uri": f"0.0;tcp://{address}", "OMPI_COMM_WORLD_SIZE": str(spec.pod_count)}
        env["OMPI_COMM_WORLD_LOCAL_RANK"] = "0"
        if group.pod.gpu:  # under a launcher it would take only one
            env |= unless_set({"JAX_LOCAL_DEVICE_IDS": ",".join(map(str, range(group.pod.gpu)))}, spec)
        start = ["/bin/sh", "-c", _START, "sh", str(first_rank(spec.groups, group)), layout.helper_dir]
        return Program(kept_if_failed([*start, *SHELL, spec.entrypoint], spec), env)

    def member(self, spec: JobSpec, pod: PodStatus) -> str:
        return f"Process {rank_of(spec, pod)}"
