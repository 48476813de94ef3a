from jobs import tasks
from jobs.models import WasteDay
from quotas.billing.actions import set_rates
from tests.jobs.waste.conftest import OWN_FAULT, waste

SMALL = {"cpu": "2", "memory": "4Gi"}


def test_works_of_several_small_rows_rank_above_a_job_of_one_larger_row(pods, clock, cluster, developer, operator):
    def fail_after(job, hours):
        clock.advance(hours=hours)
        pods.end(job, OWN_FAULT)

    for name, hours in {"tiny": 0.5, "long": 3, "short": 1, "medium": 2.5}.items():
        fail_after(pods.run(developer, name=name, **SMALL), hours)
    clock.advance(hours=3)
    fail_after(pods.run(developer, name="overnight", **SMALL), 4)  # two hours on each day
    for _ in range(3):
        fail_after(pods.run(developer, job_set="set", **SMALL), 2)
    clock.advance(hours=13.6)
    fail_after(pods.run(developer, name="two-months", **SMALL), 4.8)
    repriced = pods.run(developer, name="repriced", **SMALL)
    clock.advance(hours=1.75)
    set_rates(cluster, {"cpu": "0.51", "memory": "0.10"}, actor=operator)
    fail_after(repriced, 1.75)

    ranking = ["set", "two-months", "overnight", "repriced", "long", "medium", "short", "tiny"]
    tasks.add_up_costs()
    assert WasteDay.objects.filter(is_alone=True).count() == 4
    for limit in range(1, 9):
        found = waste(developer, limit=limit, **{"from": "2031-01-30", "to": "2031-02-01"})
        assert [each["name"] for each in found["jobs"]] == ranking[:limit]
