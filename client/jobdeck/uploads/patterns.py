"""The patterns of a .gitignore, a .dockerignore and `excludes`.

The portal runs what users wrote. Libraries make one regular expression of a pattern, which a few stars can keep busy
for hours. fnmatch's expressions do not backtrack so, and here they match one part of a path each.
"""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jobdeck.errors import InputError
from jobdeck.uploads import limits

MAX_PATTERNS = 5000


@dataclass(frozen=True)
class _Pattern:
    parts: Sequence[re.Pattern[str] | None]  # None: any number of folders
    is_anchored: bool
    is_for_folders: bool
    leaves_out: bool

    def matches(self, path: Sequence[str]) -> bool:
        """Only the last ** ever has to give way."""
        if (last := self.parts[-1]) and not last.match(path[-1]):
            return False
        if not self.is_anchored:
            return True
        at, step, retry = 0, 0, None
        while at < len(path):
            if step < len(self.parts) and (part := self.parts[step]) is None:
                step, retry = step + 1, (at + 1, step)
            elif step < len(self.parts) and part and part.match(path[at]):
                at, step = at + 1, step + 1
            elif retry:
                at, step = retry
            else:
                return False
        return step == len(self.parts)


class Patterns:
    def __init__(self, lines: Iterable[str], deadline: limits.Deadline) -> None:
        self._patterns, self._deadline = list[_Pattern](), deadline
        for line in lines:
            if line.strip() and not line.startswith("#"):
                limits.require_short(line)
                deadline.check()
                self._patterns.append(_parse(line))
            if len(self._patterns) > MAX_PATTERNS:
                raise InputError(f"A list of what to leave out has at most {MAX_PATTERNS:,} patterns.")
        self.has_exceptions = not all(each.leaves_out for each in self._patterns)

    def last_match(self, path: Sequence[str], *, is_folder: bool) -> tuple[int, bool] | None:
        """The position of the last pattern that names this very path, and whether it leaves it out."""
        for position in reversed(range(len(self._patterns))):
            pattern = self._patterns[position]
            if not position % 16:
                self._deadline.check()
            if (is_folder or not pattern.is_for_folders) and pattern.matches(path):
                return position, pattern.leaves_out
        return None


def from_skypilot(lines: Iterable[str]) -> list[str]:
    """As for rsync, a pattern with a slash inside matches at any depth, unless it begins with one."""
    return [re.sub(r"^(!?)(?:\./)?(?=[^!#/*][^/]*/.|\*[^*/]*/.)", r"\1**/", line.strip()) for line in lines]


def from_docker(lines: Iterable[str]) -> list[str]:
    """Its patterns all start from the top, which git's do only with a leading slash."""
    return [re.sub(r"^(!?)(\./|/)?", r"\1/", line.strip()) for line in lines if line.strip()[:1] not in ("", "#")]


def _parse(line: str) -> _Pattern:
    text = line.rstrip(" ")
    text += " " * (text.endswith("\\") and text != line)
    body = text.removeprefix("!")
    names = body.strip("/").split("/")
    if names[-1] == "**":  # at the end it stands for at least one name
        names.append("*")
    parts = [None if name == "**" else _compile(name) for name in names]
    return _Pattern(parts, "/" in body.rstrip("/"), body.endswith("/"), body == text)


def _compile(name: str) -> re.Pattern[str]:
    name = re.sub(r"\\(.)|\[\^", lambda found: re.sub(r"[*?[]", r"[\g<0>]", found[1]) if found[1] else "[!", name)
    return re.compile(fnmatch.translate(name))
