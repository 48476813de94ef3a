"""A requirements file together with those that it includes. Ray hands pip only the lines, which have no folder."""

import posixpath
import re
from collections.abc import Iterator

from jobdeck.errors import InputError
from jobdeck.text import files
from jobdeck.uploads.layout import CONSTRAINTS_FILE, INCLUDE, REQUIREMENTS_FILE
from jobdeck.uploads.members import Member
from jobdeck.uploads.project import AnyPath, read_lines

MAX_FILES = 100


def flatten(first: AnyPath) -> list[Member]:
    """All requirements as one file and, if there are any, all constraints as another."""
    texts, seen = {REQUIREMENTS_FILE: list[str](), CONSTRAINTS_FILE: list[str]()}, set()

    def add(file: AnyPath, target: str) -> None:
        if not file.is_file():
            raise InputError(f"{file.name} is not a file.", "requirements")
        if (file.resolve(), target) in seen:
            return
        seen.add((file.resolve(), target))
        if len(seen) > MAX_FILES or sum(len(line) for lines in texts.values() for line in lines) > files.MAX_BYTES:
            raise InputError(f"These are more than the limit of {MAX_FILES} files or 1 MiB.", "requirements")
        for line in _logical_lines(read_lines(file)):
            include = INCLUDE.fullmatch(line)
            if not include:
                texts[target].append(line)
            elif (included := file.parent / include["path"]).is_file():
                add(included, CONSTRAINTS_FILE if include["option"].strip("-").startswith("c") else REQUIREMENTS_FILE)
            elif include["path"].startswith("/"):  # in the image
                texts[target].append(line)
            else:
                raise InputError(f"{file.name} includes {include['path']}, which is missing.", "requirements")

    add(first, REQUIREMENTS_FILE)
    if texts[CONSTRAINTS_FILE]:
        texts[REQUIREMENTS_FILE].append(f"-c {posixpath.basename(CONSTRAINTS_FILE)}")
    return [
        Member.of(name, "".join(f"{line}\n" for line in lines).encode())
        for name, lines in texts.items()
        if lines or name == REQUIREMENTS_FILE
    ]


def _logical_lines(lines: list[str]) -> Iterator[str]:
    text = "\n".join("" if line.lstrip().startswith("#") else line for line in lines).replace("\\\n", " ")
    return filter(None, (re.split(r"\s#", line, maxsplit=1)[0].strip() for line in text.split("\n")))
