"""What each Python process of a job is doing, as py-spy tells it from inside the job's own pods."""

import asyncio
import re
from dataclasses import dataclass, field

from asgiref.sync import async_to_sync

from jobdeck.text.colour import without_colour
from jobs.access import entering, processes
from jobs.access.entering import EnteredPod
from jobs.backends.base import BackendError
from jobs.backends.streams import TooMuchOutput
from jobs.models import Job
from portal.core.models import User
from portal.text.terminal import clean_line, clean_message

MOST_PODS, MOST_PROCESSES, PODS_AT_ONCE = 64, 128, 8
NO_PY_SPY = "The image has no py-spy, which reads the stacks. Add it with: pip install py-spy"
NO_PTRACE = (
    "This node lets no process look into another, so py-spy cannot read the stacks. "
    "An operator can allow it by setting kernel.yama.ptrace_scope to 0 on the nodes."
)
_MARK = "[jobdeck:process]"
_DUMP = f"""for pid; do
  program=$(readlink /proc/$pid/exe)
  case ${{program##*/}} in [Pp]ython*) ;; *) continue ;; esac
  echo "{_MARK} $pid"
  if command -v py-spy >/dev/null; then py-spy dump --pid $pid 2>&1; fi
done
"""
_STATES = {"R": "running", "S": "waiting", "D": "waiting for a disk or a device", "T": "stopped", "t": "stopped"}


@dataclass(frozen=True)
class Stack:
    pid: int
    command: str
    state: str
    threads: str  # blank if they could not be read


@dataclass
class PodStacks:
    pod: str
    processes: list[Stack] = field(default_factory=list)
    note: str = ""  # why something is missing


def dump(job: Job, user: User) -> list[PodStacks]:
    """`job` is from `entering.find_job`."""
    attempt, running = entering.require_running(job)
    pods = entering.connect_to(attempt, running[:MOST_PODS])
    entering.record_entry(attempt, user, "read the stacks of its processes")
    found = async_to_sync(_dump_each)(pods)
    if len(running) > MOST_PODS:
        found.append(PodStacks(f"{len(running) - MOST_PODS:,} more", note=f"Only the first {MOST_PODS} pods are read."))
    return found


async def _dump_each(pods: list[EnteredPod]) -> list[PodStacks]:
    turns = asyncio.Semaphore(PODS_AT_ONCE)

    async def dump_one(pod: EnteredPod) -> PodStacks:
        async with turns:
            try:
                return await _dump(pod)
            except BackendError as error:
                return PodStacks(pod.label, note=entering.in_words(error))
            except TooMuchOutput:
                return PodStacks(pod.label, note="Its stacks are too large to show.")

    return await asyncio.gather(*map(dump_one, pods))


async def _dump(pod: EnteredPod) -> PodStacks:
    listed = processes.read((await pod.run(processes.LIST)).stdout.decode(errors="replace"))
    own = dict(sorted((each.pid, each) for each in listed if not each.is_service)[:MOST_PROCESSES])
    output = (await pod.run(_DUMP, *map(str, own), limit=2**21)).stdout.decode(errors="replace")
    found = PodStacks(pod.label)
    for pid, text in re.findall(rf"(?ms)^{re.escape(_MARK)} (\d+)\n(.*?)(?=^{re.escape(_MARK)}|\Z)", output):
        if process := own.get(int(pid)):
            lines = "\n".join(without_colour(clean_line(line)) for line in text.splitlines())
            threads = re.search(r"(?ms)^Thread .*", lines)
            state = _STATES.get(process.state, "ending")
            found.processes.append(
                Stack(process.pid, clean_message(process.command), state, threads[0] if threads else "")
            )
            found.note = found.note if threads else _why_unread(lines)
    return found if found.processes else PodStacks(pod.label, note="No Python process of the job runs here.")


def _why_unread(said: str) -> str:
    if re.search("permission denied|not permitted", said, re.IGNORECASE):
        return NO_PTRACE
    return f"py-spy says: {clean_message(said, 300)}" if said else NO_PY_SPY
