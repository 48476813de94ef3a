"""What an upload may hold, and what reading one may cost."""

import time

from portal.text.problems import InputError

MAX_CONTENT_BYTES = 100 * 2**20
MAX_FILES = 50_000
MAX_LISTED = 500_000  # files and folders of a project, with those that are left out
MAX_PATH_BYTES = 1024
MAX_CPU_S = 15

TOO_LARGE = "The files are larger than the limit of 100 MiB. Leave data out, and put it on a volume."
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

    def __init__(self, work: str) -> None:
        self._work, self._end = work, time.thread_time() + MAX_CPU_S

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise InputError(f"{self._work} takes longer than the limit of {MAX_CPU_S} seconds.")
