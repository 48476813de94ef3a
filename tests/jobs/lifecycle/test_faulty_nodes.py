import pytest

from jobs import tasks
from jobs.clusters import failing_nodes
from jobs.clusters.connections import launch_spec_of
from jobs.kinds import pod_reasons
from jobs.sizing.hardware import Node
from portal.core.models import User
from quotas.departments import actions
from quotas.models import Cluster
from tests.helpers import browser_of, poll_until, submit


@pytest.fixture
def nodes(backend):
    def have(**cores):
        sizes = {
            f"node-{name[-1]}": {"cpu": 1000 * count, "memory": 2**38, "pods": 100} for name, count in cores.items()
        }
        backend.list_nodes = lambda: [Node({}, size, name=name) for name, size in sizes.items()]
        tasks.poll()

    return have


def avoided(job):
    poll_until(job, "starting")
    return list(launch_spec_of(job.attempts.last()).avoided_nodes)


def run_and_end(backend, job, exit_code, **fields):
    poll_until(job, "starting")
    backend.start("main-0")
    poll_until(job, "running")
    backend.end("main-0", exit_code, **fields)
    poll_until(job, lambda: job.attempts.first().cleared_at)


@pytest.mark.parametrize(
    ("cores", "reason", "expected"),
    [
        ({"n1": 8, "n2": 8}, pod_reasons.NODE_RESTARTED, ["node-1"]),
        ({"n1": 8, "n2": 8}, pod_reasons.PREEMPTED, []),
        ({"n1": 8}, pod_reasons.NODE_RESTARTED, []),
        ({"n1": 8, "n2": 1}, pod_reasons.NODE_RESTARTED, []),
    ],
)
def test_a_retry_avoids_the_node_at_fault_if_it_fits_elsewhere(
    backend, nodes, developer, clock, cores, reason, expected
):
    nodes(**cores)
    job = submit(developer, cpu="4")
    run_and_end(backend, job, 137, reason=reason, disrupted_at=clock.now)
    assert (avoided(job), job.attempt_count) == (expected, 2)


def test_a_node_is_shown_once_unrelated_jobs_of_several_people_fail_there(
    backend, nodes, developer, research, operator
):
    nodes(n1=8, n2=8)
    other = User.objects.create_user("other")
    actions.change_department(research, members={"developer": "member", "other": "member"}, actor=operator)

    def shown_after(user, exit_code, **keys):
        run_and_end(backend, submit(user, **keys), exit_code)
        return [each.name for each in failing_nodes.worth_showing(Cluster.objects.get())]

    assert [shown_after(developer, 1, name=name, job_set="one") for name in "abc"] == [[]] * 3
    assert shown_after(developer, 1, name="alone") == []
    assert shown_after(other, 1) == ["node-1"]
    assert [shown_after(other, 0) for _ in range(3)] == [["node-1"], ["node-1"], []]


def test_an_operator_keeps_jobs_off_a_node_and_admission_knows(backend, nodes, developer, operator):
    nodes(n1=8, n2=8)
    browser = browser_of(operator)
    assert "has no node" in browser.post("/clusters/scripted/nodes/", {"exclude": "node-9"}, follow=True).text
    assert "Allow jobs again" in browser.post("/clusters/scripted/nodes/", {"exclude": "node-1"}, follow=True).text
    tasks.poll()
    first, second = submit(developer, cpu="6"), submit(developer, cpu="6")
    assert (avoided(first), second.state) == (["node-1"], "queued")
    browser.post("/clusters/scripted/nodes/", {"include": "node-1"})
    assert avoided(second) == []
