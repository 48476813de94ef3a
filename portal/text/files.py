"""Text files that people hand in."""

from typing import Protocol

from portal.text.problems import InputError, Problem

MAX_BYTES = 2**20
TOO_LARGE = Problem("The file is larger than the limit of 1 MiB.")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_text(file: Readable) -> str:
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(TOO_LARGE)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("This is not UTF-8 text. Save the file as UTF-8.", line=line)) from None
