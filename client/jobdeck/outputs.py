"""Fetching a job's outputs. Every file is checked, and a download goes on where an earlier one stopped."""

import hashlib
import logging
import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from jobdeck.errors import JobdeckError, PortalUnreachable
from jobdeck.rest import RestApi
from jobdeck.text.amounts import say_count, say_memory

logger = logging.getLogger(__name__)

PIECE_BYTES = 2**20
File = dict[str, Any]


class OutputDownload:
    """The files of one attempt that `paths` name, or all of them."""

    def __init__(self, api: RestApi, job_id: str, paths: list[str], attempt: int | None) -> None:
        listing = api.retrying(api.get, f"jobs/{job_id}/outputs/", attempt=attempt)
        self.files, unknown = _chosen(listing["files"], paths or ["."])
        self.size = sum(file["size"] for file in self.files)
        troubles = _troubles(listing) + [f"There is no output {path}." for path in unknown]
        self.remarks: list[str] = [*listing["remarks"], *troubles]
        self.is_whole = not troubles and bool(listing["files"] or not listing["remarks"])
        self._archive = _Archive(api, job_id, listing)

    def fetch(self, folder: Path, on_progress: Callable[[int], None] = lambda count: None) -> list[Path]:
        """`on_progress` is given each further count of bytes."""
        for file in self.files:
            try:
                for count in _fetch(self._archive, file, _target(folder, file["path"])):
                    on_progress(count)
            except JobdeckError as error:
                raise type(error)(f"{file['path']} cannot be fetched. {error}") from None
            except OSError as error:
                raise JobdeckError(f"{folder / file['path']} cannot be written: {error.strerror}.") from None
        if self.files:
            had = self.size - self._archive.received
            kept = f" {say_memory(had)} of that was there already." * (had > 0)
            files = say_count(len(self.files), "file")
            logger.info("Downloaded %s, %s, to %s.%s", files, say_memory(self.size), folder, kept)
        return [folder / file["path"] for file in self.files]


def _troubles(listing: dict[str, Any]) -> list[str]:
    troubles = listing["problems"] or ["The job has not ended, so more may come."] * (not listing["is_complete"])
    earlier = listing["earlier_attempt"]
    hint = f"Attempt {listing['attempt']} has no files, but attempt {earlier} has. Get them with --attempt {earlier}."
    return [*troubles, *[hint] * bool(earlier)]


def _chosen(files: list[File], paths: list[str]) -> tuple[list[File], list[str]]:
    """With the paths that name nothing."""
    prefixes = {path: f"{posixpath.normpath(path)}/".removeprefix("./") for path in paths}
    names = [f"{file['path']}/" for file in files]
    unknown = [path for path, prefix in prefixes.items() if prefix and not any(it.startswith(prefix) for it in names)]
    return [file for file, it in zip(files, names, strict=True) if it.startswith(tuple(prefixes.values()))], unknown


class _Archive:
    """The portal's .tar of all files. One request serves a whole run of them, however small they are."""

    def __init__(self, api: RestApi, job_id: str, listing: dict[str, Any]) -> None:
        self._api, self._path = api, f"jobs/{job_id}/outputs/archive/?attempt={listing['attempt']}"
        self._etag, self._position = f'"{listing["archive_version"]}"', 0
        self._response: IO[bytes] | None = None
        self.received = 0

    def read(self, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            try:
                piece = self._api.retrying(self._read_at, start, min(PIECE_BYTES, end - start))
            except PortalUnreachable as error:
                raise PortalUnreachable(f"The download broke off: {error} Start it again to go on.") from None
            start, self.received = start + len(piece), self.received + len(piece)
            yield piece

    def _read_at(self, start: int, size: int) -> bytes:
        response, self._response = self._response, None  # one that fails is not used again
        if response is None or not 0 <= start - self._position <= PIECE_BYTES:
            response, self._position = self._open_at(start), start
        with self._api.reaching():
            response.read(start - self._position)
            if not (piece := response.read(size)):
                raise ConnectionError("The connection was closed.")
        self._response, self._position = response, start + len(piece)
        return piece

    def _open_at(self, start: int) -> IO[bytes]:
        response = self._api.open("GET", self._path, headers={"Range": f"bytes={start}-", "If-Range": self._etag})
        if response.headers["ETag"] != self._etag:
            raise JobdeckError("The job has left more outputs meanwhile. Start the download again.")
        if response.status != 206:
            raise JobdeckError("A proxy in front of Jobdeck drops the Range header, which a download needs.")
        return cast(IO[bytes], response)


def _target(folder: Path, path: str) -> Path:
    """Whatever the portal says, and whatever links the folder has already."""
    target = folder / path
    if target.name in ("", "..") or not target.parent.resolve().is_relative_to(folder.resolve()):
        raise JobdeckError(f"It would be written outside {folder}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _fetch(archive: _Archive, file: File, target: Path) -> Iterator[int]:
    """It gets its name only once it is checked. Yields counts of bytes."""
    if not target.is_symlink() and target.is_file() and target.stat().st_size == file["size"]:
        with target.open("rb") as present:
            if _sha256(present).hexdigest() == file["sha256"]:
                yield file["size"]
                return
    part, mode = target.with_name(f"{target.name}.{file['sha256'][:8]}.part"), 0o777 if file["is_executable"] else 0o666
    with open(part, "a+b", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), mode)) as out:
        out.seek(0)
        digest, start = _sha256(out), file["archive_offset"]
        yield (had := out.tell())
        for piece in archive.read(start + had, start + file["size"]):
            out.write(piece)
            digest.update(piece)
            yield len(piece)
    if digest.hexdigest() != file["sha256"]:
        part.unlink()
        raise JobdeckError("It arrived damaged, and was not kept. Start the download again.")
    part.replace(target)


def _sha256(file: IO[bytes]) -> "hashlib._Hash":
    """Python 3.10 has no hashlib.file_digest."""
    digest = hashlib.sha256()
    while piece := file.read(PIECE_BYTES):
        digest.update(piece)
    return digest
