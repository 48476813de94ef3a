"""`jobdeck download`. Every file is checked, and the command goes on where an earlier one stopped."""

import hashlib
import os
import posixpath
import sys
import time
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from portal.cli import set_logs, sets
from portal.cli.client import FAILED, Client, CommandError, PortalUnreachable
from portal.cli.stream import say
from portal.text.quantities import say_count, say_memory

PIECE_BYTES = 2**20
PATIENCE_SECONDS = 120  # for a portal that restarts
File = dict[str, Any]


def download(
    name: Annotated[str, typer.Argument(metavar="ID", help="A job's id, or the name or id of a job set.")],
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Only these files or folders.")] = None,
    to: Annotated[Path | None, typer.Option(file_okay=False, help="Default: a folder named after the id.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Print their sizes and names instead.")] = False,
    queue: sets.Queue = None,
) -> None:
    """Fetch the files that a job left in $JOBDECK_OUTPUT_DIR. Exit 1 if some are missing, or it has not ended."""
    client, is_whole = Client(), True
    set_id = set_logs.set_named(client, name, queue)
    for job_id in [job["id"] for job in set_logs.jobs_of(client, set_id)] if set_id else [name.lower()]:
        listing = client.get(f"jobs/{job_id}/outputs/", attempt=attempt)
        files, unknown = _chosen(listing["files"], paths or ["."])
        troubles = _troubles(listing) + [f"There is no output {path}. See --list." for path in unknown]
        inner = job_id if set_id else ""
        if only_list:
            for file in sorted(files, key=lambda file: file["path"]):
                print(f"{say_memory(file['size']):>10}  {posixpath.join(inner, file['path'])}")
        elif files:
            _fetch_all(_Archive(client, job_id, listing), files, (to or Path(set_id or job_id)) / inner)
        for sentence in [*listing["remarks"], *troubles] or ["The job left no files in $JOBDECK_OUTPUT_DIR."] * (
            not files
        ):
            say(f"{job_id}: {sentence}" if set_id else sentence)
        is_whole &= not troubles and bool(listing["files"] or not listing["remarks"])
    if not is_whole:
        raise typer.Exit(FAILED)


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

    def __init__(self, client: Client, job_id: str, listing: dict[str, Any]) -> None:
        self._client, self._path = client, f"jobs/{job_id}/outputs/archive/?attempt={listing['attempt']}"
        self._etag, self._position = f'"{listing["archive_version"]}"', 0
        self._response: IO[bytes] | None = None
        self.received, self._told = 0, ""

    def read(self, start: int, end: int) -> Iterator[bytes]:
        failing_since = None
        while start < end:
            try:
                piece = self._read_at(start, min(PIECE_BYTES, end - start))
            except (PortalUnreachable, OSError, HTTPException) as error:
                if isinstance(error, PortalUnreachable) and str(error) != self._told:
                    self._told = str(error)
                    say(f"{error} Trying again for {PATIENCE_SECONDS} seconds.")
                self._response, failing_since = None, failing_since or time.monotonic()
                if time.monotonic() - failing_since > PATIENCE_SECONDS:
                    raise CommandError(f"The download broke off: {error} Run the command again to go on.") from None
                time.sleep(1)
                continue
            start, failing_since, self.received = start + len(piece), None, self.received + len(piece)
            yield piece

    def _read_at(self, start: int, size: int) -> bytes:
        if self._response is None or not 0 <= start - self._position <= PIECE_BYTES:
            response = self._client.open(self._path, {"Range": f"bytes={start}-", "If-Range": self._etag})
            if response.headers["ETag"] != self._etag:
                raise CommandError("The job has left more outputs meanwhile. Run the command again.")
            if response.status != 206:
                raise CommandError("A proxy in front of Jobdeck drops the Range header, which this command needs.")
            self._response, self._position = response, start
        assert self._response
        self._response.read(start - self._position)
        if not (piece := self._response.read(size)):
            raise ConnectionError("The connection was closed.")
        self._position = start + len(piece)
        return piece


def _fetch_all(archive: _Archive, files: list[File], folder: Path) -> None:
    size = sum(file["size"] for file in files)
    is_shown = sys.stderr.isatty() and size > 16 * PIECE_BYTES
    with typer.progressbar(length=size, label="Downloading", file=sys.stderr, hidden=not is_shown) as bar:
        for file in files:
            try:
                for count in _fetch(archive, file, _target(folder, file["path"])):
                    bar.update(count)
            except CommandError as error:
                raise CommandError(f"{file['path']} cannot be fetched. {error}") from None
            except OSError as error:
                raise CommandError(f"{folder / file['path']} cannot be written: {error.strerror}.") from None
    kept = f" {say_memory(size - archive.received)} of that was there already." * (archive.received < size)
    say(f"Downloaded {say_count(len(files), 'file')}, {say_memory(size)}, to {folder}.{kept}")


def _target(folder: Path, path: str) -> Path:
    """Whatever the portal says, and whatever links the folder has already."""
    target = folder / path
    if target.name in ("", "..") or not target.parent.resolve().is_relative_to(folder.resolve()):
        raise CommandError(f"It would be written outside {folder}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _fetch(archive: _Archive, file: File, target: Path) -> Iterator[int]:
    """It gets its name only once it is checked. Yields counts of bytes."""
    if not target.is_symlink() and target.is_file() and target.stat().st_size == file["size"]:
        with target.open("rb") as present:
            if hashlib.file_digest(present, "sha256").hexdigest() == file["sha256"]:
                yield file["size"]
                return
    part, mode = target.with_name(f"{target.name}.{file['sha256'][:8]}.part"), 0o777 if file["is_executable"] else 0o666
    with open(part, "a+b", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), mode)) as out:
        out.seek(0)
        digest, start = hashlib.file_digest(out, "sha256"), file["archive_offset"]
        yield (had := out.tell())
        for piece in archive.read(start + had, start + file["size"]):
            out.write(piece)
            digest.update(piece)
            yield len(piece)
    if digest.hexdigest() != file["sha256"]:
        part.unlink()
        raise CommandError("It arrived damaged, and was not kept. Run the command again.")
    part.replace(target)
