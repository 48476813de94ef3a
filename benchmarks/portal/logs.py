"""How soon a line is seen, by one viewer and by many."""

import multiprocessing
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import psutil

from benchmarks.portal.figures import bounded, p95, ratio, row
from benchmarks.portal.pages import browser_of, page_times
from benchmarks.portal.rig import Rig, Site
from benchmarks.portal.viewers import Crowd
from tests.helpers import free_port, job_file
from tests.services.portal import BIN

VIEWERS, MOST_VIEWERS, TICKS = 500, 1000, 300
# Ten lines a second, each with the time. The image's `date` knows no fractions of a second.
TICKER = """while true; do adjtimex | awk '/tv_sec/ {s = $2} /tv_usec/ {printf "%d.%06d\\n", s, $2}'; sleep 0.1; done"""
LOCAL_TICKER = "while true; do date +%s.%N; sleep 0.1; done"
NOISE = "for n in $(seq 20); do head -c 3750000 /dev/urandom | base64 -w 1000; sleep 1; done"


def measure(rig: Rig) -> Iterator[str]:
    tail = p95(rig.ray["delays"])
    with rig.site() as site:
        port = site.ports["sockets"] = free_port()
        site.commands["sockets"] = [*site.commands["web"], "--port", port]
        site.start("sockets")
        yield from _viewers(site, port, tail, "with /ws/ in a process of its own")
    with rig.site() as site:
        yield from _viewers(site, site.portal.port, tail, "with one web process")
        yield _deaf_viewer(site)
    with rig.local() as portal:
        delay = p95(_command_delays(portal))
    yield ratio("Line → `jobdeck logs --follow` on `jobdeck up`, p95; Ray's tail", delay, tail, "ms", most=0.05)


def _viewers(site: Site, sockets_port: int, tail: float, layout: str) -> Iterator[str]:
    portal, secrets = site.portal, site.add_users(MOST_VIEWERS, "viewer")
    portal.set_queue(is_paused=True)  # a full page of jobs
    portal.submit(job_file("echo ${n}"), sweep={"n": "1..60"})
    portal.api.post(f"job-sets/{portal.api.get('job-sets/').json()['results'][0]['id']}/cancel/").raise_for_status()
    portal.set_queue(is_paused=False)
    job_id = portal.wait_for_state(portal.submit(job_file(TICKER, grace_period_s=1)), "running")["id"]
    with browser_of(portal, "admin") as browser:
        cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    crowd = partial(Crowd, portal.url, f"ws://127.0.0.1:{sockets_port}", job_id, cookie=cookie)
    one, many, most = (crowd(secrets[:count]) for count in (1, VIEWERS, MOST_VIEWERS))
    yield ratio(f"Line → viewer {layout}, p95; Ray's tail", p95(one.delays()), tail, "ms", most=0.05)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(1, context) as pool:
        delay, ready = p95(pool.submit(most.delays).result()), manager.Event()
        yield ratio(f"The same with {MOST_VIEWERS:,} users viewing", delay, tail, "ms", most=0.05)
        idle, viewing = p95(page_times(portal, "/")), pool.submit(many.delays, ready)
        assert ready.wait(300)
        busy, streams = p95(page_times(portal, "/", until=lambda: not ready.is_set())), site.kube.open_log_streams()
        viewing.result()
        yield ratio(f"Job list while {VIEWERS} view a log, p95; idle", busy, idle, "ms", most=1.5)
        yield row("Log streams open at the API server meanwhile", str(streams), "", "", "1", is_met=streams == 1)
        ending = pool.submit(many.seconds_to_show_the_end, ready)
        assert ready.wait(300)
        portal.api.post(f"jobs/{job_id}/cancel/").raise_for_status()
        busy = p95(page_times(portal, "/", until=lambda: not ready.is_set()))
        yield ratio("The same while that job changes its state; idle", busy, idle, "ms", most=1.5)
        yield bounded("From the first of their pages showing that to the last", ending.result(), "s", under=60)


def _deaf_viewer(site: Site) -> str:
    site.restart("web")  # memory that other viewers have freed would hide its growth
    job_id = site.portal.submit(job_file(NOISE))
    web = psutil.Process(site.processes["web"].pid)
    with socket.create_connection(("127.0.0.1", site.portal.port)) as deaf:
        upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13"
        key = f"Sec-WebSocket-Key: {'A' * 22}==\r\nAuthorization: Bearer {site.portal.token}"
        before = highest = web.memory_info().rss
        deaf.sendall(f"GET /ws/jobs/{job_id}/log/ HTTP/1.1\r\nHost: localhost\r\n{upgrade}\r\n{key}\r\n\r\n".encode())
        assert deaf.recv(12) == b"HTTP/1.1 101"
        while not site.portal.job(job_id)["ended_at"]:
            highest = max(highest, web.memory_info().rss)
            time.sleep(0.5)
    assert site.portal.api.get(f"jobs/{job_id}/log/?limit=1").json()["total"] == 100_000
    return bounded("Memory for a viewer that reads none of 100 MB", (highest - before) / 2**20, "MiB", under=25)


def _command_delays(portal: Any) -> list[float]:
    command = [BIN / "jobdeck", "logs", "--follow", "--raw", portal.submit(job_file(LOCAL_TICKER))]
    with subprocess.Popen(command, env=portal.client_environment(), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        process.stdout.readline()
        began, delays = time.time(), list[float]()
        while len(delays) < TICKS:
            printed = float(process.stdout.readline())
            delays += [1000 * (time.time() - printed)] * (printed > began)
        process.terminate()
    return delays
