import copy
from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from re import findall

from jobs.spec.manifests import pod_fields
from jobs.spec.manifests.base import UNLOGGED_ANNOTATION, ManifestKind, Pods, PodTemplate, Progress
from jobs.spec.manifests.fields import (
    Object,
    alike,
    anything,
    cleanup,
    count,
    flag,
    jobdecks_to_set,
    number_or_name,
    refused,
    text,
)
from jobs.spec.notes import Notes
from quotas.engine.resources import PODS
from quotas.formats.amounts import write_amounts
from quotas.formats.pods import pod_demand

GROUP = "step"

_PARAMETER = {
    **alike(text, "name value default description globalName"),
    "enum": [text],
    "valueFrom": {
        **alike(text, "path jsonPath jqFilter parameter expression default"),
        "configMapKeyRef": {"name": pod_fields.CONFIG_MAP, "key": text, "optional": flag},
    },
}
_ARTIFACT = {
    **alike(text, "name path from fromExpression subPath globalName"),
    "optional": flag,
    "archive": {"none": {}, "tar": {"compressionLevel": count}, "zip": {}},
    "raw": {"data": text},
}
_VALUES = {"parameters": [_PARAMETER], "artifacts": [_ARTIFACT]}
_ELSEWHERE = refused("A template from outside the file cannot be checked. Copy it into the Workflow.")
_CALL = {
    **alike(text, "name template when withParam onExit"),
    "arguments": _VALUES,
    "withItems": [anything],
    "withSequence": {**alike(number_or_name, "count start end"), "format": text},
    "continueOn": alike(flag, "error failed"),
    "templateRef": _ELSEWHERE,
    "inline": refused("Jobdeck reads only named templates. Move this one under templates."),
}
_SHARED = {
    **pod_fields.PLACEMENT,
    "serviceAccountName": pod_fields.SERVICE_ACCOUNT,
    "securityContext": pod_fields.POD_SECURITY,
    "volumes": pod_fields.VOLUMES,
    "parallelism": count,
    "activeDeadlineSeconds": number_or_name,
    "retryStrategy": {
        **alike(text, "retryPolicy expression"),
        "limit": number_or_name,
        "backoff": {**alike(text, "duration maxDuration cap"), "factor": number_or_name},
    },
    "podSpecPatch": refused("A patch could change the pods past Jobdeck's checks. Write the fields themselves."),
}
_TEMPLATE = {
    **_SHARED,
    **alike(text, "name timeout"),
    **alike(flag, "daemon failFast"),
    **alike(_VALUES, "inputs outputs"),
    **alike([{**pod_fields.CONTAINER, "mirrorVolumeMounts": flag}], "sidecars initContainers"),
    "metadata": pod_fields.METADATA,
    "priorityClassName": pod_fields.PRIORITY_CLASS,
    "container": pod_fields.CONTAINER,
    "script": {**pod_fields.CONTAINER, "source": text},
    "steps": [[_CALL]],
    "dag": {"tasks": [{**_CALL, "depends": text, "dependencies": [text]}], "target": text, "failFast": flag},
    "suspend": {"duration": text},
    "containerSet": refused("Jobdeck does not run container sets. Use a container with sidecars, or steps."),
    "resource": refused("A step may not create Kubernetes objects."),
}
_INHERITED = ("nodeSelector", "tolerations", "affinity", "serviceAccountName")


class Workflow(ManifestKind):
    api_version, name = "argoproj.io/v1alpha1", "Workflow"
    suspend, needs_own_account = None, True
    spec_fields = {
        **_SHARED,
        **pod_fields.DNS,
        **alike(text, "entrypoint onExit dnsPolicy"),
        "activeDeadlineSeconds": count,
        "arguments": _VALUES,
        "templates": [_TEMPLATE],
        "podMetadata": pod_fields.METADATA,
        "podPriorityClassName": pod_fields.PRIORITY_CLASS,
        "imagePullSecrets": pod_fields.PULL_SECRETS,
        "hostNetwork": pod_fields.NO_HOST["hostNetwork"],
        "templateDefaults": refused("Jobdeck does not read defaults. Write them in each template."),
        "workflowTemplateRef": _ELSEWHERE,
        "suspend": jobdecks_to_set,
        **alike(cleanup, "ttlStrategy podGC"),
    }

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        spec = manifest["spec"]
        templates = {each["name"]: each for each in spec["templates"]}
        steps = [each for each in templates.values() if _main(each)]
        demands = [
            pod_demand(step | {"containers": [_main(step), *step.get("sidecars", [])]}) | {PODS: 0} for step in steps
        ]
        largest = {name: max(each.get(name, 0) for each in demands) for demand in demands for name in demand}
        daemons = sum(step.get("daemon", False) for step in steps)
        widths, limit = _Widths(templates), spec.get("parallelism")
        size = max(1, widths.of(spec["entrypoint"])) + daemons
        if limit:
            size = min(limit, size) if widths.are_exact else limit
        assumed = f"Argo starts its steps as it goes. Quota is held for {size} of the largest at once"
        notes.warn(("spec",), f"{assumed}, and that becomes its parallelism.")
        requests = write_amounts({name: amount for name, amount in largest.items() if amount})
        container = {"image": _main(steps[0]).get("image", "") if steps else "", "resources": {"requests": requests}}
        yield Pods(GROUP, ("spec",), spec | {"containers": [container]}, size)

    def pod_templates(self, manifest: Object) -> Iterable[PodTemplate]:
        spec = manifest["spec"]
        for step in filter(_main, spec["templates"]):
            # A step's own replace the Workflow's, so those come down before Jobdeck adds to them.
            step |= {key: copy.deepcopy(spec[key]) for key in _INHERITED if key in spec and key not in step}
            metadata = step.setdefault("metadata", {})
            metadata.setdefault("annotations", {})[UNLOGGED_ANNOTATION] = "init,wait"
            yield PodTemplate(GROUP, metadata, step, [_main(step)], calls_api=True)

    def adapt(self, manifest: Object, name: str, counts: dict[str, int], pull_secrets: list[str]) -> None:
        manifest["spec"]["parallelism"] = counts[GROUP]
        if pull_secrets:
            manifest["spec"].setdefault("imagePullSecrets", [{"name": name} for name in pull_secrets])

    def progress(self, status: Object) -> Progress:
        phase = status.get("phase", "")
        outcomes = {"Succeeded": True, "Failed": False, "Error": False}
        return Progress(phase, status.get("message", ""), outcomes.get(phase))


def _main(template: Object) -> Object:
    return template.get("container") or template.get("script") or {}


def _repeats(call: Object) -> int | None:
    """None when that is known only at run time."""
    sequence = call.get("withSequence", {})
    if "withParam" in call or not all(isinstance(sequence.get(key, 0), int) for key in ("count", "start", "end")):
        return None
    if "end" in sequence:
        return int(abs(sequence["end"] - sequence.get("start", 0))) + 1
    return len(call.get("withItems", [])) or sequence.get("count", 1)


class _Widths:
    """How many pods a template runs at once, as far as the file shows. A list made at run time counts as one."""

    def __init__(self, templates: dict[str, Object]) -> None:
        self._templates = templates
        self._known: dict[str, int] = {}
        self.are_exact = True

    def of(self, name: str) -> int:
        if name not in self._known:
            if name and name not in self._templates and "{{" not in name:
                raise ValueError(f"It has no template named {name}.")
            template, self._known[name] = self._templates.get(name, {}), 1  # in case it calls itself
            stages = [sum(map(self._of_call, stage)) for stage in template.get("steps", [])]
            width = max([bool(_main(template)), *stages, *self._levels(template.get("dag", {}).get("tasks", []))])
            self._known[name] = min(width, template.get("parallelism") or width)
        return self._known[name]

    def _of_call(self, call: Object) -> int:
        times = _repeats(call)
        self.are_exact &= times is not None
        return self.of(call.get("template", "")) * (times or 1)

    def _levels(self, tasks: list[Object]) -> Iterable[int]:
        by_name = {task["name"]: task for task in tasks}
        before = {
            name: {*task.get("dependencies", []), *findall(r"[-\w]+", task.get("depends", ""))} & by_name.keys()
            for name, task in by_name.items()
        }
        depths: dict[str, int] = {}
        widths = Counter[int]()
        try:
            for name in TopologicalSorter(before).static_order():
                depths[name] = max((depths[other] + 1 for other in before[name]), default=0)
                widths[depths[name]] += self._of_call(by_name[name])
        except CycleError:
            raise ValueError("Its tasks depend on each other in a circle.") from None
        return widths.values()
