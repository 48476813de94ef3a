"""Reading any archive that someone hands in, in one pass and in pieces."""

import bz2
import contextlib
import copy
import errno
import gzip
import lzma
import re
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from jobdeck.errors import InputError
from jobdeck.text.files import Readable
from jobdeck.text.pieces import Reader
from jobdeck.uploads import limits
from jobdeck.uploads.content import PIECE_BYTES, Content, Spool, pieces_of, to_its_end
from jobdeck.uploads.members import Member, checked

_LONG_HEADERS = (b"L", b"K", b"x", b"X", b"g")  # GNU's long names and links, and pax's attributes
_MAX_HEADER_BYTES = 16 * 2**10
_MAX_ZIP_DIRECTORY_BYTES = 32 * 2**20
_ZIP_IS_UTF8 = 0x800
_MAX_LZMA_MEMORY = 2**27  # twice what `xz -9` needs
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def read_archive(file: Readable, spool: Spool) -> list[Member]:
    """Its members, which are safe to unpack. Their contents are in `spool`."""
    return checked(unchecked_members(file, spool))


def unchecked_members(file: Readable, spool: Spool) -> Iterator[Member]:
    deadline = limits.Deadline("Reading the archive", limits.MAX_COPY_CPU_S)
    source = Reader(deadline.during(iter(partial(file.read, 2**16), b"")))
    try:
        if source.peek(2) != b"PK":
            yield from _tar_members(source, spool, deadline)
            return
        with tempfile.TemporaryFile() as whole:  # a zip is read from its end
            whole.writelines(to_its_end(source))
            is_zip = zipfile.is_zipfile(whole)
            whole.seek(0)
            if is_zip:
                yield from _zip_members(whole, spool, deadline)
            else:
                yield from _tar_members(Reader(to_its_end(whole)), spool, deadline)
    except (*_DAMAGE, KeyError, ValueError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise InputError("The folder for temporary files has no room for this archive.") from None
        raise InputError("This is not a readable .zip, .tar or .tar.gz archive.") from None


class _CheckedHeader(tarfile.TarInfo):
    """tarfile reads a long header whole, however long it is, and parses some in quadratic time."""

    def _proc_member(self, tar: Any) -> Any:
        if self.size < 0:
            raise tarfile.ReadError
        text = tar.fileobj.peek(min(self.size, _MAX_HEADER_BYTES)) if self.type in _LONG_HEADERS else b""
        if len(text) == _MAX_HEADER_BYTES or re.search(rb"(?<!\d)\d{256}", text) or len(tar.pax_headers) > 100:
            raise InputError("A file's name or attributes are longer than an archive's may be.")
        if self.type == tarfile.GNUTYPE_SPARSE or b" GNU.sparse." in text:
            raise InputError("It has a sparse file. Make the archive without tar's --sparse.")
        return super()._proc_member(tar)  # type: ignore[misc]


def _tar_members(source: Reader, spool: Spool, deadline: limits.Deadline) -> Iterator[Member]:
    contents: dict[str, Content] = {}  # for hard links, each of which tarfile would search the whole archive for
    plain: Any = Reader(deadline.during(_within_size(_decompressed(source))))
    with tarfile.open(fileobj=plain, mode="r:", tarinfo=_CheckedHeader) as tar:
        for info in tar:
            deadline.check()
            info.pax_headers = {}  # tarfile keeps every header
            if info.isdir() or info.issym():
                yield Member(info.name, is_folder=info.isdir(), link=info.linkname)
                continue
            if info.isdev():
                raise InputError(f"{info.name} is a device or a pipe, which cannot be uploaded.")
            if info.size > limits.MAX_CONTENT_BYTES:
                raise InputError(limits.TOO_LARGE)
            contents[info.name] = contents[info.linkname] if info.islnk() else spool.add(pieces_of(plain, info.size))
            yield Member(info.name, contents[info.name], bool(info.mode & 0o100))
    for _ in to_its_end(plain):  # where its checksum is
        pass


def _decompressed(source: Any) -> Iterator[bytes]:
    start = source.peek(8)
    if start.startswith(b"\xfd7zXZ"):
        yield from _from_lzma(source)
    elif start.startswith((b"\x1f\x8b", b"BZh")):
        with (bz2.open if start.startswith(b"BZh") else gzip.open)(source) as file:
            yield from to_its_end(file)
    else:
        yield from to_its_end(source)


def _within_size(pieces: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > limits.MAX_ARCHIVE_BYTES:
            raise InputError(limits.TOO_LARGE)
        yield piece


def _from_lzma(source: Reader) -> Iterator[bytes]:
    """lzma.open would take as much memory as the stream asks for."""
    data = source.read(2**16)
    while data:  # one stream may follow another
        decompressor = lzma.LZMADecompressor(memlimit=_MAX_LZMA_MEMORY)
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or source.read(2**16)):
                raise EOFError
            yield decompressor.decompress(data, PIECE_BYTES)
            data = b""
        data = (decompressor.unused_data + source.read(2**16)).lstrip(b"\0")


def _zip_members(file: IO[bytes], spool: Spool, deadline: limits.Deadline) -> Iterator[Member]:
    # zipfile loads the whole directory at once. The margin is for the directories of zips inside this one.
    entries, length = sum(piece.count(b"PK\1\2") for piece in to_its_end(file)), file.tell()
    directory_bytes = zipfile._EndRecData(file)[zipfile._ECD_SIZE]  # type: ignore[attr-defined]
    if entries > 4 * limits.MAX_FILES or directory_bytes > _MAX_ZIP_DIRECTORY_BYTES:
        raise InputError(limits.TOO_MANY)
    with zipfile.ZipFile(file) as archive:
        if sum(info.file_size for info in archive.infolist()) > limits.MAX_CONTENT_BYTES:
            raise InputError(limits.TOO_LARGE)
        if sum(info.compress_size for info in archive.infolist()) > length:  # its entries overlap
            raise zipfile.BadZipFile
        for info in archive.infolist():
            name, mode = _name_of(info), info.external_attr >> 16
            content = spool.add(deadline.during(_unzip(archive, info)))
            if stat.S_ISLNK(mode):
                yield Member(name, link=content.head().decode())
            elif name.endswith("/"):
                yield Member(name, is_folder=True)
            else:
                yield Member(name, content, bool(mode & 0o100))


def _name_of(info: zipfile.ZipInfo) -> str:
    """The zip tools of Linux and macOS write UTF-8 without saying so, and zipfile then reads it as DOS would."""
    name = info.filename
    if not info.flag_bits & _ZIP_IS_UTF8:
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _unzip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    checksum = 0
    with _open_entry(archive, info) as entry:
        for piece in pieces_of(entry, info.file_size):
            checksum = zlib.crc32(piece, checksum)
            yield piece
    if checksum != info.CRC:
        raise zipfile.BadZipFile


@contextlib.contextmanager
def _open_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[Readable]:
    """zipfile expands no more than it is asked for only with deflate."""
    if info.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with archive.open(info) as entry:
            yield entry
        return
    as_stored = copy.copy(info)
    as_stored.compress_type, as_stored.file_size = zipfile.ZIP_STORED, info.compress_size
    del as_stored.CRC
    with archive.open(as_stored) as stream:
        if info.compress_type == zipfile.ZIP_BZIP2:
            with bz2.open(stream) as expanded:
                yield expanded
        else:  # the same stream as in a .lzma file, after another header
            header = stream.read(9)[4:] + b"\xff" * 8
            yield Reader(_from_lzma(Reader(chain([header], to_its_end(stream)))))
