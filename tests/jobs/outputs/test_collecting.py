"""Real pods and local processes leave files, and the poll alone brings them in."""

import hashlib
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import actions
from jobs.backends.kubernetes import outputs
from jobs.clusters import inventory
from jobs.kinds.output_sidecar import STOP_ANNOTATION
from jobs.lifecycle import output_transfer
from jobs.models import Output
from jobs.outputs import copying
from jobs.outputs.listing import Listing
from portal.core.files import store
from portal.core.files.storages import StoreError
from quotas.models import Charge, Cluster
from tests.helpers import RAY_IMAGE, log_of, poll_until, poll_until_cleared, story, submit, wait_for
from tests.jobs.lifecycle.test_manifests_on_kubernetes import CRDS, Controller

pytestmark = pytest.mark.slow

THERE = 'cd "$JOBDECK_OUTPUT_DIR"; '


def listing_of(job, attempt=1):
    return Listing(job.attempts.get(number=attempt))


def files_of(job, attempt=1):
    files = listing_of(job, attempt).files
    return {it.path: b"".join(store.read(it.stored_name, it.offset, it.offset + it.size)) for it in files}


def run(user, script, **keys):
    job = submit(user, THERE + script, **keys)
    poll_until_cleared(job)
    return job


def wait_until_up(job):
    poll_until(job, lambda: "up" in log_of(job))


def test_files_keep_their_content_and_odd_names_and_links_stay_inside(developer, any_cluster):
    script = r"""
    mkdir -p a/b empty; echo deep >a/b/c.txt; : >.hidden; echo 1 >'two words'; echo 2 >größe; echo 3 >./-n
    echo 4 >"it's \$(x)"; echo 5 >"$(printf 'new\nline')"; echo 6 >"$(printf 'bad\377')"; echo 7 >'..\up'; echo 8 >'*'
    echo 9 >run.sh; chmod +x run.sh; ln -s a/b/c.txt latest; ln run.sh twin
    ln -s /bin/sh out; ln -s .. parent; ln -s nothing broken; mkfifo pipe
    """
    job = run(developer, script)
    assert files_of(job) == {
        "a/b/c.txt": b"deep\n",
        ".hidden": b"",
        "two words": b"1\n",
        "größe": b"2\n",
        "-n": b"3\n",
        "it's $(x)": b"4\n",
        "new%0Aline": b"5\n",
        "bad%FF": b"6\n",
        "..%5Cup": b"7\n",
        "*": b"8\n",
        "run.sh": b"9\n",
        "latest": b"deep\n",
        "twin": b"9\n",
    }
    listing = listing_of(job)
    assert {each.path for each in listing.files if each.is_executable} == {"run.sh", "twin"}
    assert (job.state, job.findings, listing.is_complete) == ("succeeded", [], True)
    assert re.match(r"Left out of pod main-0: (.*?)\. Links", listing.remarks[0])[1] == "broken, out, parent, pipe"


def test_an_image_without_find_gives_the_same_files(developer, real_cluster, monkeypatch):
    monkeypatch.setattr(outputs, "_LIST", outputs._LIST.replace("command -v find", "false"))
    job = run(developer, "mkdir -p a/.b; echo 1 >a/.b/c; echo 2 >..d; ln -s a e; ln -s ..d f")
    assert (files_of(job), job.attempts.get().outputs.get().skipped) == (
        {"a/.b/c": b"1\n", "..d": b"2\n", "f": b"2\n"},
        "e",
    )


@pytest.mark.full
def test_very_many_long_paths_fit_into_the_sidecars_memory(developer, real_cluster):
    deep = "/".join(["d" * 200] * 3)
    job = run(
        developer, f"echo 1 >top; mkdir -p {deep}; cd {deep}; for n in $(seq 50100); do : >$n; done", memory="1Gi"
    )
    files = listing_of(job).files
    assert (story(job), len(files), files[-1].path) == ([("failed", "outputs-too-large")], 50_000, "top")


def test_a_failed_job_keeps_its_outputs_and_each_pods_are_apart(developer, any_cluster):
    job = run(developer, "echo $JOBDECK_INDEX >rank; [ $JOBDECK_INDEX = 0 ] || { sleep 4; exit 3; }", pods=2)
    assert (job.state, files_of(job)) == ("failed", {"main-0/rank": b"0\n", "main-1/rank": b"1\n"})


def test_the_one_pod_that_leaves_files_gets_no_folder(developer, any_cluster):
    assert files_of(run(developer, "[ $JOBDECK_INDEX = 0 ] || echo 1 >rank", pods=2)) == {"rank": b"1\n"}


def test_a_pod_without_outputs_ends_by_itself(developer, real_cluster, kube):
    job = submit(developer, "true")
    wait_for(lambda: [pod["status"]["phase"] for pod in kube.items("pods")] == ["Succeeded"])
    poll_until_cleared(job)
    assert (job.state, Output.objects.count(), listing_of(job).is_complete) == ("succeeded", 0, True)


def test_a_job_that_runs_out_of_memory_keeps_its_outputs(developer, real_cluster):
    job = run(developer, "echo before >a; tail /dev/zero")
    assert (story(job), files_of(job)) == ([("failed", "out-of-memory")], {"a": b"before\n"})


def test_a_container_that_is_killed_whole_keeps_its_outputs(developer, real_cluster, kube, nodes):
    """As the kernel does for memory under cgroup v2. Nothing in it can then say that there are outputs."""
    nodes[0].cordon()
    job = submit(developer, THERE + "echo before >a; echo up; sleep 300")
    wait_until_up(job)
    nodes[0].uncordon()
    [main] = [each for each in kube.items("pods")[0]["status"]["containerStatuses"] if each["name"] == "main"]
    nodes[1].run("ctr", "-n", "k8s.io", "tasks", "kill", "--all", "-s", "KILL", main["containerID"].rpartition("/")[2])
    poll_until_cleared(job)
    assert (job.state, files_of(job)) == ("failed", {"a": b"before\n"})


def test_a_cancelled_pod_waits_past_its_grace_period_uncharged(developer, real_cluster, kube, collector_away):
    script = "trap 'echo saved >on-stop' TERM; echo up; while :; do sleep 1; done"
    job = submit(developer, THERE + script, grace_period_s=1)
    wait_until_up(job)
    actions.cancel(job, actor=developer)
    poll_until(job, lambda: job.reason == "Cancelled. Saving its outputs.")
    finished_at = job.attempts.get().pods.get().finished_at
    assert not Charge.objects.filter(until=None)
    poll_until(job, lambda: timezone.now() > finished_at + timedelta(seconds=4))
    assert job.state == "stopping"

    collector_away()
    poll_until_cleared(job)
    assert (job.state, files_of(job)) == ("cancelled", {"on-stop": b"saved\n"})
    assert job.attempts.get().claim.released_at == job.ended_at <= finished_at + timedelta(seconds=1)
    wait_for(lambda: not kube.leftovers())


@pytest.mark.full
def test_a_ray_worker_is_not_replaced_while_its_head_waits(developer, real_cluster, kube, provide, collector_away):
    provide("ray-image")
    size = {"required_resources": {"CPU": "200m", "memory": "2Gi"}}
    config = {"head_node": size, "worker_nodes": [size | {"name": "cpu", "min_nodes": 1, "max_nodes": 1}]}
    job = submit(developer, THERE + "echo 1 >a", kind="ray", image_uri=RAY_IMAGE, compute_config=config)
    poll_until(job, lambda: job.reason == "Saving its outputs.")
    a_while = timezone.now() + timedelta(seconds=15)  # a Job replaces a pod after ten seconds
    poll_until(job, lambda: timezone.now() > a_while)
    assert len(kube.items("pods")) == 2
    collector_away()
    poll_until_cleared(job)
    assert (job.state, files_of(job)) == ("succeeded", {"a": b"1\n"})
    wait_for(lambda: not kube.leftovers(), 20)  # well within its grace period


@pytest.mark.full
def test_a_rayjobs_pod_is_read_before_it_is_stopped(developer, real_cluster, kube, crds, collector_away):
    """KubeRay would delete it at once. The test plays its part, and a shell that of Ray."""
    crds(CRDS["RayJob"])
    inventory.discover(real_cluster)
    Cluster.objects.update(shape="rayjob")
    head = {"head_node": {"required_resources": {"CPU": "10m", "memory": "2Gi"}}, "worker_nodes": []}
    job = submit(developer, kind="ray", compute_config=head)
    controller = Controller(kube, job)
    template = controller.made["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]
    template["spec"]["containers"][0]["command"][4:] = ["sh", "-c", THERE + "echo 1 >a; echo up; sleep 300"]
    controller.start_a_pod(template)
    wait_until_up(job)
    controller.write({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"})
    poll_until(job, lambda: job.reason == "Saving its outputs.")
    assert STOP_ANNOTATION not in kube.items("pods")[0]["metadata"]["annotations"]
    collector_away()
    poll_until_cleared(job)
    assert (job.state, files_of(job), log_of(job)) == ("succeeded", {"a": b"1\n"}, ["up"])


def test_an_evicted_pod_is_read_within_its_grace_period(developer, real_cluster, kube):
    script = "[ $JOBDECK_ATTEMPT = 2 ] && exit; trap 'echo saved >on-stop; exit' TERM; echo up; sleep 300 & wait"
    job = submit(developer, THERE + script, grace_period_s=60)
    wait_until_up(job)
    kube.evict(kube.items("pods")[0]["metadata"]["name"])
    poll_until_cleared(job)
    assert story(job) == [("evicted", "node-lost"), ("succeeded", None)]
    assert (files_of(job, 1), files_of(job, 2)) == ({"on-stop": b"saved\n"}, {})


def test_a_job_whose_pod_waited_in_vain_has_not_succeeded(developer, real_cluster, kube, settings):
    settings.OUTPUT_WAIT_SECONDS = 1
    job = submit(developer, THERE + "echo 1 >a")
    wait_for(lambda: [pod["status"]["phase"] for pod in kube.items("pods")] == ["Failed"])
    poll_until_cleared(job)
    assert story(job) == [("failed", "outputs-lost")]
    assert job.reason.startswith("Its command succeeded. The outputs of pod main-0 were lost. The portal did not come")


def test_a_job_whose_waiting_pod_is_deleted_runs_again(developer, real_cluster, kube, collector_away):
    job = submit(developer, THERE + "echo 1 >a")
    poll_until(job, lambda: job.reason == "Saving its outputs.")
    kube.delete("pods", kube.items("pods")[0]["metadata"]["name"])
    wait_for(lambda: not kube.items("pods"))
    collector_away()
    poll_until_cleared(job)
    assert story(job) == [("failed", "node-lost"), ("succeeded", None)]
    assert (listing_of(job, 1).is_complete, files_of(job, 2)) == (False, {"a": b"1\n"})


@pytest.mark.full
def test_outputs_that_go_with_their_node_are_made_again(developer, real_cluster, nodes, settings, collector_away):
    settings.NODE_LOST_SECONDS = 1
    nodes[0].cordon()
    job = submit(developer, THERE + "echo 1 >a")
    poll_until(job, lambda: job.reason == "Saving its outputs.")
    nodes[0].uncordon()
    nodes[1].kill()
    collector_away()
    poll_until(job, "succeeded")
    said = "Its command succeeded. The outputs of pod main-0 were lost. Its node stopped answering."
    assert (job.attempts.get(number=1).cause.message, files_of(job, 2)) == (said, {"a": b"1\n"})


def test_over_the_limit_the_smallest_files_are_kept_and_the_job_fails_for_good(developer, any_cluster, settings):
    settings.MAX_OUTPUT_MIB = 1
    job = run(developer, "head -c 2097152 /dev/zero >big; echo 1 >small", max_retries=2)
    assert (story(job), files_of(job)) == ([("failed", "outputs-too-large")], {"small": b"1\n"})
    assert listing_of(job).problems == [
        "The outputs of pod main-0 were not all kept. An attempt may leave 1 MiB, and 1 file of 2 MiB did not fit: big."
    ]


def test_a_transfer_goes_on_where_it_broke_off(developer, any_cluster, monkeypatch):
    """The store fails at every third part: within a run of small files, and within a large one."""
    monkeypatch.setattr(store, "PART_BYTES", 300_000)
    monkeypatch.setattr(copying, "BATCH_BYTES", 1_500_000)
    write, offsets, calls = store._write_part, [], iter(range(1, 1000))

    def unsteady(name, offset, *rest):
        if next(calls) % 3 == 0:
            raise StoreError("S3 is down")
        offsets.append(offset)
        write(name, offset, *rest)

    monkeypatch.setattr(store, "_write_part", unsteady)
    script = "for n in 1 2 3 4; do head -c 250001 /dev/urandom >$n; done; head -c 3000001 /dev/urandom >5; sha256sum *"
    job = run(developer, script)
    found = [f"{hashlib.sha256(data).hexdigest()}  {name}" for name, data in sorted(files_of(job).items())]
    assert (job.state, found) == ("succeeded", log_of(job))
    assert offsets == sorted(set(offsets)) and len(offsets) > 12


def test_a_long_transfer_takes_turns(developer, local_cluster, monkeypatch):
    monkeypatch.setattr(output_transfer, "TURN_SECONDS", 0)
    monkeypatch.setattr(copying, "BATCH_BYTES", 4)
    assert files_of(run(developer, "echo 1 >a; echo 22 >b; echo 0123456789 >c")) == {
        "a": b"1\n",
        "b": b"22\n",
        "c": b"0123456789\n",
    }


@pytest.mark.parametrize(("faults", "state", "files"), [(1, "succeeded", {"a": b"1\n"}), (3, "failed", {})])
def test_what_arrives_damaged_is_fetched_again(developer, local_cluster, monkeypatch, faults, state, files):
    write, damaged = store.write, iter([[b"2\n"]] * faults)
    monkeypatch.setattr(store, "write", lambda name, pieces, start: write(name, next(damaged, pieces), start))
    job = run(developer, "echo 1 >a")
    assert (job.state, files_of(job)) == (state, files)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_broken_store_holds_the_job_up_and_says_so(developer, local_cluster, monkeypatch, settings, is_cancelled):
    def refuse(*_):
        raise StoreError("S3 is down")

    monkeypatch.setattr(store, "write", refuse)
    job = submit(developer, THERE + "echo 1 >a")
    poll_until(
        job, lambda: job.reason == "Its outputs cannot be saved yet. S3 is down. Cancel the job to do without them."
    )
    if is_cancelled:
        actions.cancel(job, actor=developer)
    else:
        Output.objects.update(failing_since=timezone.now() - timedelta(seconds=settings.OUTPUT_WAIT_SECONDS))
    poll_until(job, "failed")
    assert job.reason.endswith("were lost. S3 is down.")
