"""A Ray cluster of the job's own. The head runs the entrypoint as a Ray job, and its outcome is the job's."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from jobs.kinds.base import SHELL, JobResult, Phase, PodLayout, PodStatus, Program
from jobs.kinds.ray_launcher import (
    AUTOSCALES_VARIABLE,
    CLUSTER_SWITCH,
    KEEP_VARIABLE,
    NOT_STARTED,
    START_TIMEOUT_VARIABLE,
)
from jobs.kinds.ray_start import ANY_AGENT_PORT, TOO_OLD
from jobs.spec import ray_nodes
from jobs.spec.model import Group, JobSpec

LAUNCHER = Path(__file__).with_name("ray_launcher.py")
STARTER = LAUNCHER.with_name("ray_start.py")
REPORTER = LAUNCHER.with_name("ray_reporter.py")
RAY_MISSING = "The ray command was not found."
WORKER_REPLACEMENTS = 3
REPLACEMENT_WAIT = timedelta(seconds=90)  # Kubernetes waits 10, 20, then 40 seconds to replace a pod

_ENV = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # Ray sends one report even with its statistics off
    "RAY_enable_autoscaler_v2": "0",  # Ray turns it on under KubeRay, and then reports neither CPU use nor demand
}

_PYTHON = 'exec "$(command -v python3 || echo python)" "$@"'
# The job's PATH may lead to another Python than Ray's first, and an old one could not even read the launcher.
_CHECK_FOR_RAY = f"""fail() {{ echo "$1" >&2; echo "$1" >"$JOBDECK_TERMINATION_LOG"; exit "$2"; }}
ray=$(command -v ray) || fail '{RAY_MISSING}' 127
python=$(PATH=${{ray%/*}}:$PATH; command -v python3 || echo python)
case $("$python" -V 2>&1) in
  'Python 2.'* | 'Python 3.'[0-7].*) fail "{NOT_STARTED}{TOO_OLD}Ray on $("$python" -V 2>&1)" 1
esac
exec "$python" "$@"
"""


class Ray:
    label = "Ray"
    needs_service = True

    def helper_files(self) -> dict[str, str]:
        return {path.name: path.read_text("utf-8") for path in (LAUNCHER, STARTER, REPORTER)}

    def program(self, spec: JobSpec, group: Group, layout: PodLayout) -> Program:
        head = f"{layout.head_host}:{layout.head_port}"
        options = _size_options(spec, group)
        if layout.shared_host:
            # Port 0 lets the system choose, so that the nodes of several jobs can live side by side.
            options += ["--min-worker-port=0", "--max-worker-port=0", ANY_AGENT_PORT]
        if group.role == "head":
            listen = layout.head_host if layout.shared_host else "0.0.0.0"
            options += ["--head", f"--port={layout.head_port}", "--include-dashboard=true"]
            options += [f"--dashboard-host={listen}", f"--dashboard-port={layout.api_port}"]
            task = ["head", str(layout.api_port), shlex.join([*SHELL, spec.entrypoint]), json.dumps(spec.runtime_env)]
            task = ["attend", driver_command(spec, layout)] if layout.is_submitted_for_us else task
        else:
            options += [f"--address={head}", f"--node-manager-port={layout.worker_port}"]
            task = ["worker", head]
        defaults = {
            # Otherwise Ray tells the driver "Error: No available node types" while its workers are still joining.
            "RAY_SCHEDULER_EVENTS": "0",
            # Ray folds lines that differ only in their numbers, and those that it drops are stored nowhere else.
            "RAY_DEDUP_LOGS": "0",
            # Ray measures its CPU use and pending demand every five seconds, which makes a live page look wrong.
            "AUTOSCALER_UPDATE_INTERVAL_S": "1" if spec.pod_count <= 50 else "5",
        }
        own = spec.env.keys() | dict(spec.expanded_env).keys() | spec.stored_secrets.keys()
        env = {name: value for name, value in defaults.items() if name not in own} | _ENV
        env[START_TIMEOUT_VARIABLE] = str(spec.start_timeout_s)
        if labels := ray_nodes.labels(group):
            # No form of --labels suits every version of Ray, and older ones refuse names under ray.io/ there.
            env["RAY_OVERRIDE_LABELS"] = json.dumps(labels)
        if spec.keep_failed_s:
            env[KEEP_VARIABLE] = str(spec.keep_failed_s)
        if spec.autoscales:
            env[AUTOSCALES_VARIABLE] = "1"
        if layout.shared_host:
            env[CLUSTER_SWITCH] = "0"
        program = Program(
            command=["/bin/sh", "-c", _CHECK_FOR_RAY, "sh", f"{layout.helper_dir}/{LAUNCHER.name}", *task, *options],
            env=env,
            token_variable="RAY_AUTH_TOKEN",
            ready_port=layout.api_port,
            relays_stop=True,  # so that the driver still has its cluster while it saves its work
        )
        if group.role == "head":
            return program
        return replace(program, ready_port=layout.worker_port, replacements=WORKER_REPLACEMENTS)

    def result(self, spec: JobSpec, pods: Sequence[PodStatus], now: datetime) -> JobResult | None:
        head = next((pod for pod in pods if pod.group == "head"), None)
        if head and head.has_ended:
            return JobResult(succeeded=head.phase == Phase.SUCCEEDED, culprit=head)
        # With every worker gone for good, a head that runs no tasks would wait for ever.
        workers = [pod for pod in pods if pod.group != "head"]
        if workers and all(pod.has_ended for pod in workers) and not ray_nodes.runs_tasks(spec.groups[0], spec.groups):
            endings = sorted(workers, key=lambda pod: pod.finished_at or now)
            if spec.autoscales:  # it gets new ones, unless those keep failing too
                failures = failures_in_a_row(workers)
                return JobResult(False, failures[0]) if len(failures) > WORKER_REPLACEMENTS else None
            if now - (endings[-1].finished_at or now) > REPLACEMENT_WAIT:
                return JobResult(succeeded=False, culprit=endings[0])
        return None


def failures_in_a_row(workers: Sequence[PodStatus]) -> list[PodStatus]:
    """The last workers to end, as far as they failed by their own fault. Those that ran side by side count once."""
    ended = [(pod.finished_at, pod.name, pod) for pod in workers if pod.finished_at and not pod.disrupted_at]
    found: list[PodStatus] = []
    for finished_at, _, pod in sorted(ended, reverse=True):
        if pod.phase != Phase.FAILED:
            break
        if not found or finished_at <= (found[0].placed_at or found[0].started_at or finished_at):
            found.insert(0, pod)
    return found


def driver_command(spec: JobSpec, layout: PodLayout) -> str:
    """The Ray job's entrypoint, for another program to submit."""
    launcher = [f"{layout.helper_dir}/{LAUNCHER.name}", "driver", f"{spec.env.get('TMPDIR', '/tmp')}/ray/driver.pid"]
    return "exec " + shlex.join(
        ["/bin/sh", "-c", _PYTHON, "sh", *launcher, "exec " + shlex.join([*SHELL, spec.entrypoint])]
    )


def _size_options(spec: JobSpec, group: Group) -> list[str]:
    custom = ray_nodes.advertised(group, spec.groups)
    custom["object_store_memory"] = ray_nodes.object_store_size(group, spec)
    flags = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory", "object_store_memory": "object-store-memory"}
    options = [f"--{flag}={int(custom.pop(name))}" for name, flag in flags.items() if name in custom]
    if custom:
        options.append(f"--resources={json.dumps(custom)}")
    return options
