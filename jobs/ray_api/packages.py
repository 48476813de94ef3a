"""The folders and wheels that Ray's client uploads. It chooses their names, so each user has their own."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from django.db.models import QuerySet
from django.utils import timezone

from jobdeck.errors import InputError
from jobdeck.text.files import Readable
from jobdeck.text.pieces import Reader
from jobdeck.uploads.archive import read_archive
from jobdeck.uploads.content import Spool, to_its_end
from jobdeck.uploads.layout import MODULES_DIR, OWN_DIR
from jobdeck.uploads.members import Member, within_limits
from jobs.models import Upload
from jobs.uploads import store
from portal.core.models import User

SCHEME = "gcs://"
WHEEL = ".whl"
_EMPTY_ZIP = b"PK\5\6" + bytes(18)  # Ray takes an empty working directory


def is_stored(name: str, user: User) -> bool:
    """A wheel's name has no hash, and a rebuilt one keeps its name. So the client is always made to send it."""
    return not name.endswith(WHEEL) and bool(_named(name, user).update(uploaded_at=timezone.now()))


def save(name: str, file: Readable, *, actor: User) -> None:
    _check_name(name)
    source = Reader(to_its_end(file))
    with closing(Spool()) as spool:
        if name.endswith(WHEEL):
            members = within_limits([Member(name, spool.add(to_its_end(source)))])
        else:
            members = [] if source.peek(len(_EMPTY_ZIP)) == _EMPTY_ZIP else read_archive(source, spool)
        store.save(members, name, packed_for=SCHEME + name, actor=actor)


def combine(working_dir: str, py_modules: Sequence[str], *, actor: User) -> tuple[str, list[str]]:
    """One upload, laid out as `jobdeck submit` does it, and its modules' names. The id is blank if it has no files."""
    members = _members(working_dir, actor, "working_dir") if working_dir else []
    if py_modules and any(each.name.partition("/")[0] == OWN_DIR for each in members):
        raise InputError(f"Jobdeck puts py_modules into {OWN_DIR}. Add that folder to excludes.", "working_dir")
    names: list[str] = []
    for uri in dict.fromkeys(py_modules):
        module = _members(uri, actor, "py_modules")
        for name in sorted({each.name.partition("/")[0] for each in module}):
            if name in names:
                raise InputError(f"Two of them are named {name}.", "py_modules")
            names.append(name)
        members = within_limits([*members, *(replace(each, name=f"{MODULES_DIR}/{each.name}") for each in module)])
    return store.save(members, "working directory", packed_for=".", actor=actor).pk if members else "", names


def _check_name(name: str) -> None:
    if not re.fullmatch(r"\w[-\w.+!]{0,199}", name, re.ASCII):
        raise InputError("A package's name has up to 200 letters, digits and the signs - _ . + and !.")


def _named(name: str, user: User) -> QuerySet[Upload]:
    _check_name(name)
    return Upload.objects.filter(owner=user, packed_for=SCHEME + name, is_expired=False, is_damaged=False)


def _members(uri: str, user: User, key: str) -> list[Member]:
    upload = _named(uri.removeprefix(SCHEME), user).order_by("uploaded_at").last()
    if upload is None:
        raise InputError(f"You have not uploaded {uri}, or it has expired. Name the folder on your machine.", key)
    return store.read_members(upload.pk)
