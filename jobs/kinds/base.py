"""What a kind of job has to say: which programs its pods run, and what their endings mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from jobs.kinds import pod_variables
from jobs.kinds.ray_launcher import KEPT_MARK
from jobs.sizing.namespace_policy import PodRules
from jobs.spec import team_variables
from jobs.spec.gpus import VISIBLE_GPUS, gpu_variables
from jobs.spec.manifests.supported import RAYJOB
from jobs.spec.model import Group, JobSpec, Sizing, VolumeClaim
from quotas.spec.pod_profile import PodProfile

# Runs its one argument in bash, or in sh where there is none.
SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -c "$1"', "sh")
# For a command that is run in a local pod, whose /proc shows the whole machine: the ids of the pod's own processes.
PROCESSES_VARIABLE = "JOBDECK_PROCESSES"
_KEEP_IF_FAILED = f'seconds=$1; shift; "$@" && exit; code=$?; echo "{KEPT_MARK}$code"; sleep "$seconds"; exit $code'


class Phase(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"  # ended by Jobdeck, after the attempt's outcome was fixed


class ContainerState(StrEnum):
    WAITING = "waiting"
    STARTED = "started"
    DONE = "done"  # it will print no more


class Container(NamedTuple):
    name: str
    state: ContainerState


class Outputs(StrEnum):
    """What a pod's status tells of its output folder."""

    UNKNOWN = ""  # it still runs, or it is gone
    NONE = "none"
    POSSIBLE = "possible"  # it was killed or is being ended, so only a look can tell
    PRESENT = "present"


class ObjectShape(StrEnum):
    """Which objects our own kinds become."""

    JOBS = "jobs"
    JOBSET = "jobset"
    RAYJOB = "rayjob"


ENDED = (Phase.SUCCEEDED, Phase.FAILED, Phase.STOPPED)


@dataclass(frozen=True)
class PodStatus:
    name: str
    attempt_name: str  # the name of the attempt it belongs to
    group: str  # the key of its group
    index: int | None  # None: its controller does not number it
    phase: str
    ready: bool = False
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    failed_container: str = ""  # where it has several
    node: str = ""
    placed_at: datetime | None = None  # when its node took it on
    started_at: datetime | None = None
    disrupted_at: datetime | None = None  # when the platform set out to end it, or lost it
    finished_at: datetime | None = None
    is_deleted: bool = False  # someone has asked for that, whether or not it is gone yet
    # Where all count: each whose output is kept, with the main one first.
    containers: list[Container] = field(default_factory=list)
    node_down_at: datetime | None = field(default=None, compare=False)  # by the node's status, not its own
    # For the start of its logs: when each container started, with the main one blank, and whether it prints marks.
    starts: Mapping[str, datetime] = field(default_factory=dict, compare=False)
    is_wrapped: bool = field(default=False, compare=False)
    outputs: Outputs = field(default=Outputs.UNKNOWN, compare=False)

    @property
    def label(self) -> str:
        return pod_label(self.group, self.index or 0)

    @property
    def has_ended(self) -> bool:
        return self.phase in ENDED


def pod_label(group: str, index: int, container: str = "") -> str:
    pod = group if (group, index) in (("head", 0), ("build", 0)) else f"{group}-{index}"
    return f"{pod}/{container}" if container else pod


class Identity(NamedTuple):
    """As Kubernetes' RBAC knows a person."""

    user: str
    groups: Sequence[str] = ()


@dataclass(frozen=True)
class LaunchSpec:
    """One attempt, as a backend sees it."""

    installation: str
    job_id: str
    number: int
    namespace: str
    spec: JobSpec
    profile: PodProfile
    token: str = field(repr=False)  # what its pods authenticate each other with
    kueue_labels: Mapping[str, str] | None = None  # where Kueue admits it
    avoided_nodes: Sequence[str] = ()
    shape: str = ObjectShape.JOBS
    rules: PodRules = field(default_factory=PodRules)
    output_wait_s: int = 0  # for the portal to collect a pod's outputs; 0 where it will not come
    has_inputs: bool = False  # its pods wait for `Backend.send_inputs`
    checkpoint_claim: VolumeClaim | None = None  # the one that the cluster's settings give its queue
    acts_as: Identity | None = None  # who creates its objects, if not the portal
    secret_values: Mapping[str, str] = field(default_factory=dict, repr=False)  # by variable; only a launch has them

    @property
    def is_jobset(self) -> bool:
        return self.shape == ObjectShape.JOBSET

    @property
    def controller(self) -> str:
        return controller_of(self.spec, self.shape)

    @property
    def name(self) -> str:
        return attempt_name(self.job_id, self.number)

    @property
    def groups(self) -> dict[str, Group]:
        return keyed_groups(self.spec)

    @property
    def queue_env(self) -> dict[str, str]:
        """The team's variables and the operators', which win even if they were set after the submit."""
        return team_variables.without(self.spec.defaults.env, self.profile.env) | self.profile.env

    def environment(self, group_key: str) -> dict[str, str]:
        own = {"JOBDECK_JOB_ID": self.job_id, "JOBDECK_ATTEMPT": str(self.number), "JOBDECK_GROUP": group_key}
        own["JOBDECK_GROUP_SIZE"] = str(self.groups[group_key].count + self.groups[group_key].most_extra)
        # Python holds back its output when it is not on a terminal, and live logs would wait for it.
        defaults = {"PYTHONUNBUFFERED": "1", **self.queue_env}
        defaults = gpu_variables(self.groups[group_key].devices) | defaults
        withheld = [VISIBLE_GPUS, *[pod_variables.PYTHON_PATH] * pod_variables.extends_image_path(self.spec)]
        theirs = {name: value for name, value in self.spec.env.items() if name not in withheld}
        secrets = self.spec.secret_variables
        return {name: value for name, value in defaults.items() if name not in secrets} | theirs | own

    def stored_variables(self, program: "Program") -> list[str]:
        """Those that come from stored secrets. As for the job's plain ones, what its kind sets comes first."""
        fixed = {*program.env, program.token_variable, VISIBLE_GPUS}
        return [name for name in self.spec.stored_secrets if name not in fixed]

    def command(self, program: "Program") -> list[str]:
        return pod_variables.around(program.command, self.spec, {*program.env, program.token_variable, VISIBLE_GPUS})


def kept_if_failed(command: Sequence[str], spec: JobSpec) -> Sequence[str]:
    return (
        ["/bin/sh", "-c", _KEEP_IF_FAILED, "sh", str(spec.keep_failed_s), *command] if spec.keep_failed_s else command
    )


def controller_of(spec: JobSpec, shape: str) -> str:
    """The type of the object whose status says how it ended. Blank where its pods do."""
    return spec.manifest.type if spec.manifest else RAYJOB if shape == ObjectShape.RAYJOB else ""


def attempt_name(job_id: str, number: int) -> str:
    """Short and unique whatever the job is called; every object of the attempt starts with it."""
    return f"jd-{job_id}-{number}"


def parse_attempt_name(text: str) -> tuple[str, int] | None:
    """The job id and attempt number in the name of an attempt or of one of its objects."""
    match = re.match(r"jd-([0-9a-z]{12})-(\d{1,6})(?:-|$)", text)
    return (match[1], int(match[2])) if match else None


def keyed_groups(spec: JobSpec | Sizing) -> dict[str, Group]:
    """The groups by a key that fits in a host name. Group names are free text, such as `1xT4:4CPU-16GB`."""
    keyed: dict[str, Group] = {}
    for position, group in enumerate(spec.groups):
        key = (
            re.sub(r"[^a-z0-9]+", "-", "head" if group.role == "head" else group.name.lower())[:20].strip("-")
            or "group"
        )
        while key in keyed or (key == "head" and group.role != "head"):
            key = f"{key[:16]}g{position}"
            position += 1
        keyed[key] = group
    return keyed


@dataclass(frozen=True)
class PodLayout:
    """Where an attempt's pods find each other and their helper files. The backend decides."""

    head_host: str
    helper_dir: str
    head_port: int = 6379
    api_port: int = 8265
    worker_port: int = 6380
    shared_host: bool = False  # all pods are processes of one machine
    is_submitted_for_us: bool = False  # KubeRay submits the Ray job, and asks the head how it ended
    host_patterns: Mapping[str, str] = field(default_factory=dict)  # by group key, with {} for a pod's index

    def host(self, group_key: str, index: int) -> str:
        return self.host_patterns[group_key].format(index)


@dataclass(frozen=True)
class Program:
    """What the pods of one group run."""

    command: Sequence[str]
    env: dict[str, str] = field(default_factory=dict)  # wins over the job's own
    token_variable: str = ""  # the variable that receives the attempt's token, if any
    ready_port: int | None = None  # the pod is ready once this accepts connections
    replacements: int = 0  # how often a pod that ends may be replaced
    relays_stop: bool = False  # it alone gets SIGTERM, and passes it on as it sees fit


@dataclass(frozen=True)
class JobResult:
    succeeded: bool
    culprit: PodStatus | None = None


class JobKind(Protocol):
    label: str
    needs_service: bool  # its pods work together, and find each other through a Service

    def helper_files(self) -> dict[str, str]: ...

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program: ...

    def result(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> JobResult | None:
        """None while the outcome is open."""
