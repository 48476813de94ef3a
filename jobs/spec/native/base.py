"""What a kind of manifest has to say: its allowed fields, where it holds pods, and what its status means."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from jobs.spec.native.fields import Object, at
from jobs.spec.notes import Notes
from portal.text.yaml import KeyPath

UNLOGGED_ANNOTATION = "jobdeck.io/unlogged"  # a pod's containers whose output is not the job's


@dataclass(frozen=True)
class Pods:
    """Pods of one shape that a manifest makes."""

    name: str
    path: KeyPath
    pod: Object  # a pod spec with their requests and placement
    count: int
    least: int | None = None  # when a controller scales them up to `count`
    is_head: bool = False


@dataclass(frozen=True)
class Holder:
    """A place in a manifest that becomes pods. Its parts are the manifest's own, for Jobdeck to write into."""

    group: str
    metadata: Object
    spec: Object  # it has at least a pod spec's fields for placement
    containers: list[Object] = field(default_factory=list)
    calls_api: bool = False  # it needs its service account's token

    @staticmethod
    def of_template(group: str, template: Object, *, calls_api: bool = False) -> "Holder":
        spec = template["spec"]
        containers = [*spec.get("initContainers", []), *spec["containers"]]
        return Holder(group, template.setdefault("metadata", {}), spec, containers, calls_api)


class Progress(NamedTuple):
    """What its controller says."""

    state: str = ""
    message: str = ""
    succeeded: bool | None = None  # None while it has not ended


class NativeKind:
    api_version: ClassVar[str]
    name: ClassVar[str]
    spec_fields: ClassVar[Object]
    suspend: ClassVar[KeyPath | None] = ("spec", "suspend")  # None: Kueue cannot admit it
    account_key = "serviceAccountName"
    needs_own_account = False  # its pods create pods, so it cannot run as the namespace's default

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        """With what its controller adds. A KeyError names a field that is required."""
        raise NotImplementedError

    def holders(self, manifest: Object) -> Iterable[Holder]:
        return [Holder.of_template(each.name, at(manifest, each.path)) for each in self.pods(manifest, Notes())]

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        """Before it gets this name: hold it to the admitted `counts`, by group."""

    def progress(self, status: Object) -> Progress:
        raise NotImplementedError

    @property
    def type(self) -> str:
        return f"{self.api_version}/{self.name}"


def by_conditions(status: Object, success: str) -> Progress:
    holding = [each for each in status.get("conditions") or [] if each.get("status") == "True"]
    last = next((each for each in holding if each["type"] in (success, "Failed")), holding[-1] if holding else {})
    outcomes = {success: True, "Failed": False}
    return Progress(last.get("type", ""), last.get("message", ""), outcomes.get(last.get("type", "")))
