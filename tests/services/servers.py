"""Real servers, on loopback."""

import contextlib
import email.policy
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import psycopg
import pytest
from aiosmtpd.controller import Controller
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.helpers import free_port, unavailable, wait_for


@contextlib.contextmanager
def running(command, stop_signal=signal.SIGTERM, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL} | options
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.send_signal(stop_signal)
        try:
            process.wait(30)
        finally:
            process.kill()


def program(name):
    """One that tests/services/install gets from conda-forge."""
    found = shutil.which(name, path=f"/var/tmp/jobdeck-test-programs/bin{os.pathsep}{os.environ['PATH']}")
    return found or unavailable(f"{name} is not installed.")


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate(folder, name, *, signer=None, address=None, is_ca=False, is_old=False):
    """Writes NAME.crt and NAME.key, and returns both. An old one lacks what Python 3.13 insists on by default."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    extensions = [f"basicConstraints=critical,CA:{str(is_ca).upper()}"]
    extensions += [f"subjectAltName={address}"] if address else []
    extensions += ["keyUsage=critical,keyCertSign"] if is_ca else []
    extensions += ["subjectKeyIdentifier=none", "authorityKeyIdentifier=none"] if is_old else []
    command = ["openssl", "req", "-x509", "-config", os.devnull, "-newkey", "ec", "-pkeyopt", "group:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-out", files[0], "-keyout", files[1]]
    command += ["-CA", signer[0], "-CAkey", signer[1]] if signer else []
    subprocess.run(
        [*command, *(word for each in extensions for word in ("-addext", each))], check=True, capture_output=True
    )
    return files


@contextlib.contextmanager
def postgres(*, is_durable=False):
    """Yields its port, and a function that crashes it and starts it again."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if not initdb:
        unavailable("PostgreSQL is not installed.")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()

    def answers():
        with (
            contextlib.suppress(psycopg.OperationalError),
            psycopg.connect(host="127.0.0.1", port=port, user="postgres"),
        ):
            return True

    with tempfile.TemporaryDirectory(prefix="jobdeck-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(setup, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        server = [Path(initdb).with_name("postgres"), "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", folder]
        server += [] if is_durable else ["-F"]
        with contextlib.ExitStack() as stack:

            def restart():
                stack.close()
                stack.enter_context(running(server, signal.SIGQUIT, user=user, cwd=folder))
                wait_for(answers)

            restart()
            yield port, restart


@pytest.fixture(scope="session")
def postgres_port():
    with postgres() as (port, _):
        yield port


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    if not shutil.which("redis-server"):
        unavailable("Redis is not installed.")
    port = free_port()
    with running(
        ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], cwd=tmp_path_factory.mktemp("redis")
    ):
        wait_for(lambda: accepts_connections(port))
        yield f"redis://127.0.0.1:{port}/0"


class S3Server:
    key, secret, bucket = "key-of-the-tests", "a/secret+with/signs", "jobdeck"

    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        session = boto3.Session(self.key, self.secret, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=config)

    def new_url(self):
        """A value for JOBDECK_S3_URL, with a prefix of its own."""
        return f"s3://{self.key}:{self.secret}@{self.bucket}/{secrets.token_hex(4)}?endpoint={self.endpoint}"

    def takes_objects(self):
        with contextlib.suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=self.bucket)
            # It holds the second back until 15 seconds after its start.
            return [self.client.put_object(Bucket=self.bucket, Key=key, Body=b"test") for key in ("one", "two")]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """SeaweedFS, which checks each request's signature."""
    folder = tmp_path_factory.mktemp("seaweedfs")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with contextlib.ExitStack() as stack:  # all are held at once, so that no two are the same
        ports = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}
    server = S3Server(ports["s3.port"])
    keys = {"accessKey": server.key, "secretKey": server.secret}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [program("weed"), "server", "-s3", f"-dir={folder}", "-s3.config=s3.json", "-master.raftHashicorp"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=20", "-volume.minFreeSpace=0"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with running(command, signal.SIGKILL, cwd=folder) as server.process:
        wait_for(server.takes_objects, every=0.2)
        yield server


@pytest.fixture
def start_prometheus(tmp_path):
    """Takes the settings of one scrape job, and returns the address."""

    def start(rule_files=(), **scrape):
        port, config = (
            free_port(),
            {"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "test", **scrape}]},
        )
        (tmp_path / "prometheus.yml").write_text(json.dumps(config | {"rule_files": rule_files}))
        stack.enter_context(running([program("prometheus"), f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path))
        wait_for(lambda: accepts_connections(port))
        return f"http://127.0.0.1:{port}"

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def mailbox(settings):
    """The messages that a real SMTP server has taken."""
    received, port = [], free_port()

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    settings.SENDS_EMAIL, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", port
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    yield received
    server.stop()


@pytest.fixture
def web_server():
    """It keeps its `requests`, and answers each with the next of its `statuses`, or else 200, and its `text`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append((self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", server.url)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(server.text.encode())

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.statuses, server.text = f"http://127.0.0.1:{server.server_port}", [], [], ""
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
