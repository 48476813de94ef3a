"""With the real JAX and mpi4py, this is in tests/end_to_end/test_frameworks.py."""

import subprocess
import sys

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
