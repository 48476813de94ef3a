"""Ray's real client, the oldest and the newest that Jobdeck supports, and a load balancer to put before a portal."""

import contextlib
import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.helpers import unavailable, wait_for
from tests.services.portal import BIN
from tests.services.servers import running

TOOLS = Path(os.environ.get("TESTCLUSTER_TOOLS", "/var/tmp/testcluster-tools"))
VERSIONS = {"newest": BIN, "oldest": TOOLS / "oldest-ray-rootfs/usr/local/bin"}


class RayCommand:
    """It starts no Ray, and so asks no other host for anything."""

    def __init__(self, version, address, token, folder):
        self._bin, self.address = VERSIONS[version], address
        if not (self._bin / "ray").exists():
            unavailable("`tests/services/testcluster oldest-ray-folder` installs the oldest Ray.")
        env = {"HOME": str(folder.parent), "PATH": os.defpath, "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}
        self._headers, self._flags = {}, []
        if version == "newest":
            env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        else:
            self._headers = {"Authorization": f"Bearer {token}"}
            self._flags = ["--headers", json.dumps(self._headers)]
        self._options = {"env": env, "cwd": folder, "stderr": subprocess.STDOUT}

    def _job(self, verb, *arguments):
        ray = [self._bin / "python3", self._bin / "ray"]
        return [*ray, "job", verb, "--address", self.address, *self._flags, *arguments]

    def _run(self, command):
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300, **self._options)

    def job(self, *arguments, exits=0):
        result = self._run(self._job(*arguments))
        assert result.returncode == exits, result.stdout
        return result.stdout

    def program(self, text):
        """Runs Python, in which `client` is a JobSubmissionClient."""
        start = "from ray.job_submission import JobSubmissionClient\n"
        start += f"client = JobSubmissionClient({self.address!r}, headers={self._headers!r})\n"
        result = self._run([self._bin / "python3", "-c", start + text])
        assert result.returncode == 0, result.stdout
        return result.stdout

    @contextlib.contextmanager
    def started(self, *arguments, until):
        """The process, once it has printed `until`. Its `printed()` gives its output so far."""
        with (
            tempfile.NamedTemporaryFile("a") as file,
            running(self._job(*arguments), signal.SIGKILL, stdout=file, **self._options) as process,
        ):
            process.printed = Path(file.name).read_text
            wait_for(lambda: until in process.printed() or process.poll() is not None, 240)
            assert until in process.printed(), process.printed()
            yield process


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        balancer, first = self.server, self.request.recv(2**16)
        is_tail = b"/logs/tail " in first.partition(b"\n")[0]
        port = balancer.tail_port if is_tail else balancer.port
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
            upstream.sendall(first)
            other = {self.request: upstream, upstream: self.request}
            while not (is_tail and balancer.cuts_tails.is_set()):
                for source in select.select(other, [], [], 0.05)[0]:
                    if not (data := source.recv(2**16)):
                        return
                    other[source].sendall(data)


@contextlib.contextmanager
def load_balancer(port, tail_port):
    """It sends tails to a web process of their own, so that the portal still answers when that one has gone."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.port, server.tail_port, server.cuts_tails = port, tail_port, threading.Event()
        server.url, server.daemon_threads = f"http://127.0.0.1:{server.server_address[1]}", True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
