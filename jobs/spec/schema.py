"""The keys of a job file and the rule for each. docs/reference/job-file.md describes them for users."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jobs.spec.model import DEFAULT_GRACE_PERIOD_S, DEFAULT_IDLE_TIMEOUT_S, DEFAULT_START_TIMEOUT_S
from jobs.spec.spark_conf import check_spark_conf
from portal.text import names
from portal.text.durations import parse_duration
from portal.text.quantities import MIB, parse_cpu, parse_memory
from portal.text.terminal import CONTROL, REORDERING
from portal.text.validation import parsed_by
from quotas.spec.pod_profile import LabelKey, StallTimeout

MAX_PODS = 10_000
MAX_PRIORITY = 10**9  # as of a PriorityClass
MAX_GRACE_PERIOD_S = 15 * 60  # a job that reclaims its guarantee waits this long
GRACE_PERIOD_LIMIT = f"A grace period is at most {MAX_GRACE_PERIOD_S // 60} minutes."
MAX_METRICS = 100
_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False, "none": False}
MAX_ARGUMENT_BYTES = 100_000  # Linux passes at most 128 KiB in one argument or variable
MAX_FILES_BYTES = 900_000  # they travel in a ConfigMap, which holds 1 MiB


def _one_line(text: str) -> str:
    if CONTROL.search(text) or REORDERING.search(text) or "\n" in text.strip():
        raise ValueError("This must be one line of plain text.")
    return text.strip()


def _passable(text: str) -> str:
    if len(text.encode()) > MAX_ARGUMENT_BYTES:
        raise ValueError(f"This is longer than the limit of {MAX_ARGUMENT_BYTES:,} bytes.")
    return text


def _command(text: str) -> str:
    if not text.strip():
        raise ValueError("Give the command to run.")
    return _passable(text)


def _file_name(name: str) -> str:
    if not re.fullmatch(r"(?!\.\.|\.$)[-\w.]{1,100}", name, re.ASCII):
        raise ValueError(f"“{name}” is not a file name: use letters, digits, dots, hyphens and underscores.")
    return name


def _small_enough(files: dict[str, str]) -> dict[str, str]:
    if sum(len(text.encode()) for text in files.values()) > MAX_FILES_BYTES:
        raise ValueError(f"Together the files are larger than the limit of {MAX_FILES_BYTES:,} bytes.")
    return files


def _some_cpu(millicores: int) -> int:
    if not millicores:
        raise ValueError("A pod needs some CPU: ask for at least 1m.")
    return millicores


def _enough_memory(size: int) -> int:
    if size < 8 * MIB:
        raise ValueError("A container cannot start in less than 8Mi.")
    return size


def _at_most_an_hour(seconds: int) -> int:
    if seconds > 3600:
        raise ValueError("Failed pods are kept for at most an hour.")
    return seconds


def _short_enough(seconds: int) -> int:
    if seconds > MAX_GRACE_PERIOD_S:
        raise ValueError(GRACE_PERIOD_LIMIT)
    return seconds


def _port_name(name: str) -> str:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,28}[a-z0-9])?", name):
        raise ValueError("A port's name becomes part of a host name: use up to 30 small letters, digits and hyphens.")
    return name


def _named_ports(value: Any) -> Any:
    if isinstance(value, int | str | list):
        raise ValueError("Give each port a name, as in {tensorboard: 6006}.")
    return value


def _metrics(value: Any) -> bool | dict[str, str]:
    if isinstance(value, bool) or str(value).lower() in _SWITCHES:
        return _SWITCHES[str(value).lower()]
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = dict.fromkeys(value)
    if not isinstance(value, dict) or len(value) > MAX_METRICS:
        raise ValueError(f"Give false, or up to {MAX_METRICS} names, as in [loss, energy] or {{energy: min}}.")
    for name, goal in value.items():
        if not re.fullmatch(r"[A-Za-z][\w./@-]{0,99}", str(name), re.ASCII):
            raise ValueError(f"“{name}” is not a metric's name: begin with a letter, and write _ for a space.")
        if str(goal or "min").lower() not in ("min", "max"):
            raise ValueError(f"Say whether {name} is best at its min or its max.")
    return {str(name): (goal or "").lower() for name, goal in value.items()}


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [line.strip() for line in value.split("\n") if line.strip()] if isinstance(value, str) else value


def _market(value: Any) -> Any:
    return value.upper().replace("-", "_") if isinstance(value, str) else value


def _architecture(value: Any) -> Any:
    return (
        {"amd64": "x86_64", "aarch64": "arm64"}.get(value.lower(), value.lower()) if isinstance(value, str) else value
    )


def _mount_path(path: str) -> str:
    if re.match(r"/(jobdeck|dev|proc|sys)(/|$)", path):
        raise ValueError(f"Nothing can be mounted at {path}.")
    return names.check_absolute_path(path)


Name = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Duration = Annotated[int, parsed_by(parse_duration)]
Count = Annotated[int, Field(ge=0, le=MAX_PODS)]
VariableName = Annotated[str, AfterValidator(names.check_variable_name)]
Variables = dict[VariableName, Annotated[Text, AfterValidator(_passable)]]
Files = Annotated[dict[Annotated[str, AfterValidator(_file_name)], Text], AfterValidator(_small_enough)]
Labels = dict[LabelKey, Annotated[Text, AfterValidator(names.check_label_value)]]
Texts = Annotated[list[str], BeforeValidator(_as_list)]
Ports = Annotated[
    dict[Annotated[str, BeforeValidator(_lower), AfterValidator(_port_name)], Annotated[int, Field(ge=1, le=65535)]],
    Field(max_length=20),
    BeforeValidator(_named_ports),
]
Bytes = Annotated[int, parsed_by(parse_memory)]
Kind = Literal["ray", "batch", "pytorch", "tensorflow", "jax", "mpi", "spark"]
SparkConf = Annotated[dict[str, Text], AfterValidator(check_spark_conf)]


class Section(BaseModel):
    """A key with no value counts as absent. Unknown keys are kept, so that the reader can name them."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return (
            {key: value for key, value in data.items() if value not in (None, "")} if isinstance(data, dict) else data
        )


class Size(Section):
    CPU: Annotated[int, parsed_by(parse_cpu), AfterValidator(_some_cpu)] | None = None
    memory: Annotated[Bytes, AfterValidator(_enough_memory)] | None = None
    GPU: Annotated[int, Field(ge=0, le=64)] = 0
    TPU: Count = 0
    accelerator: Name = ""
    scratch: Bytes = 0
    cpu_architecture: Annotated[Literal["", "x86_64", "arm64"], BeforeValidator(_architecture)] = ""
    extended: dict[Annotated[str, AfterValidator(names.check_resource_name)], Count] = {}


class NodeSection(Section):
    name: Name = ""
    instance_type: Annotated[Texts, Field(max_length=100)] = []
    allow_fallback: bool = False
    required_resources: Size = Size()
    resources: dict[Name, Annotated[float, Field(ge=0, allow_inf_nan=False)] | None] = {}
    required_labels: Labels = {}
    labels: Labels = {}
    node_pool: Name = ""
    market_type: Annotated[Literal["", "ON_DEMAND", "SPOT", "PREFER_SPOT"], BeforeValidator(_market)] = ""


class Workers(NodeSection):
    min_nodes: Count | None = None
    max_nodes: Count | None = None


class Flags(Section):
    workload_starting_timeout: Duration = DEFAULT_START_TIMEOUT_S
    idle_termination_seconds: Duration = DEFAULT_IDLE_TIMEOUT_S


class ComputeConfig(Section):
    head_node: NodeSection | None = None
    worker_nodes: Annotated[list[Workers], Field(max_length=50)] = []
    auto_select_worker_config: bool = False
    flags: Flags = Flags()


class MountSection(Section):
    name: Name
    mount_path: Annotated[str, AfterValidator(_mount_path)] = ""
    read_only: bool = False


class OptionsSection(Section):
    """The keys that a manifest may have too."""

    name: Name = ""
    queue: Name = ""
    cluster: Name = ""
    job_set: Name = ""
    priority: Annotated[int, Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] = 0
    borrow: bool = True
    max_retries: Annotated[int, Field(ge=0, le=100)] = 1
    timeout_s: Duration | None = None


Entrypoint = Annotated[str, AfterValidator(_command)]


class CommandSection(BaseModel):
    """The keys of a job file that sweeps mostly vary."""

    entrypoint: Entrypoint
    env_vars: Variables


class JobFile(OptionsSection):
    kind: Annotated[Kind, BeforeValidator(_lower)] = "ray"
    entrypoint: Entrypoint
    image_uri: str = ""
    containerfile: str = ""
    env_vars: Variables = {}
    secrets: dict[VariableName, Name] = {}
    files: Files = {}
    working_dir: str = ""
    excludes: Texts = []
    py_modules: Texts = []
    requirements: Texts = []
    runtime_env: dict[str, Any] = {}
    spark_conf: SparkConf = {}
    volumes: list[
        Annotated[MountSection, BeforeValidator(lambda each: {"name": each} if isinstance(each, str) else each)]
    ] = []
    checkpoint_volume: Name = ""
    grace_period_s: Annotated[Duration, AfterValidator(_short_enough)] = DEFAULT_GRACE_PERIOD_S
    keep_failed_s: Annotated[Duration, AfterValidator(_at_most_an_hour)] | None = None
    stall_timeout_s: StallTimeout | None = None
    metrics: Annotated[bool | dict[str, str], BeforeValidator(_metrics)] = True
    ports: Ports = {}
    compute_config: ComputeConfig = ComputeConfig()
