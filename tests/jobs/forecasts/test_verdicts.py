import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobdeck.errors import InputError
from jobs.clusters import registry
from jobs.forecasts.preview import Previewer
from jobs.forecasts.suggestion import applied
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Attempt, Job
from jobs.spec.submission import Inputs
from jobs.submit.request import SubmitRequest
from portal.text import yaml
from quotas.departments import actions as quota_actions
from quotas.engine.tree import QueueingStrategy as LineOrder
from quotas.engine.tree import Quota
from tests.helpers import api_of, job_file, job_manifest, pod_spec, post_json, seeds, submit, submit_request

pytestmark = pytest.mark.usefixtures("cluster")

COMMENTED = """\
kind: batch  # not Ray
image_uri: a:1
entrypoint: x
compute_config:
  worker_nodes:
    - required_resources: {CPU: 1, memory: 1Gi}
      min_workers: 20
      max_workers: 20  # plenty
"""


@pytest.fixture
def limit(operator):
    def set_quota(queue, minimum=None, **maximum):
        quota_actions.change_department(queue, quota=Quota(minimum or {}, maximum), actor=operator)

    return set_quota


def preview(user, text, **inputs):
    return Previewer(SubmitRequest(text, Inputs(**inputs)), user).preview()


def what_happens(user, order):
    """In the verdict's terms."""
    evicted = Attempt.objects.filter(outcome="evicted")
    before = evicted.count()
    try:
        job = submit_request(user, order)
    except InputError:
        return "never", 0
    for _ in range(3):
        admit_waiting()
    attempt = job.attempts.get()
    if attempt.admitted_at:
        return "borrows" if "borrowing" in attempt.events.get(reason="Admitted").message else "starts", 0
    if victims := evicted.count() - before:
        return "evicts", victims
    return "waits", Job.objects.get(pk=job.pk).queue_position - 1


@pytest.mark.parametrize("seed", seeds(6))
def test_the_verdict_is_what_admission_then_does_and_the_suggestion_starts(
    seed, developer, outsider, research, operator, limit
):
    dice, elsewhere = random.Random(seed), outsider.memberships.get().department
    limit(research.parent, cpu=12_000)
    limit(research, {"cpu": 6000}, cpu=dice.choice([8000, 12_000]), pods=dice.choice([6, 20]))
    limit(elsewhere, {"cpu": 4000})
    quota_actions.change_department(research, order=dice.choice(list(LineOrder)), actor=operator)
    for step in range(10):
        user = outsider if step < 3 else dice.choice([developer, developer, outsider])
        size = {"pods": dice.choice([1, 2, 3, 5, 9]), "cpu": dice.choice(["500m", "1", "2"])}
        order = SubmitRequest(job_file(**size, priority=dice.randrange(3), borrow=dice.random() > 0.15))
        told = Previewer(order, user).preview()
        if told.suggestion and dice.random() < 0.5:
            assert what_happens(user, applied(told.suggestion, order))[0] in ("starts", "borrows")
        else:
            assert (told.verdict.kind, told.verdict.count) == what_happens(user, order)


def test_victims_in_other_queues_are_counted_and_not_named(developer, outsider, research, operator, limit):
    limit(research.parent, cpu=2000)
    limit(research, {"cpu": 2000})
    borrowers = [submit(outsider, cpu="1", name="secret") for _ in range(2)]
    admit_waiting()
    body = {"text": job_file(cpu="2"), "queue": "research"}
    with CaptureQueriesContext(connection) as asked:
        verdict = preview(developer, body["text"]).verdict
    assert all(query["sql"].startswith("SELECT") for query in asked)
    assert (verdict.headline, verdict.jobs) == ("It starts by evicting 2 jobs.", [])

    quota_actions.change_department(research, members={"operator": "member"}, actor=operator)
    named = post_json(api_of(operator), "jobs/preview/", body).json()["verdict"]["jobs"]
    assert [job["id"] for job in named] == [job.pk for job in borrowers]


def test_fewer_pods_are_suggested_in_the_file_as_it_was_written(developer, research, limit):
    limit(research, cpu=14_500)
    told = preview(developer, COMMENTED)
    assert (told.verdict.kind, told.suggestion.message) == ("never", "14 pods instead of 20")
    assert told.suggestion.text == COMMENTED.replace("20", "14")


def test_fewer_and_larger_pods_are_suggested_when_the_pod_cap_binds(developer, research, limit):
    limit(research, pods=14)
    body = {"template": "shell", "values": {"pods": 20, "cpu": "0.5"}}
    suggestion = post_json(api_of(developer), "jobs/preview/", body).json()["suggestion"]
    assert suggestion["message"] == "10 pods of 1 CPU and 512 MiB of memory each instead of 20 smaller ones"
    assert suggestion["values"] == {"pods": "10", "cpu": "1", "memory": "512Mi"}


def test_a_single_pod_is_made_smaller_and_a_manifest_narrower(developer, research, limit):
    limit(research, cpu=4000)
    submit(developer, cpu="1")
    assert preview(developer, job_file(cpu="4")).suggestion.message == "3 CPU for each pod instead of 4 CPU"
    narrower = preview(developer, yaml.dump(job_manifest(pod_spec(cpu="1"), parallelism=4))).suggestion
    assert "parallelism: 3" in narrower.text


def test_nothing_is_suggested_when_no_size_would_help(cluster, developer, operator):
    registry.change(cluster, {"state": "drained"}, actor=operator)
    ahead = submit(developer)
    told = preview(developer, job_file(pods=5))
    assert (told.verdict.reason, told.verdict.jobs) == ("Cluster test takes no new jobs now.", [ahead])
    assert told.suggestion is None


def test_a_sweep_is_told_how_many_start(developer, research, limit):
    limit(research, pods=3)
    told = preview(developer, job_file("echo ${n}"), sweep={"n": "1..5"})
    assert (told.verdict.kind, told.how_many_start) == ("starts", "3 of them can start now.")
    hopeless = preview(developer, job_file(pods="${n}"), sweep={"n": "1..5"}).verdict
    assert (hopeless.kind, hopeless.reason[:9]) == ("never", "test n=4:")
