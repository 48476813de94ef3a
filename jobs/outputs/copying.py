"""From a pod's output folder into the file store. Each step is recorded, so another process can go on from there."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, takewhile

from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from jobdeck.text.amounts import say_count, say_memory, say_some
from jobdeck.text.pieces import Reader
from jobs.backends.outputs import MOST_ENTRIES, Entry, OutputFolder
from jobs.models import Attempt, Output, OutputFile
from portal.core.db import bulk
from portal.core.files import store
from portal.text.quantities import MIB

BATCH_FILES, BATCH_BYTES = 200, 128 * MIB  # of one request to the pod
MOST_NAMED = 5
_MOST_NAME_BYTES = 240  # of a file or folder, since a download adds to it and file systems allow 255
# Control characters, Windows' separator, marks that turn text around, and bytes that are not UTF-8.
_ODD = re.compile(r"[\x00-\x1f\x7f-\x9f\\\u202a-\u202e\u2066-\u2069\udc80-\udcff]")


class Changed(Exception):
    """What is stored is not what the pod has."""


def copy(output: Output, folder: OutputFolder, may_go_on: Callable[[], bool]) -> bool:
    """Whether it is done. `may_go_on` is asked between steps."""
    entries = folder.entries()
    by_path = _by_path(entries)
    if output.size is None:
        _choose(output, by_path, entries)
    unchecked = list(output.files.filter(sha256="").order_by("pk"))
    if any(each.path not in by_path or by_path[each.path].size != each.size for each in unchecked):
        raise Changed
    stored = store.size_of(output.stored_name)
    for batch in _batches(unchecked):
        files, start, end = [by_path[each.path] for each in batch], batch[0].offset, batch[-1].offset + batch[-1].size
        while stored < end:
            if len(batch) == 1:
                pieces = folder.read_range(files[0], stored - start, min(end, stored + BATCH_BYTES) - start)
            else:
                pieces = _after(folder.read(files), stored - start, end - stored)
            stored, before = store.write(output.stored_name, pieces, stored), stored
            if stored == before:
                raise Changed
            if stored < end and not may_go_on():
                return False
        _check(output, batch, folder.checksums(files), may_go_on)
        if batch[-1] is not unchecked[-1] and not may_go_on():
            return False
    return True


def _by_path(entries: Sequence[Entry]) -> dict[str, Entry]:
    """An odd name gives way to a file that is really called what it would become."""
    found, names = dict[str, Entry](), {each.name for each in entries}
    for each in entries:
        if each.is_file and (path := safe_path(each.name)):
            is_taken = path in found or (path.encode() != each.name and path.encode() in names)
            found[f"{path}~{hashlib.sha256(each.name).hexdigest()[:12]}" if is_taken else path] = each
    return found


def safe_path(name: bytes) -> str:
    """With odd characters written as in a URL. Blank if it would lead out of the folder, as no real listing does."""
    text = name.decode(errors="surrogateescape")
    path = _ODD.sub(lambda odd: "".join(f"%{byte:02X}" for byte in odd[0].encode(errors="surrogateescape")), text)
    parts = path.split("/")
    return "" if {"", ".", ".."} & set(parts) else "/".join(map(_shortened, parts))


def _shortened(name: str) -> str:
    if len(encoded := name.encode()) <= _MOST_NAME_BYTES:
        return name
    start, end = (each.decode(errors="ignore") for each in (encoded[:200], encoded[-20:]))
    return f"{start}~{hashlib.sha256(encoded).hexdigest()[:12]}~{end}"


@transaction.atomic
def _choose(output: Output, by_path: dict[str, Entry], entries: Sequence[Entry]) -> None:
    """The smallest come first, so that most of them survive a limit or a lost pod."""
    # Its attempt's pods share the limits.
    list(Attempt.objects.select_for_update(no_key=True).filter(pk=output.attempt_id).values("pk"))
    others = Output.objects.filter(attempt=output.attempt_id).exclude(pk=output.pk)
    used = others.aggregate(size=Sum("size", default=0), files=Sum("file_count", default=0))
    limit, most = settings.MAX_OUTPUT_MIB * MIB, max(0, MOST_ENTRIES - used["files"])
    nearest = sorted(by_path, key=lambda path: (path.count("/"), path))[:most]
    paths = sorted(nearest, key=lambda path: (by_path[path].size, path))
    ends = list(accumulate(by_path[path].size for path in paths))
    ends = list(takewhile(lambda end: end <= limit - used["size"], ends))
    bulk.insert(
        [
            OutputFile(output=output, path=path, offset=end - it.size, size=it.size, is_executable=it.is_executable)
            for path, end in zip(paths, ends, strict=False)
            for it in [by_path[path]]
        ]
    )
    if len(entries) > MOST_ENTRIES or len(by_path) > most:
        output.left_out = f"An attempt may leave {MOST_ENTRIES:,} files. Those in the deepest folders were left out."
    elif left := paths[len(ends) :]:
        output.left_out = _say_too_large({path: by_path[path].size for path in reversed(left)}, limit)
    listed = set(by_path.values())
    skipped = sorted(safe_path(each.name) or "?" for each in entries if each not in listed)
    output.skipped, output.size, output.file_count = say_some(skipped, MOST_NAMED), max(ends, default=0), len(ends)
    output.is_certain = bool(by_path)
    bulk.update([output], ["left_out", "skipped", "size", "file_count", "is_certain"])


def _say_too_large(sizes: dict[str, int], limit: int) -> str:
    files = f"{say_count(len(sizes), 'file')} of {say_memory(sum(sizes.values()))}"
    return f"An attempt may leave {say_memory(limit)}, and {files} did not fit: {say_some(list(sizes), MOST_NAMED)}."


def _batches(files: Sequence[OutputFile]) -> Iterator[list[OutputFile]]:
    batch: list[OutputFile] = []
    for file in files:
        if batch and (len(batch) == BATCH_FILES or file.offset + file.size - batch[0].offset > BATCH_BYTES):
            yield batch
            batch = []
        batch.append(file)
    if batch:
        yield batch


def _after(pieces: Iterator[bytes], skipped: int, size: int) -> Iterator[bytes]:
    source = Reader(pieces)
    source.seek(skipped)
    yield from source.take(size)
    yield from pieces  # nothing, but it lets the pod's answer end


def _check(output: Output, batch: Sequence[OutputFile], theirs: list[str], keep_alive: Callable[[], object]) -> None:
    """Against what the store gives back, which is what a download will get."""
    stored = Reader(store.read(output.stored_name, batch[0].offset, batch[-1].offset + batch[-1].size))
    for file in batch:
        digest = hashlib.sha256()
        for piece in stored.take(file.size):
            digest.update(piece)
            keep_alive()
        file.sha256 = digest.hexdigest()
    if [each.sha256 for each in batch] != theirs:
        raise Changed
    bulk.update(list(batch), ["sha256"])


@transaction.atomic
def start_over(output: Output) -> None:
    store.discard(output.stored_name)
    output.files.all().delete()
    output.restarts, output.size, output.file_count, output.left_out = output.restarts + 1, None, 0, ""
    output.save(update_fields=["restarts", "size", "file_count", "left_out"])
