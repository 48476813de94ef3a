"""Where uploads are kept: in parts, in the database, so that every process can reach them."""

import hashlib
import io
import tarfile
from collections.abc import Iterator
from datetime import timedelta
from typing import IO

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs.models import Job, Upload, UploadPart
from jobs.uploads import archive
from portal.core import audit
from portal.core.models import User
from portal.text.files import read_text
from portal.text.problems import InputError, Problem

PART_BYTES = 2**20
UNUSED_LIFETIME = timedelta(days=1)


def save(file: IO[bytes], name: str, *, unwrap: bool, actor: User) -> Upload:
    """The same files again give the same upload."""
    members = archive.read_archive(file, unwrap=unwrap)
    data = archive.write_archive(members)
    digest = hashlib.sha256(data).hexdigest()
    with transaction.atomic():
        same = actor.uploads.filter(digest=digest, is_expired=False)
        if same.update(uploaded_at=timezone.now()):
            return same[0]
        Upload.objects.filter(jobs=None, uploaded_at__lt=timezone.now() - UNUSED_LIFETIME).delete()
        upload = actor.uploads.create(
            name=name,
            digest=digest,
            size=len(data),
            content_size=sum(len(member.content) for member in members),
            file_names=[member.name for member in members if not member.is_folder],
        )
        for start in range(0, len(data), PART_BYTES):
            upload.parts.create(offset=start, data=data[start : start + PART_BYTES])
        audit.record(actor, "upload.create", upload)
    return upload


def find(upload_id: str, user: User) -> Upload:
    """The user's own, or that of a job they can see and so may clone."""
    usable = Q(owner=user) | Q(pk__in=Job.objects.visible_to(user).filter(upload=upload_id).values("upload"))
    upload = Upload.objects.filter(usable, pk=upload_id, is_expired=False).first()
    if upload is None:
        raise InputError(Problem("That upload no longer exists. Upload the folder again.", "upload"))
    return upload


def read(upload_id: str) -> Iterator[bytes]:
    parts = UploadPart.objects.filter(upload=upload_id)
    for part_id in parts.order_by("offset").values_list("pk", flat=True):
        yield bytes(parts.values_list("data", flat=True).get(pk=part_id))


def read_member(upload_id: str, name: str) -> str:
    with tarfile.open(fileobj=io.BytesIO(b"".join(read(upload_id)))) as tar:
        try:
            return read_text(tar.extractfile(name) or io.BytesIO())
        except KeyError:
            raise InputError(Problem(f"{name} is a link to something that is not in the upload.", "upload")) from None
