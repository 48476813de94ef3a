"""Which of its node's GPUs a container sees."""

from collections.abc import Iterable

# NVIDIA's runtime gives a container the GPUs that this variable names, and CUDA images set it to "all". The device
# plugin sets it only where GPUs are requested, and a pod's own value wins even there. So a job may not set it.
VISIBLE_GPUS = "NVIDIA_VISIBLE_DEVICES"


def gpu_variables(devices: Iterable[str]) -> dict[str, str]:
    """Slices and shares of a GPU have other names, such as nvidia.com/mig-1g.5gb or aliyun.com/gpu-mem."""
    has_a_gpu = any(name.startswith("nvidia.com/") or "gpu" in name for name in devices)
    return {} if has_a_gpu else {VISIBLE_GPUS: "void"}
