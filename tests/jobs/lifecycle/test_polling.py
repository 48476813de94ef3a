"""A poll and an admission pass get on with the rest, whatever is wrong with one part."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import tasks
from jobs.backends.kubernetes import watch
from jobs.models import Job
from portal.core.models import Heartbeat
from portal.core.workers import heartbeats
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Cluster, Inventory
from tests.helpers import admit, pod_spec, poll_until, submit


def spoil(job):
    Job.objects.filter(pk=job.pk).update(spec={"groups": "not a list"}, sizings={})


def test_a_job_that_cannot_be_read_fails_and_leaves_its_room_to_the_next(cluster, research, operator, developer):
    actions.change_department(research, quota=Quota(maximum={"pods": 2}), actor=operator)
    running = admit(submit(developer))
    broken, behind = submit(developer), submit(developer)
    spoil(running), spoil(broken)
    assert (admit(broken).state, "error of its own" in broken.reason) == ("failed", True)
    assert admit(behind).state == "starting"


def test_a_running_job_that_cannot_be_read_stalls_no_other(api_server, developer, caplog):
    broken = submit(developer, "sleep 600")
    spoil(broken)
    poll_until(submit(developer), "succeeded")
    assert "The job could not be dealt with" in caplog.text


@pytest.mark.parametrize(
    ("watcher_s_ago", "measured_s_ago", "is_listed"), [(0, 0, False), (0, 100, True), (100, 0, True)]
)
def test_beside_a_watcher_events_are_listed_only_as_often_as_nodes(
    backend, developer, monkeypatch, watcher_s_ago, measured_s_ago, is_listed
):
    asked, list_events = [], backend.list_events
    assert admit(submit(developer)).state == "starting"
    monkeypatch.setattr(backend, "list_events", lambda namespace: asked.append(namespace) or list_events(namespace))
    heard_at = timezone.now() - timedelta(seconds=watcher_s_ago)
    Heartbeat.objects.create(name=heartbeats.watcher_of("scripted"), at=heard_at, took_s=0)
    Cluster.objects.update(measured_at=timezone.now() - timedelta(seconds=measured_s_ago))
    tasks.poll()
    assert bool(asked) == is_listed


def test_pods_are_listed_in_pages(api_server, kube, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    kube.enforce("baseline")
    for number in range(5):
        kube.create("pods", {"metadata": {"name": f"other-{number}"}, "spec": pod_spec("sleep 600")})
    tasks.poll()
    assert [each["owner"] for each in Inventory.objects.get().outsiders] == [f"Pod other-{n}" for n in range(5)]
    lists = [each for each in api_server.requests if each.startswith("GET /api/v1/pods?")]
    assert len(lists) >= 3 and all("limit=2" in each for each in lists)


@pytest.mark.full
def test_being_told_to_slow_down_is_no_trouble(api_server, developer):
    running = submit(developer, "sleep 600")
    poll_until(running, "running")
    api_server.fault = lambda exchange: exchange.refuse(429)
    new = submit(developer)
    tasks.poll()
    assert Cluster.objects.values_list("trouble", "error").get() == ("", "")
    assert list(Job.objects.values_list("findings", flat=True)) == [[], []]
    api_server.fault = lambda exchange: False
    poll_until(new, "succeeded")


def test_a_forbidden_namespace_does_not_freeze_the_inventory(api_server, gpu_node, research, operator, developer):
    api_server.fault = lambda exchange: "/kube-public/pods" in exchange.path and exchange.refuse(403, "forbidden")
    actions.change_department(research, pod_profile={"namespace": "kube-public"}, actor=operator)
    job = submit(developer)
    tasks.poll()
    job.refresh_from_db()
    cluster = Cluster.objects.get()
    assert (job.findings[0]["code"], "forbidden" in cluster.error) == ("cluster-auth", True)
    assert (cluster.capacity["gpu"], cluster.trouble) == (4, "")
