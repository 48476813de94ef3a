import gzip
import io
import lzma
import random
import tarfile
import zipfile
import zlib

import pytest

from jobdeck.errors import InputError
from jobdeck.uploads import limits
from jobdeck.uploads.archive import read_archive
from jobdeck.uploads.content import PIECE_BYTES, Spool
from jobdeck.uploads.members import Member
from tests.jobs.uploads.helpers import archive_of


def zipped(files, method=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return output.getvalue()


def read(data):
    return read_archive(io.BytesIO(data), Spool())


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_zip_and_a_tar_of_one_folder_give_the_same_files(method, compression, tmp_path):
    from_zip = zipped({"app\\b.py": "2" * 99, "app/é.py": "2" * 99, "__MACOSX/app/._b.py": ""}, method)
    (tmp_path / "b.py").write_text("2" * 99)
    (tmp_path / "é.py").hardlink_to(tmp_path / "b.py")
    with tarfile.open(fileobj=(from_tar := io.BytesIO()), mode=f"w:{compression}") as tar:
        for name in ("é.py", "b.py"):
            tar.add(tmp_path / name, f"./app/{name}")
    assert (
        read(from_zip)
        == read(from_tar.getvalue())
        == [Member.of("app/b.py", b"2" * 99), Member.of("app/é.py", b"2" * 99)]
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (zipped({"../up": "x"}), "leads outside"),
        (archive_of([Member("/etc/x")]), "leads outside"),
        (archive_of([Member("a/link", link="../..")]), "leads outside"),
        (archive_of([Member("a/top", link=".."), Member("out", link="a/top/..")]), "leads outside"),
        (archive_of([Member("link", link="."), Member("link.txt"), Member("link/x")]), "not a folder"),
        (zipped({"n" * 1025: ""}), "longer than the limit"),
        (zipped({"big": "0" * 2000}), "limit of 1 GiB"),
        (zipped({"folder/": ""}), "no files"),
        (b"print('not an archive')", "not a readable"),
        (zipped({"a": "x" * 900})[:-30], "not a readable"),
        (archive_of([Member.of("a", b"x")])[:-8] + bytes(8), "not a readable"),
        (lzma.compress(gzip.decompress(archive_of([Member.of("a", b"x")])))[:-20], "not a readable"),
        (gzip.decompress(archive_of([Member.of("a", b"x" * 900)]))[:1000], "not a readable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_harmful_or_broken_archive_is_refused(data, words, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 1000)
    with pytest.raises(InputError, match=words):
        read(data)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_file_of_several_pieces_comes_out_as_it_went_in(method):
    data = bytes(2 * PIECE_BYTES) + random.Random(0).randbytes(200_001)
    members = read(zipped({"large": data, "small": "after"}, method))
    with tarfile.open(fileobj=io.BytesIO(archive_of(members))) as tar:
        assert [tar.extractfile(each).read() for each in tar] == [data, b"after"]
    assert members[0] == Member.of("large", data)


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_that_does_not_say_how_its_names_are_written_keeps_them(encoding):
    name = "größe".encode(encoding)
    assert read(zipped({"N" * len(name): ""}).replace(b"N" * len(name), name)) == [Member("größe")]


def test_an_xz_that_asks_for_much_memory_is_refused():
    packed = bytearray(lzma.compress(gzip.decompress(archive_of([Member("a")]))))
    assert read(packed) == [Member("a")]
    packed[16] = 36  # a dictionary of 1 GiB, in the block's header
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    with pytest.raises(InputError, match="not a readable"):
        read(packed)
