import pytest

from jobdeck.errors import InputError
from jobs.kinds import rendering
from jobs.kinds.base import LaunchSpec
from portal.text import yaml
from quotas.departments import actions
from quotas.models import Department, KueueSetup
from quotas.spec.departments import Role
from quotas.spec.pod_profile import PodProfile
from tests.helpers import from_file, job_manifest, pod_spec, submit_objects
from tests.jobs.spec.manifests.places import PLACES, rayjob

LABEL = "kueue.x-k8s.io/queue-name"


def labelled(queue):
    return job_manifest() | {"metadata": {"name": "n", "labels": {LABEL: queue, "team": "a"}}}


@pytest.fixture
def in_two_queues(cluster, developer, operator):
    actions.create_department("vision", members={"developer": Role.MEMBER}, actor=operator)
    return developer


def test_kueues_label_chooses_the_queue_and_is_not_sent(in_two_queues):
    job = submit_objects(in_two_queues, labelled("vision"))
    assert (job.queue.name, job.spec.manifest.body["metadata"]["labels"]) == ("vision", {"team": "a"})
    assert submit_objects(in_two_queues, labelled("vision") | {"queue": "research"}).queue.name == "research"


def test_it_may_name_a_local_queue_of_ones_own_department(in_two_queues, cluster, outsider):
    local_queues = [{"namespace": name, "name": "user-queue", "department": name} for name in ("vision", "elsewhere")]
    KueueSetup.objects.create(cluster=cluster, local_queues=local_queues)
    assert submit_objects(in_two_queues, labelled("user-queue")).queue.name == "vision"


def test_after_an_import_a_local_queue_is_found_by_its_namespace(in_two_queues, operator):
    actions.change_department(Department.objects.get(name="vision"), pod_profile={"namespace": "team"}, actor=operator)
    manifest = labelled("user-queue")
    manifest["metadata"]["namespace"] = "team"
    job = submit_objects(in_two_queues, manifest)
    assert job.queue.name == "vision" and any("No queue is named user-queue" in each for each in job.warnings)


def test_it_opens_nobody_elses_queue(in_two_queues, outsider):
    with pytest.raises(InputError, match=r"line 6: metadata\.labels.*You are in no queue named “elsewhere”"):
        submit_objects(in_two_queues, labelled("elsewhere"))


def test_an_old_api_version_is_refused_in_so_many_words():
    words = (
        r"A RayJob of ray\.io/v1alpha1 cannot be submitted\. Change it to kind: RayJob with apiVersion: ray\.io/v1\."
    )
    with pytest.raises(InputError, match=words):
        from_file(yaml.dump(rayjob() | {"apiVersion": "ray.io/v1alpha1"}))


@pytest.mark.parametrize(
    ("kind", "written", "sent"),
    [
        ("JobSet", "sample-main-0-0.sample:80", "RUN-main-0-0.RUN:80"),
        ("JobSet", "sample-main-0-0.sample.default.svc:80", "RUN-main-0-0.RUN:80"),
        ("JobSet", "tcp://sample-main-0-${i:-}.sample.team-a.svc.cluster.local/x", "tcp://RUN-main-0-${i:-}.RUN/x"),
        ("JobSet", "sample-main-0-0.sample.default", "RUN-main-0-0.RUN"),
        ("JobSet", "db.default.svc my-sample-main-0-0.sample", "db.default.svc my-sample-main-0-0.sample"),
        ("PyTorchJob", "--master_addr=sample-master-0", "--master_addr=RUN-master-0"),
        ("TFJob", "sample-worker-1.default.svc:2222 /data/sample", "RUN-worker-1:2222 /data/sample"),
        ("MPIJob", "sample-worker-0.sample.default.svc", "RUN-worker-0.RUN"),
    ],
)
def test_host_names_follow_the_new_name_and_namespace(kind, written, sent):
    run = LaunchSpec("i", "j", 1, "n", from_file(yaml.dump(PLACES[kind](pod_spec(written)))).spec, PodProfile(), "t")
    assert f"'-c', '{sent.replace('RUN', run.name)}'" in str(rendering.render(run))
