"""A stand-in for the API server, used only to cause faults. What it does not break goes to the real cluster."""

import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from jobs.clusters import namespaces
from jobs.lifecycle.watcher import Watcher
from quotas.models import Cluster
from tests.services.cluster import Kube
from tests.services.servers import certificate


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.close_connection = True
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            if not self.server.fault(self):
                self.relay(self.forward())

    do_GET = do_POST = do_PATCH = do_DELETE = do_CONNECT = handle_any

    def forward(self):
        headers = {
            name: value for name, value in self.headers.items() if name in ("Content-Type", "X-Ray-Authorization")
        }
        return self.server.portal.request(
            self.command, self.path, json.loads(self.body) if self.body else None, headers
        )

    def relay(self, response):
        with contextlib.closing(response):
            self.answer(response.stream(2**16), response.status)

    def answer(self, pieces, status=200, then="end"):
        """After the pieces: "end" the body, "cut" the connection, or "hang". Returns True, as a fault must."""
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if then == "end":
            self.wfile.write(b"0\r\n\r\n")
        elif then == "hang":
            self.server.closing.wait()
        return True

    def refuse(self, status, message="injected fault"):
        return self.answer([json.dumps({"kind": "Status", "code": status, "message": message}).encode()], status)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


@pytest.fixture
def stand_in(tmp_path):
    with standing_in(tmp_path) as server:
        yield server


@contextlib.contextmanager
def standing_in(tmp_path, *, with_tls=False):
    """Set `fault` to a function of an Exchange that returns True when it has dealt with it."""
    server = Server(("127.0.0.1", 0), Exchange)
    server.fault, server.requests, server.closing = lambda exchange: False, [], threading.Event()
    server.kubeconfig = tmp_path / "kubeconfig"
    cluster = {"server": f"{'https' if with_tls else 'http'}://127.0.0.1:{server.server_port}"}
    if with_tls:
        ca, context = certificate(tmp_path, "ca", is_ca=True), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate(tmp_path, "server", signer=ca, address="IP:127.0.0.1"))
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        cluster["certificate-authority"] = str(ca[0])
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "unused"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    server.kubeconfig.write_text(json.dumps(config))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def api_server(tasks_run_inline, stand_in, kube, kubeconfig):
    """Jobdeck's cluster is the real one, reached through the stand-in with the portal's own rights."""
    stand_in.portal = Kube(kubeconfig)
    cluster = Cluster.objects.create(
        name="test", backend="kubernetes", kubeconfig=stand_in.kubeconfig, default_namespace=kube.namespace
    )
    namespaces.visit_due(cluster)  # as the poll would have, long before the first job
    stand_in.requests.clear()
    return stand_in


@contextlib.contextmanager
def watching():
    stop = threading.Event()
    watcher = Watcher(stop)
    thread = threading.Thread(target=watcher.run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        watcher.join_log_readers(seconds=15)
