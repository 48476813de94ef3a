import pytest
from django.db import DataError, IntegrityError, connection
from django.utils import timezone

from portal.core.db import bulk
from portal.core.models import AuditEntry, User


def test_many_rows_are_stored_as_the_orm_stores_them(operator):
    def entries():
        texts = ["", "tab\tand\nline", "\\N", "back\\slash", "é ☃", '"'] * bulk.FEW
        return [
            AuditEntry(at=at, actor=operator if text else None, target_name=text, details={"n": number // 7, "t": text})
            for number, text in enumerate(sorted(texts))
        ]

    at = timezone.now()
    AuditEntry.objects.all().delete()
    bulk.insert(ours := entries())
    stored = list(AuditEntry.objects.order_by("pk").values())
    assert [row.pop("id") for row in stored] == [each.pk for each in ours]
    theirs = AuditEntry.objects.filter(pk__in=[each.pk for each in AuditEntry.objects.bulk_create(entries())])
    assert stored == list(theirs.order_by("pk").values(*stored[0]))


def test_a_broken_constraint_is_djangos_own_error(db):
    with pytest.raises(IntegrityError):
        bulk.insert([User(username="twin") for _ in range(2 * bulk.FEW)])


def test_many_rows_are_changed_as_the_orm_changes_them(operator):
    texts, names = (
        ["", "tab\tand\nline", "back\\slash", "é ☃", "'\"", "%s %(n)s"],
        ["at", "actor", "target_name", "details"],
    )
    at, stored = timezone.now(), []
    for write in (bulk.update, AuditEntry.objects.bulk_update):
        rows = AuditEntry.objects.bulk_create([AuditEntry(actor=operator) for _ in texts])
        for row, text in zip(rows, texts, strict=True):
            row.at, row.actor, row.target_name, row.details = at, operator if text else None, text, {text: [None]}
            row.action = "is not among the names"
        assert write(rows, names) == len(texts)
        stored.append(list(AuditEntry.objects.filter(pk__gte=rows[0].pk).order_by("pk").values("action", *names)))
    assert stored[0] == stored[1]


def test_a_row_that_has_moved_on_is_left_alone(db):
    rows = AuditEntry.objects.bulk_create([AuditEntry(action=action) for action in ("waits", "has ended")])
    for row in rows:
        row.action = "runs"
    assert bulk.update(rows, ["action"], action="waits") == 1
    assert [AuditEntry.objects.get(pk=row.pk).action for row in rows] == ["runs", "has ended"]


def test_a_text_that_is_too_long_is_not_cut_short(db):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has no lengths.")
    row = AuditEntry.objects.create()
    row.action = "x" * 1000
    with pytest.raises(DataError):
        bulk.update([row], ["action"])
