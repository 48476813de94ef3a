"""There is no GPU here, so the lines are written by hand, with the words that PyTorch and JAX print."""

import pytest

from jobs.diagnosis import failure_causes
from jobs.kinds.base import Phase, PodStatus
from tests.helpers import from_file, job_file

TRACEBACK = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', "    step()"]
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
WATCHDOG = (
    "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE) ran for 600097 ms"
)
NCCL = [f"[rank1]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:616] {WATCHDOG}", *(f"frame #{n}: clone" for n in range(40))]
ECC = [*TRACEBACK, "RuntimeError: CUDA error: uncorrectable ECC error encountered", "Compile with TORCH_USE_CUDA_DSA."]


@pytest.mark.parametrize(
    ("exit_code", "log", "code", "is_permanent", "node"),
    [
        (1, [*TRACEBACK, OUT_OF_MEMORY], "gpu-out-of-memory", True, ""),
        (
            1,
            [*TRACEBACK, "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory"],
            "gpu-out-of-memory",
            True,
            "",
        ),
        (134, NCCL, "nccl-timeout", False, ""),
        (1, ECC, "gpu-fault", False, "node-2"),
        (134, [*ECC, *NCCL], "gpu-fault", False, "node-2"),
        (1, [*TRACEBACK, "OSError: [Errno 28] No space left on device"], "disk-full", False, "node-2"),
        (1, ["dd: error writing 'out': No space left on device"], "disk-full", False, "node-2"),
        (1, [*TRACEBACK, OUT_OF_MEMORY, "Trying a smaller batch", *TRACEBACK, "KeyError: 'x'"], "failed", False, ""),
    ],
)
def test_each_has_its_code_and_its_way_of_being_retried(exit_code, log, code, is_permanent, node):
    pod = PodStatus("pod", "attempt", "main", 0, Phase.FAILED, reason="Error", exit_code=exit_code)
    cause = failure_causes.failure(from_file(job_file()).spec, pod, local=False)
    found = failure_causes.with_log(cause, exit_code, log, "node-2")
    assert (found.code, found.permanent, found.node, found.pod) == (code, is_permanent, node, "pod")
    assert found.evidence
