import hashlib
import io
import tarfile
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from jobs.backends.local.outputs import LocalFolder
from jobs.models import Job, Output, OutputFile
from jobs.ops import retention
from jobs.outputs import copying
from jobs.outputs.archive import OutputArchive
from jobs.outputs.listing import Listing
from portal.core.files import store
from portal.core.models import FilePart
from tests.helpers import admit, api_of, browser_of, finish, submit

FILES = {"empty": b"", "a/größe.txt": b"x" * 700, "b" * 150: bytes(range(256)) * 3, "plot.svg": b"<svg/>"}


@pytest.fixture
def leave(developer, cluster, tmp_path, monkeypatch):
    """Makes a job whose pods have left these files."""
    monkeypatch.setattr(store, "PART_BYTES", 500)

    def make(*pods):
        job = admit(submit(developer))
        attempt = job.attempts.get()
        job.attempts.update(started_at=timezone.now())
        for index, files in enumerate(pods):
            pod = attempt.pods.create(name=f"p{index}", group="main", index=index, seen_at=timezone.now())
            for name, content in files.items():
                (path := tmp_path / job.pk / pod.name / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            output = attempt.outputs.create(pod=pod, state=Output.State.SAVED)
            assert copying.copy(output, LocalFolder(tmp_path / job.pk / pod.name), lambda: True)
        finish(job)
        return job

    return make


def body(response):
    async def read():
        return b"".join([piece async for piece in response.streaming_content])

    return async_to_sync(read)()


def test_the_archive_is_a_tar_in_which_each_file_is_where_the_listing_says(leave, developer):
    job, api = leave(FILES, {"other": b"2"}), api_of(developer)
    listing = api.get(f"/api/v1/jobs/{job.pk}/outputs/").json()
    response = api.get(f"/api/v1/jobs/{job.pk}/outputs/archive/")
    data, expected = body(response), {f"main-0/{name}": it for name, it in FILES.items()} | {"main-1/other": b"2"}
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        assert {it.name.removeprefix(f"{job.pk}/"): tar.extractfile(it).read() for it in tar} == expected
    assert {it["path"]: data[it["archive_offset"] :][: it["size"]] for it in listing["files"]} == expected
    assert [it["sha256"] for it in listing["files"]] == [
        hashlib.sha256(expected[it["path"]]).hexdigest() for it in listing["files"]
    ]
    assert (response["ETag"], int(response["Content-Length"])) == (f'"{listing["archive_version"]}"', len(data))
    assert listing["is_complete"]


def test_any_range_of_the_archive_is_that_part_of_the_whole(leave):
    archive = OutputArchive(Listing(leave(FILES, FILES).attempts.get()).files, "top", 0)
    whole = b"".join(archive.read(0, archive.size))

    @given(st.integers(0, archive.size), st.integers(0, archive.size))
    @hypothesis_settings(suppress_health_check=list(HealthCheck))
    def check(start, end):
        assert b"".join(archive.read(min(start, end), max(start, end))) == whole[min(start, end) : max(start, end)]

    check()


@pytest.mark.parametrize(
    ("headers", "status", "part"),
    [
        ({}, 200, slice(None)),
        ({"Range": "bytes=600-"}, 206, slice(600, None)),
        ({"Range": "bytes=10-19"}, 206, slice(10, 20)),
        ({"Range": "bytes=700-9999"}, 206, slice(700, None)),
        ({"Range": "bytes=-5"}, 206, slice(-5, None)),
        ({"Range": "bytes=600-", "If-Range": '"another"'}, 200, slice(None)),
        ({"Range": "bytes=1-2,5-6"}, 200, slice(None)),
        ({"Range": "bytes=768-"}, 416, None),
    ],
)
def test_a_download_resumes(leave, developer, headers, status, part):
    path = f"/api/v1/jobs/{leave(FILES).pk}/outputs/file/"
    response = api_of(developer).get(path, {"path": "b" * 150}, headers=headers)
    assert response.status_code == status
    assert part is None or body(response) == FILES["b" * 150][part]


@pytest.mark.parametrize(("name", "kind"), [("plot.svg", "image/svg+xml"), ("a.html", "application/octet-stream")])
def test_a_browser_never_opens_an_output_as_a_page(leave, developer, name, kind):
    job = leave({name: b"<script>alert(1)</script>"})
    response = browser_of(developer).get(f"/api/v1/jobs/{job.pk}/outputs/file/", {"path": name})
    assert (response["Content-Type"], response["X-Content-Type-Options"]) == (kind, "nosniff")
    assert response["Content-Disposition"].startswith("attachment")
    assert response["Content-Security-Policy"].startswith("sandbox")


def test_only_those_who_see_a_job_get_its_outputs(leave, outsider):
    job = leave(FILES)
    for route in ("", "archive/", "file/?path=empty"):
        assert api_of(outsider).get(f"/api/v1/jobs/{job.pk}/outputs/{route}").status_code == 404
    assert browser_of(outsider).get(f"/jobs/{job.pk}/attempts/1/outputs/").status_code == 404


@pytest.mark.parametrize("name", [b"/etc/passwd", b"../up", b"a/../../up", b"a//b", b"", b"./a"])
def test_a_name_that_a_pod_makes_up_leads_nowhere(name):
    assert copying.safe_path(name) == ""


def test_a_name_that_grows_too_long_is_shortened_and_stays_its_own():
    one, two = (copying.safe_path(b"\xff" * 100 + middle + b"\xff" * 100 + b".txt") for middle in (b"1", b"2"))
    assert one != two and one.endswith(".txt") and len(one.encode()) <= 240


def test_two_names_never_become_one(leave):
    files = Listing(leave({"a\nb": b"1", "a%0Ab": b"22"}).attempts.get()).files
    assert [(each.path[:6], each.size) for each in files] == [("a%0Ab~", 1), ("a%0Ab", 2)]


def test_a_pod_keeps_its_folder_when_another_was_lost(leave):
    attempt = leave({"r.txt": b"1"}, {}).attempts.get()
    attempt.outputs.filter(pod__index=1).update(state=Output.State.LOST)
    attempt.outcome = "cancelled"
    assert [each.path for each in Listing(attempt).files] == ["main-0/r.txt"]


def preview(job, user, path):
    return browser_of(user).get(f"/jobs/{job.pk}/attempts/1/outputs/", {"path": path}).context["preview"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'name,loss\n"a, b",0.5\n'),
        ("T.CSV", "\ufeffname;loss\r\n\r\na, b;0.5\r\n;\r\n"),
        ("t.tsv", "name\tloss\na, b\t0.5"),
    ],
)
def test_a_table_is_previewed_however_it_was_saved(leave, developer, name, text):
    assert preview(leave({name: text.encode()}), developer, name).rows == [["name", "loss"], ["a, b", "0.5"]]


def test_text_stays_text_and_other_files_are_not_shown(leave, developer, monkeypatch):
    monkeypatch.setattr(store, "PART_BYTES", 2**20)
    job = leave({"a.html": b"<b>" + "é".encode() * 40_000, "model.pt": b"PK\0\0"})
    page = browser_of(developer).get(f"/jobs/{job.pk}/attempts/1/outputs/", {"path": "a.html"}).text
    assert "&lt;b&gt;éé" in page and "only its start" in page and "\N{REPLACEMENT CHARACTER}" not in page
    assert preview(job, developer, "model.pt").text == ""


def test_folders_are_listed_in_the_order_of_their_numbers(leave, developer):
    job = leave({"z": b"", "step-1000/a": b"12", "step-900/a": b"1", "step-900/deep/b": b"1"})
    rows = browser_of(developer).get(f"/jobs/{job.pk}/attempts/1/outputs/").context["rows"]
    assert [(name, entry.size) for name, entry, _ in rows] == [("step-900/", 2), ("step-1000/", 2), ("z", 0)]


def test_old_outputs_are_removed_and_say_so(leave, developer):
    old, new = leave(FILES), leave({"a": b"1"})
    long_ago = timezone.now() - timedelta(days=91)
    Output.objects.update(created_at=long_ago)
    Job.objects.filter(pk=old.pk).update(ended_at=long_ago)
    retention.sweep()
    listing = api_of(developer).get(f"/api/v1/jobs/{old.pk}/outputs/").json()
    assert (listing["files"], listing["problems"]) == ([], ["The outputs were removed 90 days after the job ended."])
    assert [each.output.attempt.job for each in OutputFile.objects.all()] == [new]
    assert [new.pk in each.name for each in FilePart.objects.filter(expires_at=None)] == [True]
