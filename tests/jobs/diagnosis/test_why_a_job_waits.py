import pytest

from jobs.lifecycle import cluster_removal
from portal.core.models import Heartbeat
from portal.core.workers import heartbeats
from quotas.departments import actions
from quotas.departments.actions import change_department
from quotas.engine.explain import explain
from quotas.engine.machines import Machine
from quotas.engine.snapshot import ClusterSnapshot
from quotas.models import Cluster
from tests.helpers import admit, browser_of, submit
from tests.quotas.engine.builders import decisions, holding, node, request, tree


@pytest.mark.parametrize("is_submitted_first", [True, False])
def test_a_queue_whose_only_cluster_was_removed(cluster, research, developer, operator, is_submitted_first):
    Cluster.objects.create(name="other", backend="kubernetes", autoscales=True)
    actions.change_department(research, pod_profile={"clusters": ["test"]}, actor=operator)
    job = submit(developer) if is_submitted_first else None
    cluster_removal.remove(cluster, actor=operator)
    job = admit(job or submit(developer))
    assert job.reason == "Its queue may use only cluster test, which the portal no longer has."
    assert job.findings[0]["code"] == "no-cluster"
    research.refresh_from_db()
    actions.change_department(research, pod_profile={"clusters": ["other"]}, actor=operator)
    assert admit(job).state == "starting"


def test_a_portal_without_any_cluster(developer):
    assert admit(submit(developer)).reason == "There is no cluster yet."


def test_workers_that_have_gone_silent(cluster, developer, clock):
    page, browser = submit(developer).get_absolute_url(), browser_of(developer)
    Heartbeat.objects.create(name=heartbeats.POLL, at=clock.now, took_s=0)
    assert "no job starts until" not in browser.get(page).text
    clock.advance(minutes=1)
    assert "no job starts until" in browser.get(page).text


ONLY_GPUS = node("a", min={"gpu": 4})
NO_CPU = "The guarantee of queue a has room for its 1 GPU, but not for its 2 CPU."


@pytest.mark.parametrize(
    ("other", "held", "said"),
    [
        (node("b"), {"cpu": 8000}, f"The job needs 2 CPU, and cluster c has 0 of its 8 CPU free. {NO_CPU}"),
        (
            node("b", min={"cpu": 1000}),
            {"cpu": 1000, "gpu": 4},
            f"The job needs 1 GPU, and cluster c has 0 of its 4 GPUs free. {NO_CPU}",
        ),
    ],
    ids=["others have the CPU", "it would borrow CPU, so it may not reclaim its GPUs"],
)
def test_a_queue_that_is_guaranteed_only_gpus(other, held, said):
    wanting = request(9, gpu=1, cpu=2000)
    assert (
        explain(decisions(tree(ONLY_GPUS, other), wanting, held=[holding(1, "b", **held)], gpu=4, cpu=8000)[9]) == said
    )


def test_a_node_with_free_gpus_and_no_free_cpu():
    cluster = ClusterSnapshot(
        "c", {"gpu": 4, "cpu": 16_000}, [Machine("n0", {"gpu": 4, "cpu": 8000}), Machine("n1", {"cpu": 8000})]
    )
    held = [holding(1, "b", on="n0", cpu=8000)]
    decision = decisions(tree(ONLY_GPUS, node("b")), request(9, gpu=1, cpu=2000), held=held, cluster=cluster)[9]
    assert explain(decision).endswith(NO_CPU)


def test_a_job_in_a_paused_queue_is_not_promised_a_start(cluster, research, developer, operator):
    change_department(research, is_paused=True, actor=operator)
    assert "resumes it" in admit(submit(developer)).findings[0]["fix"]
