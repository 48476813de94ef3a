"""Outputs as a .tar that is never built whole. Every byte's place is known, so a download can resume anywhere."""

import hashlib
import tarfile
from collections.abc import Iterator, Sequence
from itertools import accumulate

from jobdeck.text.pieces import Reader
from jobs.outputs.listing import ListedFile
from portal.core.files import store

_END = bytes(2 * tarfile.BLOCKSIZE)


class OutputArchive:
    def __init__(self, files: Sequence[ListedFile], folder: str, modified_at: int) -> None:
        """Everything lies in `folder`."""
        self.files, self._headers = files, [_header(each, folder, modified_at) for each in files]
        sizes = (len(header) + each.size + _padding(each) for header, each in zip(self._headers, files, strict=True))
        *self._starts, last = accumulate(sizes, initial=0)
        self.size = last + len(_END)
        self.offsets = [start + len(header) for start, header in zip(self._starts, self._headers, strict=True)]

    @property
    def version(self) -> str:
        """It changes whenever a byte does."""
        return hashlib.sha256(b"".join([*self._headers, *(each.sha256.encode() for each in self.files)])).hexdigest()

    def read(self, start: int, end: int) -> Iterator[bytes]:
        def within(place: int, size: int) -> tuple[int, int]:
            return min(max(start - place, 0), size), min(max(end - place, 0), size)

        ends = {each.stored_name: each.offset + each.size for each in self.files}
        stored, position = Reader([]), ("", 0)
        for file, header, place, offset in zip(self.files, self._headers, self._starts, self.offsets, strict=True):
            yield header[slice(*within(place, len(header)))]
            first, last = within(offset, file.size)
            if first < last:
                if position != (file.stored_name, file.offset + first):  # most files follow the one before
                    stored = Reader(store.read(file.stored_name, file.offset + first, ends[file.stored_name]))
                yield from stored.take(last - first)
                position = (file.stored_name, file.offset + last)
            yield bytes(_padding(file))[slice(*within(offset + file.size, _padding(file)))]
        yield _END[slice(*within(self.size - len(_END), len(_END)))]


def _header(file: ListedFile, folder: str, modified_at: int) -> bytes:
    info = tarfile.TarInfo(f"{folder}/{file.path}")
    info.size, info.mtime, info.mode = file.size, modified_at, 0o755 if file.is_executable else 0o644
    return info.tobuf(encoding="utf-8")


def _padding(file: ListedFile) -> int:
    return -file.size % tarfile.BLOCKSIZE
