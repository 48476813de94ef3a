"""Real pods and real Ray."""

import pytest

from jobs import actions
from jobs.diagnosis import ray_progress
from jobs.models import Event, SavedFile
from tests.helpers import RAY_IMAGE, api_of, browser_of, log_of, poll_until, poll_until_cleared, stored_lines, submit

pytestmark = [pytest.mark.slow, pytest.mark.full]

TASK = """import os, sys, ray
ray.init(log_to_driver=False)

@ray.remote(max_retries=0)
def task():
    print("only the worker saw this", file=sys.stderr, flush=True)
    if os.environ["CRASH"] == "yes":
        os._exit(1)

ray.get(task.remote())
print("no end of line", end="")
"""


def ray_job(provide, user, entrypoint="python main.py", **keys):
    provide("ray-image")
    size = {"required_resources": {"CPU": "200m", "memory": "3Gi"}}
    config = {"head_node": size, "worker_nodes": [{"name": "w", "max_nodes": 1, **size}]}
    return submit(user, entrypoint, kind="ray", image_uri=RAY_IMAGE, compute_config=config, **keys)


@pytest.mark.parametrize("place", ["local_cluster", "api_server"])
def test_a_failed_pod_is_kept_and_then_fails_with_its_own_cause(request, tasks_run_inline, developer, place):
    request.getfixturevalue(place)
    job = submit(developer, "printf oops; exit 3", keep_failed_s=12, timeout_s=11)
    poll_until(job, lambda: job.findings)
    assert (job.state, job.findings[0]["code"], job.findings[0]["evidence"]) == ("running", "pods-kept", "oops")
    assert job.attempts.get().claim.state == "held"
    poll_until_cleared(job)
    assert (job.state, job.reason) == ("failed", "Pod main-0 exited with code 3.")
    assert [line["text"] for line in stored_lines(job) if not line["is_note"]] == ["oops"]


def test_a_job_that_succeeds_is_not_kept(local_cluster, developer):
    poll_until(submit(developer, "true", keep_failed_s="1h"), "succeeded")


def test_a_failed_ray_job_leaves_its_workers_logs(api_server, provide, developer, operator):
    job = ray_job(provide, developer, files={"main.py": TASK}, env_vars={"CRASH": "yes"}, keep_failed_s=8)
    poll_until(job, lambda: [each for each in job.findings if each["code"] == "pods-kept"])
    assert "WorkerCrashedError" in job.reason
    command = f"exec -it {job.attempts.get().pods.get(group='head').name}"
    configs = [browser_of(user).get(f"/jobs/{job.pk}/attempts/1/config/").text for user in (operator, developer)]
    assert [command in each for each in configs] == [True, False]
    assert ">head (failed)</option>" in browser_of(developer).get(job.get_absolute_url()).text
    poll_until_cleared(job)
    assert job.state == "failed" and not [
        line for line in log_of(job) if "only the worker" in line or "jobdeck:" in line
    ]
    saved = api_of(developer).get(f"/api/v1/jobs/{job.pk}/log/ray/").text
    assert "==> w-0: worker-" in saved and "only the worker saw this" in saved


def test_a_healthy_ray_job_shows_no_warning_and_saves_nothing(api_server, provide, developer):
    job, findings = ray_job(provide, developer, files={"main.py": TASK}, env_vars={"CRASH": "no"}), []
    poll_until(job, lambda: findings.extend(job.findings) or job.is_final)
    poll_until_cleared(job)
    assert (job.state, findings, log_of(job)[-1]) == ("succeeded", [], "no end of line")
    assert not SavedFile.objects.exists() and not Event.objects.filter(is_warning=True).exists()


def test_a_worker_that_ray_has_lost_is_noticed_though_its_pod_is_ready(api_server, provide, developer, monkeypatch):
    """A task freezes its own raylet, whose port goes on accepting connections."""
    freeze = "import os, signal, psutil; [p.suspend() for p in psutil.process_iter() if p.name() == 'raylet']"
    script = f"import ray, time\nray.remote(lambda: exec({freeze!r})).remote()\ntime.sleep(600)"
    quick = {"RAY_health_check_timeout_ms": "1000", "RAY_health_check_period_ms": "500"}
    job = ray_job(provide, developer, files={"main.py": script}, env_vars=quick, grace_period_s=1)
    poll_until(job, lambda: "Ray has all its workers" in job.reason)
    monkeypatch.setitem(ray_progress.PATIENCE_S, ray_progress.JOINING, 1)
    poll_until(job, lambda: job.findings)
    assert (job.findings[0]["code"], job.reason) == (
        "workers-joining",
        "Ray has only 0 of the 1 worker whose pods are ready.",
    )
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
