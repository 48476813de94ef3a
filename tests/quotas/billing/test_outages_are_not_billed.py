"""The portal is away over a month's end, and learns only afterwards that a job had long ended."""

from datetime import timedelta
from decimal import Decimal

import pytest

from jobs import tasks
from jobs.lifecycle import transitions
from jobs.models import Attempt
from quotas.billing.actions import set_rates
from quotas.departments import actions, store
from quotas.engine import fair_share
from quotas.engine_input import snapshots
from quotas.models import BudgetAlarm, Cluster, FairShare, Month, Spending
from tests.helpers import admit, csv_of, finish, submit


@pytest.fixture
def away(clock, cluster, research, developer, operator):
    """A job that costs 1 an hour, and ended an hour after the last poll."""
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    actions.change_department(research, budget=Decimal(10), actor=operator)
    job = admit(submit(developer, cpu="1"))
    Cluster.objects.update(seen_at=clock.now)
    ended_at = clock.now + timedelta(hours=1)
    clock.advance(days=4)
    tasks.bill()  # it may well come before the first poll
    with transitions.locked(job=job) as attempt:
        transitions.stop(attempt, Attempt.Outcome.SUCCEEDED, at=ended_at)
    return job


def test_no_budget_alarm_is_raised_and_no_month_is_closed_on_it(away, clock, operator):
    Cluster.objects.update(seen_at=clock.now)
    assert not Month.objects.exclude(closed_at=None).exists()
    tasks.bill()
    finish(away)
    assert (away.cost.amount, BudgetAlarm.objects.exists()) == (1, False)
    assert dict(Spending.objects.values_list("month", "amount")) == {"2031-01": 10**6}
    assert Month.objects.get(name="2031-01").closed_at
    assert csv_of(operator, "/costs/", month="2031-01", csv="days")[0]["Cost (USD)"] == "1.000000"


def test_fair_share_counts_the_hour_and_ages_it(away, clock):
    finish(away)
    half_life_s = FairShare.current().half_life_s
    since_start, since_end = (fair_share.remaining(hours * 3600, half_life_s) for hours in (96, 95))
    used = snapshots.past_use(store.load_tree(), clock.now).averages["research"]["cpu"]
    assert used == pytest.approx(1000 * (since_end - since_start))


def test_a_job_whose_pods_never_got_a_node_pays_nothing(clock, cluster, developer, operator):
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    job = submit(developer, cpu="1")
    tasks.admit()
    clock.advance(hours=5)
    finish(job, Attempt.Outcome.CANCELLED)
    assert (job.cost, snapshots.past_use(store.load_tree(), clock.now).averages["research"]["cpu"]) == (None, 0)
    assert csv_of(operator, "/quotas/research/", csv="users", span="1d") == []
