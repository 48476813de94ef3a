"""What a person's own machine notices."""

import time
from collections.abc import Iterator

import psutil

from benchmarks.portal.figures import bounded, milliseconds, p50
from benchmarks.portal.rig import Rig
from tests.helpers import job_file

IDLE_SECONDS = 60


def measure(rig: Rig) -> Iterator[str]:
    with rig.local() as portal:
        portal.wait_for_state(portal.submit(job_file()), "succeeded")
        took = p50(milliseconds(lambda: portal.cli("list").check_returncode()) for _ in range(20))
        yield bounded("`jobdeck list`, start to end, median", took, "ms", under=300)
        time.sleep(5)
        yield bounded(
            "An idle `jobdeck up`", psutil.Process(portal.process.pid).cpu_percent(IDLE_SECONDS), "% of a core", under=2
        )
