"""Starting Ray in real pods: the oldest and the newest, slowly, and in vain."""

import pytest

from jobs import actions, tasks
from jobs.kinds.pod_volumes import WORK_DIR
from jobs.lifecycle import ray_sync
from quotas.departments import actions as quota_actions
from tests.helpers import RAY_IMAGE, log_of, poll_until, poll_until_cleared, submit, wait_for

pytestmark = pytest.mark.full


IMAGES = {"ray-image": RAY_IMAGE, "oldest-ray-image": "test.local/ray:oldest"}
both_versions = pytest.mark.parametrize("image", IMAGES)
DRIVER = """
import os, signal, sys, time, ray

@ray.remote
def labels():
    me = ray.get_runtime_context().get_node_id()
    return next(node["Labels"] for node in ray.nodes() if node["NodeID"] == me)

ray.init(logging_level="ERROR")
found = ray.get(labels.remote())
signal.signal(signal.SIGTERM, lambda *_: (print("saved"), os._exit(0)))
print(found["team"], found["ray.io/market-type"], os.getuid() != 0, os.access(os.environ["HOME"], os.W_OK))
time.sleep(600)
"""


@pytest.fixture
def run(api_server, provide, developer):
    def run(image, entrypoint, *, cpu="200m", workers=(), start_timeout="10m", **keys):
        provide(image)
        size = {"required_resources": {"CPU": cpu, "memory": "3Gi"}}
        config = {"head_node": size, "worker_nodes": [size | each for each in workers]}
        config["flags"] = {"workload_starting_timeout": start_timeout}
        return submit(developer, entrypoint, kind="ray", image_uri=IMAGES[image], compute_config=config, **keys)

    return run


def wait_for_end(job, seconds):
    wait_for(lambda: tasks.poll() or job.refresh_from_db() or job.is_final, seconds)


def with_module(name, text):
    """Every Python process of the pod finds this one first."""
    return {"files": {f"{name}.py": text}, "env_vars": {"PYTHONPATH": WORK_DIR}}


def in_the_dashboard(statement):
    return with_module("sitecustomize", f"if 'dashboard.py' in open('/proc/self/cmdline').read(): {statement}")


@both_versions
def test_a_cluster_runs_reports_and_stops_without_root_or_a_writable_home(
    run, image, claim, tmp_path, research, operator, developer
):
    (tmp_path / "volume" / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray would ask the clouds where it runs
    volumes = {"home": {"claim": claim, "read_only": True}}
    quota_actions.change_department(research, pod_profile={"volumes": volumes}, actor=operator)
    worker = {"labels": {"team": "vision", "ray.io/market-type": "spot"}}
    keys = {"files": {"main.py": DRIVER}, "volumes": ["home"], "env_vars": {"HOME": "/mnt/home"}}
    job = run(image, "python main.py", workers=[worker], **keys)
    wait_for(lambda: tasks.poll() or log_of(job), 200)
    assert log_of(job) == ["vision spot True False"], job.reason

    def status():
        ray_sync.ask(job.attempts.get().pk)
        found = (ray := job.attempts.get().ray) and ray.status
        return found and found["cpu"] and found["cpu"]["total"] and found

    found = wait_for(status)
    assert (found["job_state"], found["workers"], found["cpu"]["total"]) == ("RUNNING", 1, 1)
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert (job.state, log_of(job)[1:2]) == ("cancelled", ["saved"])


def test_a_ray_that_is_short_of_cpu_takes_its_time_and_a_failure_keeps_its_exit_code(run, research, operator):
    quota_actions.change_department(research, pod_profile={"limit_cpu": True}, actor=operator)
    job = run("ray-image", "echo ran; exit 3", cpu="150m")
    wait_for_end(job, 400)
    assert (job.reason, log_of(job)) == ("Pod head exited with code 3.", ["ran"])


def test_so_does_the_oldest_whose_own_wait_for_its_dashboard_is_20_seconds(run):
    job = run("oldest-ray-image", "echo ran; exit 3", **in_the_dashboard("import time; time.sleep(25)"))
    wait_for_end(job, 200)
    assert (job.reason, log_of(job)) == ("Pod head exited with code 3.", ["ran"])


def test_the_start_timeout_ends_a_ray_that_never_comes_up(run):
    job = run("ray-image", "true", start_timeout="25s", **in_the_dashboard("import time; time.sleep(600)"))
    poll_until(job, "failed")
    assert job.findings[0]["code"] == "start-timeout"
    assert job.reason.startswith("Ray did not start within 25 s") and job.reason.endswith("for its GCS and dashboard.")


@both_versions
def test_the_reason_is_the_error_that_stopped_ray(run, image):
    job = run(image, "true", **in_the_dashboard("import aiohttp.web; aiohttp.web.AppRunner = None"))
    poll_until(job, "failed")
    assert job.reason == (
        "Ray could not start in pod head: its dashboard failed with TypeError: 'NoneType' object is not callable."
    )


def test_ray_without_its_default_extra_counts_as_missing(run):
    job = run("ray-image", "true", max_retries=1, **with_module("aiohttp_cors", "raise ImportError"))
    poll_until(job, "failed")
    assert (job.findings[0]["code"], job.attempts.count()) == ("ray-missing", 1)


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        (with_module("ray", "__version__ = '2.8.1'"), "Ray 2.8.1"),
        (
            {"files": {"python3": "#!/bin/sh\necho Python 3.7.9"}, "env_vars": {"PATH": f"{WORK_DIR}:/usr/local/bin"}},
            "Ray on Python 3.7.9",
        ),
    ],
)
def test_a_ray_that_is_too_old_is_named_and_not_tried_again(run, keys, found):
    job = run("ray-image", "true", max_retries=1, **keys)
    poll_until(job, "failed")
    assert (job.findings[0]["code"], job.attempts.count()) == ("ray-too-old", 1)
    assert f"has {found}. Jobdeck needs Ray 2.9 or later" in job.reason
