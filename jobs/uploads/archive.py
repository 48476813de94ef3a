"""Any archive that someone hands in, rewritten as one plain .tar.gz that is safe to unpack."""

import bz2
import copy
import gzip
import io
import lzma
import posixpath
import re
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise
from typing import IO, Any

from jobs.uploads import limits
from portal.text.problems import InputError

MAX_ARCHIVE_BYTES = 160 * 2**20  # room for the headers of an uncompressed archive
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_LONG_HEADERS = (b"L", b"K", b"x", b"X", b"g")  # GNU's long names and links, and pax's attributes
_MAX_HEADER_BYTES = 16 * 2**10
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class Member:
    name: str
    content: bytes = b""
    is_executable: bool = False
    is_folder: bool = False
    link: str = ""


def read_archive(file: IO[bytes]) -> list[Member]:
    members: dict[str, Member] = {}
    size = 0
    try:
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        file.seek(0)
        for count, member in enumerate(_zip_members(file) if is_zip else _tar_members(file), start=1):
            size += len(member.content)
            if count > limits.MAX_FILES or size > limits.MAX_CONTENT_BYTES:
                raise InputError(limits.TOO_MANY if count > limits.MAX_FILES else limits.TOO_LARGE)
            limits.require_short(member.name)
            limits.require_short(member.link)
            name = posixpath.normpath(member.name)
            if name != "." and name.split("/")[0] != "__MACOSX":
                members[name] = replace(member, name=name)
    except (*_DAMAGE, KeyError, ValueError):
        raise InputError("This is not a readable .zip, .tar or .tar.gz archive.") from None
    _refuse_escapes(members.values())
    if all(member.is_folder for member in members.values()):
        raise InputError("There are no files in it.")
    return sorted(members.values(), key=lambda member: member.name)


def write_archive(members: Iterable[Member]) -> bytes:
    """The same members always give the same bytes."""
    output = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=output, mode="wb", compresslevel=3, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for member in members:
            info = tarfile.TarInfo(member.name)
            info.type = tarfile.DIRTYPE if member.is_folder else tarfile.SYMTYPE if member.link else tarfile.REGTYPE
            info.mode = 0o755 if member.is_executable or member.is_folder else 0o644
            info.size, info.linkname = len(member.content), member.link
            info.mtime = 946_684_800  # zip tools refuse 1970
            tar.addfile(info, io.BytesIO(member.content))
    return output.getvalue()


def _refuse_escapes(members: Iterable[Member]) -> None:
    # In this order, what lies inside something comes straight after it.
    ordered = sorted(members, key=lambda member: member.name.replace("/", "\0"))
    for member in ordered:
        name = member.name
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.link)) if member.link else name
        limits.require_printable(name)
        # Down through another link and then up, a link ends elsewhere than its text says.
        turns_back = ".." in dropwhile(lambda part: part in ("..", ".", ""), member.link.split("/"))
        if turns_back or any(f"{path}/".startswith(("/", "../")) for path in (name, target)):
            raise InputError(f"{name} leads outside the folder.")
    for outer, member in pairwise(ordered):
        if not outer.is_folder and member.name.startswith(f"{outer.name}/"):
            raise InputError(f"{member.name} lies inside something that is not a folder.")


class _CheckedHeader(tarfile.TarInfo):
    """tarfile reads a long header whole, however long it is, and parses some in quadratic time."""

    def _proc_member(self, tar: Any) -> Any:
        text = b""
        if self.type in _LONG_HEADERS:
            start, text = tar.fileobj.tell(), tar.fileobj.read(min(self.size, _MAX_HEADER_BYTES))
            tar.fileobj.seek(start)
        if len(text) == _MAX_HEADER_BYTES or re.search(rb"(?<!\d)\d{256}", text) or len(tar.pax_headers) > 100:
            raise InputError("A file's name or attributes are longer than an archive's may be.")
        if self.type == tarfile.GNUTYPE_SPARSE or b" GNU.sparse." in text:
            raise InputError("It has a sparse file. Make the archive without tar's --sparse.")
        if self.size < 0:
            raise tarfile.ReadError
        return super()._proc_member(tar)  # type: ignore[misc]


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    contents: dict[str, bytes] = {}  # for hard links, each of which tarfile would search the whole archive for
    deadline = limits.Deadline("Reading the archive")
    with tempfile.TemporaryFile() as plain:
        _decompress(file, plain)
        with tarfile.open(fileobj=plain, mode="r:", tarinfo=_CheckedHeader) as tar:
            for info in tar:
                deadline.check()
                info.pax_headers = {}  # tarfile keeps every header
                if info.isdir() or info.issym():
                    yield Member(info.name, is_folder=info.isdir(), link=info.linkname)
                    continue
                if info.size > limits.MAX_CONTENT_BYTES:
                    raise InputError(limits.TOO_LARGE)
                source = io.BytesIO(contents[info.linkname]) if info.islnk() else tar.extractfile(info)
                if source is None:
                    raise InputError(f"{info.name} is a device or a pipe, which cannot be uploaded.")
                contents[info.name] = source.read()
                yield Member(info.name, contents[info.name], bool(info.mode & 0o100))


def _decompress(file: IO[bytes], plain: IO[bytes]) -> None:
    start = file.read(8)
    file.seek(0)
    source = next((opener(file) for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), file)
    while piece := source.read(2**20):
        plain.write(piece)
        if plain.tell() > limits.MAX_CONTENT_BYTES + limits.MAX_FILES * 3 * 2**10:  # with each file's headers
            raise InputError(limits.TOO_LARGE)
    plain.seek(0)


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    # zipfile loads the whole directory at once. The margin is for the directories of zips inside this one.
    if sum(piece.count(b"PK\1\2") for piece in iter(lambda: file.read(2**20), b"")) > 4 * limits.MAX_FILES:
        raise InputError(limits.TOO_MANY)
    length = file.tell()
    with zipfile.ZipFile(file) as archive:
        if sum(info.file_size for info in archive.infolist()) > limits.MAX_CONTENT_BYTES:
            raise InputError(limits.TOO_LARGE)
        if sum(info.compress_size for info in archive.infolist()) > length:  # its entries overlap
            raise zipfile.BadZipFile
        for info in archive.infolist():
            name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
            if stat.S_ISLNK(mode):
                yield Member(name, link=_unzip(archive, info).decode())
            else:
                yield Member(name, _unzip(archive, info), bool(mode & 0o100), is_folder=name.endswith("/"))


def _unzip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    """No more than the size that it states. zipfile keeps to that only for deflate."""
    most = info.file_size + 1
    if info.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        return archive.open(info).read(most)
    as_stored = copy.copy(info)
    as_stored.compress_type, as_stored.file_size = zipfile.ZIP_STORED, info.compress_size
    del as_stored.CRC
    data = archive.read(as_stored)
    if info.compress_type == zipfile.ZIP_BZIP2:
        content = bz2.BZ2Decompressor().decompress(data, most)
    else:  # the same stream as in a .lzma file, after another header
        header = data[4:9] + b"\xff" * 8
        content = lzma.LZMADecompressor(lzma.FORMAT_ALONE, 2**27).decompress(header + data[9:], most)
    if zlib.crc32(content[: info.file_size]) != info.CRC:
        raise zipfile.BadZipFile
    return content[: info.file_size]
