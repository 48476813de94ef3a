import contextlib
import hashlib
import json
import random
import subprocess

import psycopg
import pytest

from tests.end_to_end.flows import submit_ray_form_and_watch
from tests.helpers import job_file, wait_for
from tests.services.portal import BIN, clean_environment


@pytest.fixture(scope="module")
def portal(start_portal, postgres_port, redis_url, kubeconfig, provide):
    """The commands of docs/operators/deploying.md."""
    provide("ray-image")
    with psycopg.connect(host="127.0.0.1", port=postgres_port, user="postgres", autocommit=True) as database:
        database.execute("CREATE DATABASE separate")
    portal = start_portal()
    env = {
        "JOBDECK_DATABASE_URL": f"postgres://postgres@127.0.0.1:{postgres_port}/separate",
        "JOBDECK_REDIS_URL": redis_url,
        "JOBDECK_SECRET_KEY": "only for this test" * 2,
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


@pytest.mark.full
def test_an_upload_reaches_real_pods_and_a_second_job_reads_what_the_first_wrote(portal, kube, claim, tmp_path):
    volumes = {"data": {"claim": claim}, "data-ro": {"claim": claim, "read_only": True}}
    portal.set_queue(pod_profile={"namespace": kube.namespace, "volumes": volumes, "checkpoint_volume": "data"})
    content = random.Random(0).randbytes(5 * 2**20)
    (tmp_path / "blob").write_bytes(content)
    # The first attempt leaves a checkpoint and fails, so the upload has to arrive twice.
    (tmp_path / "run.sh").write_text(
        "sha256sum <blob >$JOBDECK_VOLUME_DATA/sum-$JOBDECK_INDEX\n"
        "cd $JOBDECK_CHECKPOINT_DIR; [ $JOBDECK_INDEX = 1 ] || [ -e saved ] || { touch saved; exit 1; }"
    )
    (tmp_path / "job.yaml").write_text(job_file("sh run.sh", pods=2, working_dir=".", volumes=["data"], max_retries=1))
    first = portal.cli("submit", "job.yaml", "--follow", cwd=tmp_path)
    assert (first.returncode, "on attempt 2" in first.stderr) == (0, True), first.stderr

    # The checkpoint folder is on the same claim, under a name that may be written.
    reader = job_file(
        "cd /in; cat sum-0 sum-1; touch new 2>/dev/null || echo read-only",
        volumes=[{"name": "data-ro", "mount_path": "/in"}],
    )
    second = portal.cli("submit", "-", "--follow", "--raw", input=reader)
    portal.set_queue(pod_profile={"namespace": None, "volumes": None, "checkpoint_volume": None})
    assert second.stdout.splitlines() == [f"{hashlib.sha256(content).hexdigest()}  -"] * 2 + ["read-only"]


@pytest.mark.full
def test_many_viewers_of_a_pod_open_one_stream_at_the_cluster(portal, kube):
    job_id = portal.submit(job_file("while true; do echo tick; sleep 0.2; done", grace_period_s=1))
    portal.wait_for_state(job_id, "running")
    with contextlib.ExitStack() as stack:
        viewers = [stack.enter_context(portal.open_socket(f"jobs/{job_id}/log/")) for _ in range(200)]
        for viewer in viewers:
            assert next(lines for message in viewer if (lines := json.loads(message)["lines"]))[0]["text"] == "tick"
        wait_for(lambda: kube.open_log_streams() == 1)
    portal.api.post(f"jobs/{job_id}/cancel/").raise_for_status()
    portal.wait_for_state(job_id, "cancelled")


@pytest.mark.full
def test_without_the_watcher_beat_alone_finishes_a_job(portal):
    portal.watcher.terminate()
    portal.watcher.wait()
    result = portal.cli(
        "submit", "-", "--follow", "--raw", input=job_file(r"printf 'a\000b\377\n'; sleep 8; echo next; exit 1")
    )
    assert (result.returncode, result.stdout) == (1, "a�b�\nnext\n")
