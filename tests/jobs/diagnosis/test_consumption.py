from datetime import timedelta

import pytest

from jobs.backends.kubernetes.metrics import read_pod_metrics
from jobs.clusters import sampling
from jobs.diagnosis import consumption
from jobs.models import Consumption
from portal.text.quantities import GIB, MIB
from quotas.models import Cluster
from tests.helpers import api_of, browser_of, from_file, job_file, poll_until, submit

BUSY = "head -c 30000000 /dev/zero | tr '\\0' x > /dev/shm/held-$JOBDECK_JOB_ID; while :; do :; done"


def advice(samples, **size):
    spec, uses = from_file(job_file(pods=2, **size)).spec, {}
    for pods in samples:
        uses = consumption.with_readings(uses, {"main": pods})
    return consumption.say_shapes(spec, consumption.smaller_shapes(spec, consumption.well_sampled(uses)))


def test_a_spark_pod_is_not_told_to_do_without_the_memory_for_its_heap():
    samples = [[{"cpu": 100, "memory": GIB // 4}] * 2] * 4
    assert advice(samples, kind="spark", cpu="4", memory="8Gi") == [
        "Each pod of main would probably do with 0.2 CPU instead of 4."
    ]


def test_the_suggested_size_leaves_room_above_the_busiest_pods_peak():
    quiet, burst = {"cpu": 100, "memory": GIB}, {"cpu": 1500, "memory": 3 * GIB}
    samples = [[quiet, quiet]] * 3 + [[quiet, burst]]
    assert advice(samples, cpu="8", memory="16Gi") == [
        "Each pod of main would probably do with 2 CPU instead of 8, and 5Gi of memory instead of 16Gi."
    ]
    assert advice(samples, cpu="3", memory="8Gi") == []
    assert advice(samples[1:], cpu="8", memory="32Gi") == []  # too few to tell


@pytest.mark.parametrize(("asked", "suggested"), [("64Gi", "16Gi"), ("2Gi", "1Gi"), ("512Mi", "256Mi")])
def test_memory_goes_down_in_steps_however_little_was_seen(asked, suggested):
    samples = [[{"cpu": 1000, "memory": MIB}] * 2] * 4
    assert advice(samples, cpu="1", memory=asked) == [
        f"Each pod of main would probably do with {suggested} of memory instead of {asked}."
    ]


@pytest.mark.parametrize(
    ("gpu", "reading", "idle"),
    [
        (0, {"cpu": 150}, "cpu"),
        (0, {"cpu": 250}, ""),
        (2, {"cpu": 4000, "gpu": 0.05}, "gpu"),
        (2, {"cpu": 10, "gpu": 1.5}, ""),
        (2, {"cpu": 4000}, ""),
    ],
)
def test_measured_gpus_decide_whether_a_job_is_idle(gpu, reading, idle):
    assert consumption.idle_resource(from_file(job_file(cpu="4", gpu=gpu)).spec, {"main": [reading]}) == idle


def test_metrics_servers_answer_is_summed_over_containers():
    containers = [{"usage": {"cpu": "250000000n", "memory": "1024Ki"}}, {"usage": {"cpu": "1", "memory": "1Mi"}}]
    pod = {"metadata": {"namespace": "n", "name": "p"}, "containers": containers}
    assert read_pod_metrics([pod]) == {("n", "p"): {"cpu": 1250, "memory": 2 * MIB}}


def measured(job, user):
    sampling.sample(Cluster.objects.get())
    return api_of(user).get(f"/api/v1/jobs/{job.pk}/").json()["attempts"][0]["use"].get("main", {})


@pytest.mark.full
def test_the_kubelet_shows_a_busy_job_and_an_idle_one(api_server, developer, operator, monkeypatch):
    monkeypatch.setattr(sampling, "IDLE_AFTER", timedelta())
    busy = submit(developer, BUSY, name="spinner", cpu="200m", memory="128Mi")
    idle = submit(developer, "sleep 600", name="sleeper", cpu="500m")
    poll_until(busy, lambda: measured(busy, developer).get("cpu", {}).get("latest", 0) > 0.2)
    poll_until(idle, lambda: measured(idle, developer) and Consumption.objects.get(attempt__job=idle).idle_since)
    assert 28 * MIB < measured(busy, developer)["memory"]["peak"] < 128 * MIB
    assert "of 128 MiB" in browser_of(developer).get(busy.get_absolute_url()).text
    listed = browser_of(operator).get("/clusters/test/").context["idle"]
    assert [each.attempt.job.name for each, _ in listed] == ["sleeper"]


def test_the_local_runner_measures_its_processes(local_cluster, developer):
    job = submit(developer, "while :; do :; done")
    poll_until(job, lambda: measured(job, developer).get("cpu", {}).get("peak", 0) > 0.01)
    assert measured(job, developer)["memory"]["latest"] > 0


def test_gpus_are_read_from_a_real_prometheus(local_cluster, start_prometheus, web_server, developer):
    """The exporter is a stand-in. The scrape has a `pod` label of its own, as Kubernetes' discovery gives it."""
    job = submit(developer, "sleep 600")
    poll_until(job, "running")
    labels = f'namespace="default",pod="{job.attempts.get().pods.get().name}"'
    web_server.text = "".join(f'DCGM_FI_DEV_GPU_UTIL{{gpu="{n}",{labels}}} {use}\n' for n, use in enumerate([90, 40]))
    target = {"targets": [web_server.url.removeprefix("http://")], "labels": {"pod": "dcgm", "namespace": "gpu"}}
    Cluster.objects.update(prometheus_url=start_prometheus(static_configs=[target]))
    poll_until(job, lambda: "gpu" in measured(job, developer))
    assert measured(job, developer)["gpu"]["latest"] == 1.3

    Cluster.objects.update(prometheus_url=web_server.url)
    assert "cpu" in measured(job, developer)
    assert Cluster.objects.get().sampling_error == "Prometheus gave no metrics (status 200)."
