"""What `jobdeck template import --code` packs."""

import pytest

from jobdeck.uploads.upload_plan import UploadPlan
from tests.jobdeck.uploads.test_which_files_are_sent import write


def job(working_dir="", build=None):
    code = {"working_dir": working_dir, "excludes": [], "modules": [], "requirements_file": "", "ignore_file": ""}
    return {"code": code, "build": build, "scripts": []}


BUILD = {"context": "src", "dockerfile": "Dockerfile"}
IN_SRC = {"Dockerfile", "main.py"}


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (job("src"), {"upload": IN_SRC}),
        (job(), {"upload": {"notes.md", "src/Dockerfile", "src/main.py"}}),
        (job("absent"), {"upload": {"notes.md", "src/Dockerfile", "src/main.py"}}),
        (job(build=BUILD), {"build_upload": IN_SRC}),
        (job("src", BUILD), {"upload": IN_SRC, "build_upload": IN_SRC}),
    ],
)
def test_paths_start_in_the_project_and_never_in_the_current_folder(tmp_path, monkeypatch, named, expected):
    write(tmp_path / "project", {"notes.md": "", "src/main.py": "", "src/Dockerfile": "FROM scratch"})
    write(tmp_path / "current", {"src/private": "", "src/Dockerfile": "FROM scratch", "absent/private": ""})
    monkeypatch.chdir(tmp_path / "current")
    packed = UploadPlan.of_project([named], tmp_path / "project").pack()
    names = {field: {each.name for each in part.members if not each.is_folder} for field, part in packed.items()}
    assert {field: own - {".jobdeck/Dockerfile"} for field, own in names.items()} == expected
