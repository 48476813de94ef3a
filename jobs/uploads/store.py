"""Saving, finding and removing uploads. Their bytes are in the file store, as `stored_files` lays them out.

The file store may be across the network. So `write` comes before a transaction, and `keep` inside it.
"""

import contextlib
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When
from django.utils import timezone

from jobdeck.errors import InputError
from jobdeck.text.files import read_text
from jobdeck.uploads.content import Content
from jobdeck.uploads.limits import ABSENT
from jobdeck.uploads.members import Member, digest_of, size_of, write_archive
from jobdeck.uploads.project import Project
from jobs.models import Job, LibraryItem, LibraryVersion, Schedule, Source, Upload, UploadFile, UploadPart
from jobs.uploads import old_parts, stored_files
from jobs.uploads.stored_files import UploadDraft
from portal.core import audit
from portal.core.files import store as files
from portal.core.files.storages import Damaged
from portal.core.models import User
from quotas.models import Department
from quotas.spec.departments import Role

UNUSED_LIFETIME = timedelta(days=1)
# Of one user's uploads that no job has. Past either, the oldest go.
MAX_UNUSED, MAX_UNUSED_BYTES = 1000, 4 * 2**30
MOST_SEARCHED = 8  # of a user's uploads, for contents that they have sent before
_GONE = "That upload no longer exists. Upload the folder again."


def require_uploader(user: User) -> None:
    if not Department.objects.open_to(user).exists():
        raise PermissionDenied("You are in no queue, so there is no job that could use an upload.")


def save(
    members: Sequence[Member], name: str, *, wrapper: str = "", packed_for: str | None = None, actor: User
) -> Upload:
    """The same files again give the same upload."""
    require_uploader(actor)
    upload = same_or_new(actor, name, digest_of(members), packed_for=packed_for, wrapper=wrapper)
    large = known_contents(
        {each.content.digest for each in members if stored_files.is_large(each.content)}, name, actor
    )
    keep(
        upload, write(upload, [replace(each, content=large.get(each.content.digest, each.content)) for each in members])
    )
    return upload


def same_or_new(owner: User, name: str, digest: str, *, packed_for: str | None, wrapper: str = "") -> Upload:
    identity = {"digest": digest, "packed_for": packed_for, "wrapper": wrapper}
    return _usable(owner).filter(**identity).first() or Upload(name=name, owner=owner, **identity)


def known_contents(digests: Collection[str], name: str, owner: User) -> dict[str, Content]:
    """Those that the owner's newest uploads hold, beginning with the uploads of this name."""
    found: dict[str, Content] = {}
    uploads = _usable(owner).exclude(index="").order_by(Case(When(name=name, then=0), default=1), "-uploaded_at")
    for index in uploads.values_list("index", flat=True)[:MOST_SEARCHED] if digests else []:
        with contextlib.suppress(Damaged):
            held = {each.content.digest: each.content for each in stored_files.read(index)}
            found = {digest: held[digest] for digest in digests if digest in held} | found
        if len(found) == len(digests):
            break
    return found


def _usable(owner: User) -> QuerySet[Upload]:
    return Upload.objects.filter(owner=owner, is_expired=False, is_damaged=False)


def write(upload: Upload, members: Sequence[Member]) -> UploadDraft | None:
    """None if it holds just these already. A project that is narrowed keeps its id and its digest."""
    own = [member for member in members if not member.is_folder and member.name != ABSENT]
    upload.file_names, upload.content_size = [each.name for each in own], size_of(own)
    stored = Upload.objects.filter(pk=upload.pk, is_expired=False)
    stored.update(uploaded_at=timezone.now())  # so that it does not expire before it is kept
    is_the_same = stored.values_list("file_names", flat=True).first() == upload.file_names
    return None if is_the_same else stored_files.write(members)


@transaction.atomic
def keep(upload: Upload, draft: UploadDraft | None) -> None:
    is_new, upload.uploaded_at = upload._state.adding, timezone.now()
    is_there = Upload.objects.filter(pk=upload.pk, is_expired=False).update(uploaded_at=upload.uploaded_at)  # a lock
    if draft:
        upload.index, upload.size = draft.index, draft.size
        upload.save()
        give_files(upload, draft)
    elif not is_there:
        raise InputError(_GONE, "upload")
    if is_new:
        audit.record(upload.owner, "upload.create", upload)
        sizes = dict(unused().filter(owner=upload.owner).order_by("-uploaded_at").values_list("pk", "size"))
        fitting = min(MAX_UNUSED, sum(total <= MAX_UNUSED_BYTES for total in accumulate(sizes.values())))
        delete(unused().filter(pk__in=list(sizes)[fitting:]))


def lock_against_expiry(*upload_ids: str) -> None:
    """Until the transaction ends, in which something comes to hold them. Blank ids are passed over."""
    for key in sorted(set(upload_ids) - {""}):
        if not Upload.objects.filter(pk=key, is_expired=False).update(uploaded_at=timezone.now()):
            raise InputError("That upload has just expired. Upload the folder again.", "upload")


def give_files(upload: Upload, draft: UploadDraft) -> None:
    """In place of those that it had."""
    before = set(upload.files.values_list("name", flat=True))
    if not draft.borrowed <= _lock_files(before | draft.borrowed):
        raise InputError(_GONE, "upload")
    upload.files.all().delete()
    upload.parts.only("pk").delete()
    UploadFile.objects.bulk_create(UploadFile(upload=upload, name=name) for name in draft.written | draft.borrowed)
    files.keep(*draft.written)
    _discard_unheld(before)


@transaction.atomic
def delete(uploads: QuerySet[Upload]) -> None:
    Upload.objects.filter(pk__in=_release(uploads)).only("pk").delete()


@transaction.atomic
def expire(uploads: QuerySet[Upload]) -> None:
    """Their records stay, for the pages of their jobs."""
    Upload.objects.filter(pk__in=_release(uploads)).update(is_expired=True, index="")


def _release(uploads: QuerySet[Upload]) -> list[str]:
    locked = list(uploads.select_for_update(of=["self"]).order_by("pk").values_list("pk", flat=True))
    keys = list(uploads.filter(pk__in=locked).values_list("pk", flat=True))  # a job may have taken one meanwhile
    held = UploadFile.objects.filter(upload__in=keys)
    names = _lock_files(set(held.values_list("name", flat=True)))
    held.delete()
    UploadPart.objects.filter(upload__in=keys).delete()
    _discard_unheld(names)
    return keys


def _lock_files(names: Collection[str]) -> set[str]:
    """So that no upload borrows a file just as the last other one lets go of it. Returns those that are held."""
    return set(
        UploadFile.objects.filter(name__in=names).select_for_update().order_by("pk").values_list("name", flat=True)
    )


def _discard_unheld(names: set[str]) -> None:
    files.discard(*names.difference(UploadFile.objects.filter(name__in=names).values_list("name", flat=True)))


def unused() -> QuerySet[Upload]:
    return expirable().filter(~Exists(Source.objects.filter(_holding(OuterRef("pk")))), jobs=None)


def expirable() -> QuerySet[Upload]:
    """The others stay as they are for as long as a schedule or a version of a template holds them."""
    holders = (holder.objects.filter(_holding(OuterRef("pk"))) for holder in (Schedule, LibraryVersion))
    return Upload.objects.filter(*(~Exists(each) for each in holders))


def is_held_whole(upload: Upload) -> bool:
    """By a schedule, a template, or a file whose jobs have parts of it. A later submit must not narrow it."""
    return any(holder.objects.filter(_holding(upload)).exists() for holder in (Schedule, LibraryVersion, Source))


def _holding(upload: object) -> Q:
    return Q(upload=upload) | Q(build_upload=upload)


def discard(upload_id: str, *, actor: User) -> None:
    delete(unused().filter(pk=upload_id, owner=actor, packed_for=None))


def find(upload_id: str, user: User) -> Upload:
    """The user's own, a template's that they may use, or a job's where they may run code. To run it is to read it."""
    upload = _get(upload_id)
    templates = LibraryItem.objects.visible_to(user).filter(is_archived=False)
    if upload.owner_id == user.pk or LibraryVersion.objects.filter(_holding(upload), item__in=templates).exists():
        return upload
    jobs = Job.objects.filter(upload=upload)
    if sources := list(Source.objects.filter(_holding(upload)).values_list("pk", flat=True)):
        # Only where all of a file's jobs are in one queue, as a pipeline's are, may its members read all of it.
        jobs = Job.objects.filter(Q(upload=upload) | Q(source__in=sources, job_set__is_pipeline=True) & ~Q(step=""))
    if jobs.filter(queue__in=Department.objects.with_role(user, Role.MEMBER)).exists():
        return upload
    is_watcher = jobs.visible_to(user).exists()
    only_members = "Only members of a job's queue may use its upload. Upload a folder of your own."
    raise InputError(only_members if is_watcher else _GONE, "upload")


def read_archive(upload: Upload) -> tuple[Iterator[bytes], int]:
    """The pieces of its .tar.gz, and the size of that."""
    if not upload.index:
        return old_parts.read(upload), upload.size
    members = stored_files.read(upload.index)
    return write_archive(members), stored_files.archive_size(members)


def read_members(upload_id: str) -> list[Member]:
    upload = _get(upload_id)  # anew, since another request may have narrowed it
    return stored_files.read(upload.index) if upload.index else old_parts.read_members(upload)


def read_member(upload_id: str, name: str) -> str:
    member = (Project(read_members(upload_id)).root / name).resolve().member
    if member is None:
        raise InputError(f"{name} is a link to something that is not in the upload.", "upload")
    return read_text(io.BytesIO(member.content.head()))


def _get(upload_id: str) -> Upload:
    upload = Upload.objects.filter(pk=upload_id, is_expired=False).first()
    if upload is None:
        raise InputError(_GONE, "upload")
    return upload
