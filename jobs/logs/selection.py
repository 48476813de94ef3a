"""Which log a request means."""

from django.http import Http404

from jobs.models import Attempt, Job


def choose_attempt(job: Job, number: int | None) -> Attempt:
    """The latest, unless one is named."""
    attempt = job.attempts.filter(number=number or job.attempt_count).select_related("cluster").first()
    if attempt is None:
        raise Http404(f"The job has no attempt {number}.")
    return attempt


def choose_pod(attempt: Attempt, wanted: str) -> int | None:
    """A pod's id by its full name or its label, such as `worker-0`. Of a replaced pod's label, the latest."""
    if not wanted:
        return None
    pods = [pod for pod in attempt.pods.all() if wanted in (pod.name, pod.label)]
    if not pods:
        raise Http404(f"Attempt {attempt.number} has no pod {wanted}.")
    return pods[-1].pk
