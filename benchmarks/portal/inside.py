"""Terminals, ports and workspaces, beside kubectl on the same pod."""

import contextlib
import json
import os
import select
import socket
import subprocess
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmarks.portal.figures import bounded, milliseconds, p50, p95, ratio, row
from benchmarks.portal.rig import Rig, Site
from tests.end_to_end.inside import forwarded
from tests.helpers import WORKSPACE_IMAGE, free_port, wait_for
from tests.services.portal import BIN
from tests.services.servers import accepts_connections, running

KUBECTL = "/var/tmp/testcluster-tools/bin/kubectl"
KEYSTROKES, TERMINALS, DOWNLOAD_MIB, STALL_SECONDS = 300, 200, 500, 50
PORT = 7000
_SERVER = f"""
import socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if self.rfile.readline():
            for _ in range({DOWNLOAD_MIB}):
                self.wfile.write(bytes(2**20))
socketserver.ThreadingTCPServer(("127.0.0.1", {PORT}), Handler).serve_forever()
"""
_ON_RAY = "import ray; print(ray.get(ray.remote(lambda: __import__('helper').ANSWER).remote()))"


def measure(rig: Rig) -> Iterator[str]:
    rig.provide("workspace-image")
    with rig.site() as site:
        options = ["--image", WORKSPACE_IMAGE, "--cpu", "100m", "--memory", "4Gi", "--ray-workers", "0"]
        site.portal.cli("workspace", "create", "bench", *options).check_returncode()
        job_id = site.portal.api.get("workspaces/bench/").json()["job"]
        pod = site.portal.job(job_id)["attempts"][0]["pods"][0]["name"]
        kubectl = [KUBECTL, "--kubeconfig", str(rig.kubeconfig), "-n", site.kube.namespace]
        yield from _runs(site)
        yield _echo(site, job_id, [*kubectl, "exec", "-it", pod, "--", "cat"])
        yield _throughput(site, job_id, [*kubectl, "port-forward", pod])
        yield _slow_reader(site, job_id)
        yield from _many_terminals(site, job_id)


def _runs(site: Site) -> Iterator[str]:
    (project := site.portal.folder / "project").mkdir()
    for number in range(500):
        (project / f"module_{number}.py").write_text(f"# {number}\n" * 1000)

    def first_line(answer: int, code: str) -> float:
        (project / "helper.py").write_text(f"ANSWER = {answer}")
        command = [BIN / "jobdeck", "workspace", "run", "bench", "--", "python", "-c", code]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        began = time.perf_counter()
        with running(command, cwd=project, env=site.portal.client_environment(), **streams) as process:
            assert process.stdout.readline() == b"%d\n" % answer
            took = 1000 * (time.perf_counter() - began)
            process.wait()
        return took

    first_line(0, _ON_RAY)
    plain = p50(first_line(each, "import helper; print(helper.ANSWER)") for each in range(10, 15))
    yield bounded("`workspace run` after an edit in 500 files, to the first line, median", plain, "ms", under=3000)
    on_ray = p50(first_line(each, _ON_RAY) for each in range(20, 25))
    yield bounded("The same, where that line is the result of a Ray task", on_ray, "ms", under=3000)


def _echo(site: Site, job_id: str, kubectl: list[str]) -> str:
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(_terminal([BIN / "jobdeck", "exec", "-t", job_id, "--", "cat"], site))
        theirs = stack.enter_context(_terminal(kubectl, site))
        own, base = zip(*((_keystroke(ours), _keystroke(theirs)) for _ in range(KEYSTROKES)), strict=True)
    later = p50(own) - p50(base)
    figures = (f"{p50(each):.1f} ms (p95 {p95(each):.1f})" for each in (own, base))
    return row("A keystroke's echo, median", *figures, f"{later:+.1f} ms", "≤ +10 ms", is_met=later <= 10)


@contextlib.contextmanager
def _terminal(command: list[Any], site: Site) -> Iterator[int]:
    ours, theirs = os.openpty()
    with running(command, stdin=theirs, stdout=theirs, stderr=theirs, env=site.portal.client_environment()):
        time.sleep(3)  # until it is connected, the terminal here would do the echoing
        while select.select([ours], [], [], 0)[0]:
            os.read(ours, 2**16)
        yield ours


def _keystroke(terminal: int) -> float:
    time.sleep(0.02)
    began = time.perf_counter()
    os.write(terminal, b"x")
    assert os.read(terminal, 100) == b"x"
    return 1000 * (time.perf_counter() - began)


def _throughput(site: Site, job_id: str, kubectl: list[str]) -> str:
    def download(port: int) -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"\n")
            left, buffer = DOWNLOAD_MIB * 2**20, bytearray(2**20)
            while left:
                count = connection.recv_into(buffer)
                assert count
                left -= count

    server = [BIN / "jobdeck", "exec", job_id, "--", "python", "-c", _SERVER]
    with (
        running(server, env=site.portal.client_environment()),
        forwarded(site.portal, job_id, str(PORT)) as (address, _),
        running([*kubectl, f"{(theirs := free_port())}:{PORT}"]),
    ):
        time.sleep(3)
        wait_for(lambda: accepts_connections(theirs))
        ports = [urlsplit(address).port or 0, theirs]
        times = [[milliseconds(lambda port=port: download(port)) for port in ports] for _ in range(3)]  # type: ignore[misc]
    own, base = (DOWNLOAD_MIB * 1000 / p50(each) for each in zip(*times, strict=True))
    return ratio("A download through a forwarded port, median", own, base, "MiB/s", least=0.5)


def _slow_reader(site: Site, job_id: str) -> str:
    web, size = psutil.Process(site.processes["web"].pid), 2**30
    before = web.memory_info().rss
    command = [BIN / "jobdeck", "exec", job_id, "--", "head", "-c", size, "/dev/zero"]
    with running(command, stdout=subprocess.PIPE, env=site.portal.client_environment()) as process:
        time.sleep(STALL_SECONDS)
        grown = (web.memory_info().rss - before) / 2**20
        assert sum(map(len, iter(lambda: process.stdout.read(2**20), b""))) == size
    return bounded(
        f"The web process's growth while a reader of 1 GiB stalls for {STALL_SECONDS} s", grown, "MiB", under=10
    )


def _many_terminals(site: Site, job_id: str) -> Iterator[str]:
    web = psutil.Process(site.processes["web"].pid)
    threads, memory = web.num_threads(), web.memory_info().rss

    def echo(terminal: Any) -> None:
        terminal.send(b"\0x")
        assert terminal.recv(60) == b"\1x"

    with contextlib.ExitStack() as stack:
        terminals = [stack.enter_context(site.portal.open_socket(f"jobs/{job_id}/exec/")) for _ in range(TERMINALS)]
        for each in terminals:
            each.send(json.dumps({"command": ["cat"], "tty": True}))
        for each in terminals:
            echo(each)
        took = p95(milliseconds(lambda each=each: echo(each)) for each in terminals * 3)  # type: ignore[misc]
        yield bounded(f"Threads that {TERMINALS} open terminals add", web.num_threads() - threads, "", under=10)
        yield bounded("Memory that they add", (web.memory_info().rss - memory) / 2**20, "MiB", under=200)
        yield bounded("An echo in one of them, p95", took, "ms", under=20)
