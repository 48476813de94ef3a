"""Each archive is read in a process that has little memory and CPU time."""

import bz2
import gzip
import io
import struct
import subprocess
import sys
import tarfile
import zipfile

import pytest

from jobdeck.uploads.limits import ABSENT
from jobdeck.uploads.members import Member
from tests.helpers import ROOT
from tests.jobs.uploads.helpers import archive_of

READ = """
import resource, sys
from jobdeck.uploads import archive, content, needed_paths, project
from jobdeck.errors import InputError
resource.setrlimit(resource.RLIMIT_AS, (450 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    members = archive.read_archive(open(sys.argv[1], "rb"), content.Spool())
    [selection] = needed_paths.read_all(project.Project(members), [needed_paths.Need(".")])
    print(len(selection.files), "files")
except InputError as error:
    print(error)
"""
MIB = bytes(2**20)


def bzip2_zip(stated_size):
    """500 MiB of zeros."""
    compressor = bz2.BZ2Compressor()
    stream = b"".join(compressor.compress(MIB) for _ in range(500)) + compressor.flush()
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr("zeros", stream)
        archive.filelist[0].compress_type, archive.filelist[0].file_size = zipfile.ZIP_BZIP2, stated_size
    return output.getvalue()


def long_header(kind):
    header = tarfile.TarInfo("long")
    header.type, header.size = kind, 200 * 2**20
    rest = tarfile.TarInfo("file").tobuf() + bytes(1024)
    return gzip.compress(header.tobuf()) + gzip.compress(b"1" * 2**20) * 200 + gzip.compress(rest)


def long_zip_directory():
    entries = struct.pack("<4s24xH16x", b"PK\1\2", 1) + b"x"
    return b"PK" + entries * 2_000_000 + struct.pack("<4s8xII2x", b"PK\5\6", len(entries) * 2_000_000, 2)


def doubling_links():
    links = [Member(f"{level}/{name}", link=f"../{level + 1}") for level in range(30) for name in "ab"]
    return archive_of([*links, Member("30/file")])


CASES = {
    "bzip2 that understates its size": (lambda: bzip2_zip(10), "not a readable"),
    "a GNU name of 200 MiB": (lambda: long_header(tarfile.GNUTYPE_LONGNAME), "longer than"),
    "a pax header of 200 MiB": (lambda: long_header(tarfile.XHDTYPE), "longer than"),
    "a path of 7,000 folders": (lambda: archive_of([Member("a/" * 7000 + "x")]), "longer than the limit"),
    "many deep paths": (lambda: archive_of(Member("a/" * 500 + str(n)) for n in range(5000)), "5000 files"),
    "many deep folders": (
        lambda: archive_of([Member.of(ABSENT, "\0".join(f"{n}/" + "a/" * 500 for n in range(5000)).encode())]),
        "more than the limit of 500,000",
    ),
    "a directory of two million entries": (long_zip_directory, "more than the limit of 50,000"),
    "links that double at each level": (doubling_links, "than the limit"),
    "a pattern of many stars": (
        lambda: archive_of(
            [Member.of(".gitignore", b"*a" * 40 + b"b\n" + b"**/a/" * 40 + b"b/*"), Member("a/" * 99 + "a" * 200)]
        ),
        "2 files",
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_it_is_read_or_refused_within_a_cap(case, tmp_path):
    make, expected = CASES[case]
    (tmp_path / "archive").write_bytes(make())
    result = subprocess.run(
        [sys.executable, "-c", READ, tmp_path / "archive"], capture_output=True, text=True, cwd=ROOT
    )
    assert expected in result.stdout, (result.returncode, result.stderr)
