"""A pod's output folder, once nothing writes to it any more."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

MOST_ENTRIES = 50_000  # a listing stops at one more
POD_IS_GONE = "The pod was gone before they could be collected."


class Entry(NamedTuple):
    name: bytes  # its path in the folder, as the pod has it
    size: int = 0
    is_executable: bool = False
    is_file: bool = True  # and can be read. A link counts if it leads to a file in the folder.


class StillRunning(Exception):
    """The job's processes have yet to end."""


class OutputFolder(Protocol):
    def entries(self) -> list[Entry]:
        """Of all but folders. The files at the top come first."""

    def read(self, files: Sequence[Entry]) -> Iterator[bytes]:
        """Their contents, one after another."""

    def read_range(self, file: Entry, start: int, end: int) -> Iterator[bytes]: ...

    def checksums(self, files: Sequence[Entry]) -> list[str]:
        """SHA-256, as the pod works it out."""

    def release(self) -> None:
        """The pod need not wait any longer."""
