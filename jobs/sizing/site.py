"""What sizing knows of a cluster: the operator's policy, the catalogue, and the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from jobs.sizing.catalogue import Catalogue
from portal.text.accelerators import KNOWN_LABELS, canonical
from portal.text.quantities import MIB
from quotas.engine.machines import Taint
from quotas.profile import LabelKey, LabelValue

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
ARCHITECTURE_LABEL = "kubernetes.io/arch"
CAPACITY_TYPE_LABEL = "karpenter.sh/capacity-type"
HOSTNAME_LABEL = "kubernetes.io/hostname"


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


@dataclass(frozen=True)
class Site:
    catalogue: Catalogue
    policy: Policy = field(default_factory=Policy)
    nodes: list[Node] = field(default_factory=list)
    is_fixed: bool = False  # its nodes are known, and no other kind will come
    checks_hardware: bool = True  # False where there is no cluster to check against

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
