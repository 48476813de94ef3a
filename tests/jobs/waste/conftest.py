"""Jobs whose pods use what a test says. The real sampler reads them, once in each minute of the test's clock."""

from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.utils import timezone

from jobs import tasks
from jobs.clusters import sampling
from jobs.diagnosis.finding import Finding
from jobs.kinds.base import Phase, keyed_groups
from jobs.lifecycle import transitions
from jobs.models import Attempt, Pod, Workspace
from jobs.workspaces import idle_time
from portal.core.models import User
from portal.text.quantities import GIB
from quotas.billing.actions import set_rates
from quotas.departments import actions
from quotas.spec.departments import Role
from tests.helpers import admit, api_of, finish, submit

OWN_FAULT, NODE_LOST = (
    Finding("failed", "Pod main-0 failed with exit code 1."),
    Finding("node-lost", "A node was lost."),
)


class Pods:
    def __init__(self, clock, cluster):
        self.clock, self.cluster, self.readings, self.idle = clock, cluster, {}, []

    def run(self, user, use=None, **keys):
        return self.start(submit(user, **keys), use)

    def start(self, job, use=None):
        """Its waiting attempt. `use` is in cores, GiB and GPUs; without it, nothing measures the pods."""
        attempt, now = admit(job).attempts.last(), timezone.now()
        transitions.mark_first_pod(attempt, now)
        for key, group in keyed_groups(attempt.spec).items():
            for index in range(group.count):
                self.add(attempt, key, index)
        self.use(job, use)
        return job

    def add(self, attempt, group, index):
        times = dict.fromkeys(["placed_at", "started_at", "seen_at"], timezone.now())
        name = f"{attempt.name}-{group}-{index}"
        Pod.objects.create(attempt=attempt, name=name, group=group, index=index, phase=Phase.RUNNING, **times)

    def use(self, job, use, **which_pods):
        attempt, units = job.attempts.last(), {"cpu": 1000, "memory": GIB, "gpu": 1}
        for pod in attempt.pods.filter(**which_pods):
            self.readings.pop((attempt.namespace, pod.name), None)
            if use:
                self.readings[attempt.namespace, pod.name] = {name: use[name] * units[name] for name in use}

    def wait(self, minutes):
        sampling.sample(self.cluster)
        for _ in range(minutes):
            self.clock.advance(minutes=1)
            sampling.sample(self.cluster)
            for job in self.idle:
                idle_time.record(Workspace.objects.get(job=job), job.attempts.last())

    def end(self, job, cause=None):
        running = job.attempts.last().pods.filter(phase=Phase.RUNNING)
        running.update(phase=Phase.FAILED if cause else Phase.SUCCEEDED, finished_at=timezone.now())
        finish(job, Attempt.Outcome.FAILED if cause else Attempt.Outcome.SUCCEEDED, cause)


@pytest.fixture
def pods(clock, cluster, operator, monkeypatch):
    set_rates(cluster, {"cpu": "0.50", "memory": "0.10", "gpu": "4"}, actor=operator)
    pods = Pods(clock, cluster)
    monkeypatch.setattr(sampling, "backend_for", lambda _: SimpleNamespace(measure_pods=lambda *_: pods.readings))
    return pods


@pytest.fixture
def owner(colleague, research, operator):
    user = User.objects.create_user("owner")
    members = {"developer": Role.MEMBER, "colleague": Role.MEMBER, "owner": Role.OWNER}
    actions.change_department(research, members=members, actor=operator)
    return user


def waste(viewer, **query):
    """By REST. It is the same before and after the charges of ended jobs are stored."""
    before = api_of(viewer).get("/api/v1/waste/", query)
    assert before.status_code == 200, before.text
    tasks.add_up_costs()
    assert api_of(viewer).get("/api/v1/waste/", query).json() == before.json()
    return before.json()


def figures(total):
    """Cost, unused, failed, idle and not measured."""
    return tuple(total[key] and float(Decimal(total[key])) for key in ("cost", "unused", "failed", "idle", "unknown"))
