import json
import threading

from jobs.backends.kubernetes import watch
from jobs.backends.kubernetes.api import Api
from jobs.backends.kubernetes.credentials import Source
from tests.helpers import submit, wait_for
from tests.services.proxy import watching


def is_pod_watch(exchange):
    return "/pods?" in exchange.path and "watch=true" in exchange.path


def test_an_expired_watch_lists_again_and_finds_every_change(api_server, kube, developer):
    """Pitfall 8. No poll runs, so only the watcher can notice."""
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
    assert job.attempts.first().cause.message == f"Pod {victim.label} was deleted or evicted."


def test_a_silent_watch_is_resumed_where_it_stopped(stand_in, monkeypatch):
    """Pitfall 9."""
    monkeypatch.setattr(watch, "READ_DEADLINE_SECONDS", 0.2)

    def serve(exchange):
        if not is_pod_watch(exchange):
            return exchange.answer([b'{"items": [], "metadata": {"resourceVersion": "1"}}'])
        version = len(stand_in.requests)
        event = json.dumps({"type": "ADDED", "object": {"metadata": {"resourceVersion": str(version)}}}).encode()
        return exchange.answer([event[:9], event[9:] + b"\n"], then="hang")

    stand_in.fault = serve
    sightings = watch.watch_objects(Api(Source(str(stand_in.kubeconfig))), "/pods", "ours", threading.Event())
    objects = (each for sighting in sightings for each in sighting.items)
    assert [next(objects)["metadata"]["resourceVersion"] for _ in range(2)] == ["2", "3"]
    assert "resourceVersion=2" in stand_in.requests[2]
