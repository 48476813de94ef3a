from dataclasses import dataclass
from pathlib import Path


class CannotStart(Exception):
    pass


@dataclass(frozen=True)
class UpOptions:
    host: str
    port: int
    data: Path
    kubeconfig: Path | None
    demo: bool
    allow_local_runner: bool
    admission: str | None
