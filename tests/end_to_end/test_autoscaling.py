"""Real Ray clusters grow and shrink on the real cluster."""

import signal

import pytest
from playwright.sync_api import expect

from tests.end_to_end.flows import chart
from tests.end_to_end.ray_job import RayJob
from tests.helpers import RAY_IMAGE, job_file, wait_for
from tests.services.browser import SCREENSHOTS

pytestmark = pytest.mark.full

IMAGES = {"ray-image": RAY_IMAGE, "oldest-ray-image": "test.local/ray:oldest"}


@pytest.fixture(scope="module")
def portal(start_portal, kubeconfig):
    return start_portal().up("--kubeconfig", kubeconfig)


@pytest.fixture
def queue(portal, kube):
    settings = {"name": kube.namespace, "pod_profile": {"namespace": kube.namespace}}
    portal.api.post("queues/", json=settings).raise_for_status()
    return kube.namespace


@pytest.fixture
def start(portal, kube, queue, provide):
    started = []

    def start(image="ray-image", idle_s=3, **groups):
        provide(image)
        started.append(RayJob(portal, kube, queue, groups, IMAGES[image], idle_s))
        return started[-1]

    yield start
    for job in started:
        portal.api.post(f"jobs/{job.id}/cancel/")


def cpu_in_use(portal, queue):
    return portal.api.get(f"queues/{queue}/").raise_for_status().json()["used"].get("cpu", 0) * 1000


@pytest.mark.parametrize("image", IMAGES)
def test_each_kind_of_demand_gets_workers_of_the_right_group_until_they_are_idle(start, image):
    job = start(image, plain={"max_nodes": 2}, special={"max_nodes": 1, "resources": {"licence": 1}})
    job.do("pass")
    assert job.workers == []

    assert job.do("said = ray.get(task.remote())") == "plain-0"
    job.wait_for_workers()
    assert job.do("said = ray.get(task.options(resources={'licence': 1}).remote())") == "special-0"
    job.wait_for_workers()

    job.do("group = placement_group([{'CPU': 1}] * 2, 'STRICT_SPREAD'); ray.get(group.ready())")
    assert job.workers == ["plain-1", "plain-2"]
    job.do("remove_placement_group(group); request_resources(num_cpus=1)")
    wait_for(lambda: len(job.workers) == 1)
    job.wait_for_counts(wanted=1, granted=1, busy=0)
    job.do("time.sleep(8)")
    assert len(job.workers) == 1
    job.do("request_resources(num_cpus=0)")
    job.wait_for_workers()

    [attempt] = job.end()["attempts"]
    assert {pod["phase"] for pod in attempt["pods"]} == {"succeeded"}


@pytest.mark.parametrize("image", IMAGES)
def test_a_worker_with_an_actor_or_a_needed_object_is_not_idle(start, image):
    job = start(image, **{name: {"max_nodes": 1, "resources": {name: 1}} for name in ("actor", "object", "other")})
    job.do("actor = Actor.options(resources={'actor': 0.1}).remote(); ray.get(actor.where.remote())")
    job.do("kept = large.options(resources={'object': 1}, max_retries=0).remote(); ray.wait([kept], fetch_local=False)")
    job.do("ray.get(task.options(resources={'other': 1}).remote())")
    job.wait_for_workers("actor-0", "object-0")  # both had nothing to do for longer than the one that went
    assert job.do("said = len(ray.get(kept)), ray.get(actor.where.remote())") == "(2097152, 'actor-0')"
    job.do("del kept, actor")
    job.wait_for_workers()
    job.end()


def test_the_page_says_why_it_does_not_grow_and_a_reclaim_takes_a_worker_and_not_the_job(portal, start, queue, sign_in):
    portal.api.post("queues/", json={"name": "owner"}).raise_for_status()
    portal.set_queue("root", maximum={"cpu": "400m"})
    portal.set_queue("owner", minimum={"cpu": "200m"})
    portal.set_queue(queue, maximum={"cpu": "200m"})
    job, page = start(idle_s=60, workers={"max_nodes": 3}), sign_in(portal)
    page.goto(f"/jobs/{job.id}/")
    card = page.locator("#autoscaling")

    job.do("odd = task.options(num_gpus=1).remote()")
    expect(card).to_contain_text("No group's workers have what some of its work needs: 1 CPU, 1 GPU.")
    job.do("ray.cancel(odd); refs = [task.remote(600) for _ in range(4)]")
    expect(card).to_contain_text("2 more workers are waiting. The job needs 0.1 CPU more")
    expect(card).to_contain_text("3 wanted · 1 granted · 1 busy")
    portal.set_queue(queue, maximum={"cpu": None})
    expect(card).to_contain_text("3 wanted · 3 granted · 3 busy")
    expect(card).to_contain_text("more workers in group workers, whose max_nodes is 3")
    assert cpu_in_use(portal, queue) == 400

    owner = portal.submit(job_file("sleep 600", cpu="100m", queue="owner"))
    portal.wait_for_state(owner, "running")
    expect(card).to_contain_text("3 wanted · 2 granted · 2 busy")
    assert (len(job.workers), cpu_in_use(portal, queue)) == (2, 300)
    wait_for(lambda: chart(page, "workers-chart").get("Granted", {}).get("y", [0])[-1] == 2)
    page.screenshot(path=SCREENSHOTS / "autoscaling-page.png", full_page=True)
    page.locator(".card", has=page.locator("#workers-chart")).screenshot(path=SCREENSHOTS / "autoscaling.png")

    portal.api.post(f"jobs/{owner}/cancel/")
    job.wait_for_counts(wanted=3, granted=3, busy=3)
    assert len(job.end()["attempts"]) == 1
    wait_for(lambda: cpu_in_use(portal, queue) == 0)
    portal.set_queue("owner", minimum={"cpu": None})
    portal.set_queue("root", maximum={"cpu": None})


def test_a_resource_quota_is_named_and_its_worker_comes_once_there_is_room(start, kube):
    job = start(workers={"max_nodes": 1})
    kube.set_quota({"pods": "1"})
    job.tell("said = ray.get(task.remote())")
    job.wait_for_obstacle("exceeded quota: team")
    kube.set_quota({"pods": "2"})
    assert job.answer() == "workers-0"
    job.end()


def test_a_portal_that_is_killed_in_mid_growth_loses_and_doubles_no_worker(portal, start, queue, kubeconfig):
    job = start(workers={"max_nodes": 3})
    job.tell("group = placement_group([{'CPU': 1}] * 3); ray.get(group.ready())")
    for has_happened in (lambda: cpu_in_use(portal, queue) > 200, lambda: job.workers):
        wait_for(has_happened)
        portal.process.send_signal(signal.SIGKILL)
        portal.process.wait()
        portal.up("--kubeconfig", kubeconfig)
    job.answer()
    assert (job.workers, cpu_in_use(portal, queue)) == (["workers-0", "workers-1", "workers-2"], 400)
    job.do("remove_placement_group(group)")
    job.wait_for_workers()
    wait_for(lambda: cpu_in_use(portal, queue) == 100)
    [attempt] = job.end()["attempts"]
    assert len(attempt["pods"]) == 4
