"""Looking into a workspace's pods: what its image has, and whether anything is at work.

It asks the pods themselves, since a cluster need not have metrics-server or a GPU exporter.
"""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from asgiref.sync import async_to_sync
from django.utils import timezone

from jobs.access import entering, processes
from jobs.access.entering import EnteredPod
from jobs.backends.base import BackendError
from jobs.backends.streams import TooMuchOutput
from jobs.diagnosis.consumption import IDLE_SHARE
from jobs.diagnosis.workspace_tools import Inspection
from jobs.kinds.workspace import JUPYTER_PORT_VARIABLE, STARTED_FILE, TOKEN_VARIABLE
from jobs.logs.selection import choose_attempt
from jobs.models import Workspace
from portal.text.terminal import clean_message
from quotas.broadcast_topics import broadcast_to_queue

SAMPLE_SECONDS, BUSY_CORES = 2, 0.1
TOOLS_SECONDS = 10
MOST_ENTRIES, PODS_AT_ONCE = 12, 16
FIND_SSHD = 'PATH="$PATH:/usr/sbin:/usr/local/sbin" command -v sshd'

_NEXT = "[jobdeck:next]"
_AWAIT_START = f"""tries=0
until [ -e {STARTED_FILE} ]; do
  [ $((tries += 1)) -lt 20 ] && sleep 0.2 || exit
done
"""
_TOOLS = f"""id -un 2>/dev/null | grep -v '^[0-9]*$'
echo '{_NEXT}'
command -v jupyter-lab; command -v rsync; {FIND_SSHD}
echo '{_NEXT}'
ls -p | head -n 10000
"""
# Where JupyterLab runs, there is a Python to ask it with.
_KERNELS = f"""
import os, urllib.request as u
token = os.environ.get("RAY_AUTH_TOKEN") or os.environ["{TOKEN_VARIABLE}"]
url = "http://127.0.0.1:%s/api/kernels?no_track_activity=1" % os.environ["{JUPYTER_PORT_VARIABLE}"]
request = u.Request(url, headers={{"Authorization": "token " + token}})
print(u.build_opener(u.ProxyHandler({{}})).open(request, timeout=10).read().decode())
"""
_USE = f"""{processes.LIST}
echo; echo '{_NEXT}'
sleep {SAMPLE_SECONDS}
{processes.LIST}
echo; echo '{_NEXT}'
[ "$2" = 0 ] || nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits 2>/dev/null
echo '{_NEXT}'
if [ "${JUPYTER_PORT_VARIABLE}" ] && command -v jupyter-lab >/dev/null; then
  "$(command -v python3 || echo python)" -I -c "$1" 2>/dev/null
fi
"""


class Use(NamedTuple):
    cores: float
    gpu_share: float  # of the busiest GPU
    has_busy_kernel: bool

    @property
    def is_at_work(self) -> bool:
        return self.cores >= BUSY_CORES or self.gpu_share >= IDLE_SHARE or self.has_busy_kernel


def refresh(workspace: Workspace) -> None:
    """Before its home folder's contents are shown, or can no longer be read. If that fails, the last ones serve."""
    if workspace.state == Workspace.State.RUNNING:
        attempt = choose_attempt(workspace.job, None)
        with contextlib.suppress(BackendError, TooMuchOutput):
            for pod in entering.connect_to(attempt, entering.running_pods(attempt)[:1]):
                store(workspace, pod)


def store(workspace: Workspace, pod: EnteredPod) -> bool:
    """False while the workspace's own command has yet to begin."""
    script = _TOOLS if workspace.state == Workspace.State.RUNNING else _AWAIT_START + _TOOLS
    if not (found := async_to_sync(_inspect)(pod, script)):
        return False
    before, workspace.inspection = workspace.inspection, found
    Workspace.objects.filter(job=workspace.job_id).update(inspection=found)
    if not before or before.but(at=found.at) != found:
        broadcast_to_queue(workspace.queue_id)
    return True


async def _inspect(pod: EnteredPod, script: str) -> Inspection | None:
    if not (output := (await pod.run(script, seconds=TOOLS_SECONDS)).stdout):
        return None
    user, programs, entries = _parts(output, 3)
    names = entries.splitlines()
    return Inspection(
        attempt_name=pod.launch.name,
        at=timezone.now(),
        user=user.strip() if re.fullmatch(r"[\w.][-\w.]{0,63}\n", user, re.ASCII) else "",  # it goes into SSH's config
        programs=sorted({path.rpartition("/")[2] for path in programs.splitlines()} & {"jupyter-lab", "rsync", "sshd"}),
        home_entries=[clean_message(name, 100) for name in names[:MOST_ENTRIES]],
        home_entry_count=len(names),
    )


async def is_at_work(pods: Sequence[EnteredPod]) -> bool:
    for start in range(0, len(pods), PODS_AT_ONCE):
        if any(use.is_at_work for use in await asyncio.gather(*map(_measure, pods[start : start + PODS_AT_ONCE]))):
            return True
    return False


async def _measure(pod: EnteredPod) -> Use:
    gpus = sum(group.pod.gpu for group in pod.launch.spec.groups)  # without any, it may see those of others
    return read_use((await pod.run(_USE, _KERNELS, str(gpus))).stdout)


def read_use(output: bytes) -> Use:
    first, second, gpus, kernels = _parts(output, 4)
    before = {each.pid: each.ticks for each in processes.read(first)}
    ticks = sum(each.ticks - before.get(each.pid, 0) for each in processes.read(second) if not each.is_service)
    percent = max(map(int, re.findall(r"(?m)^\d{1,3}$", gpus)), default=0)
    is_busy = bool(re.search(r'"execution_state": ?"busy"', kernels))
    return Use(ticks / processes.TICKS_PER_SECOND / SAMPLE_SECONDS, percent / 100, is_busy)


def _parts(output: bytes, count: int) -> list[str]:
    """A process's command may hold the mark too, but not as a line of its own."""
    parts = re.split(rf"(?m)^{re.escape(_NEXT)}\n", output.decode(errors="replace"), maxsplit=count - 1)
    return parts + [""] * (count - len(parts))
