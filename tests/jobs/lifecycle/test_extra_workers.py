"""A Ray job's extra workers, on a scripted backend whose head reports what a test says."""

from datetime import timedelta
from decimal import Decimal

import pytest

from jobs import actions, tasks
from jobs.backends.base import Unavailable
from jobs.kinds.base import Phase
from jobs.kinds.ray_demand import Bundle, PlacementGroup, RayNode, RayReport
from jobs.lifecycle import autoscaling, ray_reports
from quotas.billing.actions import set_rates
from quotas.departments import actions as departments
from quotas.departments import store
from quotas.engine.replay import replay
from quotas.engine.tree import Quota
from quotas.engine_input.replay_input import ReplayInputBuilder
from quotas.models import Claim, Cluster
from tests.helpers import api_of, browser_of, csv_of, poll_until, poll_until_cleared, story, submit
from tests.quotas.charts.test_usage_charts import table

SIZE = {"required_resources": {"CPU": 1, "memory": "4Gi"}}


class Ray:
    """Each worker runs one task."""

    def __init__(self, backend, clock):
        self.backend, self.clock, self.tasks, self.error, self.idle_since = backend, clock, 0, None, {}
        self.placement_groups = []

    def submit(self, user, least=0, others=(), **keys):
        groups = [SIZE | {"name": "w", "min_nodes": least, "max_nodes": 4}, *others]
        config = {"head_node": SIZE, "worker_nodes": groups}
        self.job = submit(user, kind="ray", compute_config=config, **keys)
        self.settle()
        return self.job

    def pods(self, phase):
        return [pod.label for pod in self.backend.pods.values() if pod.phase == phase and self.job.pk in pod.name]

    @property
    def workers(self):
        return [label for label in self.pods(Phase.RUNNING) if label != "head"]

    def settle(self, **wait):
        self.clock.advance(**wait)
        for _ in range(3):
            self.clock.advance(milliseconds=1)
            self.backend.start(*self.pods(Phase.PENDING))
            tasks.poll()
            autoscaling.look(self.job.attempts.last())
        self.job.refresh_from_db()

    def take(self, attempt):
        if self.error:
            raise self.error
        nodes = [RayNode(total={})]
        self.idle_since = {label: self.idle_since.get(label, self.clock.now) for label in self.workers[self.tasks :]}
        for label in self.workers:
            node = RayNode(pod=label, group="w", total={"CPU": 1})
            if since := self.idle_since.get(label):
                node.status, node.available, node.idle_s = "IDLE", node.total, (self.clock.now - since).total_seconds()
            nodes.append(node)
        pending = [Bundle(resources={"CPU": 1}, count=self.tasks - len(self.workers))]
        return RayReport(nodes=nodes, pending=pending, placement_groups=self.placement_groups)

    def drain_idle(self, attempt, labels):
        for label in labels:
            self.backend.end(label)

    @property
    def obstacles(self):
        return " ".join(each.message for each in self.job.attempts.last().autoscaling.obstacles)


@pytest.fixture
def ray(backend, clock, monkeypatch, operator):
    """A pod costs 1 an hour."""
    scripted = Ray(backend, clock)
    monkeypatch.setattr(ray_reports, "take", scripted.take)
    monkeypatch.setattr(ray_reports, "drain_idle", scripted.drain_idle)
    monkeypatch.setattr(ray_reports, "drain_evicted", lambda *_: None)
    set_rates(Cluster.objects.get(), {"cpu": "1", "memory": "0"}, actor=operator)
    tasks.bill()
    return scripted


def used(user):
    return api_of(user).get("/api/v1/queues/research/").json()["used"].get("cpu", 0)


def test_each_worker_is_counted_and_charged_for_its_own_time(ray, developer, backend):
    job = ray.submit(developer, least=1)
    ray.settle(hours=1)
    ray.tasks = 3
    ray.settle()
    assert (ray.workers, used(developer)) == (["w-0", "w-1", "w-2"], 4)
    ray.clock.advance(minutes=59)
    ray.tasks = 0
    ray.settle()
    ray.settle(seconds=59)
    assert len(ray.workers) == 3
    ray.settle(seconds=1)
    assert (ray.workers, used(developer)) == (["w-0"], 2)
    ray.clock.advance(hours=1)
    backend.end("head")
    poll_until_cleared(job)
    assert round(job.cost.amount, 3) == 2 * 3 + 2 * 1
    assert not Claim.objects.filter(state__in=Claim.OPEN).exists()
    [(_, cpu_hours)] = table(developer, "/quotas/research/", "users", "7d")
    assert float(cpu_hours) == pytest.approx(8, abs=0.001)
    rows = csv_of(developer, f"/jobs/{job.pk}/", csv="workers")
    assert [(row["Wanted"], row["Granted"], row["Busy"]) for row in rows[:2]] == [("1", "1", "0"), ("1", "3", "0")]


def test_heads_cannot_fill_a_queue_and_the_room_for_a_first_worker_is_free(ray, developer, research, operator):
    departments.change_department(research, quota=Quota(maximum={"cpu": 2000}), actor=operator)
    first = ray.submit(developer)
    second = submit(developer, kind="ray", compute_config={"head_node": SIZE})
    assert (second.state, ray.workers) == ("queued", [])
    ray.settle(seconds=36)
    assert round(first.cost.amount, 4) == Decimal("0.01")
    ray.tasks = 1
    ray.settle()
    assert ray.workers == ["w-0"]


def test_the_room_for_a_first_worker_goes_back_if_no_work_comes(ray, developer):
    ray.submit(developer)
    assert used(developer) == 2
    ray.settle(seconds=60)
    assert used(developer) == 1


BIG = {"name": "big", "required_resources": {"CPU": 4, "memory": "16Gi"}, "min_nodes": 0, "max_nodes": 2}


def test_a_group_that_can_never_fit_is_warned_of_and_passed_over(ray, developer, research, operator):
    departments.change_department(research, quota=Quota(maximum={"cpu": 4000}), actor=operator)
    ray.tasks = 4
    job = ray.submit(developer, others=[BIG])
    [warning] = [each for each in job.warnings if "never" in each]
    assert "worker_nodes[1]" in warning and "needs 5 CPU, but queue research may use at most 4 CPU" in warning
    assert ray.workers == ["w-0", "w-1", "w-2"]
    assert "1 more worker is waiting" in ray.obstacles and "never" not in ray.obstacles


def test_work_gets_the_next_best_group_while_the_best_has_to_wait(ray, developer, research, operator):
    departments.change_department(research, quota=Quota(maximum={"cpu": 8000}), actor=operator)
    poll_until(submit(developer, cpu="4"), "starting")
    ray.tasks = 4
    ray.submit(developer, others=[BIG])
    ray.settle()
    assert ray.workers == ["w-0", "w-1", "w-2"]
    ray.tasks = 3
    ray.settle()
    assert not Claim.objects.filter(state=Claim.State.WAITING).exists()


def test_a_placement_group_that_can_never_fit_is_not_said_to_wait(ray, developer, research, operator):
    departments.change_department(research, quota=Quota(maximum={"cpu": 3000}), actor=operator)
    ray.placement_groups = [PlacementGroup(bundles=[Bundle(resources={"CPU": 1})] * 3)]
    ray.submit(developer)
    assert ray.obstacles == (
        "Its work could use 3 more workers of group w, but that can never fit. "
        "The job needs 4 CPU, but queue research may use at most 3 CPU."
    )
    departments.change_department(research, quota=Quota(maximum={"cpu": 4000}), actor=operator)
    ray.settle()
    assert ray.workers == ["w-0", "w-1", "w-2"]


def test_a_spent_budget_stops_growth(ray, developer, research, operator):
    departments.change_department(research, budget="1", budget_holds_jobs=True, actor=operator)
    job = ray.submit(developer, least=1)
    ray.settle(hours=1)
    tasks.bill()
    ray.tasks = 3
    ray.settle()
    assert ray.workers == ["w-0"]
    assert "2 more workers are waiting" in ray.obstacles and "budget" in ray.obstacles
    assert "Why it does not grow" in browser_of(developer).get(f"/jobs/{job.pk}/").text
    ray.tasks = 0
    ray.settle()
    assert (ray.obstacles, Claim.objects.count()) == ("", 1)


@pytest.fixture
def borrowing(ray, developer, operator):
    departments.create_department("owner", quota=Quota({"cpu": 64_000}), actor=operator)
    ray.tasks = 4
    return ray.submit(developer, least=1)


def test_a_reclaim_takes_workers_down_to_the_minimum_and_only_then_the_job(ray, borrowing, operator):
    assert len(ray.workers) == 4
    owner = submit(operator, cpu="62", queue="owner")
    poll_until(owner, "starting")
    assert (ray.workers, story(borrowing)) == (["w-0"], [("", None)])
    assert borrowing.attempts.get().events.filter(reason="WorkerEvicted").count() == 3
    assert borrowing.cost.lost == 0
    poll_until(submit(operator, cpu="1", queue="owner"), "starting")
    assert story(borrowing)[0] == ("evicted", "preempted")


@pytest.mark.parametrize(("later", "code"), [(timedelta(seconds=5), "preempted"), (timedelta(hours=1), "failed")])
def test_a_failure_soon_after_losing_a_busy_worker_uses_no_retry(ray, borrowing, operator, backend, later, code):
    poll_until(submit(operator, cpu="60", queue="owner"), "starting")
    ray.clock.now += later
    backend.end("head", 1)
    poll_until(borrowing, lambda: borrowing.attempts.first().ended_at)
    assert (story(borrowing)[0][1], borrowing.is_final) == (code, code == "failed")


def test_a_cancel_leaves_no_worker_and_no_claim(ray, borrowing, developer, backend, operator):
    poll_until(submit(operator, cpu="60", queue="owner"), "starting")
    ray.settle()
    assert Claim.objects.filter(subject=borrowing.pk, state=Claim.State.WAITING).exists()
    actions.cancel(borrowing, actor=developer)
    poll_until_cleared(borrowing)
    assert not Claim.objects.filter(subject=borrowing.pk, state__in=Claim.OPEN).exists()
    assert not [name for name in backend.pods if borrowing.pk in name]


def test_workers_that_keep_failing_come_after_longer_pauses_and_then_fail_the_job(ray, developer, backend):
    ray.tasks = 1
    job = ray.submit(developer)
    for number, pause in enumerate((10, 20, 40)):
        backend.end(f"w-{number}", 1)
        ray.settle()
        ray.settle(seconds=pause - 1)
        assert ray.workers == [] and "has failed" in ray.obstacles
        ray.settle(seconds=1)
    backend.end("w-3", 1)
    poll_until_cleared(job)
    assert job.state == "failed"


def test_a_head_that_never_reports_gets_its_first_worker_and_the_page_says_why_no_more(ray, developer):
    ray.error = Unavailable("The portal may not use pods/exec.")
    ray.submit(developer)
    ray.settle(seconds=61)
    assert ray.workers == ["w-0"] and "does not tell" in ray.obstacles


def test_a_replay_repeats_the_workers_and_the_shrinking_of_jobs(ray, developer, operator, backend, clock):
    departments.create_department("owner", quota=Quota({"cpu": 64_000}), actor=operator)
    began, ray.tasks = clock.now - timedelta(seconds=1), 3
    job = ray.submit(developer)
    ray.settle(minutes=10)
    batch = submit(operator, cpu="31", pods=2, queue="owner")
    poll_until(batch, "starting")
    backend.start("main-0", "main-1")
    for label in ("main-0", "head", "main-1"):
        ray.settle(minutes=10)
        backend.end(label)
        ray.settle()
    poll_until_cleared(job)

    for start in (began, began + timedelta(minutes=5), began + timedelta(minutes=25)):
        past = ReplayInputBuilder(start, clock.now + timedelta(hours=1), {})
        replayed = [each for each in replay(past.origin(store.load_tree()), past.history) if each.admitted_at]
        real = Claim.objects.filter(released_at__gt=start)
        assert len([each for each in replayed if not each.change]) == 2
        cpu_s = sum(each.resources["cpu"] * (each.ended_at - each.admitted_at).total_seconds() for each in replayed)
        spans = [(each.resources["cpu"], each.released_at - max(start, each.started_at)) for each in real]
        assert cpu_s == pytest.approx(sum(cpu * span.total_seconds() for cpu, span in spans), rel=0.001)
