"""Text files that people hand in."""

from typing import Protocol

from jobdeck.errors import InputError

MAX_BYTES = 2**20
MAX_QUOTA_BYTES = 32 * 2**20  # the largest tree, as Kueue's objects


def too_large(max_bytes: int) -> str:
    return f"The file is larger than the limit of {max_bytes // 2**20} MiB."


TOO_LARGE = too_large(MAX_BYTES)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_text(file: Readable, max_bytes: int = MAX_BYTES) -> str:
    content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise InputError(too_large(max_bytes))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError("This is not UTF-8 text. Save the file as UTF-8.", line=line) from None
