import csv
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.db import connection
from django.test import Client

from jobs import tasks
from jobs.lifecycle import transitions
from jobs.lifecycle.admission import admit_waiting
from jobs.logs import store
from jobs.models import Attempt
from jobs.sizing.csv_catalogue import shipped
from jobs.sizing.hardware import ClusterHardware
from jobs.sizing.job_size import size_job
from jobs.spec import submission
from jobs.spec.templates import gallery
from jobs.submit import submitting
from jobs.submit.request import SubmitRequest
from portal.core.auth import tokens
from portal.text import yaml
from quotas.accounting import ledger
from quotas.models import Claim
from quotas.spec.pod_profile import PodProfile

ROOT = Path(__file__).parent.parent
BUSYBOX = "test.local/busybox:1"
ROOT_BUSYBOX = "test.local/busybox:root"
RAY_IMAGE = "test.local/ray:1"
WORKSPACE_IMAGE = "test.local/workspace:1"
TORCH_IMAGE = "test.local/torch:1"


def unavailable(reason):
    """Skip where a service cannot run, but never under CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def seeds(count):
    """For `parametrize`, where each takes seconds: the first always runs, and the rest in `make test-full`."""
    return [pytest.param(seed, marks=[pytest.mark.full] * bool(seed)) for seed in range(count)]


def wait_for(condition, seconds=90, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Still not true after {seconds} s: {condition}"
        time.sleep(every)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def at_once(count, work):
    """The results of `count` threads that start together, each on its own database connection."""
    barrier = threading.Barrier(count)

    def run(_):
        barrier.wait()
        try:
            return work()
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def job_file(entrypoint="true", *, pods=1, cpu="10m", memory="64Mi", gpu=0, start_timeout=None, **keys):
    workers = {"name": "main", "required_resources": {"CPU": cpu, "memory": memory, "GPU": gpu}, "max_nodes": pods}
    config = {"worker_nodes": [workers], "flags": {"workload_starting_timeout": start_timeout}}
    defaults = {"name": "test", "kind": "batch", "image_uri": BUSYBOX, "max_retries": 0, "compute_config": config}
    return yaml.dump(defaults | {"entrypoint": entrypoint} | keys)


def pod_spec(script="true", cpu="10m", **fields):
    container = {"name": "c", "image": BUSYBOX, "command": ["sh", "-c", script]}
    container["resources"] = {"requests": {"cpu": cpu}}
    return {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]} | fields


def job_manifest(pod=None, name="native", **spec):
    spec = {"backoffLimit": 0, "template": {"spec": pod or pod_spec()}} | spec
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def from_file(text, hardware=None, profile=None, **inputs):
    """Read and sized, as `jobdeck check` would; errors are raised, and blockers are not."""
    [job] = submission.read(text, submission.Inputs(**inputs))
    job.spec = size_job(
        job.spec, hardware or ClusterHardware(shipped(), checks_hardware=False), profile or PodProfile(), job.notes
    )
    if job.notes.errors:
        job.require_runnable()
    job.warnings = [str(problem) for problem in job.problems(job.notes.warnings)]
    return job


def from_template(name, values):
    return from_file(gallery()[name], values=values)


def samples(pattern, folder="samples"):
    if "JOBDECK_TEST_SAMPLES" not in os.environ:
        pytest.skip("JOBDECK_TEST_SAMPLES does not name a folder of other projects' files.")
    paths = sorted(Path(os.environ["JOBDECK_TEST_SAMPLES"], folder).glob(pattern))
    assert paths
    return paths


def submit(user, *args, **keys):
    return submit_request(user, SubmitRequest(job_file(*args, **keys)))


def submit_objects(user, *objects):
    return submit_request(user, SubmitRequest(yaml.dump_all(list(objects))))


def submit_request(user, order):
    [job], _ = submitting.submit(order, actor=user)
    job.refresh_from_db()
    return job


def poll_until(job, condition):
    """Run the poll, as beat would, until the job is in the named state or the condition holds."""

    def is_met():
        tasks.poll()
        job.refresh_from_db()
        if callable(condition):
            return condition()
        assert job.state == condition or not job.is_final, f"{job.state}: {job.reason}"
        return job.state == condition

    return wait_for(is_met)


def poll_until_cleared(job):
    poll_until(job, lambda: job.is_final and not job.attempts.filter(cleared_at=None).exists())


def story(job):
    """Each attempt's outcome, with the code of its cause."""
    return [(each.outcome, each.cause and each.cause.code) for each in job.attempts.all()]


def stored_lines(job, attempt=1):
    view = store.open_view(job.attempts.get(number=attempt).pk)
    lines = []
    while page := view.read(len(lines), 10_000):
        lines += page
    return lines


def log_of(job, attempt=1):
    return [line["text"] for line in stored_lines(job, attempt)]


def browser_of(user):
    client = Client()
    client.force_login(user)
    return client


def api_of(user):
    return Client(headers={"Authorization": f"Bearer {tokens.create_token(actor=user, name='test', lifetime=None)}"})


def post_json(client, path, body=None, **headers):
    return client.post(f"/api/v1/{path}", body or {}, content_type="application/json", headers=headers)


def admit_all():
    """Run a pass, where no task runs by itself. What it admits counts as having its nodes at once."""
    admit_waiting()
    for claim in Claim.objects.filter(state=Claim.State.RESERVED):
        ledger.begin_use(claim, claim.admitted_at)


def admit(job):
    admit_all()
    job.refresh_from_db()
    return job


def finish(job, outcome=Attempt.Outcome.SUCCEEDED, cause=None):
    """End its last attempt as its pods would, where no task runs by itself."""
    with transitions.locked(pk=job.attempts.last().pk) as attempt:
        transitions.stop(attempt, outcome, cause)
        transitions.end(attempt)
        transitions.clear(attempt)
    job.refresh_from_db()


def csv_of(user, path, **query):
    return list(csv.DictReader(browser_of(user).get(path, query).content.decode("utf-8-sig").splitlines()))
