"""The itemised charges of a range of days: stored ones, which SQL adds up, and those of jobs that have yet to end."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from django.db.models import Max, Q, Sum

from jobs.models import WasteDay
from jobs.waste import itemising
from jobs.waste.figures import Utilisation
from quotas.accounting.days import Stretch


class Items:
    def __init__(self, stretches: Sequence[Stretch], now: datetime, of_claims: Q, of_rows: Q) -> None:
        """The two conditions say the same, of a `Charge` and of a `WasteDay`."""
        last = WasteDay.objects.aggregate(last=Max("pk"))["last"] or 0
        fresh = [it for each in stretches for it in itemising.items(each, now, Q(is_itemised=False) & of_claims)]
        # A charge that was stored meanwhile must be in exactly one of the two.
        late = dict(WasteDay.objects.filter(pk__gt=last).values_list("pk", "charge"))
        stored_meanwhile = set(late.values())
        self.fresh = [each for each in fresh if each.charge not in stored_meanwhile]
        on_its_days = Q(day__range=(stretches[0].first, stretches[-1].last)) if stretches else Q(pk=None)
        self.stored = WasteDay.objects.filter(on_its_days, of_rows, pk__lte=max(late, default=last))

    def utilisation(self, subjects: Collection[str]) -> dict[str, Utilisation]:
        found = defaultdict[str, Utilisation](Utilisation)
        sums = {f"all_{name}": Sum(name) for name in Utilisation._fields}
        for subject, *figures in self.stored.values_list("subject").annotate(**sums):
            found[subject] = Utilisation(*figures)
        for each in self.fresh:
            found[each.subject] = found[each.subject].plus(each.utilisation)
        return {subject: found[subject] for subject in subjects}
