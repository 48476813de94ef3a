import gzip
import io
import tarfile

from jobdeck.uploads.members import Member, write_archive
from jobs.models import Upload
from jobs.uploads import store
from portal.core.models import FilePart


def archive_of(members):
    return b"".join(write_archive(members))


def members_of(files):
    return [Member.of(name, data) for name, data in sorted(files.items())]


def as_a_pod_gets(upload_id):
    pieces, size = store.read_archive(Upload.objects.get(pk=upload_id))
    data = b"".join(pieces)
    assert len(data) == size
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


def kept_bytes():
    """All that the file store does not mean to delete, uncompressed."""
    files = {}
    for part in FilePart.objects.filter(expires_at=None).order_by("offset"):
        files[part.name] = files.get(part.name, b"") + bytes(part.data)
    return b"".join(map(gzip.decompress, files.values()))
