"""Every client of Redis, each time in a new process, since the settings are read once."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.helpers import free_port, unavailable, wait_for
from tests.services.portal import clean_environment
from tests.services.servers import accepts_connections, certificate, running

pytestmark = pytest.mark.slow

CLIENTS = """
import asyncio, json, django
from portal.celery import app
django.setup()
from channels.layers import get_channel_layer
from django.core.management import call_command
from django.test import RequestFactory
from jobs.management.commands import doctor
from portal.core.views import health

def failure(work):
    try:
        work()
    except Exception as error:
        return str(error)
    return ""

call_command("migrate", "core", verbosity=0)
print(json.dumps({
    "celery": failure(lambda: app.connection_for_write().ensure_connection(max_retries=0)),
    "channels": failure(lambda: asyncio.run(get_channel_layer().group_send("topic", {}))),
    "doctor": doctor._redis().fault,
    "readyz": health.ready(RequestFactory().get("/readyz")).status_code,
}))
"""


@pytest.mark.full
@pytest.mark.parametrize(
    ("address", "query", "is_trusted"),
    [
        ("IP:127.0.0.1", "", False),
        ("IP:127.0.0.1", "?ssl_ca_certs=ca.crt", True),
        ("DNS:elsewhere.test", "?ssl_ca_certs=ca.crt", False),
        ("DNS:elsewhere.test", "?ssl_cert_reqs=none", True),
    ],
)
def test_all_clients_check_the_certificate(tmp_path, address, query, is_trusted):
    if not shutil.which("redis-server"):
        unavailable("Redis is not installed.")
    public, key = certificate(tmp_path, "redis", signer=certificate(tmp_path, "ca", is_ca=True), address=address)
    port = free_port()
    server = ["redis-server", "--bind", "127.0.0.1", "--port", 0, "--tls-port", port, "--save", ""]
    server += ["--tls-cert-file", public, "--tls-key-file", key, "--tls-auth-clients", "no"]
    env = clean_environment(
        JOBDECK_REDIS_URL=f"rediss://127.0.0.1:{port}/0{query}",
        JOBDECK_DATA_DIR=str(tmp_path),
        JOBDECK_SECRET_KEY="only for this test" * 2,
    )
    with running(server, cwd=tmp_path):
        wait_for(lambda: accepts_connections(port))
        failures = json.loads(subprocess.check_output([sys.executable, "-c", CLIENTS], env=env, cwd=tmp_path))
    assert failures.pop("readyz") == (200 if is_trusted else 503)
    for client, failure in failures.items():
        assert failure == "" if is_trusted else "certificate verify failed" in failure, (client, failure)
