import json
import threading
import weakref

import pytest

from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api
from jobs.backends.kubernetes.credentials import CredentialSource
from jobs.clusters import registry
from jobs.clusters.connections import backend_for
from jobs.lifecycle import cluster_removal
from quotas.models import Cluster
from tests.helpers import log_of, poll_until, submit, wait_for
from tests.services.proxy import watching


def is_pod_watch(exchange):
    return "/pods?" in exchange.path and "watch=true" in exchange.path


@pytest.mark.full
def test_an_expired_watch_lists_again_and_finds_every_change(api_server, kube, developer):
    """No poll runs, so only the watcher can notice."""
    job = submit(developer, "sleep 600", pods=8)
    finishing = submit(developer, "sleep 12", pods=2)
    gap_began, gap_ended = threading.Event(), threading.Event()

    def expire(exchange):
        if not is_pod_watch(exchange) or gap_ended.is_set():
            return False
        gap_began.set()
        gap_ended.wait()
        return exchange.answer(
            [json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}}).encode() + b"\n"]
        )

    def phases():
        return sorted(pod["status"]["phase"] for pod in kube.items("pods"))

    wait_for(lambda: len(phases()) == 10 and "Pending" not in phases())
    api_server.fault = expire
    with watching():
        gap_began.wait(60)
        assert [pod.phase for pod in finishing.attempts.get().pods.all()] == ["running", "running"]
        victim = job.attempts.get().pods.first()
        wait_for(lambda: phases().count("Succeeded") == 2)
        kube.delete("pods", victim.name)
        wait_for(lambda: len(phases()) == 9)
        gap_ended.set()
        wait_for(lambda: finishing.attempts.get().outcome == "succeeded" and job.attempts.first().outcome == "failed")
        wait_for(lambda: job.attempts.first().cleared_at)
    assert job.attempts.first().cause.message == f"Pod {victim.label} was deleted before it had finished."


def test_a_silent_watch_is_resumed_where_it_stopped(stand_in, monkeypatch):
    monkeypatch.setattr(watch, "READ_DEADLINE_SECONDS", 0.2)

    def serve(exchange):
        if not is_pod_watch(exchange):
            return exchange.answer([b'{"items": [], "metadata": {"resourceVersion": "1"}}'])
        version = len(stand_in.requests)
        event = json.dumps({"type": "ADDED", "object": {"metadata": {"resourceVersion": str(version)}}}).encode()
        return exchange.answer([event[:9], event[9:] + b"\n"], then="hang")

    stand_in.fault = serve
    observations = watch.watch_objects(
        Api(CredentialSource(str(stand_in.kubeconfig))), "/pods", "ours", threading.Event(), dict
    )
    objects = (each for observation in observations for each in observation.items)
    assert [next(objects)["metadata"]["resourceVersion"] for _ in range(2)] == ["2", "3"]
    assert "resourceVersion=2" in stand_in.requests[2]


def test_a_watch_does_not_keep_the_list_that_it_began_with(stand_in):
    def serve(exchange):
        event = b'{"type": "ADDED", "object": {"metadata": {"resourceVersion": "2"}}}\n'
        listed = b'{"items": [{}], "metadata": {"resourceVersion": "1"}}'
        return exchange.answer([event if is_pod_watch(exchange) else listed])

    stand_in.fault = serve
    api = Api(CredentialSource(str(stand_in.kubeconfig)))
    observations = watch.watch_objects(api, "/pods", "ours", threading.Event(), dict)
    first = weakref.ref(next(observations))
    next(observations)
    assert first() is None


def test_a_watch_of_events_takes_them_a_page_at_a_time(api_server, kube, developer, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    job = submit(developer, "sleep 600", pods=2)
    present = wait_for(lambda: len(found := kube.items("events")) > 4 and {each["metadata"]["uid"] for each in found})
    observations, seen = backend_for(job.attempts.get().cluster).watch_events(kube.namespace, threading.Event()), set()
    while not present <= seen:
        page = next(observations)
        assert len(page.items) <= 2 and not page.whole
        seen |= {event.uid for event in page.items}


def test_a_watch_ends_when_its_clusters_name_passes_to_another(api_server, kube, kubeconfig, developer, operator):
    """Through the old address the job's pod cannot be found, as on another cluster."""
    is_replaced, was_listed = threading.Event(), threading.Event()

    def old_cluster(exchange):
        if is_pod_watch(exchange):
            is_replaced.wait()
            return exchange.refuse(410)
        if "/pods?" in exchange.path:
            was_listed.set()
            return exchange.answer([json.dumps({"items": [], "metadata": {"resourceVersion": "1"}}).encode()])
        return False

    api_server.fault = old_cluster
    with watching():
        was_listed.wait(60)
        cluster_removal.remove(Cluster.objects.get(), actor=operator)
        cluster, _ = registry.add("test", kubeconfig=str(kubeconfig), actor=operator)
        registry.change(cluster, {"default_namespace": kube.namespace}, actor=operator)
        job = submit(developer, "echo up; until [ -e /tmp/go ]; do sleep 0.1; done")
        wait_for(lambda: log_of(job))  # no poll runs, so the new cluster is watched
        is_replaced.set()
        kube.execute(kube.items("pods")[0]["metadata"]["name"], "touch", "/tmp/go")
        poll_until(job, "succeeded")
    assert job.attempt_count == 1
