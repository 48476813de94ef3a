"""One project and job file give one stored upload, however they come."""

import io
import zipfile
from pathlib import Path

import pytest

from jobdeck.errors import InputError
from jobdeck.uploads.limits import ABSENT
from jobdeck.uploads.members import Member
from jobdeck.uploads.packing import pack, pack_archive
from jobs.forecasts.preview import Previewer
from jobs.models import Job, Upload
from jobs.spec import submission
from jobs.submit.request import SubmitRequest
from jobs.uploads import store
from jobs.uploads.packer import scripts_of
from tests.helpers import api_of, job_file, post_json, submit_request
from tests.jobdeck.uploads.test_which_files_are_sent import git, write
from tests.jobs.uploads.helpers import archive_of

FILES = {
    "src/.gitignore": "data/\n*.key",
    "src/main.py": "#!/usr/bin/env python",
    "src/.env": "SECRET",
    "src/id.key": "SECRET",
    "src/data/rows": "SECRET",
    "src/data/loader.py": "",
    "libs/helper.py": "",
    "reqs/all.txt": "-r base.txt",
    "reqs/base.txt": "emoji",
    "notes/private.md": "SECRET",
}
JOB = """
entrypoint: python main.py
image_uri: test.local/ray:1
working_dir: ./src
excludes: [.env]
py_modules: [libs/helper.py]
requirements: reqs/all.txt
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    write(folder, FILES)
    git(folder, "init")
    git(folder, "add", "-f", "src/data/loader.py")
    monkeypatch.chdir(folder)
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def zipped(files, prefix=""):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(prefix + name, content)
    return output.getvalue()


def post(api, archive, query="unwrap=true"):
    return api.post(f"/api/v1/uploads/?{query}", archive, content_type="application/octet-stream").json()


def post_with_job(api, archive, text=JOB, query="unwrap=true"):
    return api.post(f"/api/v1/uploads/?{query}", {"archive": io.BytesIO(archive), "text": text}).json()


def post_as_a_browser(api, files, text=JOB, query=""):
    sent = []
    while True:
        absent = Member.of(ABSENT, "\0".join(files.keys() - set(sent)).encode())
        answer = post_with_job(api, archive_of([absent, *(Member.of(n, files[n]) for n in sent)]), text, query)
        if "wanted" not in answer:
            return answer, sent
        sent += answer["wanted"]


def holds_a_secret():
    return any(
        b"SECRET" in each.content.whole() for upload in Upload.objects.all() for each in store.read_members(upload.pk)
    )


def names_for(user, upload, *entrypoint, **keys):
    return submit_request(user, SubmitRequest(job_file(*entrypoint, **keys), upload=upload)).upload.file_names


def test_the_command_line_a_browser_and_a_zip_give_one_upload(developer, project, tmp_path):
    api, [read] = api_of(developer), submission.read(JOB, submission.Inputs())
    packed, (from_browser, sent) = pack(read.spec.code.local, [Path()]), post_as_a_browser(api, project)
    from_rest = post_with_job(api, zipped(project, "project-main/"))
    assert not any(b"SECRET" in project[name] for name in sent) and not holds_a_secret()
    left_out = "Left out: id.key, data/rows (.gitignore); .env (excludes)."
    assert packed.left_out == from_browser["left_out"] == from_rest["left_out"] == left_out
    (tmp_path / "project.zip").write_bytes(zipped(project))
    assert pack_archive(tmp_path / "project.zip", read.spec.code.local, scripts_of(read.spec)).members == packed.members

    from_cli = post(api, archive_of(packed.members), f"packed_for={packed.packed_for}")
    uploads = [from_browser, from_cli, from_rest, post(api, zipped(project), "")]
    jobs = [submit_request(developer, SubmitRequest(JOB, upload=each["id"])) for each in uploads]
    assert len({job.upload_id for job in jobs} | {job.spec.code.upload for job in jobs}) == 1
    assert jobs[0].upload.file_names == [
        *(".gitignore", ".jobdeck/modules/helper.py", ".jobdeck/requirements.txt", "data/loader.py", "main.py")
    ]
    assert {tuple(job.spec.runtime_env["pip"]) for job in jobs} == {("emoji",)}
    assert [left_out in job.warnings for job in jobs] == [False, False, False, True]
    assert not holds_a_secret()


def test_a_preview_stores_and_removes_nothing(developer, project):
    upload = post(api_of(developer), zipped(project))["id"]
    assert Previewer(SubmitRequest(JOB, upload=upload), developer).preview().jobs[0].spec.runtime_env["pip"] == [
        "emoji"
    ]
    assert Upload.objects.count() == 1 and holds_a_secret()


def test_a_job_that_needs_what_another_left_out_is_refused_until_it_is_sent_again(developer, project):
    api = api_of(developer)
    body = {"text": JOB, "upload": post(api, zipped(project))["id"]}
    first = post_json(api, "jobs/", body, idempotency_key="once").json()
    for folder, lacking in [("notes", "notes/…"), ("src", r"src/\.env")]:
        with pytest.raises(InputError, match=f"needs {lacking}, which was left out"):
            names_for(developer, body["upload"], working_dir=folder, excludes=["!.env"])
    assert post(api, zipped(project))["id"] == body["upload"]
    assert post_json(api, "jobs/", body, idempotency_key="once").json()["jobs"][0]["id"] == first["jobs"][0]["id"]
    assert names_for(developer, body["upload"], working_dir="notes") == ["private.md"]


def test_a_folder_that_is_sent_again_for_new_excludes_replaces_the_first(developer):
    api, files = api_of(developer), {"main.py": b"", ".env": b"SECRET"}
    first, _ = post_as_a_browser(api, files, job_file())
    post_as_a_browser(api, files, job_file(excludes=[".env"]), f"replaces={first['id']}")
    assert Upload.objects.count() == 1 and not holds_a_secret()


def test_a_clone_may_exclude_more_or_start_further_in(developer):
    files = [Member(".env"), Member.of(".gitignore", b"*.py"), Member("src/src/tracked.py")]
    upload = store.save(files, "app", packed_for="src", actor=developer).pk
    assert names_for(developer, upload, working_dir="./src") == [each.name for each in files]
    assert names_for(developer, upload, working_dir="src", excludes=[".env"]) == [".gitignore", "src/src/tracked.py"]
    assert names_for(developer, upload, working_dir="src/src") == ["tracked.py"]
    assert (
        "holds only src"
        in submit_request(developer, SubmitRequest(job_file(working_dir="."), upload=upload)).warnings[0]
    )


@pytest.mark.parametrize(
    ("files", "entrypoint", "folder", "expected"),
    [
        ("src/main.py", "python src/main.py", ".", "src/main.py"),
        ("src/main.py", "python -m src.main", ".", "src/main.py"),
        ("src/main.py", "cd src && python main.py", ".", "src/main.py"),
        ("src/Makefile", "make -C src", ".", "src/Makefile"),
        ("src/main.py", "python main.py", "./src", "main.py"),
        ("src/main.py", "python main.py --out /src/x", ".", "main.py"),
        ("app/app.py", "python app.py", ".", "app.py"),
        ("app/app/main.py", "python app/main.py", ".", "app/main.py"),
        ("project/src/main.py", "python main.py", "src", "main.py"),
    ],
)
def test_the_folder_around_a_zip_stays_if_the_job_names_it(developer, files, entrypoint, folder, expected):
    upload = post(api_of(developer), zipped({files: ""}))["id"]
    assert names_for(developer, upload, entrypoint, working_dir=folder) == [expected]


def test_a_project_without_the_jobs_folder_is_taken_to_be_that_folder(developer):
    upload = post(api_of(developer), zipped({"main.py": "", "lib/a.py": ""}), "name=code.zip")["id"]
    names = names_for(developer, upload, working_dir="src", py_modules=["src/lib"])
    assert names == [".jobdeck/modules/lib/a.py", "lib/a.py", "main.py"]
    assert "The upload has no folder src" in Job.objects.get().warnings[0]


def test_links_in_an_archive_are_followed_as_on_disk(developer):
    links = [Member("src/dataset", link="../shared"), Member("src/self", link="self"), Member("src/up", link=".")]
    upload = post(api_of(developer), archive_of([*links, Member("shared/rows")]))["id"]
    for _ in range(2):  # also once it has been narrowed
        assert names_for(developer, upload, working_dir="src") == ["dataset/rows"]


def test_a_mistyped_working_directory_is_named_as_soon_as_the_folder_is_chosen(developer):
    answer = post_with_job(api_of(developer), zipped({"src/a.py": "", "b.py": ""}), job_file(working_dir="./scr"))
    assert "The upload has no folder scr" in answer["left_out"]
