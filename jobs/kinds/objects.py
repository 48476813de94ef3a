"""What all of a run's Kubernetes objects share: names and labels."""

from typing import Any

from jobs.kinds.base import Run

Manifest = dict[str, Any]

INSTALLATION_LABEL = "jobdeck.io/installation"
JOB_LABEL = "jobdeck.io/job"
RUN_LABEL = "jobdeck.io/run"
GROUP_LABEL = "jobdeck.io/group"
WHOLE_POD_LABEL = "jobdeck.io/whole-pod"  # every container's output and exit count, not only `main`'s
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
CONTAINER = "main"
RECEIVER = "upload"
BUILDER = "build"


def job_name(run: Run, key: str) -> str:
    """Of a group's Job, which a JobSet numbers."""
    return f"{run.name}-{key}-0" if run.is_jobset else f"{run.name}-{key}"


def pod_annotations(run: Run) -> dict[str, str]:
    """Autoscalers must not end a job to tidy up its node, unless the pod profile says that they may."""
    stays = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    return stays | run.profile.annotations


def labels_of(run: Run) -> dict[str, str]:
    return {INSTALLATION_LABEL: run.installation, JOB_LABEL: run.job_id, RUN_LABEL: run.name}


def new_object(run: Run, object_type: str, name: str, **body: Any) -> Manifest:
    """The type is its apiVersion and kind, as in batch/v1/Job."""
    api_version, _, kind = object_type.rpartition("/")
    metadata = {
        "name": name,
        "namespace": run.namespace,
        "labels": run.profile.labels | labels_of(run),
        "annotations": {"jobdeck.io/name": run.spec.name},
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and halves `$$` in commands and variables."""
    return text.replace("$", "$$")


def variables(values: dict[str, str]) -> list[Manifest]:
    return [{"name": name, "value": literal(value)} for name, value in values.items()]


def present(fields: Manifest) -> Manifest:
    return {name: value for name, value in fields.items() if value is not None}
