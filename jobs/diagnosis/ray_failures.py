"""Failures of Ray itself, from the last words that its launcher leaves in a pod."""

from jobdeck.text.amounts import say_memory
from jobs.diagnosis.finding import Finding, sentence
from jobs.kinds.base import PodStatus, keyed_groups
from jobs.kinds.ray import RAY_MISSING
from jobs.kinds.ray_launcher import NOT_STARTED, STOPPED, TOO_SLOW
from jobs.kinds.ray_start import OLDEST_RAY, TOO_OLD
from jobs.spec.model import JobSpec
from portal.text.durations import say_duration

_LOCAL_FIX = "Install Jobdeck with its ray extra."
_WITHOUT_EXTRA = "Cannot include dashboard with missing packages"  # after a plain `pip install ray`


def finding(spec: JobSpec, pod: PodStatus, *, local: bool) -> Finding | None:
    if spec.kind != "ray":
        return None
    if pod.message == RAY_MISSING or (pod.message.startswith(NOT_STARTED) and _WITHOUT_EXTRA in pod.message):
        what = "Ray" if pod.message == RAY_MISSING else "Ray's dashboard"
        if local:
            message = f"{what} is not installed on the portal's machine."
            return Finding("ray-missing", message, _LOCAL_FIX, permanent=True)
        fix = "Use an image with ray[default], such as rayproject/ray. Installing it in the entrypoint is too late."
        return Finding("ray-missing", f"The image {spec.image} does not have {what}.", fix, permanent=True)
    if pod.message.startswith(NOT_STARTED + TOO_OLD):
        where = "The portal's machine" if local else f"The image {spec.image}"
        needed = f"Ray {'.'.join(map(str, OLDEST_RAY))} or later, on Python 3.8 or later"
        message = f"{where} has {pod.message.removeprefix(NOT_STARTED + TOO_OLD)}. Jobdeck needs {needed}."
        return Finding("ray-too-old", message, _LOCAL_FIX if local else "Use a newer image.", permanent=True)
    if pod.message.startswith(TOO_SLOW):
        return _too_slow(spec, pod)
    # Where Kubernetes or the kernel ended it, the rules for every pod say more.
    if not pod.message.startswith((NOT_STARTED, STOPPED)) or pod.reason != "Error" or pod.exit_code == 137:
        return None
    error = sentence(pod.message.partition(": ")[2])
    if pod.message.startswith(STOPPED):
        return Finding("failed", f"Ray stopped in pod {pod.label}: {error}", "Its saved Ray logs should say why.")
    if "memory" in error:
        limit = say_memory(keyed_groups(spec)[pod.group].pod.memory)
        message = f"Ray could not start in the {limit} of pod {pod.label}."
        return Finding("out-of-memory", message, "Ask for more memory.", evidence=error)
    message = f"Ray could not start in pod {pod.label}: {error}"
    return Finding("ray-not-started", message, "The pod's log has all that Ray said.")


def _too_slow(spec: JobSpec, pod: PodStatus) -> Finding:
    awaited = pod.message.removeprefix(TOO_SLOW)
    late = f"Ray did not start within {say_duration(spec.start_timeout_s)} in pod {pod.label}."
    fix = "Ask for more CPU, or allow more time (workload_starting_timeout)."
    if awaited.startswith("its head"):
        fix = "Ask an operator whether the job's pods may reach each other, and whether the cluster's DNS works."
    return Finding("start-timeout", f"{late} It was still waiting for {awaited}.", fix)
