"""What keeps a job from its checkpoint folder, or from the checkpoint that it should resume."""

from jobs.diagnosis.finding import Finding, sentence
from jobs.kinds import checkpoint_copy
from jobs.kinds.base import PodStatus
from jobs.spec.model import JobSpec

NO_CHECKPOINT = "no-checkpoint"


def not_resumed(spec: JobSpec, pod: PodStatus) -> Finding | None:
    if spec.resume and pod.message == checkpoint_copy.EMPTY:
        message = f"The checkpoint folder of job {spec.resume.job} is empty or gone, so there is nothing to resume."
        return Finding(NO_CHECKPOINT, message, "Run it again to start afresh.", permanent=True)
    if spec.resume and pod.failed_container == checkpoint_copy.CONTAINER and pod.message and pod.exit_code == 1:
        message = f"The checkpoint of job {spec.resume.job} could not be copied: {sentence(pod.message)}"
        return Finding(NO_CHECKPOINT, message, "The volume needs room for a copy, and the image's user must read it.")
    return None


def no_volume(evidence: str) -> Finding:
    fix = (
        "The first one of a queue can take some minutes. If it takes longer, ask an operator whether "
        "the cluster's storage class for checkpoints offers ReadWriteMany."
    )
    return Finding("unschedulable", "The queue's checkpoint volume is not ready yet.", fix, evidence=evidence)
