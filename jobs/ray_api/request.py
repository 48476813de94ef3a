"""The body of a submit, as Ray's client sends it."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from jobdeck.text.amounts import say_memory

MAX_KEPT_BYTES = 2**17  # of metadata and runtime_env together, which every list of jobs repeats


def _usable_in_address(text: str) -> str:
    """Ray's client puts it into addresses as it is."""
    if re.search(r"[/?#%]|^\.\.?$", text) or not text.isprintable() or len(text) > 200:
        raise ValueError("Use one line of up to 200 characters, without / ? # or %.")
    return text


SubmissionId = Annotated[str, AfterValidator(_usable_in_address)]
Amount = Annotated[float, Field(ge=0, le=2**60)]


class WithoutNulls(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class RuntimeEnv(WithoutNulls):
    """The keys that Jobdeck acts on. The others go to the job's Ray."""

    model_config = ConfigDict(extra="allow")

    working_dir: str = ""
    py_modules: Annotated[list[str], Field(max_length=100)] = []
    excludes: list[str] = []  # the client has applied them
    env_vars: dict[str, str] = {}
    image_uri: str = ""


class JobSubmitRequest(WithoutNulls):
    model_config = ConfigDict(extra="forbid")  # a later Ray's new option must not be ignored

    entrypoint: str
    submission_id: SubmissionId = ""
    job_id: SubmissionId = ""  # its older name
    runtime_env: RuntimeEnv = RuntimeEnv()
    metadata: dict[str, str] = {}
    entrypoint_num_cpus: Amount = 0
    entrypoint_num_gpus: Amount = 0
    entrypoint_memory: Amount = 0
    entrypoint_resources: dict[str, Amount] = {}
    entrypoint_label_selector: dict[str, str] = {}

    @property
    def chosen_id(self) -> str:
        return self.submission_id or self.job_id

    @property
    def sent_runtime_env(self) -> dict[str, Any]:
        return self.runtime_env.model_dump(exclude_unset=True)

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        kept = json.dumps([self.metadata, self.sent_runtime_env], ensure_ascii=False)
        if re.search(r"\\u0000|[\ud800-\udfff]", kept.replace("\\\\", "")):
            raise ValueError("The metadata or the runtime_env has a NUL or half a character.")
        if len(kept.encode()) > MAX_KEPT_BYTES:
            raise ValueError(f"Together, metadata and runtime_env exceed the limit of {say_memory(MAX_KEPT_BYTES)}.")
        return self
