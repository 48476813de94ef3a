"""Every pod runs the entrypoint. All must succeed."""

from collections.abc import Sequence
from datetime import datetime

from jobs.kinds import workspace
from jobs.kinds.base import SHELL, JobResult, Phase, PodLayout, PodStatus, Program, kept_if_failed
from jobs.spec.model import Group, JobSpec


class Batch:
    label = "Batch"
    needs_service = False

    def helper_files(self) -> dict[str, str]:
        return {}

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        command = kept_if_failed([*SHELL, spec.entrypoint], spec)
        return Program(command, token_variable=workspace.TOKEN_VARIABLE if spec.home else "")

    def result(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> JobResult | None:
        if failed := [pod for pod in pods if pod.phase == Phase.FAILED]:
            return JobResult(succeeded=False, culprit=min(failed, key=lambda pod: pod.finished_at or now))
        done = {pod.label for pod in pods if pod.phase == Phase.SUCCEEDED}
        return JobResult(succeeded=True) if len(done) == spec.pod_count else None
