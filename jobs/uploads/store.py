"""Where uploads are kept: in parts, in the database, so that every process can reach them."""

import hashlib
import io
import tarfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import accumulate

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs.models import Job, Upload, UploadPart
from jobs.uploads.archive import Member, write_archive
from jobs.uploads.project import ABSENT
from portal.core import audit
from portal.core.models import User
from portal.text.files import read_text
from portal.text.problems import InputError
from quotas.models import Department
from quotas.spec.departments import Role

PART_BYTES = 2**20
UNUSED_LIFETIME = timedelta(days=1)
# Of one user's uploads that no job has. Past either, the oldest go.
MAX_UNUSED, MAX_UNUSED_BYTES = 1000, 2**30
_GONE = "That upload no longer exists. Upload the folder again."


def require_uploader(user: User) -> None:
    if not Department.objects.open_to(user).exists():
        raise PermissionDenied("You are in no queue, so there is no job that could use an upload.")


def save(
    members: Sequence[Member], name: str, *, wrapper: str = "", packed_for: str | None = None, actor: User
) -> Upload:
    """The same files again give the same upload."""
    require_uploader(actor)
    data = write_archive(members)
    upload = same_or_new(actor, name, digest_of(data), packed_for=packed_for, wrapper=wrapper)
    _describe(upload, members)
    keep(upload, data)
    return upload


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def same_or_new(owner: User, name: str, digest: str, *, packed_for: str | None, wrapper: str = "") -> Upload:
    identity = {"owner": owner, "digest": digest, "packed_for": packed_for, "wrapper": wrapper, "is_expired": False}
    return Upload.objects.filter(**identity).first() or Upload(name=name, **identity)


@transaction.atomic
def keep(upload: Upload, data: bytes) -> None:
    is_new, upload.uploaded_at = upload._state.adding, timezone.now()
    stored = Upload.objects.filter(pk=upload.pk, is_expired=False)
    stored.update(uploaded_at=upload.uploaded_at)  # which also locks it
    if stored.values_list("file_names", flat=True).first() != upload.file_names:
        upload.size = len(data)
        upload.save()
        upload.parts.all().delete()
        for start in range(0, len(data), PART_BYTES):
            upload.parts.create(offset=start, data=data[start : start + PART_BYTES])
    if is_new:
        audit.record(upload.owner, "upload.create", upload)
        sizes = dict(unused().filter(owner=upload.owner).order_by("-uploaded_at").values_list("pk", "size"))
        fitting = min(MAX_UNUSED, sum(total <= MAX_UNUSED_BYTES for total in accumulate(sizes.values())))
        unused().filter(pk__in=list(sizes)[fitting:]).delete()


def narrow(project: Upload, members: Sequence[Member]) -> None:
    """It keeps its id and its digest, so that a request which is sent again is still the same request."""
    _describe(project, members)
    keep(project, write_archive(members))


def _describe(upload: Upload, members: Sequence[Member]) -> None:
    files = [member for member in members if not member.is_folder and member.name != ABSENT]
    upload.file_names, upload.content_size = [each.name for each in files], sum(len(each.content) for each in files)


def unused() -> QuerySet[Upload]:
    return Upload.objects.filter(jobs=None)


def discard(upload_id: str, *, actor: User) -> None:
    unused().filter(pk=upload_id, owner=actor, packed_for=None).delete()


def find(upload_id: str, user: User) -> Upload:
    """The user's own, or that of a job in a queue where they may run code. To run an upload is to read it."""
    upload = Upload.objects.filter(pk=upload_id, is_expired=False).first()
    if upload is None:
        raise InputError(_GONE, "upload")
    jobs = Job.objects.filter(upload=upload)
    if upload.owner_id == user.pk or jobs.filter(queue__in=Department.objects.with_role(user, Role.MEMBER)).exists():
        return upload
    is_watcher = jobs.visible_to(user).exists()
    only_members = "Only members of a job's queue may use its upload. Upload a folder of your own."
    raise InputError(only_members if is_watcher else _GONE, "upload")


def read(upload_id: str) -> Iterator[bytes]:
    parts = UploadPart.objects.filter(upload=upload_id)
    for part_id in parts.order_by("offset").values_list("pk", flat=True):
        yield bytes(parts.values_list("data", flat=True).get(pk=part_id))


def read_members(upload_id: str) -> list[Member]:
    with _open(upload_id) as tar:
        return [
            Member(
                info.name, file.read() if file else b"", bool(file and info.mode & 0o100), info.isdir(), info.linkname
            )
            for info in tar
            for file in [tar.extractfile(info) if info.isfile() else None]
        ]


def read_member(upload_id: str, name: str) -> str:
    with _open(upload_id) as tar:
        try:
            return read_text(tar.extractfile(name) or io.BytesIO())
        except KeyError:
            raise InputError(f"{name} is a link to something that is not in the upload.", "upload") from None


def _open(upload_id: str) -> tarfile.TarFile:
    """In one query, since another request may be narrowing it."""
    data = b"".join(UploadPart.objects.filter(upload=upload_id).order_by("offset").values_list("data", flat=True))
    if not data:
        raise InputError(_GONE, "upload")
    return tarfile.open(fileobj=io.BytesIO(data))
