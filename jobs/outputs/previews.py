"""The start of an output, for its page."""

import codecs
import csv
import io
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath

from jobdeck.text.colour import without_colour
from jobs.outputs.listing import ListedFile
from portal.core.files import store
from portal.text.quantities import MIB

MOST_BYTES, MOST_IMAGE_BYTES = 2**16, 20 * MIB
MOST_ROWS, MOST_COLUMNS = 100, 50
IMAGE_TYPES = {f".{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp")}
IMAGE_TYPES |= {".jpg": "image/jpeg", ".svg": "image/svg+xml"}
_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class FilePreview:
    """With none of these, the file cannot be shown."""

    is_image: bool = False
    text: str = ""
    rows: list[list[str]] = field(default_factory=list)
    is_cut: bool = False


def image_type(file: ListedFile) -> str:
    return IMAGE_TYPES.get(_suffix(file), "")


def of(file: ListedFile) -> FilePreview:
    if image_type(file):
        return FilePreview(is_image=file.size <= MOST_IMAGE_BYTES)
    start = b"".join(store.read(file.stored_name, file.offset, file.offset + min(file.size, MOST_BYTES)))
    if b"\0" in start:
        return FilePreview()
    is_cut = file.size > MOST_BYTES
    text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(start, final=not is_cut)
    if _suffix(file) in _TABLES and (rows := _rows(text.rpartition("\n")[0] if is_cut else text)):
        is_cut = is_cut or len(rows) > MOST_ROWS + 1 or max(map(len, rows)) > MOST_COLUMNS
        return FilePreview(rows=[row[:MOST_COLUMNS] for row in rows[: MOST_ROWS + 1]], is_cut=is_cut)
    return FilePreview(text=without_colour(text), is_cut=is_cut)


def _rows(text: str) -> list[list[str]]:
    """By the separator that splits the most rows alike."""

    def split(separator: str) -> list[list[str]]:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        return list(islice((row for row in rows if any(row)), MOST_ROWS + 2))

    def regularity(rows: list[list[str]]) -> int:
        return sum(len(row) == len(rows[-1]) > 1 for row in rows)

    return max(map(split, ",\t;|"), key=regularity)


def _suffix(file: ListedFile) -> str:
    return PurePosixPath(file.path).suffix.lower()
