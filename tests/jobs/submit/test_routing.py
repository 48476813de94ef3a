"""Which cluster and node pool a job gets. No task runs, so admission is as far as it goes."""

import pytest

from jobdeck.errors import InputError
from jobs.backends.base import Denied
from jobs.clusters import connections, registry
from jobs.lifecycle import cluster_removal
from jobs.lifecycle.admission import admit_waiting
from jobs.models import Attempt, Job
from jobs.submit.prepare import Preparer
from jobs.submit.request import SubmitRequest
from quotas.departments import actions
from quotas.models import Cluster
from tests.helpers import browser_of, job_file, job_manifest, pod_spec, submit, submit_objects
from tests.jobs.spec.manifests.places import rayjob


@pytest.fixture(autouse=True)
def two_clusters(db):
    return [Cluster.objects.create(name=name, backend="kubernetes", capacity={"cpu": 1000}) for name in ("one", "two")]


def places(*jobs, field="cluster__name"):
    admit_waiting()
    return [Attempt.objects.filter(job=job).values_list(field, flat=True).last() for job in jobs]


def reason(job):
    return Job.objects.get(pk=job.pk).reason


def test_a_job_goes_to_the_first_cluster_where_it_fits_unless_it_is_pinned(developer):
    jobs = [submit(developer, cpu="600m", cluster=pin) for pin in (None, "one", None, None)]
    assert places(*jobs) == ["one", None, "two", None]


def test_a_queue_has_its_own_order_and_may_use_no_other(developer, research, operator):
    actions.change_department(research, pod_profile={"clusters": ["two", "one"]}, actor=operator)
    assert places(submit(developer)) == ["two"]
    actions.change_department(research, pod_profile={"clusters": ["two"]}, actor=operator)
    with pytest.raises(InputError, match=r"no cluster “one”\. They are: two"):
        submit(developer, cluster="one")
    with pytest.raises(InputError, match="There is no cluster three"):
        actions.change_department(research, pod_profile={"clusters": ["three"]}, actor=operator)


def test_a_manifest_goes_where_its_kind_is_served(developer):
    Cluster.objects.filter(name="two").update(serves=["ray.io/v1/RayJob"])
    assert places(submit_objects(developer, rayjob())) == ["two"]


def test_a_drained_cluster_starts_nothing_until_it_is_opened(two_clusters, developer, operator):
    registry.change(two_clusters[0], {"state": "drained"}, actor=operator)
    free, pinned = submit(developer), submit(developer, cluster="one")
    assert (places(free, pinned), reason(pinned)) == (["two", None], "Cluster one takes no new jobs now.")
    registry.change(two_clusters[0], {"state": "open"}, actor=operator)
    assert places(pinned) == ["one"]


def test_a_job_that_waits_learns_of_a_new_cluster(developer):
    jobs = [submit(developer, cpu="1") for _ in range(3)]
    assert places(*jobs) == ["one", "two", None]
    Cluster.objects.create(name="three", backend="kubernetes")
    assert places(jobs[2]) == ["three"]


def test_only_operators_see_the_hint_of_a_cluster_that_turns_the_portal_away(two_clusters, developer, operator):
    registry.change(two_clusters[0], {"login_hint": "Run <login>"}, actor=operator)
    connections.record_health(two_clusters[0], Denied("401"), stops_all=True)
    free, pinned = submit(developer), submit(developer, cluster="one")
    assert places(free, pinned) == ["two", None] and "turns the portal away" in reason(pinned)
    for path in ("/clusters/one/", "/clusters/"):
        assert "Run &lt;login&gt;" in browser_of(operator).get(path).text
    assert "login&gt;" not in browser_of(developer).get(pinned.get_absolute_url()).text


def test_a_removed_cluster_that_will_never_answer_gives_its_jobs_back(two_clusters, developer, operator):
    job = submit(developer)
    assert places(job) == ["one"]
    with pytest.raises(InputError, match="still has 1 job"):
        cluster_removal.remove(two_clusters[0], force=True, actor=operator)
    connections.record_health(two_clusters[0], Denied("401"), stops_all=True)
    cluster_removal.remove(two_clusters[0], force=True, actor=operator)
    assert (places(job), job.attempts.first().outcome) == (["two"], "moved")


def test_a_job_moves_on_to_the_next_pool_when_one_is_full(two_clusters, developer, research, operator):
    pools = {"owned": {"selector": {"pool": "a"}, "max_pods": 3}, "spot": {"selector": {"pool": "b"}, "max_pods": 2}}
    profile = {"clusters": ["one"], "node_pools": pools, "overflow": ["owned", "spot"]}
    actions.change_department(research, pod_profile=profile, actor=operator)
    jobs = [submit(developer, pods=count) for count in (2, 2, 1, 1)]
    assert places(*jobs, field="admission__pool") == ["owned", "spot", "owned", ""]
    assert "pool" in reason(jobs[3])
    with pytest.raises(InputError, match="could never start"):
        submit(developer, pods=4)


def test_a_pool_that_contradicts_a_manifests_own_selector_is_passed_over(developer, research, operator):
    pools = {name: {"selector": {"pool": name}} for name in "ab"}
    actions.change_department(research, pod_profile={"node_pools": pools, "overflow": list(pools)}, actor=operator)
    assert places(
        submit_objects(developer, job_manifest(pod_spec(nodeSelector={"pool": "b"}))), field="admission__pool"
    ) == ["b"]
    with pytest.raises(InputError, match="other nodes than those of its node pool"):
        submit_objects(developer, job_manifest(pod_spec(nodeSelector={"pool": "c"})))


def test_a_job_is_described_by_the_first_cluster_that_is_open(developer, research, operator):
    Cluster.objects.filter(name="one").update(backend="local", state="drained")
    request = SubmitRequest(job_file())
    assert Preparer(developer).prepare(request)[0].route.cluster.name == "two"
    assert "of cluster two" in browser_of(operator).get("/settings/departments/research/test/").text
    [warning] = submit(developer, image_uri=None).warnings
    assert "It waits for one, which is drained. On two: Name an image" in warning
