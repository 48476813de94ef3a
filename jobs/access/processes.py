"""The processes of a pod, from its /proc."""

import re
from typing import NamedTuple

from jobs.kinds.base import PROCESSES_VARIABLE

TICKS_PER_SECOND = 100
# One program reads all the files, since a Ray pod may have hundreds of processes.
LIST = f"""(set --
for pid in ${{{PROCESSES_VARIABLE}:-$(cd /proc && echo [0-9]*)}}; do
  set -- "$@" /proc/$pid/stat /proc/$pid/cmdline
done
head -c 600 "$@" 2>/dev/null)
"""
_RECORD = re.compile(
    r"^==> /proc/(\d+)/stat <==\n\1 \(.*\) (\S) ((?:-?\d+ ){14}).*\n\n==> /proc/\1/cmdline <==\n(.*)", re.MULTILINE
)
# What Ray, JupyterLab and the wrapper run whether or not the job does anything.
_SERVICES = re.compile(
    r"ray::(IDLE|_?JobSupervisor|DashboardAgent|RuntimeEnvAgent)|ray-dashboard|\S*/ray/core/src/"
    r"|\S*python\S* (-\w+ )*(\S*/ray/(dashboard|autoscaler|_private)/|\S*/ray_(launcher|start)\.py|\S*/jupyter-lab "
    r"|import os, select, sys, time"
    r"|ray\.util\.client|from multiprocessing\.(resource_tracker|forkserver.*'ray\.dashboard))"
)


class Process(NamedTuple):
    pid: int
    state: str  # a letter, as for ps
    ticks: int  # of CPU, with those of its children that have ended
    command: str

    @property
    def is_service(self) -> bool:
        return bool(_SERVICES.match(self.command))


def read(listing: str) -> list[Process]:
    return [
        Process(int(pid), state, sum(map(int, numbers.split()[10:14])), command.replace("\0", " ").strip())
        for pid, state, numbers, command in _RECORD.findall(listing)
    ]
