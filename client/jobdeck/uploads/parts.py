"""One upload for jobs that get different files, such as the steps of a pipeline.

It holds each content once, under its digest, and a list of files for each part. So no job sees another's files.
"""

import hashlib
import json
import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, replace

from jobdeck.errors import InputError
from jobdeck.uploads import hash_list
from jobdeck.uploads.layout import OWN_DIR, LocalCode
from jobdeck.uploads.members import Member, checked

PARTS = f"{OWN_DIR}/parts"  # where the lists are, and what such an upload is packed for


def name_of(code: LocalCode) -> str:
    """That of the list for the jobs that name these paths."""
    code = replace(code, working_dir=code.working_dir and posixpath.normpath(code.working_dir))
    return f"{PARTS}/{hashlib.sha256(json.dumps(astuple(code)).encode()).hexdigest()[:16]}"


def find(code: LocalCode, names: Collection[str]) -> str:
    """Blank if the upload has no part for it. A job may leave more out of a part than its list does."""
    fitting = [code, replace(code, excludes=()), *([] if code.paths else [LocalCode()])]
    return next((name for name in map(name_of, fitting) if name in names), "")


def join(parts: Mapping[str, Sequence[Member]]) -> list[Member]:
    """`parts` are by the names of their lists."""
    joined = []
    for name, members in parts.items():
        files = [each for each in members if not each.is_folder]
        joined.append(replace(hash_list.write(files), name=name))
        joined += [Member(each.content.digest, each.content) for each in files]
        joined += [replace(each, name=f"{name}.empty/{each.name}") for each in members if each.is_folder]
    return sorted(set(joined), key=lambda member: member.name)


def take(joined: Sequence[Member], name: str) -> list[Member]:
    """Anyone may have written the list, so what it names is checked like an archive."""
    by_name, empty = {each.name: each for each in joined}, f"{name}.empty/"
    members = [Member(each.removeprefix(empty), is_folder=True) for each in by_name if each.startswith(empty)]
    for listed in hash_list.read(by_name[name]):
        if listed.digest not in by_name:
            raise InputError(f"The upload lists {listed.name}, and does not hold it.", "upload")
        members.append(Member(listed.name, by_name[listed.digest].content, listed.is_executable))
    return checked(members)
