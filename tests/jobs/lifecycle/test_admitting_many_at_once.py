"""A pass writes all the jobs that it starts together, though each has terms of its own."""

from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import send_task
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Attempt
from portal.core.workers import heartbeats
from quotas.departments import actions
from quotas.models import Cluster, Department
from quotas.spec.pod_profile import PodProfile
from tests.helpers import submit


@pytest.fixture
def submit_to_new_queue(cluster, research, operator):
    """Queue `n` has a namespace of its own, and its job asks for `n` CPUs."""
    Cluster.objects.update(checkpoint_storage_class="nfs", rates={"cpu": "1"})

    def submit_to_new_queue(number, **profile):
        own = PodProfile(**{"namespace": f"namespace-{number}", **profile})
        queue = actions.create_department(f"queue-{number}", parent="research", pod_profile=own, actor=operator)
        Department.objects.filter(pk=queue.pk).update(budget=Decimal(100), budget_holds_jobs=True)
        return submit(operator, queue=queue.name, cpu=str(number))

    return submit_to_new_queue


def test_each_gets_its_own_terms(submit_to_new_queue, research):
    jobs = {number: submit_to_new_queue(number) for number in (1, 2, 3)}
    admit_waiting()
    for number, job in jobs.items():
        attempt = Attempt.objects.get(job=job)
        assert (attempt.state, attempt.job.state, attempt.claim.state) == ("starting", "starting", "reserved")
        assert attempt.namespace == f"namespace-{number}"
        assert (
            attempt.spec.demand["cpu"] == attempt.job.demand["cpu"] == attempt.claim.resources["cpu"] == 1000 * number
        )
        assert attempt.claim.lineage == f"/{research.parent_id}/{research.pk}/{job.queue_id}/"
        assert [each.claim.rpartition("-")[2] for each in attempt.admission.profile.volumes.values()] == [
            str(job.queue_id)
        ]


def test_many_queues_take_as_many_statements_as_few(submit_to_new_queue, monkeypatch):
    monkeypatch.setattr(heartbeats, "EVERY_S", 0)  # or the clock would decide which pass writes one

    def statements(numbers):
        for number in numbers:
            submit_to_new_queue(number)
        with CaptureQueriesContext(connection) as asked:
            admit_waiting()
        assert not Attempt.objects.filter(state="queued").exists()
        return len(asked)

    statements([1])  # the first pass makes some rows that the others only read
    assert statements([2, 3]) == statements(range(4, 14))


def test_only_those_of_one_namespace_are_launched_together(submit_to_new_queue, monkeypatch):
    """A slow webhook of one namespace should hold up no other."""
    Cluster.objects.create(name="other", backend="kubernetes", autoscales=True, rates={"cpu": "1"})
    places = [(["test", "other"], ""), (["test"], ""), (["test"], "own"), (["other"], "")]
    jobs, launches = [submit_to_new_queue(n, clusters=at, namespace=name) for n, (at, name) in enumerate(places, 1)], []
    monkeypatch.setattr(send_task, "launch", launches.append)
    admit_waiting()
    launched = {frozenset(Attempt.objects.filter(pk__in=keys).values_list("job", flat=True)) for keys in launches}
    assert launched == {frozenset(job.pk for job in together) for together in (jobs[:2], jobs[2:3], jobs[3:])}
