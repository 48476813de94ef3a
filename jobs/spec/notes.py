from collections.abc import Collection
from dataclasses import dataclass, field

from jobs.spec.model import KeyMessage
from portal.text.yaml import KeyPath


@dataclass
class Notes:
    """What reading and sizing have to say about a job file."""

    errors: list[KeyMessage] = field(default_factory=list)
    blockers: list[KeyMessage] = field(default_factory=list)  # the file is well-formed, but cannot run as it stands
    warnings: list[KeyMessage] = field(default_factory=list)

    def error(self, path: KeyPath, message: str) -> None:
        self.errors.append((path, message))

    def block(self, path: KeyPath, message: str) -> None:
        self.blockers.append((path, message))

    def warn(self, path: KeyPath, message: str) -> None:
        self.warnings.append((path, message))

    def forget(self, paths: Collection[KeyPath]) -> None:
        """What was said of keys that something else replaces. An error in the file still counts."""
        self.blockers = [each for each in self.blockers if each[0] not in paths]
        self.warnings = [each for each in self.warnings if each[0] not in paths]

    def copy(self) -> "Notes":
        return Notes(list(self.errors), list(self.blockers), list(self.warnings))

    def add(self, other: "Notes") -> None:
        self.errors += other.errors
        self.blockers += other.blockers
        self.warnings += other.warnings
