"""Runs the programs of programs.yaml that have no log yet, and adds their output to logs.json.

    unshare --net --pid --fork --mount-proc python -m tests.jobs.diagnosis.corpus.record

They need bash, dash, busybox, gcc, g++, make, git, perl, node, java, Ray and PyTorch.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from jobs.kinds.base import SHELL

PROGRAMS = yaml.safe_load(Path(__file__).with_name("programs.yaml").read_text())
LOGS = Path(__file__).with_name("logs.json")
ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}


def record(program):
    with tempfile.TemporaryDirectory() as folder:
        files = {"ray_bootstrap_config.yaml": "{}"}  # or Ray would ask the clouds where it runs
        for name, text in (files | {"train.py": program.get("python", "")} | program.get("files", {})).items():
            Path(folder, name).write_text(text, newline="")
            Path(folder, name).chmod(0o755 if name.endswith(".sh") else 0o644)
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        result = subprocess.run(
            [*program.get("shell", SHELL), program.get("run", "python train.py")],
            cwd=folder,
            env=inherited | ENVIRONMENT | {"HOME": folder, "TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=300,
        )
    text = result.stdout.decode(errors="replace").replace(folder, "/job").replace(socket.gethostname(), "pod")
    text = re.sub(r"/[-\w./]*/(site|dist)-packages", "/usr/lib/python3/site-packages", text)
    text = text.replace(sys.prefix, "/usr").replace(sys.base_prefix, "/usr")
    exit_code = result.returncode if result.returncode >= 0 else 128 - result.returncode
    return {"exit_code": exit_code, "lines": text.removesuffix("\n").split("\n")}


if __name__ == "__main__":
    if socket.if_nameindex() != [(1, "lo")] or os.getpid() != 1:
        sys.exit("Run it under unshare, so that no program can call out or list this machine's processes.")
    subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
    logs = json.loads(LOGS.read_text()) if LOGS.exists() else {}
    for name in [name for name in PROGRAMS if name not in logs]:
        logs[name] = record(PROGRAMS[name])
        LOGS.write_text(json.dumps({key: logs[key] for key in PROGRAMS if key in logs}, indent=1) + "\n")
