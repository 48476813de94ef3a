"""What a namespace demands of pods, and adds to them: Pod Security and LimitRanges."""

import math
from collections.abc import Iterator
from typing import Any

from jobs.spec.manifests.supported import MANIFEST_KINDS
from jobs.spec.model import Frozen, Group, JobSpec, KeyMessage
from jobs.spec.notes import Notes
from portal.text.quantities import parse_quantity
from quotas.engine.resources import CPU, GPU, MEMORY, PODS
from quotas.formats.pods import pod_demand

SCRATCH = "ephemeral-storage"
DEFAULT_USER = 1000  # that of Ray's and Jupyter's images


class LimitRange(Frozen):
    """One item of one, with Kubernetes' names and quantities."""

    name: str
    type: str = "Container"
    min: dict[str, str] = {}
    max: dict[str, str] = {}
    default: dict[str, str] = {}
    defaultRequest: dict[str, str] = {}
    maxLimitRequestRatio: dict[str, str] = {}


class PodRules(Frozen):
    """What one job's pods must do to be let in."""

    is_restricted: bool = False  # meet Pod Security's `restricted` level
    user: int | None = None  # in place of the image's, which is root
    fs_group: int | None = None
    limited: list[str] = []  # resources that need a limit as well as a request
    counted: list[str] = []  # resources of which the limits of all its containers are added up
    least: dict[str, int] = {}  # what each container has to request, in millicores and bytes


class NamespacePolicy(Frozen):
    pod_security: str = ""  # the level that it enforces; blank when unknown
    assigns_users: bool = False  # as OpenShift does, which then refuses any other
    limit_ranges: list[LimitRange] = []
    needs_limits: list[str] = []  # resources whose limits a ResourceQuota counts, or that were refused without one
    minimums: list[str] = []  # such as cpu=10m, for which a container that requested nothing was refused
    root_images: list[str] = []  # each an `images_of`, of which the kubelet found one to run as root

    def rules_for(self, spec: JobSpec, *, has_checkpoint: bool) -> PodRules:
        is_restricted = self.pod_security == "restricted" or self.assigns_users
        own_ids = DEFAULT_USER if is_restricted and not self.assigns_users else None
        requests = [] if spec.manifest else [_requests(group) for group in spec.groups]
        return PodRules(
            is_restricted=is_restricted,
            user=own_ids if images_of(spec) in self.root_images else None,
            fs_group=own_ids if has_checkpoint or spec.home else None,
            limited=[name for name in (CPU, SCRATCH) if any(self._needs_limit(name, each) for each in requests)],
            counted=sorted(
                {*self.needs_limits, *(name for it in self.limit_ranges if it.type == "Pod" for name in it.max)}
            ),
            least=self._least(),
        )

    def _least(self) -> dict[str, int]:
        """A ratio of limit to request rules out a request of nothing."""
        ranges = [each for each in self.limit_ranges if each.type == "Container"]
        given = [(name, "0") for each in self.limit_ranges for name in each.maxLimitRequestRatio]
        given += [pair for each in ranges for pair in each.min.items()]
        given += [(name, amount) for name, _, amount in (each.partition("=") for each in self.minimums)]
        amounts = sorted((name, math.ceil(parse_quantity(it) * (1000 if name == CPU else 1))) for name, it in given)
        return dict(amounts)

    def _needs_limit(self, name: str, requests: dict[str, float]) -> bool:
        """Without one of its own it would get none where one is required, or one below its request."""
        if name not in requests:
            return False
        if any(name in each.maxLimitRequestRatio for each in self.limit_ranges):
            return True
        if default := self._defaults("default").get(name):
            return _number(default) < requests[name]
        return name in self.needs_limits or any(name in each.max for each in self.limit_ranges)

    def errors(self, spec: JobSpec) -> Iterator[KeyMessage]:
        """A manifest's containers are left to the API server."""
        for group in () if spec.manifest else spec.groups:
            for name, amount in _requests(group).items():
                for each in self.limit_ranges:
                    path, allows = (*group.path, "required_resources"), f"The LimitRange {each.name} of its namespace"
                    if name in each.min and amount < _number(each.min[name]):
                        yield path, f"{allows} allows no pod with less than {each.min[name]} of {name}."
                    if name in each.max and amount > _number(each.max[name]):
                        yield path, f"{allows} allows no pod with more than {each.max[name]} of {name}."

    def with_defaults(self, spec: JobSpec) -> JobSpec:
        """A manifest's groups as they will be once their containers have been given the default requests."""
        if not spec.manifest:
            return spec
        pods = {each.path: each.pod for each in MANIFEST_KINDS[spec.manifest.type].pods(spec.manifest.body, Notes())}

        def sized(group: Group) -> Group:
            demand = pod_demand(self._defaulted(pods[group.written_at]))
            cpu, memory, gpu, _ = (demand.pop(key, 0) for key in (CPU, MEMORY, GPU, PODS))
            return group.but(pod=group.pod.but(cpu=cpu, memory=memory, gpu=gpu, extended=demand))

        return spec.but(groups=list(map(sized, spec.groups)))

    def _defaulted(self, pod: dict[str, Any]) -> dict[str, Any]:
        def container(own: dict[str, Any]) -> dict[str, Any]:
            given = own.get("resources") or {}
            requests = self._defaults("defaultRequest") | (given.get("limits") or {}) | (given.get("requests") or {})
            return own | {"resources": {"requests": requests}}

        return pod | {key: list(map(container, pod.get(key) or [])) for key in ("containers", "initContainers")}

    def _defaults(self, key: str) -> dict[str, str]:
        """Which of several LimitRanges gives one is not defined, so the largest counts."""
        given = [pair for each in self.limit_ranges if each.type == "Container" for pair in getattr(each, key).items()]
        return dict(sorted(given, key=lambda pair: _number(pair[1])))


def images_of(spec: JobSpec) -> str:
    """Those of all its containers, so that one which runs as root casts no doubt on another that is used alone."""
    pods = MANIFEST_KINDS[spec.manifest.type].pods(spec.manifest.body, Notes()) if spec.manifest else ()
    containers = (each for found in pods for key in ("containers", "initContainers") for each in found.pod.get(key, []))
    return " ".join(sorted({spec.image, *(each.get("image", spec.image) for each in containers)}))


def _requests(group: Group) -> dict[str, float]:
    amounts = {CPU: group.pod.cpu / 1000, MEMORY: group.pod.memory, SCRATCH: group.pod.scratch, **group.devices}
    return {name: amount for name, amount in amounts.items() if amount}


def _number(quantity: str) -> float:
    return float(parse_quantity(quantity))
