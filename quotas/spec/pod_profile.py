"""A queue's pod profile: what operators decide about the pods of every job in it."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from portal.text import names
from portal.text.durations import parse_duration
from portal.text.quantities import memory_quantity, parse_memory
from portal.text.validation import parsed_by

# Labels and annotations under these prefixes decide who owns and who admits a pod.
RESERVED_PREFIXES = ("jobdeck.io/", "batch.kubernetes.io/", "kueue.x-k8s.io/")
RESERVED_KEYS = ("job-name", "controller-uid")


def _unreserved(key: str) -> str:
    if key.startswith(RESERVED_PREFIXES) or key in RESERVED_KEYS:
        raise ValueError(f"{key} is set by Jobdeck or Kubernetes.")
    return names.check_label_key(key)


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("A value cannot hold a NUL character.")
    return text


def _idle_limit(text: str) -> int:
    return 0 if text.strip().lower() in ("never", "0") else parse_duration(text)


def _stall_timeout(text: str) -> int:
    if 0 < (seconds := _idle_limit(text)) < 60:
        raise ValueError("What pods use is measured only every 15 seconds, so give a minute or more.")
    return seconds


def _repository(text: str) -> str:
    if "/" not in text or {":", "@"} & set(text.rpartition("/")[2]):
        raise ValueError("Name a repository with its registry and no tag, such as registry.example.com/team/images.")
    return names.check_image(text)


Key = Annotated[str, AfterValidator(_unreserved)]
Text = Annotated[str, AfterValidator(_storable)]


ObjectName = Annotated[str, AfterValidator(names.check_object_name)]
Namespace = Annotated[str, AfterValidator(names.check_namespace)]
ShortName = Annotated[str, AfterValidator(names.check_short_name)]
LabelKey = Annotated[str, AfterValidator(names.check_label_key)]
LabelValue = Annotated[str, AfterValidator(names.check_label_value)]
StallTimeout = Annotated[int, parsed_by(_stall_timeout)]  # 0: never
UnixId = Annotated[int, Field(ge=0, lt=2**31)]
AbsolutePath = Annotated[str, AfterValidator(names.check_absolute_path)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Nfs(_Strict):
    server: Text
    path: Text


class Csi(_Strict):
    driver: ObjectName
    attributes: dict[Text, Text] = {}


class Volume(_Strict):
    claim: ObjectName | None = None
    nfs: Nfs | None = None
    csi: Csi | None = None
    scratch: Annotated[str, AfterValidator(lambda size: memory_quantity(parse_memory(size)))] | None = None
    read_only: bool = False
    mount_path: AbsolutePath | None = None  # by default /mnt/NAME

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.claim, self.nfs, self.csi, self.scratch)) != 1:
            raise ValueError("Give exactly one of claim, nfs, csi and scratch.")
        return self

    @property
    def source(self) -> dict[str, object]:
        """As a pod's volume says it."""
        if self.csi:
            return {"driver": self.csi.driver} | (
                {"volumeAttributes": self.csi.attributes} if self.csi.attributes else {}
            )
        return self.nfs.model_dump() if self.nfs else {"claimName": self.claim}

    @property
    def keeps_writes(self) -> bool:
        return not (self.read_only or self.scratch)


class SecretKey(_Strict):
    secret: ObjectName
    key: Text = ""  # blank: all of it, which only a manifest can use


class Toleration(_Strict):
    key: LabelKey | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class NodePool(_Strict):
    selector: dict[LabelKey, LabelValue] = {}
    tolerations: list[Toleration] = []
    max_pods: Annotated[int, Field(ge=0, le=10**9)] | None = None  # of the queue, on each cluster
    wait_s: Annotated[int, parsed_by(parse_duration)] = 15 * 60  # for a node, before a job overflows to the next pool


class Builds(_Strict):
    repositories: dict[Text, Annotated[str, AfterValidator(_repository)]] = {}
    credentials: dict[Text, ObjectName] = {}  # Secrets in the namespace for builds
    cache_claim: ObjectName | None = None
    service_account: ObjectName | None = None  # in the namespace for builds
    scratch: Annotated[str, AfterValidator(lambda size: memory_quantity(parse_memory(size)))] | None = None


class Workspaces(_Strict):
    idle_s: Annotated[int, parsed_by(_idle_limit)] = 3600  # 0: they never stop by themselves
    max_running: Annotated[int, Field(ge=0, le=10**9)] | None = None
    max_gpus: Annotated[int, Field(ge=0, le=10**9)] | None = None
    home_size: Annotated[str, AfterValidator(lambda size: memory_quantity(parse_memory(size)))] = "10Gi"
    storage_class: ObjectName | None = None  # in place of the cluster's default


class PodProfile(_Strict):
    clusters: list[Text] = []  # in order of preference; none: all
    namespace: str = ""  # blank: the cluster's default namespace
    member_namespaces: dict[Text, Namespace] = {}  # by username, for those who have their own
    other_namespaces: list[Namespace] = []  # the queue's too, but nobody's yet
    service_account: str = ""
    pull_secrets: list[ObjectName] = []
    default_image: str = ""
    env: dict[Annotated[str, AfterValidator(names.check_variable_name)], Text] = {}
    labels: dict[Key, LabelValue] = {}
    annotations: dict[Key, Text] = {}
    limit_cpu: bool = False
    stall_timeout_s: StallTimeout = 0  # for jobs that set none
    run_as_user: UnixId | None = None  # in place of the image's
    fs_group: UnixId | None = None
    runtime_class: str = ""

    # What jobs may refer to by name.
    volumes: dict[ShortName, Volume] = {}
    checkpoint_volume: str = ""
    secrets: dict[ShortName, SecretKey] = {}
    node_pools: dict[ShortName, NodePool] = {}
    default_node_pool: str = ""
    overflow: list[str] = []  # node pools to try in turn, in place of the default one
    builds: Builds = Builds()
    workspaces: Workspaces = Workspaces()

    # What manifests may name besides.
    api_accounts: list[ObjectName] = []  # service accounts whose pods get their API token
    tolerations: list[Toleration] = []
    priority_classes: list[ObjectName] = []
    runtime_classes: list[ObjectName] = []

    def namespace_of(self, username: str) -> str:
        return self.member_namespaces.get(username, self.namespace)

    @property
    def namespaces(self) -> list[str]:
        """The default one first."""
        return list(
            filter(None, dict.fromkeys([self.namespace, *self.other_namespaces, *self.member_namespaces.values()]))
        )

    def pool(self, name: str) -> NodePool:
        return self.node_pools.get(name or self.default_node_pool, NodePool())

    def in_pool(self, name: str) -> "PodProfile":
        """For a job that has come to this pool of the overflow."""
        return self.model_copy(update={"default_node_pool": name}) if name else self

    @property
    def all_tolerations(self) -> list[Toleration]:
        return [*self.tolerations, *(each for pool in self.node_pools.values() for each in pool.tolerations)]

    @field_validator("overflow")
    @classmethod
    def _overflow(cls, pools: list[str], earlier: ValidationInfo) -> list[str]:
        if not set(pools) <= set(earlier.data.get("node_pools", pools)) or len(set(pools)) < len(pools):
            raise ValueError("Name node pools of this queue, each once.")
        return pools

    @field_validator("checkpoint_volume")
    @classmethod
    def _checkpoint_volume(cls, name: str, earlier: ValidationInfo) -> str:
        volumes = earlier.data.get("volumes")  # absent when they have an error of their own
        if name and volumes is not None and not (name in volumes and volumes[name].keeps_writes):
            raise ValueError("Name one of the volumes that is neither read-only nor scratch.")
        return name

    @field_validator("default_node_pool")
    @classmethod
    def _default_node_pool(cls, name: str, earlier: ValidationInfo) -> str:
        if name and name not in earlier.data.get("node_pools", [name]):
            raise ValueError("Name one of the node pools.")
        return name

    @field_validator("namespace")
    @classmethod
    def _namespace(cls, text: str) -> str:
        return text and names.check_namespace(text)

    @field_validator("service_account", "runtime_class")
    @classmethod
    def _object_name(cls, text: str) -> str:
        return text and names.check_object_name(text)

    @field_validator("default_image")
    @classmethod
    def _default_image(cls, text: str) -> str:
        return text and names.check_image(text)
