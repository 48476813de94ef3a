from datetime import timedelta

from django.utils import timezone

from portal.core.models import Installation
from quotas import actions
from quotas.engine.tree import Quota
from quotas.models import Claim, Limit
from tests.helpers import browser_of


def test_the_charts_show_claims_against_the_maximum_as_it_was(operator, research):
    now = timezone.now()
    Installation.objects.update(created_at=now - timedelta(days=1))
    actions.change_department(research, quota=Quota(maximum={"cpu": 4000}), actor=operator)
    Limit.objects.update(since=now - timedelta(hours=2))
    actions.change_department(research, quota=Quota(maximum={"cpu": 3000}), actor=operator)

    def claim(state, cpu, since=None, until=None):
        times = {
            "admitted_at": since and now - timedelta(seconds=since),
            "released_at": until and now - timedelta(seconds=until),
        }
        Claim.objects.create(
            tenant=research, user=operator, state=state, resources={"cpu": cpu}, waiting_since=now, **times
        )

    claim("released", 2000, since=300, until=298)  # a two-second job
    claim("held", 500, since=60)
    claim("waiting", 3000)

    context = browser_of(operator).get("/quotas/").context
    assert {trace["name"]: list(trace["x"]) for trace in context["now_chart"]["data"]} == {
        "In use": [0.5],
        "Waiting": [3],
        "Maximum": [3],
    }
    assert {trace["name"]: list(trace["y"]) for trace in context["history_chart"]["data"]} == {
        "research": [0, 2, 0, 0.5, 0.5],
        "research maximum": [4, 4, 3, 3],
    }
