"""What `jobdeck doctor` and `/metrics` ask of the store."""

from django.db.models import Sum

from portal.core.files import parts, upkeep
from portal.core.files.storages import Place
from portal.core.models import FilePart


def probe() -> None:
    """Write, read and delete a part in the current place."""
    part = parts.make_loose("probes/doctor", 0, b"Jobdeck tests its file store.")
    parts.fetch_stored(part.pk)
    parts.delete(part)


def sample(place: Place) -> None:
    """Read its oldest part and its newest. After a change of bucket or folder, the oldest is not there."""
    part_ids = upkeep.kept_in(place).values_list("pk", flat=True)
    for part_id in filter(None, {part_ids.first(), part_ids.last()}):
        parts.fetch_stored(part_id)


def sizes() -> dict[Place, int]:
    """The bytes that are kept in each place."""
    found = dict(FilePart.objects.filter(expires_at=None).values_list("place").annotate(Sum("size")))
    return {place: found.get(place, 0) for place in Place}
