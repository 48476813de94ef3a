"""The keys of a job file and the rule for each. docs/job-file.md describes them for users."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jobs.spec.model import DEFAULT_START_TIMEOUT_S
from portal.text import names
from portal.text.durations import parse_duration
from portal.text.quantities import GIB, MIB, parse_cpu, parse_memory
from portal.text.terminal import CONTROL
from portal.text.validation import parsed_by

MAX_PODS = 10_000
MAX_ARGUMENT_BYTES = 100_000  # Linux passes at most 128 KiB in one argument or variable
MAX_FILES_BYTES = 900_000  # they travel in a ConfigMap, which holds 1 MiB


def _one_line(text: str) -> str:
    if CONTROL.search(text) or "\n" in text.strip():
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


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Name = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Duration = Annotated[int, parsed_by(parse_duration)]
Count = Annotated[int, Field(ge=0, le=MAX_PODS)]
Variables = dict[Annotated[str, AfterValidator(names.check_variable_name)], Annotated[Text, AfterValidator(_passable)]]
Files = Annotated[dict[Annotated[str, AfterValidator(_file_name)], Text], AfterValidator(_small_enough)]


class Section(BaseModel):
    """A key with no value counts as absent. Unknown keys are kept, so that the reader can name them."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Size(Section):
    CPU: Annotated[int, parsed_by(parse_cpu), AfterValidator(_some_cpu)] = 1000
    memory: Annotated[int, parsed_by(parse_memory), AfterValidator(_enough_memory)] | None = None
    GPU: Annotated[int, Field(ge=0, le=64)] = 0


class Node(Section):
    required_resources: Size = Size()
    resources: dict[Name, Annotated[float, Field(ge=0, allow_inf_nan=False)] | None] = {}

    def memory_or(self, gibibytes: int) -> int:
        return self.required_resources.memory or gibibytes * GIB


class Workers(Node):
    name: Name = ""
    min_nodes: Count | None = None
    max_nodes: Count | None = None


class Flags(Section):
    workload_starting_timeout: Duration = DEFAULT_START_TIMEOUT_S


class ComputeConfig(Section):
    head_node: Node | None = None
    worker_nodes: Annotated[list[Workers], Field(max_length=50)] = []
    flags: Flags = Flags()


class JobFile(Section):
    name: Name = ""
    kind: Annotated[Literal["ray", "batch"], BeforeValidator(_lower)] = "ray"
    queue: Name = ""
    job_set: Name = ""
    priority: Annotated[int, Field(ge=-1_000_000, le=1_000_000)] = 0
    entrypoint: Annotated[str, AfterValidator(_command)]
    image_uri: Annotated[str, AfterValidator(lambda text: text and names.check_image(text))] = ""
    env_vars: Variables = {}
    files: Files = {}
    max_retries: Annotated[int, Field(ge=0, le=100)] = 1
    timeout_s: Duration | None = None
    compute_config: ComputeConfig = ComputeConfig()
