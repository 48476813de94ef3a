"""Each rule, on the words that Kubernetes, the autoscalers, shells, Python and Ray use."""

import pytest

from jobs.diagnosis import failure_causes, ray_progress, startup
from jobs.diagnosis.startup import EventText
from tests.helpers import from_file, job_file
from tests.jobs.kinds.test_manifests_and_results import pod

SPEC = from_file(job_file()).spec
NO_OFFERING = "Failed to schedule pod, no instance type met the scheduling requirements or had a required offering"


def held_up(reason, message="", events=()):
    said = [EventText("main-0", *each) for each in events]
    return startup.delay(SPEC, [pod("main", "pending", reason=reason, message=message)], said)


def test_the_schedulers_message_is_put_in_plain_words():
    message = (
        "0/9 nodes are available: 1 Insufficient example.com/fpga, 2 node(s) had untolerated taint {a: b, c}, "
        "5 Insufficient cpu, 1 node(s) were odd. no new claims to deallocate, preemption: 0/9 nodes are available: "
        "9 Preemption is not helpful for scheduling."
    )
    assert held_up("Unschedulable", message).message == (
        "No node can take pod main-0: too little free example.com/fpga (1 node); kept for other work, or not ready "
        "(2 nodes); too little free CPU (5 nodes); node(s) were odd (1 node)."
    )


@pytest.mark.parametrize(
    ("events", "code"),
    [
        ([("FailedScheduling", "0/3 nodes are available: 3 Insufficient cpu.")], "unschedulable"),
        ([("FailedScheduling", NO_OFFERING), ("FailedScheduling", "0/3 nodes are available")], "no-capacity"),
        ([("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached")], "no-capacity"),
        ([("FailedScheduling", NO_OFFERING), ("Nominated", "Pod should schedule on: nodeclaim/a")], "unschedulable"),
    ],
)
def test_an_autoscalers_last_word_counts(events, code):
    assert held_up("Unschedulable", events=events).code == code


@pytest.mark.parametrize(
    ("message", "fix"),
    [("a/b:1: not found", "There is no such image"), ("401 Unauthorized", "The registry denies"), ("timeout", "Check")],
)
def test_a_wrong_name_is_told_from_a_lack_of_access(message, fix):
    assert held_up("ErrImagePull", message).fix.startswith(fix)


def test_a_failed_pull_counts_before_the_pods_status_shows_it():
    failed = [("Failed", 'Failed to pull image "a/b:1": not found'), ("Failed", "Error: ErrImagePull")]
    cause = startup.start_timed_out(5, held_up("ContainerCreating", events=failed))
    assert (cause.code, cause.permanent, cause.evidence) == ("image-pull", True, failed[0][1])
    assert held_up("ContainerCreating", events=[*failed, ("Pulled", "Successfully pulled image")]) is None


def with_log(exit_code, text):
    cause = failure_causes.failure(SPEC, pod("main", "failed", exit_code=exit_code), local=False)
    return failure_causes.with_log(cause, exit_code, text.splitlines())


@pytest.mark.parametrize(
    "line",
    ["bash: line 1: tarin: command not found", "sh: 1: tarin: not found", "env: 'tarin': No such file or directory"],
)
def test_a_missing_command_is_named(line):
    assert with_log(127, f"hello\n{line}").message.endswith("The command tarin was not found.")


@pytest.mark.parametrize(
    "log",
    [
        "noise\nTraceback (most recent call last):\n  File \"a\"\nKeyError: 'x'\nwandb: Synced 5 files",
        "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"a\"\n[rank1]: KeyError: 'x'",
        "Traceback (most recent call last):\n  File \"a\"\n(work pid=7) step 3\nKeyError: 'x'",
    ],
)
def test_the_real_error_is_taken_from_a_traceback(log):
    found = with_log(1, log)
    assert found.message == "Pod main-0 exited with code 1. KeyError: 'x'"
    assert found.evidence.startswith("Traceback") and found.evidence.endswith("  File \"a\"\nKeyError: 'x'")


def test_any_other_failure_shows_its_last_lines():
    assert with_log(2, "\n".join(map(str, range(100)))).evidence.split() == list(map(str, range(88, 100)))


def test_rays_protobuf_limit_is_recognised():
    line = "[libprotobuf ERROR message_lite.cc:403] ray.rpc.PushTaskRequest exceeded maximum protobuf size of 2GB: 3"
    assert with_log(134, f"{line}\nFatal Python error: Aborted").code == "ray-task-flood"


@pytest.mark.parametrize(
    ("changes", "seconds", "code"),
    [
        ({}, 9999, None),
        ({"workers": 1}, 10, None),
        ({"workers": 1}, 40, "workers-joining"),
        ({"cpu": {"used": 2, "total": 16}}, 130, "driver-starved"),
        ({"cpu": {"used": 0, "total": 16}}, 130, None),
        ({"cpu": {"used": 0, "total": 16}}, 400, "driver-starved"),
        ({"cpu": {"used": 2, "total": 16}, "pending": [{"resources": {"GPU": 1}, "count": 1}]}, 9999, None),
        ({"cpu": {"used": 2, "total": 16}, "gpu": {"used": 4, "total": 4}}, 9999, None),
    ],
)
def test_ray_is_worried_about_only_once_a_symptom_has_lasted(changes, seconds, code):
    status = {"job_state": "RUNNING", "workers": 2, "cpu": {"used": 15, "total": 16}, "gpu": None, "pending": []}
    found = ray_progress.finding(status | changes, 2, dict.fromkeys(ray_progress.PATIENCE_S, seconds))
    assert (found and found.code) == code


def test_a_failed_setup_is_explained_by_what_it_printed_last():
    said = "Its setup failed, so run was not started."
    cause = failure_causes.failure(SPEC, pod("main", "failed", exit_code=127, message=said), local=False)
    found = failure_causes.with_log(cause, 127, ["setup: line 1: uv: command not found", said])
    assert found.message.endswith(f"{said} The command uv was not found.")
    assert failure_causes.with_log(cause, 7, [said]).fix == "Its log shows how far the setup got."
