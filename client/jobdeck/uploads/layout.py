"""The paths that a job file names on its author's machine, and where an upload has them."""

import re
from dataclasses import dataclass

IN_IMAGE = "local://"
# Where an upload has what may come from outside the working directory.
OWN_DIR = ".jobdeck"
MODULES_DIR = f"{OWN_DIR}/modules"
REQUIREMENTS_FILE = f"{OWN_DIR}/requirements.txt"
CONSTRAINTS_FILE = f"{OWN_DIR}/constraints.txt"
DOCKERFILE = f"{OWN_DIR}/Dockerfile"
# A line that has pip read another file, unless by a URL or a variable.
INCLUDE = re.compile(
    r"(?P<option>-[rc]|--requirement|--constraint)[\s=]*(?![\s=])"
    r"""(?P<quote>["']?)(?P<path>(?!\w+://)[^$"']+)(?P=quote)"""
)


@dataclass(frozen=True)
class LocalCode:
    working_dir: str = ""
    excludes: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    requirements_file: str = ""
    ignore_file: str = ""

    @property
    def paths(self) -> list[str]:
        return list(filter(None, [self.working_dir, self.requirements_file, *self.modules]))


@dataclass(frozen=True)
class LocalBuild:
    context: str
    dockerfile: str
