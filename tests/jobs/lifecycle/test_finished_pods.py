"""Pods that have finished give back their quota, and stop being charged."""

from decimal import Decimal

import pytest

from jobs import tasks
from quotas.billing.actions import set_rates
from quotas.departments import actions
from quotas.engine.tree import Quota
from quotas.models import Cluster
from tests.helpers import (
    api_of,
    job_manifest,
    pod_spec,
    poll_until,
    poll_until_cleared,
    submit,
    submit_objects,
)


@pytest.fixture
def straggling(backend, developer, research, operator):
    """Three pods of one CPU fill their queue, and each costs 1 an hour."""
    actions.change_department(research, quota=Quota(maximum={"cpu": 3000}), actor=operator)
    set_rates(Cluster.objects.get(), {"cpu": "1", "memory": "0"}, actor=operator)
    tasks.bill()
    job = submit(developer, pods=3, cpu="1")
    backend.start("main-0", "main-1", "main-2")
    poll_until(job, "running")
    return job


def test_the_next_job_starts_beside_a_straggler(straggling, backend, developer, clock):
    following = submit(developer, cpu="2")
    for label, state in (("main-0", "queued"), ("main-2", "starting")):
        clock.advance(minutes=1)
        backend.end(label)
        tasks.poll()
        following.refresh_from_db()
        assert following.state == state
    queue = api_of(developer).get("/api/v1/queues/research/").json()
    assert queue["used"]["cpu"] == 3


@pytest.mark.parametrize("is_portal_away", [False, True])
def test_each_pod_pays_until_its_own_end(straggling, backend, clock, is_portal_away):
    for label in ("main-1", "main-0", "main-2"):
        clock.advance(hours=1)
        backend.end(label)
        if not is_portal_away:
            tasks.poll()
    clock.advance(hours=5 * is_portal_away, seconds=1)
    poll_until_cleared(straggling)
    assert (straggling.state, straggling.cost.amount) == ("succeeded", Decimal(1 + 2 + 3))


def test_an_eviction_loses_the_work_of_the_finished_pods_too(straggling, backend, clock, operator, research):
    clock.advance(hours=1)
    backend.end("main-0")
    tasks.poll()
    clock.advance(hours=1)
    actions.create_department("owner", quota=Quota({"cpu": 64_000}), actor=operator)
    submit(operator, cpu="63", queue="owner")
    poll_until(straggling, "queued")
    assert (straggling.cost.amount, straggling.cost.lost) == (5, 5)
    assert straggling.attempts.last().claim.resources["cpu"] == 3000


def used(job):
    return job.attempts.get().claim.resources["cpu"]


def test_on_the_cluster_a_batch_job_shrinks_to_its_straggler(api_server, developer):
    job = submit(developer, "[ $JOBDECK_INDEX != 1 ] || sleep 600", pods=3, cpu="10m")
    poll_until(job, lambda: used(job) == 10 and job.state != "starting")  # the others may end before it starts
    assert job.state == "running"


def test_a_jobs_manifest_keeps_room_for_the_completions_that_are_left(api_server, developer):
    pod = pod_spec("[ $JOB_COMPLETION_INDEX != 0 ] || sleep 600")
    job = submit_objects(developer, job_manifest(pod, completions=4, parallelism=2, completionMode="Indexed"))
    poll_until(job, lambda: used(job) == 10)
    assert job.attempts.get().pods.filter(phase="succeeded").count() == 3
