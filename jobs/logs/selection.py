"""Which log a request means."""

from django.http import Http404

from jobs.models import Attempt, Job


def choose_attempt(job: Job, number: int | None) -> Attempt:
    """The latest, unless one is named."""
    attempt = job.attempts.filter(number=number or job.attempt_count).select_related("cluster", "claim").first()
    if attempt is None:
        raise Http404(f"The job has no attempt {number}.")
    return attempt


def choose_pod(attempt: Attempt, wanted: str) -> tuple[int | None, str]:
    """A pod's id and container, by its full name or a label such as `worker-0` or `worker-0/sidecar`.

    Of a replaced pod's label, the latest. The main container is blank.
    """
    if not wanted:
        return None, ""
    name, _, container = wanted.partition("/")
    pods = [pod for pod in attempt.pods.all() if name in (pod.name, pod.label)]
    containers = [each for each, _ in pods[-1].containers] if pods else []
    if not pods or container not in ("", *containers):
        raise Http404(f"Attempt {attempt.number} has no pod {wanted}.")
    return pods[-1].pk, container if container in containers[1:] else ""
