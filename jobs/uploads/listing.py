"""The files of some uploads, as people know them."""

from collections.abc import Iterable
from dataclasses import dataclass

from jobdeck.text.amounts import say_count, say_memory
from jobdeck.uploads import parts
from jobs.models import Upload
from jobs.uploads import store


@dataclass(frozen=True)
class UploadListing:
    name: str
    files: list[str]
    size: int

    @property
    def summary(self) -> str:
        return f"{self.name}, {say_count(len(self.files), 'file')}, {say_memory(self.size)}"


def of(*upload_ids: str) -> UploadListing | None:
    """The caller has checked who may see them. Not in a transaction, since it may read the file store."""
    by_id = Upload.objects.filter(is_expired=False).in_bulk(upload_ids)
    uploads = [by_id[key] for key in dict.fromkeys(upload_ids) if key in by_id]
    if not uploads:
        return None
    files = sorted({name for upload in uploads for name in _names(upload)})
    return UploadListing(uploads[0].name, files, sum(upload.content_size for upload in uploads))


def _names(upload: Upload) -> Iterable[str]:
    if upload.packed_for != parts.PARTS:
        return upload.file_names
    held = store.read_members(upload.pk)  # such an upload has its contents under their digests
    lists = [name for name in upload.file_names if name.startswith(f"{parts.PARTS}/")]
    return (member.name for name in lists for member in parts.take(held, name) if not member.is_folder)
