"""A queue's pod profile: what operators decide about the pods of every job in it."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, field_validator

from portal.text import names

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


Key = Annotated[str, AfterValidator(_unreserved)]
Text = Annotated[str, AfterValidator(_storable)]


class PodProfile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    namespace: str = ""  # blank: the cluster's default namespace
    service_account: str = ""
    pull_secrets: list[Annotated[str, AfterValidator(names.check_object_name)]] = []
    default_image: str = ""
    env: dict[Annotated[str, AfterValidator(names.check_variable_name)], Text] = {}
    labels: dict[Key, Annotated[str, AfterValidator(names.check_label_value)]] = {}
    annotations: dict[Key, Text] = {}
    limit_cpu: bool = False

    @field_validator("namespace")
    @classmethod
    def _namespace(cls, text: str) -> str:
        return text and names.check_namespace(text)

    @field_validator("service_account")
    @classmethod
    def _service_account(cls, text: str) -> str:
        return text and names.check_object_name(text)

    @field_validator("default_image")
    @classmethod
    def _default_image(cls, text: str) -> str:
        return text and names.check_image(text)
