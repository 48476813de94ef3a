from dataclasses import dataclass, field

from jobs.spec.model import Finding


@dataclass
class Notes:
    """What reading and sizing have to say about a job file."""

    errors: list[Finding] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)  # the file is well-formed, but cannot run as it stands
    warnings: list[Finding] = field(default_factory=list)

    def copy(self) -> "Notes":
        return Notes(list(self.errors), list(self.blockers), list(self.warnings))

    def add(self, other: "Notes") -> None:
        self.errors += other.errors
        self.blockers += other.blockers
        self.warnings += other.warnings
