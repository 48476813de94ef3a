"""Sending packed files to the portal: first their hashes, and then just those that it asks for."""

import tempfile
from typing import NamedTuple

from jobdeck.errors import JobdeckError
from jobdeck.rest import RestApi
from jobdeck.uploads import hash_list
from jobdeck.uploads.members import size_of, write_archive
from jobdeck.uploads.packing import Packed


class Sent(NamedTuple):
    upload_id: str
    size: int  # of all requests together


def upload(api: RestApi, packed: Packed) -> Sent:
    listed, size = {each.name: each for each in packed.members if not each.is_folder}, 0
    while True:
        members = [hash_list.write(listed.values()), *(each for each in packed.members if each.name not in listed)]
        try:
            with tempfile.TemporaryFile() as archive:  # the request has to say its length first
                size += sum(map(archive.write, write_archive(members)))
                answer = api.upload(archive, packed.name, packed.packed_for)
        except OSError as error:
            raise JobdeckError(f"{error.filename or packed.name} cannot be packed: {error.strerror}.") from None
        if "wanted" not in answer:
            break
        if listed.keys().isdisjoint(answer["wanted"]):
            raise JobdeckError(f"The portal asks again for {answer['wanted'][0]}, which was sent.")
        for name in answer["wanted"]:
            listed.pop(name, None)
    if answer["content_size"] != size_of(packed.members):  # an older portal takes the list for a file
        raise JobdeckError(f"The portal did not store {packed.name} as it is here. It may be older than this jobdeck.")
    return Sent(answer["id"], size)
