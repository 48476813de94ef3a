import subprocess

import psycopg
import pytest

from tests.end_to_end.flows import submit_ray_form_and_watch
from tests.helpers import job_file
from tests.services.portal import BIN, clean_environment


@pytest.fixture(scope="module")
def portal(start_portal, postgres_port, redis_url, kubeconfig):
    """The commands of docs/operating.md."""
    with psycopg.connect(host="127.0.0.1", port=postgres_port, user="postgres", autocommit=True) as database:
        database.execute("CREATE DATABASE separate")
    portal = start_portal()
    env = {
        "JOBDECK_DATABASE_URL": f"postgres://postgres@127.0.0.1:{postgres_port}/separate",
        "JOBDECK_REDIS_URL": redis_url,
        "JOBDECK_SECRET_KEY": "only for this test",
        "JOBDECK_DATA_DIR": str(portal.data),
    }
    for command in (["migrate"], ["bootstrap", "--kubeconfig", kubeconfig]):
        subprocess.run([BIN / "jobdeck", "manage", *command], env=clean_environment(**env), check=True)
    portal.spawn(BIN / "celery", "-A", "portal.celery", "worker", **env)
    portal.spawn(BIN / "celery", "-A", "portal.celery", "beat", **env)
    portal.watcher = portal.spawn(BIN / "jobdeck", "manage", "watch", **env)
    portal.wait_until_ready(portal.spawn(BIN / "uvicorn", "portal.asgi:application", "--port", portal.port, **env))
    return portal


def test_a_ray_job_is_submitted_and_watched_with_postgresql_and_redis(portal, sign_in, kube):
    submit_ray_form_and_watch(portal, sign_in, kube)


def test_without_the_watcher_beat_alone_finishes_a_job(portal):
    portal.watcher.terminate()
    portal.watcher.wait()
    result = portal.cli(
        "submit", "-", "--follow", "--raw", input=job_file(r"printf 'a\000b\377\n'; sleep 8; echo next; exit 1")
    )
    assert (result.returncode, result.stdout) == (1, "a�b�\nnext\n")
