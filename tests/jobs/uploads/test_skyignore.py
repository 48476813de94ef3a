import io
import zipfile

from jobdeck.uploads import needed_paths
from jobdeck.uploads.archive import read_archive
from jobdeck.uploads.content import Spool
from jobdeck.uploads.project import Project
from jobs.uploads.packer import needs_of
from tests.helpers import from_file

TASK, JOB_FILE = "workdir: .\nrun: x", "working_dir: .\nentrypoint: x"
NAMES = ["weights", "top", "a/top", "a/runs/1.log", "a/runs/last.log"]
SKYIGNORE = "# what is not needed\n/top\nruns/*.log\n!runs/last.log\n"


def selected(text, lists):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, inside in (dict.fromkeys(NAMES, "") | lists).items():
            archive.writestr(name, inside)
    content.seek(0)
    [need] = needs_of(from_file(text).spec)
    return needed_paths.select(Project(read_archive(content, Spool())), need).files.keys() - lists.keys()


def test_for_a_task_it_takes_the_place_of_gitignore():
    assert selected(TASK, {".gitignore": "weights", ".skyignore": SKYIGNORE}) == {"weights", "a/top", "a/runs/last.log"}
    assert selected(TASK, {".gitignore": "weights"}) == set(NAMES[1:])


def test_a_job_file_does_not_heed_it():
    assert selected(JOB_FILE, {".gitignore": "weights", ".skyignore": SKYIGNORE}) == set(NAMES[1:])
