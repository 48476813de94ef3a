"""The same projects are run under plain Ray, by `jobdeck submit` and by Ray's client, and must print the same."""

import json
import os
import signal
import subprocess
import tempfile
import zipfile
from pathlib import Path

import httpx
import pytest

from jobdeck.text.colour import COLOUR
from tests.helpers import free_port, wait_for
from tests.services.portal import BIN
from tests.services.ray_client import RayCommand
from tests.services.servers import running

pytestmark = pytest.mark.full


PROBE = """
import contextlib, importlib, io, os, shutil, time, ray

def facts():
    found = {name: os.environ.get(name) for name in sorted(os.environ) if name.startswith(("T_", "LD_LIBRARY"))}
    for name in os.environ["MODULES"].split():
        try:
            found[name] = importlib.import_module(name).ORIGIN
        except (ImportError, AttributeError) as error:
            found[name] = type(error).__name__
    found["files"] = sorted(os.path.join(folder, name) for folder, _, names in os.walk("data") for name in names)
    return found | {"end of PATH": os.environ["PATH"].split(":")[-1], "python": bool(shutil.which("python"))}

@ray.remote(num_cpus=0.1)
def line(number):
    print("seen: line", number)

ray.init()
for place, found in [("driver", facts()), ("task", ray.get(ray.remote(facts).remote()))]:
    for key, value in found.items():
        print("seen:", place, key, repr(value))
# Tasks' lines reach the driver a moment after their results do.
with contextlib.redirect_stdout(io.StringIO()) as lines:
    ray.get([line.remote(number) for number in range(12)])
    deadline = time.monotonic() + 30
    while lines.getvalue().count("seen: line") < 12 and time.monotonic() < deadline:
        time.sleep(0.05)
print(lines.getvalue())
"""
FILES = {
    "project/scripts/probe.py": PROBE,
    "project/mylib/__init__.py": "ORIGIN = 'working_dir'",
    "project/both.py": "ORIGIN = 'working_dir'",
    "project/src/inner.py": "ORIGIN = 'src'",
    "project/src/mylib.py": "ORIGIN = 'src'",
    # Names that Ray has modules of too.
    "project/utils.py": "ORIGIN = 'working_dir'",
    "project/dashboard.py": "ORIGIN = 'working_dir'",
    "project/data/kept.txt": "",
    "project/data/excluded.bin": "",
    "project/data/ignored.log": "",
    "project/.gitignore": "*.log\n",
    "modules/both/__init__.py": "ORIGIN = 'py_modules'",
}
WHEEL = {
    "wheeled/__init__.py": "ORIGIN = open(__path__[0] + '/origin').read()",
    "wheeled/origin": "its data",
    "wheeled-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: wheeled\nVersion: 1\n",
    "wheeled-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "wheeled-1.dist-info/RECORD": "",
}
COMMON = {"MODULES": "mylib both inner wheeled utils", "PIP_NO_INDEX": "1"}
JOBS = {
    "a working directory and variables": {
        "working_dir": "project",
        "excludes": ["*.bin"],
        "env_vars": COMMON
        | {
            "PATH": "${PATH}:/opt/tools/bin",
            "LD_LIBRARY_PATH": "/opt/lib",
            "T_A": "007",
            "T_B": "${T_A}/$T_A/${UNSET}/$UNSET",
            "T_TEXT": "pa$$word $(id) `id` 5$",
        },
    },
    "modules and Python's path": {
        "working_dir": "project",
        "py_modules": ["modules/both", "wheeled-1-py3-none-any.whl"],
        "env_vars": COMMON | {"PYTHONPATH": "src"},
    },
}
ENTRYPOINT = "python scripts/probe.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with zipfile.ZipFile(folder / "wheeled-1-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    return folder


@pytest.fixture(scope="module")
def ray_job_submit(folder):
    """Confined as the local runner's Ray is, so that it asks no other host for anything."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # short, since Ray's sockets are in it
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        env = {"HOME": home, "PATH": f"{BIN}:{os.environ['PATH']}", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
        env |= {"RAY_AUTH_MODE": "disabled", "RAY_DEDUP_LOGS": "0", "PIP_NO_INDEX": "1"}
        port = free_port()
        start = [BIN / "ray", "start", "--head", "--block", "--num-cpus=1", "--object-store-memory=100000000"]
        start += [f"--port={free_port()}", f"--dashboard-port={port}", f"--temp-dir={home}/ray"]
        start += [f"--dashboard-agent-listen-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]

        def answers():
            try:
                return httpx.get(f"http://127.0.0.1:{port}/api/jobs/", trust_env=False).is_success
            except httpx.TransportError:
                return False

        def submit(runtime_env):
            command = [BIN / "ray", "job", "submit", f"--address=http://127.0.0.1:{port}"]
            command += [f"--runtime-env-json={json.dumps(runtime_env)}", "--", *ENTRYPOINT.split()]
            return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=300)

        with running(start, signal.SIGTERM, env=env, cwd=home):
            wait_for(answers, 180)
            yield submit


def seen(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return seen_in(result.stdout)


def seen_in(output):
    # A task's import of a name that both places have is the one difference, and the manual names it.
    lines = [line for line in COLOUR.sub("", output).splitlines() if "task both" not in line]
    return sorted(line.partition("seen: ")[2] for line in lines if "seen: " in line)


@pytest.mark.parametrize("name", JOBS)
def test_a_job_prints_what_it_does_under_ray(local_portal, ray_job_submit, folder, name):
    head = {"required_resources": {"CPU": 1, "memory": "3Gi"}}
    file = {"entrypoint": ENTRYPOINT, "max_retries": 0, "compute_config": {"head_node": head}}
    (folder / "job.json").write_text(json.dumps(file | {"runtime_env": JOBS[name]}))
    theirs = seen(ray_job_submit(JOBS[name]))
    assert "task mylib 'working_dir'" in theirs and "line 11" in theirs
    assert seen(local_portal.cli("submit", "job.json", "--follow", cwd=folder)) == theirs
    ray = RayCommand("newest", f"{local_portal.url}/ray/default", local_portal.token, folder)
    output = ray.job("submit", f"--runtime-env-json={json.dumps(JOBS[name])}", "--", *ENTRYPOINT.split())
    assert seen_in(output) == theirs
