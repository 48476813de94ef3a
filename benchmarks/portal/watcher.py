"""What the watcher needs for thousands of pods. They are paper pods, and a stand-in serves their logs."""

import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.portal.figures import bounded, peak_mib, ratio, row
from benchmarks.portal.log_server import LogServer
from benchmarks.portal.paper_pods import PaperPods
from benchmarks.portal.rig import Rig, Site
from jobs.logs import collector
from tests.helpers import wait_for

JOBS, PODS = 50, 100  # the latter are of each job
SECONDS = 60


def measure(rig: Rig) -> Iterator[str]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for the stand-in
    with tempfile.TemporaryDirectory() as folder:
        logs = LogServer(rig.kubeconfig, Path(folder))
        with logs.running(), rig.site(through=logs.kubeconfig) as site:
            pods, watcher, memory, load = PaperPods(site), psutil.Process(site.processes["watcher"].pid), [], []
            wait_for(lambda: site.count("core_heartbeat WHERE name LIKE 'watcher%'"))
            wait_for(lambda: site.count("quotas_cluster WHERE measured_at IS NOT NULL"))
            empty = peak_mib(watcher.pid)
            for jobs, more in [(JOBS // 10, JOBS // 10), (JOBS, JOBS - JOBS // 10)]:
                _run_jobs(site, pods, more)
                wait_for(lambda jobs=jobs: len(logs.began) == jobs * PODS, 600)
                load.append(watcher.cpu_percent(SECONDS))
                memory.append(peak_mib(watcher.pid))
            followed, threads = len(set(logs.streams.copy().values())), watcher.num_threads()
            logs.ends_at = time.time()
            time.sleep(collector.IDLE_SECONDS * collector.SHORT_PATIENCE)  # until quiet streams are being reopened
            before, quiet_load = logs.requests, watcher.cpu_percent(SECONDS)
            reopened, peak = (logs.requests - before) / SECONDS, peak_mib(watcher.pid)
            [[stored]], printed = site.ask("SELECT sum(line_count)::int FROM jobs_log"), logs.printed()
            yield bounded(
                f"Watcher with {JOBS * PODS:,} pods, all of whose logs it follows over TLS", peak, "MiB", under=500
            )
            yield bounded("Its threads", threads, "", under=50)
            yield ratio("Its growth; with a tenth of them", memory[1] - empty, memory[0] - empty, "MiB", most=12)
            yield ratio("Its CPU; a tenth of them", load[1], load[0], "% of a core", most=12)
            yield bounded(
                f"Its CPU once all are quiet, and it reopens {reopened:.0f} a second",
                quiet_load,
                "% of a core",
                under=100,
            )
            yield ratio(
                "Logs with an open stream at their last lines; running pods", followed, JOBS * PODS, "", least=1
            )
            yield row(
                "Their lines stored; printed", f"{stored:,}", f"{printed:,}", "", "the same", is_met=stored == printed
            )


def _run_jobs(site: Site, pods: PaperPods, count: int) -> None:
    site.kill("beat")  # until they are all there, since each poll lists every pod
    with ThreadPoolExecutor(4) as pool:
        for _ in range(count):
            list(pool.map(pods.set_running, pods.add_job(PODS)[1]))
    site.start("beat")
