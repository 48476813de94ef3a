"""What a kind of job has to say: which programs its pods run, and what their endings mean."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from jobs.kinds.ray_launcher import KEPT_MARK
from jobs.spec.model import Group, JobSpec
from jobs.spec.native.kinds import RAYJOB
from quotas.profile import PodProfile

# Runs its one argument in bash, or in sh where there is none.
SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -c "$1"', "sh")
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


class Shape(StrEnum):
    """Which objects our own kinds become."""

    JOBS = "jobs"
    JOBSET = "jobset"
    RAYJOB = "rayjob"


ENDED = (Phase.SUCCEEDED, Phase.FAILED, Phase.STOPPED)
TOLD_TO_STOP = "Stopped"  # the reason of a pod that `Backend.stop` ended
AWAITING_UPLOAD = "ReceivingFiles"  # the reason of a pod that cannot start before `Backend.send_upload`
UNPACK_FAILED = "UnpackFailed"
GONE = "Gone"  # the reason of a pod that vanished before it was seen to end


@dataclass(frozen=True)
class PodStatus:
    name: str
    run: str  # the name of the run it belongs to
    group: str  # the key of its group
    index: int | None  # None: its controller does not number it
    phase: str
    ready: bool = False
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    node: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    is_deleted: bool = False  # someone has asked for that, whether or not it is gone yet
    # Where all count: the name and `ContainerState` of each whose output is kept, with the main one first.
    containers: list[list[str]] = field(default_factory=list)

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
class Run:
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
    shape: str = Shape.JOBS
    acts_as: Identity | None = None  # who creates its objects, if not the portal

    @property
    def is_jobset(self) -> bool:
        return self.shape == Shape.JOBSET

    @property
    def controller(self) -> str:
        return controller_of(self.spec, self.shape)

    @property
    def name(self) -> str:
        return run_name(self.job_id, self.number)

    @property
    def groups(self) -> dict[str, Group]:
        return keyed_groups(self.spec)

    def environment(self, group_key: str) -> dict[str, str]:
        own = {"JOBDECK_JOB_ID": self.job_id, "JOBDECK_ATTEMPT": str(self.number), "JOBDECK_GROUP": group_key}
        own["JOBDECK_GROUP_SIZE"] = str(self.groups[group_key].count)
        # Python holds back its output when it is not on a terminal, and live logs would wait for it.
        defaults = {"PYTHONUNBUFFERED": "1", **self.profile.env}
        return {name: value for name, value in defaults.items() if name not in self.spec.secrets} | self.spec.env | own

    def command(self, program: "Program") -> list[str]:
        """The program's command, after putting the job's modules before whatever is on the image's Python path."""
        folders = [
            ("" if path.startswith("/") else '"$PWD"/') + shlex.quote(path) for path in self.spec.code.import_dirs
        ]
        extend_path = f'export PYTHONPATH={":".join(folders)}"${{PYTHONPATH:+:$PYTHONPATH}}"; exec "$@"'
        return [*(["/bin/sh", "-c", extend_path, "sh"] if folders else []), *program.command]


def kept_if_failed(command: Sequence[str], spec: JobSpec) -> Sequence[str]:
    return (
        ["/bin/sh", "-c", _KEEP_IF_FAILED, "sh", str(spec.keep_failed_s), *command] if spec.keep_failed_s else command
    )


def controller_of(spec: JobSpec, shape: str) -> str:
    """The type of the object whose status says how it ended. Blank where its pods do."""
    return spec.native.type if spec.native else RAYJOB if shape == Shape.RAYJOB else ""


def run_name(job_id: str, number: int) -> str:
    """Short and unique whatever the job is called; every object of the attempt starts with it."""
    return f"jd-{job_id}-{number}"


def parse_run_name(text: str) -> tuple[str, int] | None:
    """The job id and attempt number in the name of a run or of one of its objects."""
    match = re.match(r"jd-([0-9a-z]{12})-(\d{1,6})(?:-|$)", text)
    return (match[1], int(match[2])) if match else None


def keyed_groups(spec: JobSpec) -> dict[str, Group]:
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
class Site:
    """Where a run's pods find each other and their helper files. The backend decides."""

    head_host: str
    helper_dir: str
    head_port: int = 6379
    api_port: int = 8265
    worker_port: int = 6380
    shared_host: bool = False  # all pods are processes of one machine
    is_submitted_for_us: bool = False  # KubeRay submits the Ray job, and asks the head how it ended


@dataclass(frozen=True)
class Program:
    """What the pods of one group run."""

    command: Sequence[str]
    env: dict[str, str] = field(default_factory=dict)  # wins over the job's own
    token_variable: str = ""  # the variable that receives the run's token, if any
    ready_port: int | None = None  # the pod is ready once this accepts connections
    replacements: int = 0  # how often a pod that ends may be replaced
    relays_stop: bool = False  # it alone gets SIGTERM, and passes it on as it sees fit


@dataclass(frozen=True)
class Verdict:
    succeeded: bool
    culprit: PodStatus | None = None


class Kind(Protocol):
    label: str
    needs_service: bool

    def helper_files(self) -> dict[str, str]: ...

    def program(self, spec: JobSpec, group: Group, site: Site) -> Program: ...

    def verdict(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> Verdict | None:
        """None while the outcome is open."""
