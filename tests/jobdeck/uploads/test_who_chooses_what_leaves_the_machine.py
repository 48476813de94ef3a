from pathlib import Path

import pytest

from jobdeck import InputError
from jobdeck.uploads.upload_plan import UploadPlan


def check(own_words, build=None, **code):
    code = {"working_dir": "", "excludes": [], "modules": [], "requirements_file": "", "ignore_file": ""} | code
    UploadPlan([{"code": code, "build": build, "scripts": []}], [Path()], None).refuse_paths_outside(own_words)


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to(tmp_path.parent)


@pytest.mark.parametrize(
    ("written", "needs"),
    [
        ("working_dir: ../app", {"working_dir": "../app"}),
        ("workdir: ~/app/", {"working_dir": "~/app"}),
        ('{"py_modules": ["link"]}', {"modules": ["link"]}),
        ("containerfile: ../app/Dockerfile", {"build": {"context": "../app", "dockerfile": "Dockerfile"}}),
    ],
)
def test_a_path_outside_the_project_is_uploaded_only_if_the_user_wrote_it(written, needs):
    check(written, **needs)
    with pytest.raises(InputError, match=r"The portal asks for .* outside the current folder"):
        check("working_dir: .", **needs)
    with pytest.raises(InputError, match=r"The template would upload .* outside the current folder"):
        check(None, **needs)


def test_naming_a_path_does_not_name_the_folder_around_it():
    with pytest.raises(InputError, match="outside the current folder"):
        check("working_dir: ~/app", working_dir="~")
