import pytest

from quotas.departments.usage import Overview
from quotas.models import Cluster
from tests.helpers import api_of, browser_of, submit


@pytest.fixture
def other(cluster):
    return Cluster.objects.create(name="other", backend="kubernetes", capacity={"cpu": 8000})


def test_a_job_waits_only_on_the_clusters_that_it_may_go_to(cluster, other, developer):
    submit(developer, cpu="1")
    submit(developer, cpu="2", cluster="other")
    usages = [Overview(each).usage("research") for each in (cluster, other)]
    assert [(each.waiting_jobs, each.status("cpu").waiting) for each in usages] == [(1, 1000), (2, 3000)]


def test_a_drained_cluster_has_nothing_free(other, developer):
    def free():
        return api_of(developer).get("/api/v1/queues/research/?cluster=other").json()["free"]["cpu"]

    assert float(free()) == 8
    Cluster.objects.filter(name="other").update(state=Cluster.State.DRAINED)
    assert float(free()) == 0
    assert "Drained: nothing starts here" in browser_of(developer).get("/quotas/?cluster=other").text


def test_a_removed_cluster_has_no_tab_but_keeps_its_past(other, operator):
    Cluster.objects.create(name="retired", backend="kubernetes", state=Cluster.State.REMOVED)
    for path in ("/quotas/", "/quotas/root/", "/settings/departments/"):
        page = browser_of(operator).get(path).text
        assert "cluster=other" in page and "retired" not in page
    assert browser_of(operator).get("/quotas/?cluster=retired").context["filters"].cluster.name == "retired"
