import random
from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from jobs import tasks
from jobs.clusters import machines, sampling
from jobs.clusters.prices import Pricer
from jobs.lifecycle import finished_pods, transitions, worker_claims
from jobs.models import Attempt, Job, UseSpan, WasteDay, Workspace
from jobs.waste import itemising
from jobs.waste.figures import Spend
from jobs.waste.report import Sight, WasteReport
from jobs.workspaces import actions as workspaces
from quotas.accounting import ledger
from quotas.billing.actions import change_billing, set_rates
from quotas.billing.period import Period
from quotas.billing.report import CostReport
from quotas.departments import actions
from tests.helpers import BUSYBOX, api_of, browser_of, finish, seeds
from tests.jobs.waste.conftest import NODE_LOST, OWN_FAULT, figures, waste

SMALL = {"cpu": "2", "memory": "10Gi"}  # 2.00 an hour, and so 0.20 for six minutes
HALF = {"cpu": 1, "memory": 5}


def total(viewer, **query):
    return figures(waste(viewer, **query)["total"])


@pytest.mark.parametrize(
    ("asked", "use", "expected"),
    [
        # Half of the machine, for its memory. A quarter of its cores would have set the price instead.
        ({"cpu": "2", "memory": "16Gi"}, {"cpu": 2, "memory": 4}, (0.5, 0.25, 0, 0, 0)),
        ({"cpu": "2", "memory": "16Gi"}, {"cpu": 0.1, "memory": 16}, (0.5, 0, 0, 0, 0)),
        # Its GPU is half of the machine, and might have been busy.
        ({"cpu": "8", "memory": "8Gi", "gpu": 1}, {"cpu": 1, "memory": 4}, (1, 0.5, 0, 0, 0.375)),
    ],
)
def test_by_machine_only_what_would_have_lowered_the_price_is_unused(
    pods, cluster, operator, developer, asked, use, expected
):
    set_rates(cluster, {}, actor=operator)
    catalogue = "name,cpu,memory,gpu,accelerator,price\nplain,8,32Gi,0,,10\nwith-gpus,8,32Gi,2,T4,10"
    machines.change(cluster, catalogue=catalogue, actor=operator)
    pods.run(developer, use, **asked)
    pods.wait(6)
    assert total(operator) == expected


def test_memory_counts_by_its_peak_and_a_burst_of_cpu_makes_up_for_nothing(pods, developer):
    job = pods.run(developer, {"cpu": 0, "memory": 1}, **SMALL)
    pods.wait(3)
    pods.use(job, {"cpu": 6, "memory": 8})
    pods.wait(3)
    assert total(developer) == (0.2, 0.05 + 0.02, 0, 0, 0)


def test_a_gap_between_samples_and_a_pod_without_any_are_unknown(pods, clock, developer):
    job = pods.run(developer, HALF, pods=2, **SMALL)
    pods.wait(6)
    clock.advance(minutes=6)
    pods.use(job, None, index=1)
    pods.wait(6)
    assert total(developer) == pytest.approx((1.2, 0.2 + 0.1, 0, 0, 0.4 + 0.2))
    assert UseSpan.objects.count() == 2


def test_time_without_a_price_is_unknown_and_not_nothing(pods, cluster, developer, operator):
    set_rates(cluster, {"cpu": "1", "memory": "0"}, actor=operator)
    pods.run(developer, HALF, gpu=1, **SMALL)
    pods.wait(2)
    found = waste(developer)["total"]
    assert (found["waste"], found["unused"], found["unpriced_s"]) == (None, None, 120)
    assert "so the waste of that time is unknown" in browser_of(developer).get("/costs/waste/").text


def test_each_time_is_judged_by_its_own_rates(pods, cluster, developer, operator):
    pods.run(developer, {"cpu": 0, "memory": 10}, **SMALL)
    pods.wait(6)
    set_rates(cluster, {"cpu": "0", "memory": "1"}, actor=operator)
    pods.wait(6)
    assert total(developer) == (1.2, 0.1, 0, 0, 0)


def test_an_eviction_is_not_a_failure_nor_is_the_end_of_a_workspace(pods, developer):
    evicted = pods.run(developer, HALF, **SMALL)
    home = pods.start(workspaces.create("dev", {"image": BUSYBOX, **SMALL}, actor=developer).job, HALF)
    pods.wait(6)
    finish(evicted, Attempt.Outcome.EVICTED)
    pods.end(home, OWN_FAULT)
    assert total(developer) == (0.4, 0.2, 0, 0, 0)


def test_only_long_pauses_that_were_seen_make_a_workspace_idle(pods, clock, developer):
    job = pods.start(workspaces.create("dev", {"image": BUSYBOX, **SMALL}, actor=developer).job)
    pods.idle.append(job)
    for minutes in (9, 12):
        Workspace.objects.mark_active(timezone.now())
        pods.wait(minutes)
    clock.advance(minutes=8)  # the portal is away
    pods.wait(4)
    assert total(developer) == (1.1, None, 0, 0.5, 0.6)


def test_a_pod_that_has_finished_wastes_no_more_and_a_failure_covers_its_time_too(pods, developer):
    job = pods.run(developer, HALF, pods=2, **SMALL)
    pods.wait(6)
    with transitions.locked(job=job) as attempt:
        attempt.pods.filter(index=0).update(phase="succeeded", finished_at=timezone.now())
        finished_pods.give_back(attempt, [each.status(attempt.name) for each in attempt.pods.all()], None)
    pods.use(job, {"cpu": 2, "memory": 5})
    pods.wait(6)
    assert total(developer) == (0.6, 0.2 + 0.05, 0, 0, 0)
    pods.end(job, OWN_FAULT)
    assert total(developer) == (0.6, 0, 0.6, 0, 0)


def test_a_worker_that_ray_adds_is_judged_for_its_own_time(pods, developer):
    size = {"required_resources": {"CPU": 2, "memory": "10Gi"}}
    groups = {"head_node": size, "worker_nodes": [{"name": "cpu", "min_nodes": 1, "max_nodes": 3, **size}]}
    job = pods.run(developer, {"cpu": 2, "memory": 10}, kind="ray", compute_config=groups)
    pods.wait(6)
    with transitions.locked(job=job) as attempt:
        [worker] = worker_claims.request(attempt, ["cpu"])
        worker_claims.admit(attempt, worker, [], Pricer())
        worker_claims.launch_soon(attempt, worker)
        ledger.begin_use(worker.claim, timezone.now())
    pods.add(attempt, "cpu", worker.index)
    pods.use(job, {"cpu": 0, "memory": 1}, index=worker.index)
    pods.wait(6)
    assert total(developer) == (1, 0.1, 0, 0, 0)  # its group's memory peak is 10 GiB
    pods.end(job, OWN_FAULT)
    assert total(developer) == (1, 0, 1, 0, 0)


def test_each_day_has_its_own_use(pods, clock, developer):
    clock.advance(hours=11, minutes=54)
    job = pods.run(developer, {"cpu": 2, "memory": 10}, **SMALL)
    pods.wait(6)
    pods.use(job, {"cpu": 0, "memory": 10})
    pods.wait(6)
    pods.end(job)
    assert [total(developer, **{"from": day, "to": day})[:2] for day in ("2031-01-30", "2031-01-31")] == [
        (0.2, 0),
        (0.2, 0.1),
    ]


def test_stored_waste_follows_a_new_currency_and_outlasts_its_job(pods, developer, operator):
    job = pods.run(developer, HALF, **SMALL)
    pods.wait(6)
    pods.end(job)
    assert total(operator) == (0.2, 0.1, 0, 0, 0) and WasteDay.objects.exists()
    change_billing(currency="JPY", exchange_rate=Decimal(150), amounts="convert", actor=operator)
    assert total(operator) == (30, 15, 0, 0, 0)
    Job.objects.all().delete()
    assert total(operator) == (30, 15, 0, 0, 0)
    assert job.pk in browser_of(operator).get("/costs/waste/").text


def test_a_charge_that_is_stored_while_a_report_is_read_counts_once(pods, developer, monkeypatch):
    job, read = pods.run(developer, HALF, **SMALL), itemising.items
    pods.wait(6)
    pods.end(job)

    def read_then_store(*arguments):
        monkeypatch.setattr(itemising, "items", read)
        yield from read(*arguments)
        itemising.store_due()

    monkeypatch.setattr(itemising, "items", read_then_store)
    assert total(developer) == (0.2, 0.1, 0, 0, 0)


def test_owners_see_their_departments_and_members_only_themselves(
    pods, developer, colleague, outsider, owner, operator
):
    for user in (developer, colleague, outsider):
        job = pods.run(user, HALF, name=f"of-{user}", **SMALL)
        pods.wait(1)
        pods.end(job, OWN_FAULT)
    seen = {operator: {developer, colleague, outsider}, owner: {developer, colleague}, developer: {developer}}
    for viewer, people in seen.items():
        assert set(waste(viewer)["users"]) == set(map(str, people))
        for hidden in seen[operator] - people:
            assert waste(viewer, user=hidden.username)["jobs"] == []
            assert waste(viewer, of=hidden.jobs.get().pk)["jobs"] == []
            pages = [browser_of(viewer).get("/costs/waste/", {"csv": key}).text for key in ("", "users", "jobs")]
            assert hidden.username not in "".join(pages)
    assert api_of(owner).get("/api/v1/waste/?department=elsewhere").status_code == 404


def test_a_department_that_has_moved_away_shows_its_old_owner_no_names(pods, developer, outsider, research, operator):
    elsewhere = outsider.memberships.get().department
    actions.change_department(elsewhere, members={"outsider": "owner"}, actor=operator)
    actions.change_department(research, parent="elsewhere", actor=operator)
    job = pods.run(developer, HALF, name="private", **SMALL)
    pods.wait(6)
    pods.end(job, OWN_FAULT)
    actions.change_department(research, parent="root", actor=operator)
    [row] = waste(outsider)["jobs"]
    assert (row["name"], row["total"]["failed"]) == ("", "0.200000")
    assert [(each["path"], "You cannot see" in each["text"]) for each in row["remedies"]] == [("", True)]
    assert "private" not in browser_of(outsider).get("/costs/?csv=jobs").text


@pytest.mark.parametrize("seed", seeds(5))
def test_waste_adds_up_and_never_exceeds_the_cost(pods, clock, cluster, developer, colleague, operator, seed):
    chance, running = random.Random(seed), []
    clock.advance(hours=11, minutes=50)
    for number in range(16):
        user, size = chance.choice([developer, colleague]), {"cpu": f"{chance.randint(50, 3000)}m", "memory": "3Gi"}
        use = {name: chance.uniform(0, 4) for name in chance.sample(["cpu", "memory", "gpu"], chance.randint(0, 3))}
        if chance.random() < 0.25:
            running.append(pods.start(workspaces.create(f"w{number}", {"image": BUSYBOX} | size, actor=user).job, use))
            Workspace.objects.filter(job=running[-1]).mark_active(timezone.now())
            pods.idle.append(running[-1])
        else:
            many = {"job_set": "sweep"} if chance.random() < 0.5 else {}
            running.append(pods.run(user, use, pods=chance.randint(1, 3), gpu=chance.randint(0, 1), **size, **many))
        pods.wait(chance.randint(0, 4))
        clock.advance(seconds=chance.choice([7.3, 40, chance.uniform(0, 40_000)]))
        sampling.sample(cluster)
        if chance.random() < 0.6:
            job = running.pop(chance.randrange(len(running)))
            pods.end(job, chance.choice([None, None, OWN_FAULT, NODE_LOST]))
            pods.idle = [each for each in pods.idle if each != job]
        if chance.random() < 0.2:
            set_rates(cluster, {name: round(chance.random(), 6) for name in ("cpu", "memory", "gpu")}, actor=operator)
        if chance.random() < 0.4:
            tasks.add_up_costs()

    def added(spends):
        return Spend(*map(sum, zip(Spend(), *spends, strict=True)))

    days = [date(2031, 1, 30) + timedelta(days=each) for each in range(12)]
    periods = [Period(days[0], days[-1]), *(Period(day, day) for day in days)]
    whole, *parts = reports = [WasteReport(each, Sight.of(operator)) for each in periods]
    assert whole.total == added(each.total for each in parts) and 0 < whole.total.waste < whole.total.cost
    for report in reports:
        works = report.works()
        assert report.total.cost == CostReport(report.period, operator).total.cost
        assert report.total == added(report.users.values()) == added(each.spend for each in works)
        assert all(min(*each.spend, each.spend.used) >= 0 for each in works)
        assert [(it.work, it.jobs, it.spend) for it in report.works(3)] == [
            (it.work, it.jobs, it.spend) for it in works[:3]
        ]
    assert sum(each.jobs for each in whole.works()) == 16
