import pytest
from django.db import IntegrityError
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
