"""Every pod runs the entrypoint. All must succeed."""

from collections.abc import Sequence
from datetime import datetime

from jobs.kinds.base import SHELL, Phase, PodStatus, Program, Site, Verdict, kept_if_failed
from jobs.spec.model import Group, JobSpec


class Batch:
    label = "Batch"
    needs_service = False

    def helper_files(self) -> dict[str, str]:
        return {}

    def program(self, spec: JobSpec, group: Group, site: Site) -> Program:
        return Program(kept_if_failed([*SHELL, spec.entrypoint], spec))

    def verdict(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> Verdict | None:
        if failed := [pod for pod in pods if pod.phase == Phase.FAILED]:
            return Verdict(succeeded=False, culprit=min(failed, key=lambda pod: pod.finished_at or now))
        done = {pod.label for pod in pods if pod.phase == Phase.SUCCEEDED}
        return Verdict(succeeded=True) if len(done) == spec.pod_count else None
