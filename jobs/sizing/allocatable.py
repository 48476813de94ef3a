"""How much of a machine a pod can request: less than the catalogue says, since the node keeps some for itself."""

from jobs.sizing.catalogue import InstanceType
from jobs.sizing.hardware import INSTANCE_TYPE_LABEL, ClusterHardware
from portal.text.quantities import GIB, MIB
from quotas.engine.resources import CPU, MEMORY

# The share of each stretch of a node's cores or memory that the kubelet keeps.
_CPU_RATES = [(1000, 0.06), (1000, 0.01), (2000, 0.005), (10**9, 0.0025)]  # EKS and GKE
_AKS_CPU_RATES = [(1000, 0.06), (1000, 0.04), (2000, 0.02), (10**9, 0.01)]
_GKE_MEMORY_RATES = [(4 * GIB, 0.25), (4 * GIB, 0.20), (8 * GIB, 0.10), (112 * GIB, 0.06), (2**60, 0.02)]

# EKS and AKS keep memory for each pod that the node could hold. On EKS: the most of any type up to so many cores.
_EKS_MAX_PODS = [(1, 16), (2, 78), (12, 118), (24, 394), (40, 492), (48, 737), (96, 1010), (10**9, 1514)]
_AKS_MAX_PODS = 250

# The hypervisor's and the kernel's share. Karpenter assumes more than they take, and buys machines by that.
_VM_OVERHEAD, _KARPENTER_VM_OVERHEAD = 0.05, 0.075
_EVICTION_THRESHOLD = 100 * MIB


def room_on(machine: InstanceType, hardware: ClusterHardware) -> tuple[int, int]:
    """The CPU and memory that a pod can request and still be placed, beside the kubelet and the daemon sets."""
    nodes = [node for node in hardware.nodes if node.labels.get(INSTANCE_TYPE_LABEL) == machine.name]
    sizes = [node.allocatable for node in nodes if node.allocatable.get(CPU) and node.allocatable.get(MEMORY)]
    if not (sizes and hardware.is_fixed):  # an autoscaler may go by its own estimate, whatever today's nodes have
        sizes.append(estimate(machine))

    def room(resource: str, for_daemon_sets: int) -> int:
        measured = [node.daemon_sets.get(resource, 0) for node in nodes]
        return min(size[resource] for size in sizes) - max([for_daemon_sets, *measured])

    return room(CPU, hardware.policy.daemon_cpu) // 10 * 10, room(MEMORY, hardware.policy.daemon_memory) // MIB * MIB


def estimate(machine: InstanceType) -> dict[str, int]:
    """The least that a node of this type has as allocatable. The form of its name tells the cloud."""
    cpu, overhead = _kept(machine.cpu, _CPU_RATES), _VM_OVERHEAD
    if machine.name.lower().startswith("standard_"):  # Standard_D8s_v5
        cpu = _kept(machine.cpu, _AKS_CPU_RATES)
        memory = min((20 * _AKS_MAX_PODS + 50) * MIB, machine.memory // 4)
    elif "." in machine.name:  # m5.2xlarge
        pods = next(pods for cores, pods in _EKS_MAX_PODS if machine.cpu <= cores * 1000)
        memory, overhead = min((11 * pods + 255) * MIB, machine.memory // 4), _KARPENTER_VM_OVERHEAD
    else:
        memory = _kept(machine.memory, _GKE_MEMORY_RATES)
    return {CPU: machine.cpu - cpu, MEMORY: int(machine.memory * (1 - overhead)) - memory - _EVICTION_THRESHOLD}


def _kept(amount: int, rates: list[tuple[int, float]]) -> int:
    kept = 0.0
    for length, share in rates:
        kept += min(amount, length) * share
        amount = max(0, amount - length)
    return round(kept)
