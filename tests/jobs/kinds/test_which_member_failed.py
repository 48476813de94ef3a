from dataclasses import replace
from datetime import UTC, datetime

import pytest

from jobs.kinds import KINDS
from jobs.kinds.base import PodStatus
from jobs.kinds.distributed import MISSING
from tests.helpers import from_file, job_file

NOW = datetime(2026, 1, 1, 1, tzinfo=UTC)
RULE = "-" * 74
GIVEN_UP = ("A task failed in pod worker-1, and Spark gave it up.", "run-worker-1-abcde")


def spec_of(kind, *names):
    groups = [{"name": name, "max_nodes": 2 if name == "worker" else 1} for name in names]
    return from_file(job_file(kind=kind, compute_config={"worker_nodes": groups})).spec


def pod(group, index=0, phase="running", second=0):
    code = {"succeeded": 0, "failed": 1}.get(phase)
    ended = None if code is None else datetime(2026, 1, 1, 0, 0, second, tzinfo=UTC)
    return PodStatus(f"run-{group}-{index}-abcde", "run", group, index, phase, exit_code=code, finished_at=ended)


def printed(by_pod):
    return {each.name: [(f"00:0{second}", text) for second, text in lines] for each, lines in by_pod}


def test_tensorflow_ends_with_its_chief_or_else_with_all_its_workers():
    result, done = KINDS["tensorflow"].result, [pod("worker", index, "succeeded") for index in (0, 1)]
    assert result(spec_of("tensorflow", "ps", "worker"), [pod("ps"), *done], NOW).succeeded
    assert result(spec_of("tensorflow", "ps", "worker"), [pod("ps"), done[0], pod("worker", 1)], NOW) is None
    assert result(spec_of("tensorflow", "chief", "worker"), [pod("chief"), *done], NOW) is None
    assert result(spec_of("tensorflow", "chief", "worker"), [pod("chief", 0, "succeeded")], NOW).succeeded


@pytest.mark.parametrize(("kind", "leader"), [("mpi", "head"), ("spark", "head"), ("tensorflow", "chief")])
def test_a_failed_worker_fails_the_attempt_unless_the_work_was_done_by_then(kind, leader):
    spec, worker = spec_of(kind, *["chief"] * (leader == "chief"), "worker"), pod("worker", 1, "failed", 5)
    assert KINDS[kind].result(spec, [pod(leader), worker], NOW).culprit == worker
    assert KINDS[kind].result(spec, [pod(leader, 0, "succeeded", 9), worker], NOW).culprit == worker
    assert KINDS[kind].result(spec, [pod(leader, 0, "succeeded", 1), worker], NOW).succeeded


@pytest.mark.parametrize(("second", "blamed"), [(9, "worker"), (11, "worker"), (50, "head")])
def test_a_worker_is_blamed_before_a_head_that_ended_at_about_the_same_time(second, blamed):
    pods = [pod("head", 0, "failed", 10), pod("worker", 0, "failed", second)]
    assert KINDS["mpi"].first_to_fail(pods, {}).group == blamed


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("  Process name: [[63580,1],1]", "Rank 1 failed first, in pod worker-1."),
        ("   Process name: [prterun-run-head-0-15@1,1]", "Rank 1 failed first, in pod worker-1."),
        ("prterun noticed that process rank 1 with PID 38 on node", "Rank 1 failed first, in pod worker-1."),
        ("MPI_ABORT was invoked on rank 7 in communicator MPI_COMM_WORLD", "Rank 7 failed first."),
        ("nothing of a rank", "Rank 0 failed first, in pod worker-0."),
    ],
)
def test_mpirun_names_the_rank_or_else_the_first_to_exit_is_named(said, expected):
    pods = [pod("head", 0, "failed"), pod("worker", 0), pod("worker", 1)]
    notes = [[(1, f"Rank {n} starts in this pod."), (2 + n, f"Rank {n} exited with code 3.")] for n in (0, 1)]
    lines = printed(zip(pods, [[(5, said)], *notes], strict=True))
    assert KINDS["mpi"].reported_by(pods[0], pods, lines).sentence == expected


@pytest.mark.parametrize(("mpiruns_code", "note"), [(14, ""), (3, "Rank 0 exited with code 14.")])
def test_a_rank_that_only_lost_another_is_not_named_although_mpirun_names_it(mpiruns_code, note):
    pods = [replace(pod("head", 0, "failed"), exit_code=mpiruns_code), pod("worker", 0), pod("worker", 1)]
    said = ['prterun has exited due to process rank 0 with PID 36 on node run-worker-0 calling "abort"']
    said += [note, "Rank 1 exited with code 3."]
    lines = printed((each, [(second, said[second])]) for second, each in enumerate(pods))
    assert KINDS["mpi"].reported_by(pods[0], pods, lines) == ("Rank 1 failed first, in pod worker-1.", pods[2].name)


def test_of_pods_that_all_lack_the_framework_the_one_that_says_so_is_blamed():
    head = replace(pod("head", 0, "failed"), exit_code=127, message=f"{MISSING}bash")
    worker = replace(pod("worker", 0, "failed"), phase="stopped", exit_code=127)
    assert KINDS["spark"].first_to_fail([worker, head], {}) == head


def test_only_what_open_mpi_says_after_a_rank_failed_is_passed_over():
    aborted = [RULE, "MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD", RULE]
    lost = ["[w:00000] *** An error occurred in Socket closed", "[w:00000] *** Unknown error"]
    assert list(filter(None, KINDS["mpi"].without_aftermath(["KeyError: 1", *lost, *aborted]))) == ["KeyError: 1"]
    own = [RULE, "There are not enough slots available in the system", RULE]
    assert KINDS["mpi"].without_aftermath(own) == own


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("Task 0 in stage 0.0 failed 4 times; aborting job", GIVEN_UP),
        ("KeyError: in the driver", None),
    ],
)
def test_a_spark_task_is_named_only_if_spark_gave_it_up(then, expected):
    pods = [pod("head", 0, "failed"), pod("worker", 0), pod("worker", 1)]
    lost = "WARN TaskSetManager: Lost task 0.0 in stage 0.0 (TID 0) (run-worker-1.run executor 0): Traceback"
    lines = printed([(pods[0], [(1, lost), (2, then)])])
    assert KINDS["spark"].reported_by(pods[0], pods, lines) == expected
