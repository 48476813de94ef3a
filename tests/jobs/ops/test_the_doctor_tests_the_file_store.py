import pytest

from jobs.management.commands import doctor
from portal.core.files import store
from portal.core.models import FilePart
from tests.helpers import api_of
from tests.services.file_store import break_folder, keys_in_bucket, keys_in_folder

pytestmark = pytest.mark.usefixtures("db")


def test_it_says_where_files_are_and_what_waits_and_leaves_no_probe(use_folder, settings, operator):
    store.write("uploads/a", [bytes(2048)])
    [result] = doctor._file_store()
    assert result.remark == ": files are kept in the database. Nothing waits to be moved."
    use_folder()
    [result] = doctor._file_store()
    assert result.remark.endswith(f"{settings.DATA_DIR}/files. Still to be moved there: 2 KiB in the database.")
    assert (FilePart.objects.count(), keys_in_folder()) == (1, set())
    assert 'jobdeck_file_store_bytes{place="database"} 2048.0' in api_of(operator).get("/metrics").text


def test_a_folder_that_does_not_work_or_is_another_one_is_a_fault(in_folder, settings, tmp_path):
    store.write("uploads/a", [b"bytes"])
    break_folder()
    [result] = doctor._file_store()
    assert "does not work" in result.fault and "Make room" in result.fix
    settings.DATA_DIR = tmp_path / "another"
    _, result = doctor._file_store()
    assert "is missing" in result.fault and "Use the data folder that has them" in result.fix


def test_files_in_a_bucket_that_is_no_longer_set_are_a_fault(in_s3, s3, settings):
    store.write("uploads/a", [b"bytes"])
    [result] = doctor._file_store()
    assert f"/ at {s3.endpoint}." in result.remark and len(keys_in_bucket(s3)) == 1
    for settings.S3_URL, fault in [("", "is not set"), (s3.new_url(), "is missing")]:
        works, result = doctor._file_store()
        assert not works.fault and fault in result.fault and "Set JOBDECK_S3_URL" in result.fix
    settings.S3_URL = s3.new_url().replace(s3.secret, "wrong")
    [result] = doctor._file_store()
    assert "SignatureDoesNotMatch" in result.fault and "Check JOBDECK_S3_URL" in result.fix
