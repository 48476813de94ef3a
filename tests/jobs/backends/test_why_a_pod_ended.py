"""The table of cases: from a pod as the API server gives it, to whose fault its end was and what the user is told."""

from datetime import UTC, datetime, timedelta

import pytest

from jobs.backends.base import ClusterEvent
from jobs.backends.kubernetes import job_status
from jobs.backends.kubernetes.causes import STOP_DEADLINE
from jobs.backends.kubernetes.pod_status import read_pod
from jobs.backends.kubernetes.watch import DELETED
from jobs.diagnosis import failure_causes
from jobs.kinds import wrapper
from jobs.kinds.object_metadata import GROUP_LABEL, WHOLE_POD_LABEL
from tests.helpers import from_file, job_file

SPEC, START = from_file(job_file()).spec, datetime(2031, 1, 1, tzinfo=UTC)
NOW = START + timedelta(seconds=100)


def at(second):
    return f"{START + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}"


def exited(code, reason="Error", second=50, message=""):
    ending = {"exitCode": code, "reason": reason if code else "Completed", "message": message}
    return {"terminated": ending | {"startedAt": at(1), "finishedAt": at(second)}}


RUNNING, WAITING = {"running": {"startedAt": at(1)}}, {"waiting": {"reason": "PodInitializing"}}


def pod(
    state, phase="Failed", *, is_ours=True, target=None, deleted=None, unready=None, init=None, spec=None, **status
):
    """`target` is the reason and second of its DisruptionTarget; `deleted` and `unready` are seconds too."""
    metadata = {"name": "p", "labels": {GROUP_LABEL: "main"} | ({} if is_ours else {WHOLE_POD_LABEL: "true"})}
    if deleted is not None:
        metadata |= {"deletionTimestamp": at(deleted + 30), "deletionGracePeriodSeconds": 30}
    conditions = [{"type": "Ready", "status": "False", "lastTransitionTime": at(unready)}] if unready else []
    if target:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": target[0]}
        conditions.append(condition | {"lastTransitionTime": at(target[1])})
    spec = {"nodeName": "n", "containers": [{"name": "main", "command": wrapper.around([]) * is_ours}]} | (spec or {})
    status |= {"phase": phase, "conditions": conditions}
    status["containerStatuses"] = [{"name": "main", "state": state}] if state else []
    if init:
        spec["initContainers"], status["initContainerStatuses"] = (
            [{"name": "setup"}],
            [{"name": "setup", "state": init}],
        )
    return {"metadata": metadata, "spec": spec, "status": status}


DRAIN, PREEMPTION, TAINT = "EvictionByEvictionAPI", "PreemptionByScheduler", "DeletionByTaintManager"
OWN_DISK = 'Usage of EmptyDir volume "a" exceeds the limit "1Gi".'
STOPPED = {"activeDeadlineSeconds": STOP_DEADLINE}

CLEAN_ENDS = {
    "exit 0": pod(exited(0), "Succeeded"),
    "exit 0 before the pod's phase follows": pod(exited(0), "Running"),
    "a finished pod that a drain then removes": pod(
        exited(0), "Succeeded", is_ours=False, target=(DRAIN, 51), deleted=51
    ),
    "our wrapper had no signal, though one was on its way": pod(exited(0), "Succeeded", target=(DRAIN, 49), deleted=49),
    "a child was killed for memory, and the command got over it": pod(
        {"terminated": exited(0)["terminated"] | {"reason": "OOMKilled"}}, "Succeeded", is_ours=False
    ),
}
PLATFORMS = {  # with the words of the finding, and whether it is free however often it happens
    "drained, exit 0": (pod(exited(0), "Succeeded", is_ours=False, target=(DRAIN, 50), deleted=50), "drained", True),
    "drained, and killed": (pod(exited(137), target=(DRAIN, 20), deleted=20), "drained", True),
    "drained before it started": (pod(WAITING, "Pending", target=(DRAIN, 20)) | {DELETED: True}, "drained", True),
    "preempted": (pod(exited(143), target=(PREEMPTION, 49), deleted=49), "preempted", True),
    "graceful shutdown": (pod(exited(0), is_ours=False, reason="Terminated"), "shut down", True),
    "refused during a shutdown": (pod(None, reason="NodeShutdown"), "shut down", True),
    "systemd's SIGTERM": (pod(exited(143, message=wrapper.TERMINATED)), "signalled process 1", False),
    "deleted": (pod(exited(137), deleted=20), "deleted", False),
    "deleted, and exit 0": (pod(exited(0), "Succeeded", is_ours=False, deleted=49), "deleted", False),
    "deleted by force": (pod(RUNNING, "Running") | {DELETED: True}, "deleted", False),
    "node pressure": (pod(exited(137), reason="Evicted", message="The node was low on memory."), "ran short", False),
    "OutOfcpu": (pod(None, reason="OutOfcpu"), "turned away by node n", False),
    "a broken GPU": (pod(None, reason="UnexpectedAdmissionError"), "turned away by node n", False),
    "a reboot": (pod(exited(255, "Unknown"), "Running"), "restarted", False),
    "a container that cannot be found": (pod(exited(137, "ContainerStatusUnknown")), "cannot find", False),
    "its node was deleted": (pod(RUNNING, target=("DeletionByPodGC", 60)), "stopped answering", False),
    "its deletion is overdue": (pod(RUNNING, "Running", target=(TAINT, 30), deleted=30), "stopped answering", False),
}  # fmt: skip
JOBS = {  # with the finding's code and words
    "exit 3": (pod(exited(3)), "failed", "Pod main-0 exited with code 3"),
    "its own exit 255": (pod(exited(255)), "failed", "code 255"),
    "its own exit 143": (pod(exited(143)), "failed", "code 143"),
    "a failure that KubeRay then deletes": (pod(exited(1), deleted=51), "failed", "code 1"),
    "a failure that a drain then removes": (pod(exited(1), target=(DRAIN, 51), deleted=51), "failed", "code 1"),
    "OOMKilled": (pod(exited(137, "OOMKilled")), "out-of-memory", "main-0 ran out of its 64 MiB"),
    "a kill that the wrapper found": (pod(exited(137, message=wrapper.OUT_OF_MEMORY)), "out-of-memory", "main-0 ran"),
    "kill -9": (pod(exited(137, message=wrapper.NOT_FOR_MEMORY)), "failed", "not for lack of memory"),
    "137 and nothing more": (pod(exited(137), is_ours=False), "out-of-memory", "probably"),
    "its own disk use": (pod(exited(137), reason="Evicted", message=OWN_DISK), "disk-full", "too much disk"),
    "its own deadline": (pod(exited(137), is_ours=False, reason="DeadlineExceeded"), "timeout", "activeDeadline"),
    "a command that is missing": (pod(exited(127)), "failed", "127"),
    "its init container": (pod(WAITING, is_ours=False, init=exited(3)), "failed", "Init container setup of pod main-0"),
    "an injected init container": (pod(WAITING, init=exited(3)), "failed", "Init container setup of pod main-0 exited"),
}  # fmt: skip
STILL_GOING = {
    "running": pod(RUNNING, "Running"),
    "saving its work": pod(RUNNING, "Running", target=(DRAIN, 90), deleted=90),
    "killed, and the kubelet has yet to say why": pod(exited(137, second=99), "Running"),
    "stopped by us, with its exit code still to come": pod(RUNNING, spec=STOPPED, reason="DeadlineExceeded"),
}


@pytest.mark.parametrize("case", CLEAN_ENDS)
def test_a_clean_end_is_a_success(case):
    status = read_pod(CLEAN_ENDS[case], NOW)
    assert (status.phase, status.disrupted_at, status.finished_at) == ("succeeded", None, START + timedelta(seconds=50))


@pytest.mark.parametrize("case", PLATFORMS)
def test_what_the_platform_ended_has_not_succeeded_and_is_not_the_jobs_fault(case):
    given, words, is_eviction = PLATFORMS[case]
    status = read_pod(given, NOW)
    finding = failure_causes.failure(SPEC, status, local=False)
    assert (status.phase, finding.code, finding.is_eviction) == ("failed", "node-lost", is_eviction)
    assert words in finding.message


@pytest.mark.parametrize("case", JOBS)
def test_the_jobs_own_fault_is_named(case):
    given, code, words = JOBS[case]
    status = read_pod(given, NOW)
    finding = failure_causes.failure(SPEC, status, local=False)
    assert (status.phase, status.disrupted_at, finding.code) == ("failed", None, code)
    assert words in finding.message and "[jobdeck" not in finding.message


@pytest.mark.parametrize("case", STILL_GOING)
def test_a_pod_has_not_ended_until_that_is_certain(case):
    assert read_pod(STILL_GOING[case], NOW).phase == "running"


@pytest.mark.parametrize(
    "given",
    [
        pod(exited(255, "Unknown", second=90), unready=20),
        pod(RUNNING, "Running", target=(TAINT, 30), deleted=30, unready=20),
        pod(RUNNING, target=("DeletionByPodGC", 60), unready=20),
    ],
)
def test_a_pod_that_died_with_its_node_ended_when_the_node_went_silent(given):
    assert read_pod(given, NOW).finished_at == START + timedelta(seconds=20)


def ended_pods(message="", **status):
    conditions = [{"type": "Failed", "message": message, "lastTransitionTime": at(50)}] if message else []
    spec = {"template": {"metadata": {}}}
    return job_status.read_ended_pods(
        {"metadata": {"name": "j"}, "spec": spec, "status": status | {"conditions": conditions}}
    )


def told(pods):
    return {each.index: (each.phase, each.exit_code, bool(each.disrupted_at)) for each in pods}


def test_a_job_remembers_which_of_its_pods_succeeded_failed_or_were_killed():
    pods = ended_pods(completedIndexes="0,3-4", failedIndexes="1-2")
    kill = ClusterEvent("u", "j-2-x1y2z", "Killing", "Stopping container main", False, 1, NOW)
    done = ("succeeded", 0, False)
    expected = {0: done, 1: ("failed", None, False), 2: ("failed", None, True), 3: done, 4: done}
    assert told(job_status.with_kills(pods, [kill])) == expected


@pytest.mark.parametrize(("are_events_kept", "is_forgiven"), [(True, False), (False, True)])
def test_a_failure_before_another_pods_eviction_is_the_jobs_own_while_events_tell(are_events_kept, is_forgiven):
    pods = ended_pods("Pod a/j-1-x1y2z has condition DisruptionTarget matching FailJob rule", failedIndexes="0-1")
    kill = ClusterEvent("u", "j-1-x1y2z", "Killing", "Stopping container main", False, 1, NOW)
    found = told(job_status.with_kills(pods, [kill] * are_events_kept))
    assert found == {0: ("failed", None, is_forgiven), 1: ("failed", None, True)}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Container main for pod a/j-0-x1y2z failed with exit code 3 matching FailJob rule at index 1", (3, False)),
        ("Container main for pod a/j-0-x1y2z failed with exit code 143 matching FailJob rule at index 1", (143, True)),
        ("Pod a/j-0-x1y2z has condition DisruptionTarget matching FailJob rule at index 0", (None, True)),
    ],
)
def test_a_job_remembers_why_it_failed(message, expected):
    assert told(ended_pods(message, failedIndexes="0")) == {0: ("failed", *expected)}
