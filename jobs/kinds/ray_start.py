"""`ray start`, made to wait for a busy node. It runs inside each Ray pod, on the image's own Python, from 3.8.

    ray_start.py RAY_OPTION...

Ray gives each of its processes 15 to 60 seconds to come up. Here none of those limits ends the start, and
ray_launcher.py holds the whole of it to the job's start timeout.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import os
import random
import re
import signal
import socket
import sys
import threading
import time
import types
from collections.abc import Callable
from typing import Any

OLDEST_RAY = (2, 9)
TOO_OLD = "this version is too old: "
ANY_AGENT_PORT = "--dashboard-agent-listen-port=0"

_WAITS_IN_SECONDS = (
    "RAY_gcs_server_port_wait_time_s",
    "RAY_NUM_REDIS_GET_RETRIES",  # for the GCS, despite its name; one a second
    "RAY_raylet_client_num_connect_attempts",  # one a second
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT",
    "RAY_JOB_START_TIMEOUT_SECONDS",
)
# These also decide how soon a running job notices a process that has died, so they stay short of the start timeout.
_WAITS_THAT_LAST = {
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_gcs_rpc_server_connect_timeout_s": "60",
    "RAY_py_gcs_connect_timeout_s": "120",
}


def set_waits(start_timeout_s: int) -> None:
    """A value from the job, its pod profile or its image wins."""
    seconds = min(start_timeout_s, 86_400) + 60  # after the launcher's own limit, and within Ray's 32 bits of ms
    waits = dict.fromkeys(_WAITS_IN_SECONDS, str(seconds))
    for name, value in {**waits, **_WAITS_THAT_LAST, "RAY_agent_register_timeout_ms": str(seconds * 1000)}.items():
        os.environ.setdefault(name, value)


def with_agent_ports(options: list[str]) -> list[str]:
    """The raylet aborts when an agent that chooses its own port has not named it within 15 seconds."""
    flags = ["--dashboard-agent-grpc-port", "--runtime-env-agent-port", "--metrics-export-port"]
    flags += [ANY_AGENT_PORT.partition("=")[0]] if ANY_AGENT_PORT in options else []
    # Above the ports of Ray's workers, and below PyTorch's and those that the system hands out.
    free = filter(_is_free, random.sample(range(20_000, 29_000), 100))
    return [each for each in options if each != ANY_AGENT_PORT] + [f"{flag}={next(free)}" for flag in flags]


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def name_the_agents_http_port(services: Any) -> None:
    """Ray does not pass this one on to the raylet, which waits those 15 seconds for the agent to write it down."""
    core, start_raylet = importlib.import_module("ray._raylet"), services.start_raylet

    def write_and_start(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(AttributeError, KeyError):  # a version that has no such files
            given = inspect.signature(start_raylet).bind(*args, **kwargs).arguments
            name, port = core.DASHBOARD_AGENT_LISTEN_PORT_NAME, given["dashboard_agent_listen_port"]
            core.persist_port(given["session_dir"], given["node_id"], name, port)
        return start_raylet(*args, **kwargs)

    services.start_raylet = write_and_start


def wait_while_the_raylet_lives(services: Any) -> None:
    """Ray's 30 seconds for the raylet to register have no setting."""
    raylets, start_raylet = [], services.start_raylet

    def start_and_keep(*args: Any, **kwargs: Any) -> Any:
        raylets.append(start_raylet(*args, **kwargs))
        return raylets[-1]

    def repeated(look_for_node: Callable[..., Any]) -> Callable[..., Any]:
        def look(*args: Any, **kwargs: Any) -> Any:
            while raylets:
                if (code := raylets[-1].process.poll()) is not None:
                    sys.exit(f"raylet [exit code={code}]")  # as Ray says it of a node that was running
                with contextlib.suppress(RuntimeError, TimeoutError):
                    return look_for_node(*args, **kwargs)
                time.sleep(0.1)
            return look_for_node(*args, **kwargs)

        return look

    services.start_raylet = start_and_keep
    for name in ("wait_for_node", "get_node"):  # which of them it uses depends on its version
        if hasattr(services, name):
            setattr(services, name, repeated(getattr(services, name)))


def wait_while_the_dashboard_lives(services: Any) -> None:
    """Before RAY_DASHBOARD_STARTUP_TIMEOUT_S, Ray looks for it `range(200)` times, or until it has exited."""
    if not hasattr(services.ray_constants, "RAY_DASHBOARD_STARTUP_TIMEOUT_S"):
        services.range = lambda *bounds: range(sys.maxsize) if bounds == (200,) else range(*bounds)


def end_when_drained(services: Any) -> None:
    """A raylet that was drained exits cleanly, and `ray start --block` would wait on for ever."""
    start_raylet = services.start_raylet

    def wait_for(raylet: Any) -> None:
        if raylet.process.wait() in (0, signal.SIGTERM, -signal.SIGTERM):
            os._exit(0)

    def start_and_watch(*args: Any, **kwargs: Any) -> Any:
        raylet = start_raylet(*args, **kwargs)
        threading.Thread(target=wait_for, args=[raylet], daemon=True).start()
        return raylet

    services.start_raylet = start_and_watch


def main(options: list[str]) -> None:
    set_waits(int(os.environ["JOBDECK_START_TIMEOUT_S"]))
    arguments = ["ray", "start", *with_agent_ports(options)]
    if importlib.util.find_spec("ray") is None:  # the command belongs to another Python than this
        os.execvp("ray", arguments)
    version = importlib.import_module("ray").__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_RAY:
        sys.exit(f"{TOO_OLD}Ray {version}")

    services = importlib.import_module("ray._private.services")
    name_the_agents_http_port(services)
    wait_while_the_raylet_lives(services)
    wait_while_the_dashboard_lives(services)
    if "--block" in options and os.environ.get("JOBDECK_AUTOSCALES"):
        end_when_drained(services)
    cli: Any = importlib.import_module("ray.scripts.scripts")
    # Kept to loopback, `ray start` refuses to add a node, although nodes on one machine work.
    cli.ray_constants = types.SimpleNamespace(**{**vars(cli.ray_constants), "ENABLE_RAY_CLUSTER": True})
    sys.argv = arguments
    cli.main()


if __name__ == "__main__":
    main(sys.argv[1:])
