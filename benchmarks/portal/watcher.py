"""What the watcher needs for thousands of pods. They are paper pods, and a stand-in serves their logs."""

import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import psutil

from benchmarks.portal.figures import bounded, peak_mib, ratio
from benchmarks.portal.paper_pods import PaperPods
from benchmarks.portal.rig import Rig
from tests.helpers import wait_for
from tests.services.cluster import Kube
from tests.services.proxy import standing_in

JOBS, PODS, RUNNING = 50, 100, 20  # the latter two are of each job
LINE_EVERY_S, SECONDS = 10, 60


class LogServer:
    """Each pod prints a line every ten seconds, from the first time that it is asked."""

    def __init__(self) -> None:
        self.began: dict[str, float] = {}

    def __call__(self, exchange: Any) -> bool:
        url = urlsplit(exchange.path)
        is_log = url.path.endswith("/log")
        return is_log and bool(exchange.answer(self._lines(url.path, parse_qs(url.query), exchange)))

    def _lines(self, path: str, query: dict[str, list[str]], exchange: Any) -> Iterator[bytes]:
        at, since = self.began.setdefault(path, time.time()), query.get("sinceTime", [""])[0]
        while at <= time.time() or (query["follow"] == ["true"] and not exchange.server.closing.is_set()):
            time.sleep(max(0, at - time.time()))
            if (stamp := f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.%f}000Z") >= since[:-1]:
                yield f"{stamp} {'x' * 99}\n".encode()
            at += LINE_EVERY_S

    def printed(self) -> int:
        return sum(1 + int(time.time() - each) // LINE_EVERY_S for each in self.began.values())


def measure(rig: Rig) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, standing_in(Path(folder)) as server:
        server.portal, server.fault = Kube(rig.kubeconfig), (logs := LogServer())
        with rig.site(through=server.kubeconfig) as site:
            pods, watcher, memory, load = PaperPods(site), psutil.Process(site.processes["watcher"].pid), [], []
            wait_for(lambda: site.count("core_heartbeat WHERE name LIKE 'watcher%'"))
            empty = peak_mib(watcher.pid)
            for jobs, more in [(JOBS // 10, JOBS // 10), (JOBS, JOBS - JOBS // 10)]:
                for _ in range(more):
                    for name in pods.add_job(PODS)[1][:RUNNING]:
                        pods.set_running(name)
                wait_for(lambda jobs=jobs: len(logs.began) == jobs * RUNNING, 600)
                wait_for(lambda jobs=jobs: site.count("jobs_pod") == jobs * PODS, 600)
                load.append(watcher.cpu_percent(SECONDS))
                memory.append(peak_mib(watcher.pid))
            [[stored]], printed = site.ask("SELECT sum(line_count)::int FROM jobs_log"), logs.printed()
            streams = site.count("jobs_podlog WHERE leased_until > now()")
    yield bounded(f"Watcher with {JOBS * PODS:,} pods and {JOBS * RUNNING:,} logs", memory[1], "MiB", under=500)
    yield ratio("Its growth; with a tenth of them", memory[1] - empty, memory[0] - empty, "MiB", most=12)
    yield ratio("Its CPU; a tenth of them", load[1], load[0], "% of a core", most=12)
    yield ratio("Logs being followed at the end; running pods", streams, JOBS * RUNNING, "", least=1)
    yield ratio("Their lines stored by the end; printed", stored, printed, "", least=0.95)
