"""What a kind of manifest has to say: its allowed fields, where it holds pods, and what its status means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from jobs.spec.manifests.fields import Object, at
from jobs.spec.model import Group
from jobs.spec.notes import Notes
from portal.text.yaml import KeyPath

UNLOGGED_ANNOTATION = "jobdeck.io/unlogged"  # a pod's containers whose output is not the job's
_NAMESPACE = r"(?:\.[a-z0-9-]+\.svc\b(?:\.[a-z0-9-]+)*\.?|\.default(?![\w.-]))?"  # at the end of a host's name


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
class PodTemplate:
    """A place in a manifest that becomes pods. Its parts are the manifest's own, for Jobdeck to write into."""

    group: str
    metadata: Object
    spec: Object  # it has at least a pod spec's fields for placement
    containers: list[Object] = field(default_factory=list)
    calls_api: bool = False  # it needs its service account's token

    @staticmethod
    def of_template(group: str, template: Object, *, calls_api: bool = False) -> "PodTemplate":
        spec = template["spec"]
        containers = [*spec.get("initContainers", []), *spec["containers"]]
        return PodTemplate(group, template.setdefault("metadata", {}), spec, containers, calls_api)


class Progress(NamedTuple):
    """What its controller says."""

    state: str = ""
    message: str = ""
    succeeded: bool | None = None  # None while it has not ended
    ended_at: str = ""  # as the controller wrote it


class ManifestKind:
    api_version: ClassVar[str]
    name: ClassVar[str]
    spec_fields: ClassVar[Object]
    suspend: ClassVar[KeyPath | None] = ("spec", "suspend")  # None: Kueue cannot admit it
    account_key = "serviceAccountName"
    needs_own_account = False  # its pods create pods, so it cannot run as the namespace's default

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        """With what its controller adds. A KeyError names a field that is required."""
        raise NotImplementedError

    def pod_templates(self, manifest: Object) -> Iterable[PodTemplate]:
        return [PodTemplate.of_template(each.name, at(manifest, each.path)) for each in self.pods(manifest, Notes())]

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        """Before it gets this name: hold it to the admitted `counts`, by group."""

    def pods_left(self, manifest: Object, group: Group, succeeded: int) -> int:
        """The most that the group can still run at once. Some controllers replace pods that have finished."""
        return group.count

    def rename_hosts(self, manifest: Object, host: str, new: str) -> None:
        """In commands and variables. The namespace goes too, since a pod looks for a host in its own first."""
        pattern = re.compile(rf"(?<![\w.-]){host}(?![\w-]){_NAMESPACE}")
        for container in (each for pod in self.pod_templates(manifest) for each in pod.containers):
            for key in container.keys() & {"command", "args"}:
                container[key] = [pattern.sub(new, word) for word in container[key]]
            for variable in (each for each in container.get("env", []) if "value" in each):
                variable["value"] = pattern.sub(new, variable["value"])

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
