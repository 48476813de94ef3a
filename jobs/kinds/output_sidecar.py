"""The container that keeps a pod's output folder readable after the main one has ended, however it ended.

It also passes on a request to stop, since the kubelet could only end both containers.
The two talk through these files in POD_DIR:

- `running`, a pipe that the main container holds open, and `started`, which says that the pipe is there
- `stop`, a pipe whose first line asks for SIGTERM, and whose second for SIGKILL
- `ended`, once the main container is done
- `busy` and `collected`, which the portal writes while it reads the folder and afterwards
"""

from jobs.kinds.base import LaunchSpec
from jobs.kinds.object_metadata import Manifest, literal, variables, without_comments
from jobs.sizing.namespace_policy import SCRATCH
from jobs.spec.gpus import gpu_variables
from portal.text.quantities import MIB, cpu_quantity, memory_quantity
from quotas.engine.resources import CPU, MEMORY

NAME = "jobdeck-outputs"
POD_DIR = "/jobdeck/pod"
# It is no mount point of its own, so a program may remove it and make it again.
OUTPUT_DIR, OUTPUT_VARIABLE = f"{POD_DIR}/outputs", "JOBDECK_OUTPUT_DIR"
STOP_ANNOTATION = "jobdeck.io/stopped-at"
GAVE_UP = 75  # its exit code when nobody came for the outputs
# Only an empty folder can be removed. Listing one would take memory for each of its names.
HAS_OUTPUTS = f"rmdir {OUTPUT_DIR} 2>/dev/null; [ -e {OUTPUT_DIR} ] || [ -L {OUTPUT_DIR} ]"

POD_MOUNT = {"name": "pod", "mountPath": POD_DIR}
_STOP_DIR = "/jobdeck/stop"
_STOP_MOUNT = {"name": "stop", "mountPath": _STOP_DIR}
_STOP_FILE = {"path": "at", "fieldRef": {"fieldPath": f"metadata.annotations['{STOP_ANNOTATION}']"}}
VOLUME = {"name": "stop", "downwardAPI": {"items": [_STOP_FILE]}}

_LEAST = {CPU: 25, MEMORY: 32 * MIB, SCRATCH: 32 * MIB}
_MOST_CPU = 250
_SHARE = 8  # it takes at most one part in so many of what the job asked for

_COMMENTED = f"""cd {POD_DIR}
pause() {{ sleep 0.5 2>/dev/null || sleep 1; }}
trap 'exit 0' TERM
until [ -e started ]; do pause; done
# On a drain, the outputs can still be read for as long as the grace period lasts.
trap '' TERM
(until [ -s {_STOP_DIR}/at ]; do pause; done; echo 1<>stop; sleep $1; echo 1<>stop) &
# The pipe closes even if the container is killed. Its one line proves that it is shared, as in a sandbox it may not be.
if [ -p running ]; then
  exec 4<>running 5<running 4>&-
  read -r line <&5 && {{ read -r line <&5; : >ended; }}
fi
until [ -e ended ]; do pause; done
{HAS_OUTPUTS} || : >collected
since=$(date +%s)
until [ -e collected ]; do
  [ -e busy ] && rm busy && since=$(date +%s)
  [ $(($(date +%s) - since)) -gt $2 ] && exit {GAVE_UP}
  pause
done
# Its Job would replace a pod that ended now, while the outputs of another are still being saved.
if [ $3 != 0 ] && [ -s {_STOP_DIR}/at ]; then
  trap 'exit 0' TERM
  sleep $2 &
  wait $!
fi
"""
_SCRIPT = without_comments(_COMMENTED)


def is_wanted(launch: LaunchSpec) -> bool:
    return bool(launch.output_wait_s) and launch.spec.keeps_outputs


def is_in(pod_spec: Manifest) -> bool:
    return any(each["name"] == NAME and POD_MOUNT in each.get("volumeMounts", []) for each in pod_spec["containers"])


def container(launch: LaunchSpec, resources: Manifest, replacements: int) -> Manifest:
    """It uses the job's own image, so that no other has to be pulled."""
    arguments = map(str, [launch.spec.grace_period_s, launch.output_wait_s, replacements])
    return {
        "name": NAME,
        "image": launch.spec.image,
        "command": ["/bin/sh", "-c", literal(_SCRIPT), "sh", *arguments],
        "env": variables(gpu_variables([])),
        "resources": resources,
        "volumeMounts": [POD_MOUNT, _STOP_MOUNT],
    }


def divide(asked: dict[str, int], limited: set[str], launch: LaunchSpec) -> tuple[dict[str, int], Manifest]:
    """What is left for the main container, and the sidecar's resources.

    It requests nothing, so that the pod is the size that was admitted. Where limits count too, or the namespace
    has a minimum, it takes its part out of the job's.
    """
    rules, left, requests, limits = launch.rules, dict(asked), {}, {}
    counted = {*rules.counted, *rules.least, *([CPU, MEMORY] if launch.profile.limit_cpu else [])}
    for name, amount in asked.items():
        own = max(_LEAST[name], rules.least.get(name, 0), min(amount // _SHARE, _MOST_CPU) if name == CPU else 0)
        is_taken = name in counted and own * _SHARE <= amount
        left[name] -= own * is_taken
        requests[name] = own if is_taken or name in rules.least else 0
        if name in limited or name in rules.counted:
            limits[name] = own
    return left, {"requests": quantities(requests), "limits": quantities(limits)}


def quantities(amounts: dict[str, int]) -> dict[str, str]:
    return {name: (cpu_quantity if name == CPU else memory_quantity)(amount) for name, amount in amounts.items()}
