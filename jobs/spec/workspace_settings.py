"""What someone chooses for a workspace, and the job file that this stands for."""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from jobs.spec.model import Frozen

# The other keys of a job file have a setting of their own, or make no sense for a workspace.
JOB_KEYS = ("env_vars", "secrets", "volumes", "ports", "priority", "borrow", "timeout_s", "compute_config")
MAX_WORKERS = 1000
_PATHS = {"image_uri": "image", "CPU": "cpu", "memory": "memory", "GPU": "gpus", "accelerator": "accelerator"}


def _known(keys: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(keys.keys() - set(JOB_KEYS)):
        raise ValueError(f"A workspace does not take {unknown[0]}. It takes: {', '.join(JOB_KEYS)}.")
    return keys


Line = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f]*$")]


class WorkspaceSettings(Frozen):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    image: Line = ""  # blank: the queue's default
    cpu: Line = "1"
    memory: Line = "4Gi"
    gpus: Annotated[int, Field(ge=0, le=64)] = 0
    accelerator: Line = ""
    ray_workers: Annotated[int, Field(ge=0, le=MAX_WORKERS)] | None = None  # None: no Ray. 0: only a head.
    job_keys: Annotated[dict[str, Any], AfterValidator(_known)] = {}

    def job_file(self, name: str, entrypoint: str) -> dict[str, Any]:
        """With Ray workers, they have the GPUs, and the head has only the same CPU and memory."""
        cpus = {"CPU": self.cpu, "memory": self.memory}
        size = cpus | {key: value for key, value in [("GPU", self.gpus), ("accelerator", self.accelerator)] if value}
        if self.ray_workers is None:
            config: dict[str, Any] = {"worker_nodes": [{"name": "main", "required_resources": size}]}
        else:
            config = {"head_node": {"required_resources": cpus if self.ray_workers else size}}
            workers = {"name": "worker", "required_resources": size, "max_nodes": self.ray_workers}
            config |= {"worker_nodes": [workers]} if self.ray_workers else {}
        kind = "batch" if self.ray_workers is None else "ray"
        image = {"image_uri": self.image} if self.image else {}
        return {"name": name, "kind": kind, **image, "entrypoint": entrypoint, "compute_config": config} | self.job_keys

    def setting_for(self, path: str) -> str:
        """The setting that a message about this place in the job file is about."""
        if path.replace("[", ".").partition(".")[0] in self.job_keys:
            return f"job_keys.{path}"
        return _PATHS.get(path.rpartition(".")[2], path if path in ("queue", "cluster") else "")
