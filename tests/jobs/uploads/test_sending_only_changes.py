import hashlib
import random
from dataclasses import replace

import pytest

from jobdeck.errors import JobdeckError
from jobdeck.uploads import hash_list, limits, uploading
from jobdeck.uploads.content import PIECE_BYTES, Content
from jobdeck.uploads.members import Member
from jobdeck.uploads.packing import Packed
from jobs.models import Upload
from jobs.uploads import store
from tests.helpers import api_of
from tests.jobs.uploads.helpers import archive_of, as_a_pod_gets, members_of

NOISE = random.Random(0).randbytes(2**21)
FILES = {"weights": NOISE, "table": NOISE[:100_000], "main.py": b"first", "empty": b""}


class Client:
    """The command line's, over Django's."""

    def __init__(self, user):
        self.api, self.received = api_of(user), 0

    def post(self, data, name="app"):
        self.received += len(data)
        return self.api.post(f"/api/v1/uploads/?name={name}&packed_for=.", data, content_type="application/gzip").json()

    def upload(self, archive, name, packed_for):
        archive.seek(0)
        return self.post(archive.read(), name)


def send(user, files, name="app"):
    sent = uploading.upload(client := Client(user), Packed(name, ".", members_of(files), ""))
    assert as_a_pod_gets(sent.upload_id) == files and sent.size == client.received
    return sent


def test_only_changed_files_are_sent_again(developer):
    first = send(developer, FILES)
    assert first.size > len(NOISE)
    assert send(developer, FILES).upload_id == first.upload_id
    assert send(developer, FILES | {"main.py": b"second"}).size < 2000
    assert send(developer, {"moved/weights": NOISE, "renamed": FILES["table"]}, "another folder").size < 2000


def test_a_folder_is_found_behind_many_others(developer):
    send(developer, FILES)
    for number in range(10):
        send(developer, {"other": b"%d" % number}, "other")
    assert send(developer, FILES | {"new": b"new"}).size < 2000


def test_a_hash_gives_and_tells_nothing_of_someone_elses_files(developer, outsider):
    listing = archive_of([hash_list.write(members_of(FILES))])
    before = Client(outsider).post(listing)
    send(developer, FILES)
    assert Client(outsider).post(listing) == before == {"wanted": sorted(FILES)}
    assert "id" in Client(developer).post(listing)


def test_a_file_that_only_became_executable_is_not_sent(developer):
    first = send(developer, {"run": NOISE})
    second = Client(developer).post(
        archive_of([hash_list.write([replace(Member.of("run", NOISE), is_executable=True)])])
    )
    assert second["id"] != first.upload_id
    assert [each.is_executable for each in store.read_members(second["id"])] == [True]


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ([hash_list.write([Member.of("../up", b"x" * 600)])], "leads outside"),
        ([hash_list.write([Member.of("link/a", b"x" * 600)]), Member("link", link=".")], "not a folder"),
        ([hash_list.write(members_of(dict.fromkeys("ab", b"x" * 600)))], "limit of 1 GiB"),
        ([Member.of(limits.HASHES, b"abc 644 name\0")], "is a hash, 644 or 755, and a name"),
        ([hash_list.write([])], "no files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_listed_files_are_checked_like_sent_ones(developer, monkeypatch, members, words):
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 1000)
    send(developer, {"known": b"x" * 600})
    assert words in Client(developer).post(archive_of(members))["detail"]
    assert Upload.objects.count() == 1


def test_the_hash_is_as_the_manual_says():
    data = bytes(PIECE_BYTES) + b"rest"
    pieces = hashlib.sha256(data[: 4 * 2**20]).digest() + hashlib.sha256(b"rest").digest()
    assert Content.of_bytes(data).digest == hashlib.sha256(pieces).hexdigest()


def test_a_portal_that_takes_the_list_for_a_file_is_noticed(developer, monkeypatch):
    monkeypatch.setattr("jobs.uploads.receiving._with_known_files", lambda members, *_: members)
    with pytest.raises(JobdeckError, match="older than this jobdeck"):
        send(developer, FILES)
