"""What the watcher needs for thousands of pods. They are paper pods, and a stand-in serves their logs."""

import math
import resource
import select
import socket
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import psutil

from benchmarks.portal.figures import bounded, peak_mib, ratio, row
from benchmarks.portal.paper_pods import PaperPods
from benchmarks.portal.rig import Rig
from jobs.logs import collector
from tests.helpers import wait_for
from tests.services.cluster import Kube
from tests.services.proxy import standing_in

JOBS, PODS = 50, 100  # the latter are of each job
LINE_EVERY_S, SECONDS = 10, 60


class LogServer:
    """Each pod prints a line every ten seconds, from the first time that it is asked until `ends_at`."""

    def __init__(self) -> None:
        self.began: dict[str, float] = {}
        self.streams: dict[object, str] = {}  # those that are open, with their paths
        self.ends_at = math.inf

    def __call__(self, exchange: Any) -> bool:
        url = urlsplit(exchange.path)
        if not url.path.endswith("/log"):
            return False
        self.streams[exchange] = url.path
        try:
            return bool(exchange.answer(self._lines(url.path, parse_qs(url.query), exchange.connection)))
        finally:
            del self.streams[exchange]

    def _lines(self, path: str, query: dict[str, list[str]], connection: socket.socket) -> Iterator[bytes]:
        at, since = self.began.setdefault(path, time.time()), query.get("sinceTime", [""])[0]
        while at <= time.time() or (query["follow"] == ["true"] and _stays_open(connection, at)):
            stamp = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.%f}000Z"
            if stamp >= since[:-1] and at < self.ends_at:
                yield f"{stamp} {'x' * 99}\n".encode()
            at += LINE_EVERY_S

    def printed(self) -> int:
        return sum(math.ceil((self.ends_at - each) / LINE_EVERY_S) for each in self.began.values())


def _stays_open(connection: socket.socket, until: float) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return not poll.poll(1000 * max(0, until - time.time()))


def measure(rig: Rig) -> Iterator[str]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for the stand-in
    with tempfile.TemporaryDirectory() as folder, standing_in(Path(folder), with_tls=True) as server:
        server.portal, server.fault = Kube(rig.kubeconfig), (logs := LogServer())
        with rig.site(through=server.kubeconfig) as site:
            pods, watcher, memory, load = PaperPods(site), psutil.Process(site.processes["watcher"].pid), [], []
            wait_for(lambda: site.count("core_heartbeat WHERE name LIKE 'watcher%'"))
            empty = peak_mib(watcher.pid)
            for jobs, more in [(JOBS // 10, JOBS // 10), (JOBS, JOBS - JOBS // 10)]:
                for _ in range(more):
                    for name in pods.add_job(PODS)[1]:
                        pods.set_running(name)
                wait_for(lambda jobs=jobs: len(logs.began) == jobs * PODS, 600)
                load.append(watcher.cpu_percent(SECONDS))
                memory.append(peak_mib(watcher.pid))
            followed, threads = len(set(logs.streams.copy().values())), watcher.num_threads()
            logs.ends_at = time.time()
            time.sleep(collector.IDLE_SECONDS * collector.SHORT_PATIENCE)  # until quiet streams are being reopened
            quiet_load, peak = watcher.cpu_percent(SECONDS), peak_mib(watcher.pid)
            [[stored]], printed = site.ask("SELECT sum(line_count)::int FROM jobs_log"), logs.printed()
    yield bounded(f"Watcher with {JOBS * PODS:,} pods, all of whose logs it follows over TLS", peak, "MiB", under=500)
    yield bounded("Its threads", threads, "", under=50)
    yield ratio("Its growth; with a tenth of them", memory[1] - empty, memory[0] - empty, "MiB", most=12)
    yield ratio("Its CPU; a tenth of them", load[1], load[0], "% of a core", most=12)
    yield bounded("Its CPU once all are quiet, and are reopened in turn", quiet_load, "% of a core", under=100)
    yield ratio("Logs with an open stream at their last lines; running pods", followed, JOBS * PODS, "", least=1)
    yield row("Their lines stored; printed", f"{stored:,}", f"{printed:,}", "", "the same", is_met=stored == printed)
