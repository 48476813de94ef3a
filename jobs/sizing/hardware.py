"""What sizing knows of a cluster: the operator's policy, the catalogue, and the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from jobs.sizing.catalogue import Catalogue
from portal.text.accelerators import KNOWN_LABELS, canonical
from portal.text.quantities import MIB
from quotas.engine.machines import Taint
from quotas.spec.pod_profile import LabelKey, LabelValue

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
ARCHITECTURE_LABEL = "kubernetes.io/arch"
HOSTNAME_LABEL = "kubernetes.io/hostname"
_EKS_CAPACITY_LABEL, _EKS_COMPUTE_LABEL = "eks.amazonaws.com/capacityType", "eks.amazonaws.com/compute-type"
# A node with any of these is a spot node, and may have the same as a taint. Karpenter tries a pod's terms in order.
SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    _EKS_CAPACITY_LABEL: "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    mode: Literal["pods", "machines"] = "pods"
    memory_reserve_percent: Annotated[Decimal, Field(ge=0, le=50)] = Decimal(5)
    price_ratio: Annotated[Decimal, Field(ge=1, le=100)] = Decimal("1.5")
    price_margin: Annotated[Decimal, Field(ge=0, le=1000)] = Decimal(0)
    daemon_cpu: Annotated[int, Field(ge=0)] = 400  # millicores that daemon sets request on each node
    daemon_memory: Annotated[int, Field(ge=0)] = 512 * MIB
    accelerator_labels: dict[LabelValue, Annotated[dict[LabelKey, LabelValue], Field(min_length=1)]] = {}


@dataclass(frozen=True)
class Node:
    """A node that the cluster has now or, without a name, one kind of them."""

    labels: dict[str, str]
    allocatable: dict[str, int]
    scratch: int | None = None  # None when unknown
    name: str = ""
    taints: Sequence[Taint] = ()  # those that keep pods off it
    is_open: bool = True
    daemon_sets: dict[str, int] = field(default_factory=dict)  # what their pods on it request
    down_since: datetime | None = None  # since when it is not ready


@dataclass(frozen=True)
class ClusterHardware:
    catalogue: Catalogue
    policy: Policy = field(default_factory=Policy)
    nodes: list[Node] = field(default_factory=list)
    is_fixed: bool = False  # its nodes are known, and no other kind will come
    checks_hardware: bool = True  # False where there is no cluster to check against

    @property
    def spot_labels(self) -> dict[str, str]:
        """Those that pods may name here. EKS Auto Mode gets no node for a pod that names the label of node groups."""
        has_node_groups = any(_EKS_CAPACITY_LABEL in node.labels for node in self.nodes)
        has_auto_mode = any(node.labels.get(_EKS_COMPUTE_LABEL) == "auto" for node in self.nodes)
        may_name_it = has_node_groups and not has_auto_mode
        return {key: value for key, value in SPOT_LABELS.items() if key != _EKS_CAPACITY_LABEL or may_name_it}

    def accelerator_of(self, node: Node) -> tuple[str, dict[str, str]]:
        """Its type, or blank, and the labels that show it."""
        for accelerator, labels in self.policy.accelerator_labels.items():
            if labels.items() <= node.labels.items():
                return canonical(accelerator), labels
        machine = self.catalogue.find(node.labels.get(INSTANCE_TYPE_LABEL, ""))
        if machine and machine.accelerator:
            return machine.accelerator, {INSTANCE_TYPE_LABEL: node.labels[INSTANCE_TYPE_LABEL]}
        key = next((key for key in KNOWN_LABELS if key in node.labels), None)
        return (canonical(node.labels[key]), {key: node.labels[key]}) if key else ("", {})
