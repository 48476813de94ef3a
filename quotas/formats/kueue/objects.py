"""The parts of Kueue's objects that Jobdeck reads, in v1beta2 and v1beta1."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import field_validator

from portal.text.names import is_namespace
from portal.text.yaml import Document
from quotas.formats.amounts import Part, Quantity, ResourceName
from quotas.formats.proposal import parse
from quotas.spec.pod_profile import Namespace

GROUP = "kueue.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
QUEUE_LABEL, PRIORITY_LABEL = f"{GROUP}/queue-name", f"{GROUP}/priority-class"
NAME_ANNOTATION = "jobdeck.io/name"  # the department's name, where Kubernetes cannot spell it
ROOT_ANNOTATION = "jobdeck.io/root"  # on a cohort that is a whole tree although it holds no queue
SHARED_ANNOTATION = "jobdeck.io/shared-namespace"  # one that the queue uses for want of its own
NAMESPACE_LABEL = "kubernetes.io/metadata.name"


class Metadata(Part):
    name: str
    namespace: Namespace | None = None
    annotations: dict[str, str | None] = {}


class ResourceQuota(Part):
    name: ResourceName
    nominalQuota: Quantity
    borrowingLimit: Quantity | None = None
    lendingLimit: Quantity | None = None


class FlavorQuotas(Part):
    name: str
    resources: list[ResourceQuota] = []

    @field_validator("resources")
    @classmethod
    def _each_once(cls, resources: list[ResourceQuota]) -> list[ResourceQuota]:
        for name, count in Counter(each.name for each in resources).items():
            if count > 1:
                raise ValueError(f"{name} is given twice in this flavor.")
        return resources


class ResourceGroup(Part):
    flavors: list[FlavorQuotas] = []


class FairSharing(Part):
    weight: Quantity = "1"


class Expression(Part):
    key: str
    operator: str
    values: list[str] = []


class Selector(Part):
    matchLabels: dict[str, str] = {}
    matchExpressions: list[Expression] = []

    @property
    def namespaces(self) -> list[str]:
        """Those that it picks by name."""
        listed = [each.values for each in self.matchExpressions if (each.key, each.operator) == (NAMESPACE_LABEL, "In")]
        named = [self.matchLabels.get(NAMESPACE_LABEL, ""), *next(iter(listed), [])]
        return [name for name in named if is_namespace(name)]


class Preemption(Part):
    reclaimWithinCohort: str = "Never"
    withinClusterQueue: str = "Never"
    borrowWithinCohort: dict[str, Any] = {}


class QuotaSpec(Part):
    parentName: str = ""
    cohortName: str = ""
    cohort: str = ""  # v1beta1
    resourceGroups: list[ResourceGroup] = []
    fairSharing: FairSharing = FairSharing()
    queueingStrategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    stopPolicy: Literal["None", "Hold", "HoldAndDrain"] = "None"
    namespaceSelector: Selector = Selector()
    preemption: Preemption = Preemption()
    flavorFungibility: dict[str, Any] = {}  # the server fills it in, and it matters only among flavors

    @property
    def parent(self) -> str:
        return self.parentName or self.cohortName or self.cohort


class QuotaObject(Part):
    """A Cohort or a ClusterQueue."""

    kind: str
    metadata: Metadata
    spec: QuotaSpec = QuotaSpec()

    @property
    def department(self) -> str:
        return self.metadata.annotations.get(NAME_ANNOTATION) or self.metadata.name


class LocalQueueSpec(Part):
    clusterQueue: str


class LocalQueue(Part):
    metadata: Metadata
    spec: LocalQueueSpec


class FlavorSpec(Part):
    nodeLabels: dict[str, str] = {}


class Flavor(Part):
    metadata: Metadata
    spec: FlavorSpec = FlavorSpec()


class PriorityClass(Part):
    metadata: Metadata
    value: int


@dataclass
class Objects:
    with_quota: list[tuple[QuotaObject, int | None]] = field(default_factory=list)  # each with its line
    local_queues: list[LocalQueue] = field(default_factory=list)
    flavors: dict[str, Flavor] = field(default_factory=dict)
    priority_classes: dict[str, int] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)  # their kinds


def sort_out(documents: list[Document]) -> Objects:
    objects = Objects()
    for document in documents:
        group, _, version = str(document.data.get("apiVersion")).partition("/")
        kind = str(document.data.get("kind"))
        if group == GROUP and version not in ("v1beta1", "v1beta2"):
            raise document.error(("apiVersion",), "Kueue's v1beta2 and v1beta1 are read.")
        if kind in ("Cohort", "ClusterQueue"):
            objects.with_quota.append((parse(QuotaObject, document), document.lines.get(())))
        elif kind == "LocalQueue":
            objects.local_queues.append(parse(LocalQueue, document))
        elif kind == "ResourceFlavor":
            flavor = parse(Flavor, document)
            objects.flavors[flavor.metadata.name] = flavor
        elif kind == "WorkloadPriorityClass":
            priority_class = parse(PriorityClass, document)
            objects.priority_classes[priority_class.metadata.name] = priority_class.value
        else:
            objects.others.append(kind)
    return objects
