"""What all of an attempt's Kubernetes objects share: names and labels."""

from typing import Any

from jobs.kinds.base import LaunchSpec

Manifest = dict[str, Any]

INSTALLATION_LABEL = "jobdeck.io/installation"
JOB_LABEL = "jobdeck.io/job"
RUN_LABEL = "jobdeck.io/run"
GROUP_LABEL = "jobdeck.io/group"
INDEX_LABEL = "jobdeck.io/index"  # of an extra worker, which has a Job of its own and would be 0 there
WHOLE_POD_LABEL = "jobdeck.io/whole-pod"  # every container's output and exit count, not only `main`'s
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
CONTAINER = "main"
RECEIVER = "upload"
BUILDER = "build"


def job_name(launch: LaunchSpec, key: str) -> str:
    """Of a group's Job, which a JobSet numbers."""
    return f"{launch.name}-{key}-0" if launch.is_jobset else f"{launch.name}-{key}"


def pod_annotations(launch: LaunchSpec) -> dict[str, str]:
    """Autoscalers must not end a job to tidy up its node, unless the pod profile says that they may."""
    stays = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    return stays | launch.profile.annotations


def labels_of(launch: LaunchSpec) -> dict[str, str]:
    return {INSTALLATION_LABEL: launch.installation, JOB_LABEL: launch.job_id, RUN_LABEL: launch.name}


def new_object(launch: LaunchSpec, object_type: str, name: str, **body: Any) -> Manifest:
    """The type is its apiVersion and kind, as in batch/v1/Job."""
    api_version, _, kind = object_type.rpartition("/")
    metadata = {
        "name": name,
        "namespace": launch.namespace,
        "labels": launch.profile.labels | labels_of(launch),
        "annotations": {"jobdeck.io/name": launch.spec.name},
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and halves `$$` in commands and variables."""
    return text.replace("$", "$$")


def variables(values: dict[str, str]) -> list[Manifest]:
    return [{"name": name, "value": literal(value)} for name, value in values.items()]


def present(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value is not None}


def without_comments(script: str) -> str:
    """Every pod stores its scripts."""
    return "".join(line for line in script.splitlines(keepends=True) if not line.lstrip().startswith("#"))
