"""Failures of GPUs, of their network and of disks, as a log tells them. Each has its own way of being retried."""

import re
from collections.abc import Sequence

from jobs.diagnosis import log_tail
from jobs.diagnosis.finding import Finding

GPU_FAULT, DISK_FULL = "gpu-fault", "disk-full"

_ECC = re.compile(r"uncorrectable (ECC|NVLink) error|CUDA_ERROR_ECC_UNCORRECTABLE|cudaErrorECCUncorrectable")
_NCCL_TIMEOUT = re.compile(r"Watchdog caught collective operation timeout")
_GPU_MEMORY = re.compile(
    r"(CUDA|HIP)( error:)? out of memory|CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC_FAILED"
    r"|RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor.*GPU"
)
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded", re.IGNORECASE)


def read(last_error: Finding, log: Sequence[str], node: str) -> Finding | None:
    """`last_error` is what `log_tail` made of the log. A program may survive a lack of room, but none of the others."""
    if line := next(filter(_ECC.search, log), None):
        message = f"A GPU on {node or 'its node'} reported an uncorrectable hardware error."
        fix = "This was not the job's doing. It runs again on another node if there is one. Tell an operator."
        return Finding(GPU_FAULT, message, fix, evidence=log_tail.excerpt([line]), node=node)
    if _GPU_MEMORY.search(last_error.message):
        fix = "Use a smaller batch, mixed precision or gradient checkpointing, or ask for a GPU with more memory."
        message = "Its GPU ran out of memory."
        return Finding("gpu-out-of-memory", message, fix, permanent=True, evidence=last_error.evidence)
    if _NO_SPACE.search(last_error.message):
        fix = "Write less, ask for more scratch space, or write to a volume. If a volume is full, make room on it."
        return Finding(DISK_FULL, f"A disk is full. {last_error.message}", fix, evidence=last_error.evidence, node=node)
    if line := next(filter(_NCCL_TIMEOUT.search, log), None):
        message = "NCCL gave up waiting for the other ranks. The rank that says so is rarely the one that hung."
        fix = (
            "Look for a rank that stopped printing first, or that skips a collective call. NCCL_DEBUG=INFO tells more."
        )
        return Finding("nccl-timeout", message, fix, evidence=log_tail.excerpt([line]))
    return None
