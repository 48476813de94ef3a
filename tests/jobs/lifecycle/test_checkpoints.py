"""Checkpoint folders and resuming, with real pods in a restricted namespace and with real local processes."""

import shutil

import pytest

from jobs import actions
from jobs.clusters import registry
from jobs.spec.submission import Inputs
from jobs.submit.request import SubmitRequest
from quotas.departments import actions as quota_actions
from quotas.models import Cluster
from quotas.spec.departments import Role
from tests.helpers import (
    RAY_IMAGE,
    ROOT_BUSYBOX,
    api_of,
    job_file,
    log_of,
    poll_until,
    poll_until_cleared,
    story,
    submit,
    submit_request,
)

pytestmark = pytest.mark.slow

# The first pod writes in place, as torch.save does.
COUNT = """cd "$JOBDECK_CHECKPOINT_DIR"
echo "found $(cat .state/count 2>/dev/null || echo nothing)"
[ "$JOBDECK_INDEX" != 0 ] || { mkdir -p .state; n=$(cat .state/count 2>/dev/null); echo $((n + 1)) >.state/count; }
"""


@pytest.fixture
def real_cluster(tasks_run_inline, kube, kubeconfig, operator, tmp_path):
    cluster = Cluster.objects.create(
        name="test", backend="kubernetes", kubeconfig=kubeconfig, default_namespace=kube.namespace
    )
    storage_class = kube.add_storage_class(tmp_path / "one", tmp_path / "two")
    registry.change(cluster, {"checkpoint_storage_class": storage_class}, actor=operator)
    return cluster


@pytest.fixture(params=["real_cluster", "local_cluster"])
def any_cluster(request, transactional_db):
    return request.getfixturevalue(request.param)


def printed(job):
    poll_until_cleared(job)
    assert job.state == "succeeded", job.reason
    return log_of(job, job.attempt_count)


def again(job, user, **options):
    return actions.run_again(job, **options, actor=user)[0][0]


def resuming(job, user, *args, **keys):
    return submit_request(user, SubmitRequest(job_file(*args, **keys), Inputs(resume=job.pk)))


def test_resume_goes_on_from_a_copy_and_run_again_starts_afresh(any_cluster, developer, colleague):
    first = submit(developer, COUNT)
    assert (printed(first), first.warnings) == (["found nothing"], [])
    second = again(first, colleague, resume=True)
    assert printed(second) == ["found 1"]
    third, fork, fresh = (
        again(second, developer, resume=True),
        resuming(first, developer, COUNT),
        again(second, developer),
    )
    assert [printed(job) for job in (third, fork, fresh)] == [["found 2"], ["found 1"], ["found nothing"]]


@pytest.mark.full
def test_every_pod_finds_the_whole_copy_with_its_times_and_links(any_cluster, developer):
    save = "mkdir step-9; head -c 200000000 /dev/zero >step-9/w; touch -t 202001020304 step-9/w; ln -s step-9 latest"
    first = submit(developer, f'cd "$JOBDECK_CHECKPOINT_DIR"; umask 77; {save}', memory="512Mi")
    printed(first)
    look = 'cd "$JOBDECK_CHECKPOINT_DIR"; echo $(ls -A) $(readlink latest) $(wc -c <latest/w) $(date -r latest/w +%Y)'
    job = resuming(first, developer, look, pods=3, memory="512Mi")
    assert printed(job) == ["latest step-9 step-9 200000000 2020"] * 3


@pytest.mark.full
def test_a_ray_job_resumes_with_its_workers(any_cluster, developer, provide):
    provide("ray-image")
    script = """import os, pathlib, ray
file = lambda: pathlib.Path(os.environ["JOBDECK_CHECKPOINT_DIR"], "n")
print("found", ray.get(ray.remote(lambda: file().exists() and file().read_text()).remote()))
file().write_text("1")
"""
    size = {"required_resources": {"CPU": "200m", "memory": "2Gi"}}
    config = {"head_node": size | {"resources": {"CPU": 0}}, "worker_nodes": [size | {"min_nodes": 1, "max_nodes": 1}]}
    keys = {"kind": "ray", "image_uri": RAY_IMAGE, "files": {"main.py": script}, "compute_config": config}
    first = submit(developer, "python main.py", **keys)
    assert "found False" in printed(first)
    assert "found 1" in printed(again(first, developer, resume=True))


@pytest.mark.full
def test_a_copy_that_is_cancelled_leaves_nothing(real_cluster, developer, tmp_path):
    printed(first := submit(developer, "touch $JOBDECK_CHECKPOINT_DIR/saved"))
    [folder] = tmp_path.glob("*/checkpoints/*")
    with (folder / "large").open("wb") as file:
        file.truncate(20 * 2**30)
    poll_until(job := again(first, developer, resume=True), lambda: "Copying the checkpoint" in job.reason)
    actions.cancel(job, actor=developer)
    poll_until_cleared(job)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.full
def test_a_retry_keeps_what_the_attempt_before_it_saved(any_cluster, developer):
    script = f'{COUNT}[ "$JOBDECK_ATTEMPT" = 2 ]'
    first = submit(developer, script, max_retries=1)
    assert printed(first) == ["found 1"]
    second = again(first, developer, resume=True)
    assert (printed(second), log_of(second, 1)) == (["found 3"], ["found 2"])


@pytest.mark.full
def test_nothing_to_resume_from_fails_at_once_and_says_so(any_cluster, developer):
    printed(first := submit(developer))
    job = resuming(first, developer, "echo started", pods=2, max_retries=2)
    poll_until_cleared(job)
    assert story(job) == [("failed", "no-checkpoint")]
    assert f"job {first.pk} is empty or gone" in job.reason and "started" not in log_of(job)


@pytest.mark.full
def test_a_checkpoint_that_cannot_be_read_is_not_resumed_in_part(real_cluster, developer, tmp_path):
    printed(first := submit(developer, 'cd "$JOBDECK_CHECKPOINT_DIR"; touch a b; chmod 0 b'))
    poll_until_cleared(job := again(first, developer, resume=True))
    assert story(job) == [("failed", "no-checkpoint")]
    assert "could not be copied" in job.reason and "Permission denied" in job.reason
    assert [each.name for each in tmp_path.glob("*/checkpoints/*")] == [first.pk]


@pytest.mark.full
def test_each_queue_gets_one_volume_which_its_jobs_can_tidy(real_cluster, developer, operator, kube, tmp_path):
    kube.enforce("baseline")
    quota_actions.create_department("other", members={"developer": Role.MEMBER}, actor=operator)
    first, second = (submit(developer, COUNT, queue="research", image_uri=ROOT_BUSYBOX) for _ in range(2))
    printed(first), printed(second)
    look = "ls /mnt/jobdeck-checkpoints/checkpoints"
    other = submit(developer, look, queue="other", volumes=["jobdeck-checkpoints"])
    assert printed(other) == [other.pk]
    claims = [each["spec"] for each in kube.items("persistentvolumeclaims")]
    assert [(each["accessModes"], each["resources"]["requests"]) for each in claims] == [
        (["ReadWriteMany"], {"storage": "100Gi"})
    ] * 2

    tidy = f"rm -r $JOBDECK_VOLUME_JOBDECK_CHECKPOINTS/checkpoints/{first.pk}"
    printed(submit(developer, tidy, queue="research", volumes=["jobdeck-checkpoints"], image_uri=ROOT_BUSYBOX))
    assert not list(tmp_path.glob(f"*/checkpoints/{first.pk}"))
    assert printed(again(second, developer, resume=True)) == ["found 1"]


@pytest.mark.full
def test_a_wrong_storage_class_is_named_and_can_be_corrected(real_cluster, developer, operator, kube):
    Cluster.objects.update(checkpoint_storage_class="absent")
    job = submit(developer, COUNT)
    poll_until(job, lambda: job.findings)
    assert job.reason == "The queue's checkpoint volume is not ready yet."
    Cluster.objects.update(checkpoint_storage_class=kube.namespace)
    assert printed(submit(developer, COUNT)) == printed(job) == ["found nothing"]

    Cluster.objects.update(checkpoint_storage_class="absent")  # a volume that exists stays
    assert printed(again(job, developer, resume=True)) == ["found 1"]


@pytest.mark.full
def test_a_storage_class_that_cannot_work_is_refused(real_cluster, operator, kube):
    disks = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "gp3"}}
    kube.apply("/apis/storage.k8s.io/v1/storageclasses", disks | {"provisioner": "ebs.csi.aws.com"})
    for name, words in [("typo", "has no storage class typo"), ("gp3", "gp3 makes disks for one node each")]:
        body = {"checkpoint_storage_class": name}
        answer = api_of(operator).patch("/api/v1/clusters/test/", body, content_type="application/json")
        said, _, offered = answer.json()["detail"].partition("These may suit")
        assert answer.status_code == 400 and words in said and kube.namespace in offered and "gp3" not in offered
    assert Cluster.objects.get().checkpoint_storage_class == kube.namespace


@pytest.mark.full
def test_a_volume_of_the_pod_profile_is_resumed_from_too(real_cluster, developer, research, operator, kube, tmp_path):
    printed(earlier := submit(developer, COUNT))
    (tmp_path / "own").mkdir()
    kube.add_claim("own", "local", tmp_path / "own")
    profile = {"volumes": {"own": {"claim": "own"}}, "checkpoint_volume": "own"}
    quota_actions.change_department(research, pod_profile=profile, actor=operator)
    printed(later := submit(developer, COUNT))
    assert [printed(again(job, developer, resume=True)) for job in (earlier, later)] == [["found 1"]] * 2
    assert len(list((tmp_path / "own/checkpoints").iterdir())) == 2


def test_the_local_runner_keeps_no_empty_folders(local_cluster, developer, settings):
    saved, idle = submit(developer, COUNT), submit(developer)
    printed(saved), printed(idle)
    [folder] = settings.DATA_DIR.glob("volumes/*/*/checkpoints/*")
    assert folder.name == saved.pk
    shutil.rmtree(folder)
    poll_until_cleared(job := again(saved, developer, resume=True))
    assert story(job) == [("failed", "no-checkpoint")]


@pytest.mark.full
def test_a_link_by_the_folders_whole_path_leads_into_the_copy(any_cluster, developer):
    script = (
        'cd "$JOBDECK_CHECKPOINT_DIR"; [ -e s ] || { mkdir s; ln -s "$PWD/s" latest; }; echo x >>latest/w; wc -l <s/w'
    )
    assert printed(first := submit(developer, script)) == ["1"]
    assert [printed(again(first, developer, resume=True)) for _ in range(2)] == [["2"]] * 2
