"""What a job asks of an uploaded project, and where in it that is."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from jobdeck.errors import InputError
from jobdeck.text.amounts import say_some
from jobdeck.uploads import file_selection
from jobdeck.uploads.file_selection import Selection
from jobdeck.uploads.layout import DOCKERFILE, MODULES_DIR, REQUIREMENTS_FILE, LocalBuild, LocalCode
from jobdeck.uploads.project import Project, ProjectPath

MOST_NEEDS = 8  # of one request


@dataclass(frozen=True)
class Need:
    """A working directory with what belongs to it or, with a Dockerfile, the context of a build."""

    folder: str
    excludes: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    requirements_file: str = ""
    dockerfile: str = ""
    inside: str = ""  # the archive's folder from which those paths start
    ignore_file: str = ""
    part: str = ""  # its list, in an upload of `parts`

    @classmethod
    def of_code(cls, code: LocalCode) -> "Need":
        folder = posixpath.normpath(code.working_dir)
        return cls(folder, code.excludes, code.modules, code.requirements_file, ignore_file=code.ignore_file)

    @classmethod
    def of_build(cls, build: LocalBuild) -> "Need":
        return cls(posixpath.normpath(build.context), dockerfile=build.dockerfile)

    def unwrapping(self, wrapper: str, scripts: Iterable[str]) -> "Need":
        """The one folder around an archive is the project itself, unless the job knows it as a part of that."""
        if not wrapper:
            return self
        paths = [self.folder, *self.modules, self.requirements_file, self.dockerfile]
        name = re.escape(wrapper.removesuffix("/"))
        use = rf"(?<![\w./-])(\./)?{name}/|(\b(cd|pushd|import|from)|-m|-C) (\./)?{name}(?![\w-])"
        texts = [*scripts, *(f"{posixpath.normpath(path)}/" for path in paths)]
        is_a_part = not wrapper.endswith("/") and any(re.search(use, text) for text in texts)
        return self if is_a_part else replace(self, inside=wrapper.removesuffix("/"))


def wrapper_of(project: Project) -> str:
    """With a slash if it holds a folder of its own name, which is then the one that a job means by that name."""
    name = project.only_folder
    return name + "/" * (name in project.root.children[name].children) if name else ""


def distinct(needs: Iterable[Need]) -> list[Need]:
    """Each costs a walk through the project."""
    found = list(dict.fromkeys(needs))
    if len(found) > MOST_NEEDS:
        raise InputError(f"These jobs need more than {MOST_NEEDS} different parts of one upload.")
    return found


def has_folder(project: Project, need: Need) -> bool:
    return (project.root / need.inside / need.folder).is_dir()


def say_if_absent(need: Need, upload_name: str, *, has_folder: bool) -> str:
    """Choosing the working directory itself is no mistake."""
    is_its_name = posixpath.basename(need.folder) in (upload_name.partition(".")[0], upload_name, "..")
    if has_folder or is_its_name:
        return ""
    return f"The upload has no folder {need.folder}, so the job starts at the upload's top."


def say_if_one_is_absent(is_there: Mapping[str, bool]) -> str:
    """By the folders that a request's jobs name. An upload can stand in for one folder, but not for one of several."""
    absent = [folder for folder in is_there if not is_there[folder]]
    if len(is_there) == 1 or not absent:
        return ""
    how = "Upload a folder that holds them all and name them from there, or submit with the command line."
    return f"The jobs start in {say_some(list(is_there), 5)}, and the upload has no folder {absent[0]}. {how}"


def say_left_out(said: Sequence[tuple[str, str]]) -> str:
    """From each part's folder and its own sentence. What one job does not get, another may."""
    said = list(dict.fromkeys(said))
    if len(said) == 1:
        return said[0][1]
    folders = [folder for folder, _ in said]
    which = {folder: "some" if folders.count(folder) > 1 else "the" for folder in folders}
    return " ".join(
        words.replace("Left out", f"Left out for {which[folder]} jobs in “{folder}”", 1)
        for folder, words in said
        if words
    )


def select(project: Project, need: Need, *, is_packed: bool = False) -> Selection[ProjectPath]:
    """A project that does not have the job's folder is taken to be that folder."""
    top = project.root / need.inside
    folder = top / need.folder if has_folder(project, need) else top

    def find(path: str, packed_as: str, key: str) -> ProjectPath:
        places = [top / packed_as, top / path, folder / path, folder / _relative(path, need.folder)]
        if found := next((place for place in places if place.exists()), None):
            return found
        raise InputError(f"{path} is not in the upload.", key)

    if need.dockerfile:
        if (top / DOCKERFILE).exists():
            return file_selection.for_build(top, top / DOCKERFILE)
        beside = folder / need.dockerfile
        return file_selection.for_build(folder, beside if beside.is_file() else find(need.dockerfile, DOCKERFILE, ""))
    modules = {
        path: find(path, f"{MODULES_DIR}/{posixpath.basename(path.rstrip('/'))}", "py_modules") for path in need.modules
    }
    wanted = need.requirements_file
    requirements = find(wanted, REQUIREMENTS_FILE, "requirements") if wanted else None
    return file_selection.for_code(
        folder, modules, requirements, need.excludes, is_packed=is_packed, ignore_file=need.ignore_file
    )


def read_all(project: Project, needs: Sequence[Need]) -> list[Selection[ProjectPath]]:
    """Read what they need. If the project then wants files, it is too early to tell: they say what to leave out."""
    try:
        selections = [select(project, need) for need in needs]
    except InputError:
        if project.wanted:
            return []
        raise
    for selection in [] if project.wanted else selections:
        selection.members()
    return selections


def _relative(path: str, folder: str) -> str:
    return posixpath.normpath(path).removeprefix(f"{folder}/")
