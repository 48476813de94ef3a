"""Moving uploads from before the file store into it. Each is moved whole or not at all, so this can stop anywhere."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from django.db import transaction

from jobdeck.errors import InputError
from jobdeck.uploads.content import Content
from jobs.models import Upload
from jobs.uploads import old_parts, store, stored_files
from portal.core.files.storages import Damaged, StoreError

logger = logging.getLogger(__name__)


def move_all() -> Iterator[None]:
    unmoved = Upload.objects.filter(index="", is_expired=False)
    # In random order, so that those which cannot be moved do not use up every sweep.
    for key in list(unmoved.order_by("?").values_list("pk", flat=True)[:1000]):
        try:
            if upload := unmoved.filter(pk=key).first():
                _move(upload)
        except (StoreError, InputError) as error:
            logger.warning("Upload %s stays in its old rows for now: %s", key, error)
        yield


def _move(upload: Upload) -> None:
    members = old_parts.read_members(upload)
    draft = stored_files.write(members)
    copies = stored_files.read(draft.index)
    read_back = [
        replace(each, content=Content.of_pieces(each.content.pieces(), each.content.gzipped)) for each in copies
    ]
    if read_back != members:
        raise Damaged("Its copy in the file store differs.")
    with transaction.atomic():
        # A submit may have narrowed it meanwhile.
        if Upload.objects.filter(pk=upload.pk, index="", is_expired=False).update(index=draft.index, size=draft.size):
            store.give_files(upload, draft)
