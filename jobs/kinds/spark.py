"""A standalone Spark cluster of the job's own. The head runs its master and the entrypoint, which is the driver."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from jobs.kinds.base import SHELL, PodLayout, PodStatus, Program, kept_if_failed
from jobs.kinds.distributed import MISSING, LastLines, LedByHead, Report, workers_of
from jobs.spec import spark_memory
from jobs.spec.model import Group, JobSpec

STARTER = Path(__file__).with_name("spark_start.sh")
PORT = 7077  # of the master and of each worker
UI_PORT = 4040

_IN_BASH = f"""command -v bash >/dev/null && exec bash "$@"
echo "{MISSING}bash" | tee "$JOBDECK_TERMINATION_LOG"
exit 127
"""
_ABORTED = re.compile(r"failed \d+ times(; aborting job|, most recent failure)")
_SHUTTING_DOWN = re.compile(r"[\d/]+ [\d:]+ (INFO|WARN) |$")
_LOST_TASK = re.compile(r"Lost task \S+ in stage \S+ \(TID \d+\) \(([^. ]+)")  # up to the end of its host's name


class Spark(LedByHead):
    label = "Spark"
    image_advice = "Use an image such as apache/spark, or add Java and the package pyspark to yours."

    def helper_files(self) -> dict[str, str]:
        return {STARTER.name: STARTER.read_text("utf-8")}

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        hosts = [layout.host(key, index) for key, each in workers_of(spec).items() for index in range(each.count)]
        env = {
            "JOBDECK_SPARK_MASTER": f"{layout.head_host}:{PORT}",
            "JOBDECK_SPARK_DEFAULTS": _properties(_defaults(spec)),
            "JOBDECK_SPARK_SETTINGS": _properties(spec.spark_conf | _fixed(spec, layout)),
            "JOBDECK_START_TIMEOUT": str(spec.start_timeout_s),
        }
        start = ["/bin/sh", "-c", _IN_BASH, "sh", f"{layout.helper_dir}/{STARTER.name}"]
        if group.role == "head":
            command = [*start, "head", " ".join(hosts), *kept_if_failed([*SHELL, spec.entrypoint], spec)]
            return Program(command, env, token_variable="JOBDECK_SPARK_SECRET")
        size = [str(group.whole_cpus), f"{spark_memory.beside_daemon(group.pod.memory)}m"]
        return Program([*start, "worker", *size], env, token_variable="JOBDECK_SPARK_SECRET", ready_port=PORT)

    def reported_by(self, pod: PodStatus, pods: Sequence[PodStatus], last_lines: LastLines) -> Report | None:
        """Spark tries a task several times, and fails only after the last."""
        lines = [text for _, text in last_lines[pod.name]]
        hosts = [found[1] for found in map(_LOST_TASK.search, lines) if found]
        if not (hosts and any(map(_ABORTED.search, lines))):
            return None
        # An Indexed Job names a pod by its host and a random ending.
        worker = next((each for each in pods if each.name.rpartition("-")[0] == hosts[-1]), None)
        return Report(f"A task failed in pod {worker.label}, and Spark gave it up.", worker.name) if worker else None

    def without_aftermath(self, lines: Sequence[str]) -> Sequence[str]:
        return list(reversed(list(dropwhile(_SHUTTING_DOWN.match, reversed(lines)))))


def _defaults(spec: JobSpec) -> dict[str, str]:
    """The image's own spark-defaults.conf may change these."""
    head, *workers = spec.groups
    smallest = min(group.pod.memory for group in workers or [head])
    return {
        "spark.driver.memory": f"{spark_memory.heap_in(head.pod.memory)}m",
        "spark.executor.memory": f"{spark_memory.heap_in(smallest)}m",  # Spark has one size for all executors
        # Otherwise the first stage is planned for the executors that happen to be there already.
        "spark.cores.max": str(sum(group.whole_cpus * group.count for group in workers or [head])),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.ui.showConsoleProgress": "false",
    }


def _fixed(spec: JobSpec, layout: PodLayout) -> dict[str, str]:
    head, *workers = spec.groups
    return {
        "spark.master": f"spark://{layout.head_host}:{PORT}" if workers else f"local[{head.whole_cpus}]",
        "spark.driver.host": layout.head_host,
        "spark.driver.bindAddress": "0.0.0.0",
        "spark.ui.port": str(UI_PORT),
        "spark.authenticate": "true",
        "spark.master.rest.enabled": "false",  # it would run anyone's program, without asking for the secret
    }


def _properties(settings: dict[str, str]) -> str:
    """In the format of Java, which reads a backslash as an escape."""
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r"})
    return "\n".join(f"{name}={value.translate(escapes)}" for name, value in settings.items())
