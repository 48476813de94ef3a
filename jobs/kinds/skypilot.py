"""Every pod runs a SkyPilot task's setup, waits for the others, and then runs the entrypoint. All must succeed."""

from pathlib import Path

from jobs.kinds.base import PodLayout, PodStatus, Program, kept_if_failed
from jobs.kinds.distributed import Distributed, unless_set
from jobs.kinds.pytorch import PyTorch
from jobs.spec.model import Group, JobSpec

PORT = 29399
_START, _BARRIER = "skypilot_start.sh", "skypilot_barrier.pl"


class SkyPilot(Distributed):
    label = "SkyPilot"
    needs_cluster = False
    image_advice = "A task with several nodes needs Perl, which every image based on Debian or Ubuntu has."
    bystander = PyTorch.bystander  # what most tasks with several nodes run

    def helper_files(self) -> dict[str, str]:
        return {name: Path(__file__).with_name(name).read_text("utf-8") for name in (_START, _BARRIER)}

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        env = {"SKYPILOT_NUM_NODES": str(spec.pod_count)}
        env |= dict.fromkeys(["SKYPILOT_NUM_GPUS_PER_NODE", "SKYPILOT_SETUP_NUM_GPUS_PER_NODE"], str(group.pod.gpu))
        env |= unless_set({"SKYPILOT_JOB_RANK": "0", "SKYPILOT_NUM_JOBS": "1"}, spec)
        env |= {
            "JOBDECK_BARRIER": f"{layout.head_host}:{layout.head_port if layout.shared_host else PORT}",
            "JOBDECK_START_TIMEOUT": str(spec.start_timeout_s),
            "JOBDECK_OWN_VARIABLES": " ".join([*spec.env, *spec.secret_variables]),
            "JOBDECK_HAS_WORKDIR": "yes" if spec.code.upload else "",
        }
        env |= {"GLOO_SOCKET_IFNAME": "lo"} if layout.shared_host else {}
        command = ["/bin/sh", f"{layout.helper_dir}/{_START}", spec.setup, spec.entrypoint]
        return Program(kept_if_failed(command, spec), env)

    def member(self, spec: JobSpec, pod: PodStatus) -> str:
        return f"Node {pod.index or 0}"
