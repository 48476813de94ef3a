"""The many spellings of a GPU's type, and the node labels that carry them."""

import re

# Set by NVIDIA's feature discovery, Karpenter, GKE, and by hand.
KNOWN_LABELS = (
    "nvidia.com/gpu.product",
    "karpenter.k8s.aws/instance-gpu-name",
    "cloud.google.com/gke-accelerator",
    "ray.io/accelerator-type",
)
# On GKE these are attached to a general machine, so its instance type does not tell.
GKE_NAMES = {"T4": "nvidia-tesla-t4", "V100": "nvidia-tesla-v100", "P4": "nvidia-tesla-p4", "P100": "nvidia-tesla-p100"}


def canonical(text: str) -> str:
    """Ray's name: `Tesla-T4` and `t4-16gb` are T4, and `NVIDIA-A100-SXM4-80GB` is A100-80G."""
    words = [word for word in re.split(r"[-_ ]", text.upper()) if word not in ("NVIDIA", "TESLA", "")]
    size = next((word[:3] for word in words if re.fullmatch(r"[48]0GB?", word)), "")
    model = "-".join(word for word in words if not re.fullmatch(r"\d+GB?|SXM\d?|PCIE|HBM\d\w?", word))
    return f"A100-{size}" if model == "A100" and size else model


def satisfies(have: str, wanted: str) -> bool:
    """Asking for A100 accepts either size."""
    return f"{canonical(have)}-".startswith(f"{canonical(wanted)}-")
