"""Real drains, evictions, power cuts and lost networks. The poll alone moves the jobs on, unless a test watches."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from jobs import tasks
from jobs.lifecycle import outcomes, retries
from jobs.models import Pod
from quotas.departments import actions as quota_actions
from quotas.models import Charge, Cluster
from tests.helpers import (
    job_manifest,
    log_of,
    pod_spec,
    poll_until,
    poll_until_cleared,
    stored_lines,
    story,
    submit,
    submit_objects,
    wait_for,
)
from tests.services.proxy import watching

pytestmark = pytest.mark.usefixtures("api_server")

DONE_AT_LAST = '[ "$JOBDECK_ATTEMPT" = {} ] && exit; '
SAVES_AND_EXITS_0 = 'trap "echo saved; exit 0" TERM; echo up; sleep 300 & wait'


def live_pod(job):
    poll_until(job, lambda: job.state == "running" and log_of(job, job.attempt_count))
    return job.attempts.last().pods.filter(phase="running").first().name


def start_on_node_2(nodes, start):
    nodes[0].cordon()
    job = start()
    live_pod(job)
    nodes[0].uncordon()
    return job


def test_a_drained_trainer_that_exits_with_0_runs_again_elsewhere_and_loses_no_retry(developer, nodes, monkeypatch):
    monkeypatch.setattr(retries, "FREE_LOSSES", 0)  # a drain is free however often it comes
    with watching():
        job = start_on_node_2(nodes, lambda: submit(developer, DONE_AT_LAST.format(2) + SAVES_AND_EXITS_0))
        nodes[1].drain()
        poll_until_cleared(job)
    assert story(job) == [("evicted", "node-lost"), ("succeeded", None)]
    assert "as when a node is drained" in job.attempts.first().cause.message
    assert list(Pod.objects.order_by("pk").values_list("node", flat=True)) == ["node-2", "node-1"]
    assert log_of(job) == ["up", "saved"]


def test_a_manifest_whose_evicted_pod_exits_with_0_has_not_succeeded(developer, kube):
    pod = pod_spec(DONE_AT_LAST.format(2) + SAVES_AND_EXITS_0, terminationGracePeriodSeconds=10)
    with watching():
        # With this policy the Job waits for the pod's end, and so always counts it as complete.
        job = submit_objects(developer, job_manifest(pod, podReplacementPolicy="Failed"))
        kube.evict(live_pod(job))
        poll_until_cleared(job)
    assert job.attempts.first().progress.succeeded is True
    assert story(job) == [("evicted", "node-lost"), ("succeeded", None)]


@pytest.mark.full
def test_a_rank_that_fails_because_another_was_evicted_costs_no_retry(developer, research, operator, kube, claim):
    quota_actions.change_department(research, pod_profile={"volumes": {"data": {"claim": claim}}}, actor=operator)
    slow_saver = 'trap "touch /mnt/data/left; sleep 8; exit 0" TERM; echo up; sleep 300 & wait'
    bystander = "until [ -e /mnt/data/left ]; do sleep 0.1; done; exit 1"
    script = DONE_AT_LAST.format(2) + f"if [ $RANK = 0 ]; then {slow_saver}; else {bystander}; fi"
    job = submit(developer, script, kind="pytorch", pods=2, volumes=["data"])
    kube.evict(live_pod(job))
    poll_until_cleared(job)
    assert story(job) == [("evicted", "node-lost"), ("succeeded", None)]


def collect(kube, count):
    """As the removal of their node does, while the portal is away."""

    def are_counted():
        pods = kube.items("pods")
        is_over = all(each["status"]["phase"] in ("Succeeded", "Failed") for each in pods)
        return len(pods) == count and is_over and not any(each["metadata"].get("finalizers") for each in pods) and pods

    for pod in wait_for(are_counted):
        kube.delete("pods", pod["metadata"]["name"])


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "pods", "was_seen", "state", "words"),
    [
        ("true", 2, False, "succeeded", "Succeeded"),
        ("sleep 4; echo end", 1, True, "succeeded", "Succeeded"),
        ("sleep 4; exit 3", 1, True, "failed", "failed with exit code 3, and was removed"),
        ("exit $JOBDECK_INDEX", 2, False, "failed", "Pod main-1 failed, and was removed"),
    ],
)
def test_a_job_whose_pods_were_collected_unseen_does_not_run_again(
    developer, kube, script, pods, was_seen, state, words
):
    job = submit(developer, script, pods=pods)
    if was_seen:
        poll_until(job, "running")
    collect(kube, pods)
    job.attempts.update(launched_at=timezone.now() - timedelta(days=2))  # far past its start timeout
    poll_until_cleared(job)
    assert (job.state, job.attempt_count, words in job.reason) == (state, 1, True), job.reason
    assert stored_lines(job)[-1]["is_note"]


def test_a_manifest_whose_pod_was_collected_unseen_does_not_run_again(developer, kube):
    job = submit_objects(developer, job_manifest())
    collect(kube, 1)
    wait_for(lambda: kube.items("jobs")[0]["status"].get("completionTime"))
    job.attempts.update(launched_at=timezone.now() - timedelta(days=2))
    poll_until_cleared(job)
    assert story(job) == [("succeeded", None)]


@pytest.mark.full
@pytest.mark.parametrize(("pods", "is_evicted"), [(1, True), (2, True), (1, False), (2, False)])
def test_a_pod_that_was_taken_away_unseen_is_not_counted_as_complete(developer, kube, pods, is_evicted):
    job = submit(developer, DONE_AT_LAST.format(2) + SAVES_AND_EXITS_0, pods=pods, grace_period_s=5)
    name = live_pod(job)
    kube.evict(name) if is_evicted else kube.request("DELETE", kube.path(f"pods/{name}"))
    wait_for(lambda: name not in str(kube.items("pods")))
    assert not kube.items("jobs")[0]["status"].get("completedIndexes")
    poll_until_cleared(job)
    assert [code for _, code in story(job)] == ["node-lost", None]


@pytest.mark.full
@pytest.mark.parametrize("exit_code", [0, 143])
def test_nor_is_that_of_a_manifest_counted_as_complete_or_failed(developer, kube, exit_code):
    script = DONE_AT_LAST.format(2) + SAVES_AND_EXITS_0.replace("exit 0", f"exit {exit_code}")
    pod = pod_spec(script, terminationGracePeriodSeconds=10)
    job = submit_objects(developer, job_manifest(pod, podReplacementPolicy="Failed"))
    kube.evict(live_pod(job))
    wait_for(lambda: not kube.items("pods") and len(kube.items("jobs")[0]["status"].get("conditions", [])) == 2)
    poll_until_cleared(job)
    assert story(job) == [("failed", "node-lost"), ("succeeded", None)]


@pytest.mark.full
def test_a_failure_at_an_unknown_time_in_an_outage_is_not_charged_up_to_its_end(developer, kube, clock):
    clock.now = datetime.now(UTC)
    job = submit(
        developer,
        "[ $JOBDECK_INDEX = 1 ] && sleep 600; until [ -e /tmp/go ]; do sleep 0.1; done; exit 3",
        pods=2,
        grace_period_s=2,
    )
    poll_until(job, "running")
    name = job.attempts.get().pods.get(index=0).name
    kube.execute(name, "touch", "/tmp/go")
    wait_for(lambda: kube.items("jobs")[0]["status"].get("failedIndexes"))
    kube.delete("pods", name)
    wait_for(lambda: len(kube.items("pods")) == 1)
    clock.now = datetime.now(UTC) + timedelta(hours=20)
    poll_until(job, "failed")
    assert (job.attempt_count, job.run_seconds < 300) == (1, True)


def test_a_job_that_ended_while_the_portal_was_away_pays_for_its_pods_time(developer, kube, clock):
    clock.now = datetime.now(UTC)
    tasks.bill()  # as beat does from the portal's start, which opens the month
    job = submit(developer, "sleep 3")
    [pod] = wait_for(lambda: [each for each in kube.items("pods") if each["status"]["phase"] == "Succeeded"])
    clock.now = datetime.now(UTC) + timedelta(days=2)
    poll_until_cleared(job)
    times = pod["status"]["startTime"], pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    placed_at, finished_at = map(datetime.fromisoformat, times)
    claim, charges = job.attempts.get().claim, Charge.objects.order_by("since")
    assert abs(claim.started_at - placed_at) < timedelta(seconds=1)
    assert (claim.released_at, job.ended_at) == (finished_at, finished_at)
    assert sum((each.until - each.since for each in charges), timedelta()) == finished_at - claim.started_at
    assert job.reason == f"Succeeded after {(finished_at - job.started_at).seconds} s."


def measure_now():
    Cluster.objects.update(measured_at=None)


@pytest.mark.full
def test_a_job_on_a_dead_node_runs_again_elsewhere_and_is_charged_only_until_then(developer, nodes, kube, settings):
    job = start_on_node_2(nodes, lambda: submit(developer, DONE_AT_LAST.format(2) + "echo up; sleep 300"))
    manifest = start_on_node_2(
        nodes, lambda: submit_objects(developer, job_manifest(pod_spec(DONE_AT_LAST.format(2) + "echo up; sleep 300")))
    )
    nodes[1].kill()
    poll_until(job, lambda: measure_now() or "Node node-2 has stopped answering" in job.reason)
    assert (job.state, "5 min" in job.findings[0]["fix"]) == ("running", True)

    settings.NODE_LOST_SECONDS = 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outcomes, "REPLACEMENT_WAIT", timedelta())
        for each in (job, manifest):
            poll_until(each, lambda each=each: measure_now() or each.is_final)
            poll_until_cleared(each)
            assert story(each) == [("failed", "node-lost"), ("succeeded", None)]
    first = job.attempts.first()
    assert first.claim.released_at == first.claim.charges.last().until == first.pods.get().node_down_at
    assert [line["is_note"] for line in stored_lines(job)] == [False, True]
    nodes[1].bring_back()
    wait_for(lambda: not kube.leftovers())


@pytest.mark.full
def test_a_node_that_comes_back_has_its_lost_pods_ended_and_ignored(
    developer, research, operator, nodes, kube, claim, settings, tmp_path
):
    quota_actions.change_department(research, pod_profile={"volumes": {"data": {"claim": claim}}}, actor=operator)
    stubborn = "trap '' TERM; echo up; while true; do echo $JOBDECK_ATTEMPT >>/mnt/data/alive; sleep 0.2; done"
    keys = {"volumes": ["data"], "grace_period_s": 600}
    job = start_on_node_2(nodes, lambda: submit(developer, DONE_AT_LAST.format(2) + stubborn, **keys))
    settings.NODE_LOST_SECONDS = 1
    nodes[1].disconnect()
    poll_until(job, lambda: measure_now() or job.is_final)
    poll_until_cleared(job)
    alive = tmp_path / "volume/alive"
    size = alive.stat().st_size
    wait_for(lambda: alive.stat().st_size > size)  # nothing can stop it yet

    nodes[1].bring_back()
    wait_for(lambda: tasks.poll() or not kube.leftovers())  # well within its grace period
    assert story(job) == [("failed", "node-lost"), ("succeeded", None)]
    assert job.attempts.first().pods.get().exit_code is None


@pytest.mark.full
def test_a_short_loss_of_the_network_harms_no_job(developer, nodes, kube):
    job = start_on_node_2(
        nodes, lambda: submit(developer, "echo up; until [ -e /tmp/go ]; do sleep 0.1; done; echo on")
    )
    nodes[1].disconnect()
    poll_until(job, lambda: measure_now() or "has stopped answering" in job.reason)
    nodes[1].bring_back()
    poll_until(job, lambda: measure_now() or job.reason == "Running in 1 pod.")
    kube.execute(live_pod(job), "touch", "/tmp/go")
    poll_until_cleared(job)
    assert (story(job), log_of(job)) == ([("succeeded", None)], ["up", "on"])


@pytest.mark.full
def test_a_reboot_costs_no_retry(developer, nodes):
    job = start_on_node_2(nodes, lambda: submit(developer, DONE_AT_LAST.format(2) + "echo up; sleep 300"))
    nodes[1].kill()
    nodes[1].bring_back()
    poll_until_cleared(job)
    assert story(job) == [("failed", "node-lost"), ("succeeded", None)]
    assert (job.attempts.first().pods.get().exit_code, job.attempts.first().cause.message) == (
        255,
        "Pod main-0 was ended because node node-2 restarted.",
    )


def test_a_pod_that_its_kubelet_turns_away_costs_no_retry(developer, api_server):
    """Bound past the scheduler, it meets the kubelet's own check."""

    def overfill(exchange):
        if exchange.command == "POST" and b'-1-main"' in exchange.body:
            job = json.loads(exchange.body)
            job["spec"]["template"]["spec"]["nodeName"] = "node-1"
            exchange.body = json.dumps(job).replace('"0.01"', '"99"').encode()

    api_server.fault = overfill
    job = submit(developer)
    poll_until_cleared(job)
    assert story(job) == [("failed", "node-lost"), ("succeeded", None)]
    assert job.attempts.first().cause.evidence.startswith("OutOfcpu")


@pytest.mark.full
def test_the_causes_of_exit_code_137_are_told_apart(developer):
    probed = pod_spec("sleep 300")
    probed["containers"][0]["livenessProbe"] = {"exec": {"command": ["false"]}, "periodSeconds": 1}
    jobs = {
        "Pod main-0 ran out of its 32 MiB": submit(developer, "tail /dev/zero", memory="32Mi"),
        "not for lack of memory": submit(developer, "kill -9 $$"),
        "failed its liveness probe": submit_objects(developer, job_manifest(probed)),
        "past its activeDeadlineSeconds": submit_objects(
            developer, job_manifest(pod_spec("sleep 300", activeDeadlineSeconds=5))
        ),
    }
    for words, job in jobs.items():
        poll_until_cleared(job)
        assert (job.attempt_count, job.attempts.get().pods.get().exit_code, words in job.reason) == (1, 137, True), (
            job.reason
        )


def test_a_failed_init_container_is_named_with_its_own_log(developer):
    [setup] = pod_spec("echo no such dataset; exit 3")["containers"]
    job = submit_objects(developer, job_manifest(pod_spec(initContainers=[setup | {"name": "fetch"}])))
    poll_until_cleared(job)
    assert job.reason.startswith("Init container fetch of pod main-0 exited with code 3.")
    assert job.findings[0]["evidence"] == "no such dataset"


def test_a_script_that_signals_its_own_process_group_is_not_taken_for_disrupted(developer):
    job = submit(developer, "sleep 300 & trap '' TERM; kill 0; sleep 1; echo tidy")
    poll_until_cleared(job)
    assert (story(job), log_of(job)) == ([("succeeded", None)], ["tidy"])
