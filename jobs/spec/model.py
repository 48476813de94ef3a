"""The one job description. Every format is read into it, and it is stored with the job as JSON."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from quotas.engine import resources

DEFAULT_START_TIMEOUT_S = 30 * 60


class Group(BaseModel):
    """Pods of one shape."""

    model_config = ConfigDict(frozen=True)

    name: str
    role: Literal["head", "worker"]
    count: int
    cpu: int  # millicores
    memory: int  # bytes
    gpu: int = 0
    advertised: dict[str, float] = {}  # what Ray is told the node has, where that differs from the pod's size

    @property
    def pod_demand(self) -> dict[str, int]:
        return {resources.CPU: self.cpu, resources.MEMORY: self.memory, resources.GPU: self.gpu, resources.PODS: 1}


class JobSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    kind: str
    queue: str = ""
    job_set: str = ""
    priority: int = 0
    entrypoint: str
    image: str = ""
    env: dict[str, str] = {}
    files: dict[str, str] = {}  # small text files for the working directory, by name
    max_retries: int = 1
    timeout_s: int | None = None
    start_timeout_s: int = DEFAULT_START_TIMEOUT_S
    groups: list[Group]

    @property
    def pod_count(self) -> int:
        return sum(group.count for group in self.groups)

    @property
    def demand(self) -> dict[str, int]:
        """What the job holds while it runs. The preview, admission and the charts all use this."""
        return resources.total(
            {name: amount * group.count for name, amount in group.pod_demand.items()} for group in self.groups
        )
