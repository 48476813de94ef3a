import pytest

from jobs.diagnosis import ray_progress
from tests.helpers import RAY_IMAGE, poll_until, submit

pytestmark = pytest.mark.full


ONE_AT_A_TIME = "python -c 'import ray, time; ray.get(ray.remote(lambda: time.sleep(600)).remote())'"


def test_a_real_driver_that_keeps_one_of_four_cpus_busy_is_told_so(api_server, provide, developer, monkeypatch):
    provide("ray-image")
    head = {"required_resources": {"CPU": "200m", "memory": "3Gi"}, "resources": {"CPU": 4}}
    job = submit(developer, ONE_AT_A_TIME, kind="ray", image_uri=RAY_IMAGE, compute_config={"head_node": head})
    poll_until(job, lambda: job.reason == "Running in 1 pod. Ray is up, and runs tasks.")
    assert job.findings == []
    monkeypatch.setitem(ray_progress.PATIENCE_S, ray_progress.STARVED, 1)
    poll_until(job, lambda: job.findings)
    assert (job.findings[0]["code"], job.reason[:28]) == ("driver-starved", "Ray is using 1 of its 4 CPUs")
