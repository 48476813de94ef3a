"""How a pod is asked to end. Deleting it would delete its log."""

from datetime import datetime, timedelta

from jobs.backends.kubernetes.causes import STOP_DEADLINE
from jobs.backends.kubernetes.pod_status import ending_of
from jobs.backends.kubernetes.watch import Object
from jobs.kinds import output_sidecar

SIDECAR_PATIENCE = timedelta(seconds=10)  # past the grace period


def next_patch(pod: Object, now: datetime) -> Object | None:
    """Its sidecar ends the main container alone. Failing that, a deadline in the past makes the kubelet end both."""
    spec, asked_at = pod["spec"], pod["metadata"].get("annotations", {}).get(output_sidecar.STOP_ANNOTATION)
    if spec.get("activeDeadlineSeconds") == STOP_DEADLINE:
        return None
    if output_sidecar.is_in(spec) and not ending_of(pod, output_sidecar.NAME):
        if not asked_at:
            return {"metadata": {"annotations": {output_sidecar.STOP_ANNOTATION: now.isoformat()}}}
        grace = timedelta(seconds=spec.get("terminationGracePeriodSeconds", 0))
        if now < datetime.fromisoformat(asked_at) + grace + SIDECAR_PATIENCE:
            return None
    return {"spec": {"activeDeadlineSeconds": STOP_DEADLINE}}
