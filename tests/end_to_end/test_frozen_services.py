"""Redis and PostgreSQL stopped by SIGSTOP: their sockets stay open, and nothing answers."""

import contextlib
import json
import os
import signal
import subprocess

import httpx
import psutil
import psycopg
import pytest
from redis import Redis

from tests.helpers import at_once, job_file, wait_for
from tests.services.portal import BIN, Portal, clean_environment
from tests.services.servers import postgres

pytestmark = [pytest.mark.slow, pytest.mark.full]

FIRST_OPERATOR = "from jobs.ops import bootstrap; bootstrap.ensure_first_operator()"
MIGRATE = "from django.core.management import call_command; call_command('migrate', verbosity=0)"


@pytest.fixture(scope="module")
def portal(tmp_path_factory, redis_url):
    portal = Portal(tmp_path_factory.mktemp("portal"))
    with postgres() as (portal.database_port, _), portal.processes:
        env = {
            "JOBDECK_DATABASE_URL": f"postgres://postgres@127.0.0.1:{portal.database_port}/postgres",
            "JOBDECK_REDIS_URL": redis_url.replace("/0", "/1"),
            "JOBDECK_SECRET_KEY": "only for this test" * 2,
            "JOBDECK_DATA_DIR": str(portal.data),
        }
        set_up = [BIN / "jobdeck", "manage", "shell", "-c", f"{MIGRATE}; {FIRST_OPERATOR}"]
        subprocess.run(set_up, env=clean_environment(**env), check=True)
        portal.redis = portal.processes.enter_context(Redis.from_url(env["JOBDECK_REDIS_URL"]))
        web = [BIN / "uvicorn", "portal.asgi:application", "--port", portal.port]
        portal.wait_until_ready(portal.spawn(*web, **env, JOBDECK_DATABASE_TIMEOUT_SECONDS="8"))
        yield portal


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    children = psutil.Process(pid).children()
    try:
        for each in children:
            each.suspend()
        yield
    finally:
        for each in (*children, psutil.Process(pid)):
            each.resume()


def readiness(portal):
    return httpx.get(f"{portal.url}/readyz", timeout=60, trust_env=False).text.strip()


def test_jobs_are_submitted_and_followed_while_redis_is_frozen(portal):
    with frozen(portal.redis.info()["process_id"]):
        # More than the process has connections to the database.
        job_ids = [each for _ in range(3) for each in at_once(10, lambda: portal.submit(job_file()))]
        assert portal.api.get("jobs/").json()["count"] == 30
        assert readiness(portal) == "Redis does not answer"
        with portal.open_socket(f"jobs/{job_ids[0]}/log/") as socket:
            assert json.loads(socket.recv(60))["state"] == "queued"
    portal.redis.delete("celery")
    wait_for(lambda: portal.submit(job_file()) and portal.redis.llen("celery"))


def test_a_request_gets_an_answer_while_postgresql_is_frozen(portal):
    with psycopg.connect(host="127.0.0.1", port=portal.database_port, user="postgres") as database:
        postmaster = psutil.Process(database.info.backend_pid).ppid()
    with frozen(postmaster):
        response = portal.api.get("jobs/")
    assert (response.status_code, response.json()["detail"]) == (503, "The database does not answer. Try again.")
    wait_for(lambda: readiness(portal) == "ok")
    assert portal.submit(job_file())
