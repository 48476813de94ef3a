import pytest
from django.db import IntegrityError
from django.utils import timezone

from jobs.models import Attempt, Event, Job, Log
from portal.core import bulk
from portal.core.models import AuditEntry, User, random_id
from quotas.models import Claim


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


@pytest.mark.parametrize("model", [Job, Attempt, Log, Event, Claim])
def test_a_new_row_is_as_its_constructor_makes_it(model):
    varying = {field.attname: None for field in model._meta.fields if field.default in (random_id, timezone.now)}
    ours, theirs = vars(bulk.new(model, **varying)), vars(model(**varying))
    assert ours.pop("_state").adding == theirs.pop("_state").adding
    assert ours == theirs


def test_a_new_row_has_its_links_and_defaults_of_its_own(operator):
    first, second = (bulk.new(Job, owner=operator, job_set=None) for _ in range(2))
    assert (first.owner, first.owner_id, first.job_set_id) == (operator, operator.pk, None)
    assert first.pk != second.pk
    assert first.findings is not second.findings


def test_a_broken_constraint_is_djangos_own_error(db):
    with pytest.raises(IntegrityError):
        bulk.insert([User(username="twin") for _ in range(2 * bulk.FEW)])
