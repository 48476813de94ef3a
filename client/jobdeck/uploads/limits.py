"""What an upload may hold, and what reading one may cost."""

import time
from collections.abc import Iterable, Iterator

from jobdeck.errors import InputError

MAX_CONTENT_BYTES = 2**30
MAX_ARCHIVE_BYTES = 1200 * 2**20  # with room for the headers of an uncompressed archive
MAX_FILES = 50_000
MAX_LISTED = 500_000  # files and folders of a project, with those that are left out
MAX_PATH_BYTES = 1024
MAX_CPU_S = 15
MAX_COPY_CPU_S = 120  # for work on all of an upload's bytes

# Members that list files in place of holding them. See `project` and `hash_list`.
LISTS = ABSENT, HASHES = ".jobdeck/absent", ".jobdeck/hashes"
MAX_LIST_BYTES = 100 * 2**20  # of one of those, or of git's index, which are read whole

TOO_LARGE = "The files are larger than the limit of 1 GiB. Leave data out, and put it on a volume."
TOO_MANY = f"There are more than the limit of {MAX_FILES:,} files."
TOO_MANY_LISTED = f"There are more than the limit of {MAX_LISTED:,} files and folders to choose from."


def require_printable(path: str) -> None:
    if not path.isprintable():
        raise InputError(f"The name {path!r} has characters that a file name cannot.")


def require_short(path: str) -> None:
    if len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        raise InputError(f"The path {path[:60]!r}… is longer than the limit of {MAX_PATH_BYTES:,} bytes.")


class Deadline:
    """For work whose cost no size foretells. It counts this thread's CPU time, which a busy machine does not add to."""

    def __init__(self, work: str, seconds: int = MAX_CPU_S) -> None:
        self._work, self._seconds, self._end = work, seconds, time.thread_time() + seconds

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise InputError(f"{self._work} takes longer than the limit of {self._seconds} seconds.")

    def during(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.check()
            yield piece
