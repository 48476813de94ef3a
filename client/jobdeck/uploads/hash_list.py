"""The member of an archive that names files by their digests, so that what the portal has is not sent again."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from jobdeck.errors import InputError
from jobdeck.uploads import limits
from jobdeck.uploads.limits import HASHES
from jobdeck.uploads.members import Member

_RECORD = re.compile("([0-9a-f]{64}) (644|755) (.+)", re.DOTALL)


class Listed(NamedTuple):
    name: str
    digest: str
    is_executable: bool


def write(files: Iterable[Member]) -> Member:
    records = (f"{each.content.digest} {755 if each.is_executable else 644} {each.name}\0" for each in files)
    return Member.of(HASHES, "".join(records).encode())


def read(listing: Member) -> list[Listed]:
    if listing.content.size > limits.MAX_LIST_BYTES or (data := listing.content.whole()).count(0) > limits.MAX_FILES:
        raise InputError(limits.TOO_MANY)
    listed = []
    for record in filter(None, data.decode(errors="replace").split("\0")):
        if not (found := _RECORD.fullmatch(record)):
            raise InputError(f"Each record of {HASHES} is a hash, 644 or 755, and a name. {record[:100]!r} is not.")
        limits.require_short(found[3])
        listed.append(Listed(found[3], found[1], found[2] == "755"))
    return listed
