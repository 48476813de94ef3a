"""The largest folder that may be uploaded, through the real command line and `jobdeck up`."""

import hashlib
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import job_file
from tests.services.portal import BIN

pytestmark = [pytest.mark.full, pytest.mark.skipif(sys.platform != "linux", reason="Peak memory is read from /proc.")]

MIB = 2**20
# A child's peak begins as its parent's, so the parent has to be small.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
JOB = job_file("cat large small/* | sha256sum; cat note", working_dir=".", cpu="500m", memory="256Mi")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Exactly 1 GiB that does not compress, with the checksum of all but its note."""
    path, noise, digest = tmp_path_factory.mktemp("folder"), random.Random(0).randbytes, hashlib.sha256()
    (path / "small").mkdir()
    pieces = [("large", MIB)] * 767 + [("large", MIB - 4)] + [(f"small/{n:04}", MIB // 8) for n in range(2048)]
    for name, size in pieces:
        with (path / name).open("ab") as file:
            file.write(data := noise(size))
        digest.update(data)
    yield path, digest.hexdigest()
    shutil.rmtree(path)


def peak_of(process):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


@pytest.mark.parametrize("where", ["locally", "on Kubernetes"])
def test_a_gibibyte_arrives_whole_in_little_memory_and_is_not_sent_twice(where, start_portal, folder, request):
    options = ["--kubeconfig", request.getfixturevalue("kubeconfig")] if where == "on Kubernetes" else []
    portal, (path, checksum) = start_portal().up(*options), folder
    portal.wait_for_state(portal.submit(job_file()), "succeeded")
    at_rest = peak_of(portal.process)

    def submit(note):
        (path / "note").write_text(note)
        command = [sys.executable, "-c", MEASURED, BIN / "jobdeck", "submit", "-"]
        result = subprocess.run(
            command, input=JOB, text=True, capture_output=True, cwd=path, env=portal.client_environment()
        )
        assert result.returncode == 0, result.stderr
        job_id, peak = result.stdout.split()
        portal.wait_for_state(job_id, "succeeded")
        assert portal.log(job_id) == [f"{checksum}  -", note.strip()]
        assert "FailedUpload" not in portal.api.get(f"jobs/{job_id}/events/").raise_for_status().text
        assert int(peak) < 200 * MIB and peak_of(portal.process) - at_rest < 200 * MIB
        return re.search(r"2,050 files, 1 GiB \((.+) sent\)", result.stderr)[1]

    assert submit("one\n") == "1 GiB"
    amount, unit = submit("two\n").split()
    assert unit == "KiB" and float(amount) < 256
    assert sum(each.stat().st_size for each in (portal.data / "files").rglob("*")) < 1300 * MIB  # `large` is there once
    portal.processes.close()
    shutil.rmtree(portal.data)
