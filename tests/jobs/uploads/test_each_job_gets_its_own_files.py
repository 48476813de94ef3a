"""The jobs of one file share an upload, and each gets what it would get alone."""

from dataclasses import asdict, replace
from pathlib import Path

import pytest

from jobdeck.errors import InputError
from jobdeck.uploads import hash_list, parts
from jobdeck.uploads.members import Member
from jobdeck.uploads.upload_plan import UploadPlan
from jobs.models import Job
from jobs.spec import submission
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from tests.helpers import api_of, job_file, post_json, submit_request
from tests.jobdeck.uploads.test_which_files_are_sent import write
from tests.jobs.uploads.helpers import archive_of, as_a_pod_gets
from tests.jobs.uploads.test_same_from_everywhere import post, post_with_job, zipped

FILES = {
    ".gitignore": ".local",
    ".local": "top",
    "train/.skyignore": "key.pem",
    "train/.local": "train",
    "train/key.pem": "key",
    "train/t.py": "",
    "eval/e.py": "",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write(tmp_path / "project", FILES)
    (tmp_path / "project/eval/empty").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "project"))


def tasks(*folders):
    return "---\n".join(f"run: x\nresources: {{cpus: 0.1, memory: 0.1}}\nworkdir: {each}\n" for each in folders)


def packed_for(text):
    jobs = [{"code": asdict(job.spec.code.local), "build": None, "scripts": []} for job in submission.read(text)]
    return UploadPlan(jobs, [Path()], None).pack()["upload"]


def uploaded(user, text):
    packed = packed_for(text)
    return post(api_of(user), archive_of(packed.members), f"packed_for={packed.packed_for}")["id"]


def uploads_of_jobs(user, text, upload):
    answer = post_json(api_of(user), "jobs/", {"text": text, "upload": upload}).json()
    assert "jobs" in answer, answer
    return [Job.objects.get(pk=job["id"]).upload_id for job in answer["jobs"]]


@pytest.mark.parametrize(
    "documents",
    [
        [tasks("."), tasks("train")],
        [tasks("~/train"), tasks("~/eval")],
        [tasks("PROJECT/train"), tasks("../project/eval")],
        [job_file(working_dir=".", excludes=["*.pem"]), job_file(working_dir="train", excludes=["t.py"])],
    ],
)
def test_each_gets_what_it_would_get_alone_and_again_later(developer, documents):
    documents = [each.replace("PROJECT", str(Path.cwd())) for each in documents]
    upload = uploaded(developer, text := "---\n".join(documents))
    for _ in range(2):
        got = [store.read_members(each) for each in uploads_of_jobs(developer, text, upload)]
        assert got == [packed_for(each).members for each in documents]


def test_what_is_said_to_be_left_out_for_a_job_is_not_in_its_pod(developer):
    text = tasks(".", "train")
    top, train = map(as_a_pod_gets, uploads_of_jobs(developer, text, uploaded(developer, text)))
    assert "train/.local" not in top and train.keys() == {".skyignore", ".local", "t.py"}
    said = (
        "Left out for the jobs in “.”: .local, train/.local (.gitignore). "
        "Left out for the jobs in “train”: key.pem (.skyignore)."
    )
    assert packed_for(text).left_out == post_with_job(api_of(developer), zipped(FILES), text)["left_out"] == said


def test_a_job_for_which_nothing_was_packed_is_refused(developer):
    with pytest.raises(InputError, match="line 3: workdir: The upload was packed for jobs with other paths"):
        submit_request(developer, SubmitRequest(tasks("."), upload=uploaded(developer, tasks("train", "eval"))))


@pytest.mark.parametrize("folders", [("~/x", "~/y"), ("absent", "train"), ("train", "absent")])
def test_a_project_that_lacks_one_of_several_folders_is_refused(developer, folders):
    api, text = api_of(developer), tasks(*folders)
    assert "the upload has no folder" in str(post_with_job(api, zipped(FILES), text))
    with pytest.raises(
        InputError, match=r"line 7: workdir: The jobs start in .* the upload has no folder (~/x|absent)"
    ):
        submit_request(developer, SubmitRequest(text, upload=post(api, zipped(FILES))["id"]))


def test_a_list_cannot_lead_outside_or_name_what_is_not_there():
    file = Member.of("../outside", b"x")
    with pytest.raises(InputError, match="leads outside"):
        parts.take(parts.join({"list": [file]}), "list")
    with pytest.raises(InputError, match="does not hold it"):
        parts.take([replace(hash_list.write([file]), name="list")], "list")


def test_one_steps_part_does_not_serve_a_step_with_another_folder(developer):
    """A clone has only that, and it may hold what the other step leaves out."""
    text = tasks(".", "train")
    for part in uploads_of_jobs(developer, text, uploaded(developer, text)):
        with pytest.raises(InputError, match="Upload the folder again"):
            submit_request(developer, SubmitRequest(text, upload=part))
