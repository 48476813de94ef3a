"""The one job description. Every format is read into it, and it is stored with the job as JSON."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from jobdeck.text.amounts import say_memory
from jobdeck.uploads.layout import LocalBuild, LocalCode
from portal.text.quantities import GIB, cpu_quantity
from portal.text.yaml import KeyPath
from quotas.engine import resources

DEFAULT_START_TIMEOUT_S = 30 * 60
DEFAULT_GRACE_PERIOD_S = 30
DEFAULT_IDLE_TIMEOUT_S = 60
ACCELERATOR_LABEL = "ray.io/accelerator-type"
COORDINATOR_CPU, COORDINATOR_MEMORY = 4000, 8 * GIB  # a head that runs no tasks

Market = Literal["", "on_demand", "spot", "prefer_spot"]  # blank: the file does not say
Condition = Literal["succeeded", "ended", "failed"]
KeyMessage = tuple[KeyPath, str]


class Frozen(BaseModel):
    # An alias is the key that a field is stored under.
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Shape(Frozen):
    cpu: int = 0  # millicores
    memory: int = 0  # bytes
    gpu: int = 0
    accelerator: str = ""
    scratch: int = 0
    extended: dict[str, int] = {}
    architecture: str = ""

    @property
    def in_words(self) -> list[str]:
        amounts = {
            f"{cpu_quantity(self.cpu)} CPU": self.cpu,
            say_memory(self.memory): self.memory,
            f"{self.gpu} {self.accelerator or 'GPU'}": self.gpu,
        } | {f"{count} {name}": count for name, count in self.extended.items()}
        return [words for words, amount in amounts.items() if amount] or ["nothing requested"]


class Asked(Shape):
    """What the file says of a group's machines: a shape, or the names of instance types."""

    instance_types: list[str] = []
    allow_fallback: bool = False
    market: Market = ""
    node_labels: dict[str, str] = {}
    node_pool: str = ""


class Placement(Frozen):
    """Which nodes a group's pods may go to."""

    instance_types: list[str] = []  # the preferred one first
    any_of: list[dict[str, list[str]]] = []  # a node must have one of these sets of labels
    market: Market = ""
    spot_labels: dict[str, str] = {"karpenter.sh/capacity-type": "spot"}  # a node with any of them is a spot node
    whole_node: bool = False
    tolerations: list[dict[str, Any]] = []  # a manifest's own


class Group(Frozen):
    """Pods of one shape. The reader gives what was asked; sizing for a cluster fills in the rest."""

    name: str
    role: Literal["head", "worker"]
    position: int = 0  # among the file's worker_nodes
    written_at: KeyPath = ()  # in a manifest
    count: int
    min_count: int  # below `count` when the group is elastic
    most_extra: int = 0  # in an attempt that autoscales: how many workers it may add to `count`
    asked: Asked
    alternatives: list[Asked] = []  # in this order, for a cluster that has no node for `asked`
    advertised: dict[str, float] = {}  # what Ray is told the node has, where that differs from the pod's size
    ray_labels: dict[str, str] = {}

    pod: Shape = Shape()  # what it requests, and what counts against quotas
    machine: Shape | None = None  # of the instance type that the file names, of which a pod can request only a part
    placement: Placement = Placement()
    priced_as: str = ""  # the instance type that its price is based on; blank when none fits
    share: float = 1  # of that machine, for one pod

    @property
    def path(self) -> KeyPath:
        return self.written_at or (
            ("compute_config", "head_node")
            if self.role == "head"
            else ("compute_config", "worker_nodes", self.position)
        )

    @property
    def shape(self) -> Shape:
        """As its author thinks of it."""
        return self.machine or self.pod

    @property
    def whole_cpus(self) -> int:
        """Those of its machine, if it names one, although the system keeps a part of the last."""
        return max(1, self.shape.cpu // 1000)

    @property
    def pod_demand(self) -> dict[str, int]:
        pod = self.pod
        return {
            resources.CPU: pod.cpu,
            resources.MEMORY: pod.memory,
            resources.GPU: pod.gpu,
            resources.PODS: 1,
            **resources.typed_gpus(pod.accelerator, pod.gpu),
            **pod.extended,
        }

    @property
    def devices(self) -> dict[str, int]:
        """Of one pod, by Kubernetes' names."""
        counts = {resources.KUBERNETES_GPU: self.pod.gpu, **self.pod.extended}
        return {name: count for name, count in counts.items() if count}


class Mount(Frozen):
    name: str
    mount_path: str = ""  # blank: where the operator says
    read_only: bool = False


class Code(Frozen):
    """Where the job's code comes from, other than its image and its `files`."""

    # Paths on the submitter's machine, as the file has them.
    working_dir: str = ""
    excludes: list[str] = []
    ignore_file: str = ""  # if the working directory has it, it takes the place of every .gitignore
    modules: list[str] = []
    requirements_file: str = ""

    image_dir: str = ""  # a working directory that is already in the image
    upload: str = ""  # the id of the archive that becomes the working directory
    is_from_template: bool = False  # the upload is a part of the code that its template carries
    import_dirs: list[str] = []  # added to Python's path; relative to the working directory unless absolute

    @property
    def needs_upload(self) -> bool:
        return bool(self.working_dir or self.modules or self.requirements_file)

    @property
    def local(self) -> LocalCode:
        excludes, modules = tuple(self.excludes), tuple(self.modules)
        return LocalCode(self.working_dir, excludes, modules, self.requirements_file, self.ignore_file)


ReferenceKind = Literal[
    "service account", "secret", "pull secret", "volume", "config map", "toleration", "priority class", "runtime class"
]


class Reference(Frozen):
    """A place in a manifest that names something outside it."""

    kind: ReferenceKind
    path: KeyPath


class Manifest(Frozen):
    """A Kubernetes manifest, with its allowed fields."""

    type: str  # its apiVersion and kind, as in batch/v1/Job
    body: dict[str, Any] = Field(alias="manifest")
    references: list[Reference] = []
    config_maps: dict[str, dict[str, Any]] = {}  # from the same file, by the author's names
    is_from_armada: bool = False


class Gang(Frozen):
    """Its jobs are admitted and evicted together."""

    name: str  # once stored, unique to them
    uniform_label: str = ""  # their nodes all have one value of it


class After(Frozen):
    """One thing that a job waits for."""

    name: str  # of a step of its pipeline, or the id of a job or a set
    condition: Condition = "succeeded"
    is_step: bool = False
    gives_inputs: bool = True
    matching: list[str] = []  # the swept parameters in which that step's jobs must agree with this one
    path: KeyPath = Field((), exclude=True)  # empty if it came beside the file


class Build(Frozen):
    """An image to build. A job that waits for it has the file's names; the job that builds it, what they mean."""

    repository: str = ""
    credentials: str = ""
    context: str
    dockerfile: str
    upload: str = ""
    cache_claim: str = ""
    private_bases: list[str] = []  # the Dockerfile's base images that need the credentials
    reuse_s: int | None = None  # for how long a finished build stands for this one; None: for ever

    @property
    def local(self) -> LocalBuild:
        return LocalBuild(self.context, self.dockerfile)


class VolumeClaim(Frozen):
    """A volume that Jobdeck makes: the home of a workspace, or that for a queue's checkpoints."""

    claim: str
    size: int
    storage_class: str = ""  # blank: the cluster's default


class Resume(Frozen):
    """Where the checkpoint is that a job starts from."""

    job: str
    cluster: str
    namespace: str  # blank: every namespace reaches it
    volume: str
    source: dict[str, Any]  # what that name stood for


class AppliedDefaults(Frozen):
    """What a job got from its team's defaults, when it was submitted."""

    image: str = ""
    env: dict[str, str] = {}  # apart from the job's own, since the pod profile's come between the two
    compute_config: str = ""  # with its version

    @property
    def in_words(self) -> list[str]:
        parts = {"Image": self.image, "Variables": ", ".join(sorted(self.env)), "Compute config": self.compute_config}
        return [f"{label}: {value}" for label, value in parts.items() if value]


class Sizing(Frozen):
    """The parts of a job's spec that depend on its cluster."""

    groups: list[Group]
    start_timeout_s: int
    idle_timeout_s: int = DEFAULT_IDLE_TIMEOUT_S
    autoscales: bool = False


class SecretSource(Frozen):
    """Where the portal keeps a variable's value."""

    kind: Literal["personal", "team", "env-file"]
    name: str = ""
    holder: str = ""  # the name of that person or department
    department_id: int | None = None
    hides: str = ""  # in words, the next secret of that name

    @property
    def whose(self) -> str:
        return f"the secret of team {self.holder}" if self.kind == "team" else f"the personal secret of {self.holder}"


class JobSpec(Frozen):
    name: str
    kind: str  # ours are in lower case, and a manifest's is its own
    queue: str = ""
    cluster: str = ""  # blank: any of the queue's
    namespace: str = ""  # blank: the submitter's usual one
    job_set: str = ""
    client_id: str = ""  # the queue takes only one job with it
    gang: Gang | None = None
    step: str = ""  # its document's name, in a pipeline
    after: list[After] = []
    swept: dict[str, str] = {}  # the values that a sweep chose for it
    priority: int | float = 0
    may_borrow: bool = True
    setup: str = ""  # of a SkyPilot task: every pod has run it before any runs the entrypoint
    entrypoint: str
    image: str = ""
    env: dict[str, str] = {}
    expanded_env: list[tuple[str, str]] = []  # those that refer to other variables; the pod sets them in this order
    secrets: dict[str, str] = {}  # variable to a secret's name; once submitted, only those of the pod profile
    stored_secrets: dict[str, SecretSource] = {}  # the others, by variable
    files: dict[str, str] = {}  # small text files for the working directory, by name
    code: Code = Code()
    runtime_env: dict[str, Any] = {}  # Ray's
    spark_conf: dict[str, str] = {}
    mounts: list[Mount] = []
    checkpoint_volume: str = ""
    uses_checkpoints: bool = False  # its file or its upload names the folder's variable
    resume: Resume | None = None
    shrunk_from: str = ""  # the id of the job whose suggested size it tries out
    max_retries: int = 1
    timeout_s: int | None = None
    start_timeout_s: int = DEFAULT_START_TIMEOUT_S
    autoscales: bool = False  # it starts at its minimum, and has more workers only while its work needs them
    idle_timeout_s: int = DEFAULT_IDLE_TIMEOUT_S  # after which it gives such a worker back
    grace_period_s: int = DEFAULT_GRACE_PERIOD_S  # between SIGTERM and SIGKILL
    keep_failed_s: int = 0  # for this long a pod whose command has failed lives on, to be looked into
    ports: dict[str, int] = {}  # of its first pod, by name
    reads_metrics: bool = True
    metrics: dict[str, str] = {}  # the only names to read, each with its best end: min, max or blank
    stall_timeout_s: int | None = None
    home: VolumeClaim | None = None  # only a workspace's job has one
    groups: list[Group]
    manifest: Manifest | None = Field(None, alias="native")
    build: Build | None = None
    defaults: AppliedDefaults = AppliedDefaults()

    @property
    def pod_count(self) -> int:
        return sum(group.count for group in self.groups)

    @property
    def demand(self) -> dict[str, int]:
        """What the job holds while it runs. The preview, admission and the charts all use this."""
        return resources.total(resources.times(group.pod_demand, group.count) for group in self.groups)

    @property
    def secret_variables(self) -> list[str]:
        return [*self.secrets, *self.stored_secrets]

    @property
    def personal_variables(self) -> list[str]:
        return [name for name, source in self.stored_secrets.items() if source.kind == "personal"]

    @property
    def env_file_variables(self) -> list[str]:
        return [name for name, source in self.stored_secrets.items() if source.kind == "env-file"]

    @property
    def keeps_outputs(self) -> bool:
        """A manifest's pods are its author's, a build's product is its image, and a workspace has its home."""
        return not (self.manifest or self.home or self.kind == "build")

    @property
    def has_checkpoint_folder(self) -> bool:
        """If its queue has a volume for that. Those that keep no outputs have none, for the same reasons."""
        return self.keeps_outputs

    @property
    def takes_inputs(self) -> bool:
        return bool(self.after) and not self.manifest

    @property
    def is_elastic(self) -> bool:
        return any(group.min_count < group.count for group in self.groups)

    @property
    def smallest(self) -> "JobSpec":
        return self.with_counts([group.min_count for group in self.groups]) if self.is_elastic else self

    @property
    def at_its_start(self) -> "JobSpec":
        """Of one that autoscales. Its empty groups stay, since they may get workers."""
        groups = [group.but(count=group.min_count, most_extra=group.count - group.min_count) for group in self.groups]
        return self.but(groups=groups)

    @property
    def sizing(self) -> Sizing:
        return Sizing(**{name: getattr(self, name) for name in Sizing.model_fields})

    def sized(self, sizing: Sizing | None) -> "JobSpec":
        return self.but(**dict(sizing)) if sizing else self

    def with_counts(self, counts: Sequence[int]) -> "JobSpec":
        sized = zip(self.groups, counts, strict=True)
        return self.but(groups=[group.but(count=count, min_count=count) for group, count in sized if count])
