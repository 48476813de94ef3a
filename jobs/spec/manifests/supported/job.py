from collections.abc import Iterable

from jobs.spec.manifests import pod_fields
from jobs.spec.manifests.base import ManifestKind, Pods, Progress, by_conditions
from jobs.spec.manifests.fields import Object, alike, cleanup, count, jobdecks_to_set, text, whole
from jobs.spec.model import Group
from jobs.spec.notes import Notes

_FAILURE_RULE = {
    "action": text,
    "onExitCodes": {**alike(text, "containerName operator"), "values": [whole]},
    "onPodConditions": [alike(text, "type status")],
}


class JobManifest(ManifestKind):
    api_version, name = "batch/v1", "Job"
    spec_fields = {
        **alike(count, "parallelism completions backoffLimit backoffLimitPerIndex maxFailedIndexes"),
        **alike(text, "completionMode podReplacementPolicy"),
        "activeDeadlineSeconds": count,
        "podFailurePolicy": {"rules": [_FAILURE_RULE]},
        "successPolicy": {"rules": [{"succeededIndexes": text, "succeededCount": count}]},
        "template": pod_fields.TEMPLATE,
        "suspend": jobdecks_to_set,
        "ttlSecondsAfterFinished": cleanup,
    }

    def pods(self, manifest: Object, notes: Notes) -> Iterable[Pods]:
        spec = manifest["spec"]
        if spec["template"]["spec"].get("restartPolicy") not in ("Never", "OnFailure"):
            notes.block(("spec", "template", "spec"), "A Job's pods need restartPolicy: Never or OnFailure.")
        yield Pods("main", ("spec", "template"), spec["template"]["spec"], width(spec))

    def pods_left(self, manifest: Object, group: Group, succeeded: int) -> int:
        return int(min(group.count, manifest["spec"].get("completions", group.count) - succeeded))

    def progress(self, status: Object) -> Progress:
        return by_conditions(status, "Complete")


def width(spec: Object) -> int:
    parallelism = spec.get("parallelism", 1)
    return int(min(parallelism, spec.get("completions", parallelism)))
