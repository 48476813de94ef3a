"""With the real JAX and mpi4py, this is in tests/end_to_end/test_frameworks.py."""

import subprocess
import sys

import pytest

from jobs.kinds.distributed import sitecustomize


def test_the_images_own_sitecustomize_still_runs_and_other_programs_fail_as_usual(tmp_path):
    for folder, text in [("helpers", sitecustomize()["sitecustomize.py"]), ("image", "print('of the image')")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "sitecustomize.py").write_text(text)
    command = [sys.executable, "-c", "import sys; print(sys.excepthook.__module__); raise KeyError(1)"]
    env = {"PYTHONPATH": f"{tmp_path}/helpers:{tmp_path}/image"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "of the image\nsitecustomize\n")
    assert result.stderr.endswith("KeyError: 1\n")


@pytest.mark.parametrize(
    ("program", "status", "aborted"),
    [
        ("sys.exit(3)", 3, "3\n"),
        ("sys.exit('no data')", 1, "1\n"),
        ("raise SystemExit('no data')", 1, "1\n"),
        ("exit(4)", 4, "4\n"),
        ("sys.exit(0)", 0, ""),
        ("sys.exit()", 0, ""),
        ("import threading; threading.Thread(target=sys.exit, args=[3]).start()", 0, ""),
        ("try:\n sys.exit(3)\nexcept SystemExit as error:\n assert error.code == 3", 0, ""),
    ],
)
def test_only_an_exit_that_fails_and_is_not_caught_aborts_mpi(tmp_path, program, status, aborted):
    (tmp_path / "sitecustomize.py").write_text(sitecustomize()["sitecustomize.py"])
    (tmp_path / "mpi4py").mkdir()
    (tmp_path / "mpi4py/MPI.py").touch()
    (tmp_path / "mpi4py/run.py").write_text("set_abort_status = print")
    command = [sys.executable, "-c", f"import sys, mpi4py.MPI\n{program}"]
    result = subprocess.run(command, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, aborted)
