from datetime import timedelta

import pytest
from django.core.cache import cache
from django.utils import timezone

from jobs.lifecycle.admission import admit_waiting
from jobs.models import Attempt
from quotas.departments import actions
from quotas.engine.tree import Quota
from tests.helpers import api_of, browser_of, submit
from tests.jobs.test_job_sets import finish


@pytest.fixture(autouse=True)
def one_at_a_time(cluster, research, operator):
    actions.change_department(research, quota=Quota({}, {"pods": 1}), actor=operator)
    cache.clear()


def said_of(job):
    admit_waiting()
    return api_of(job.owner).get(f"/api/v1/jobs/{job.pk}/start-time/").json()["message"]


def ran_before(user, name, minutes):
    job = submit(user, name=name)
    admit_waiting()
    finish(job)
    Attempt.objects.filter(job=job).update(admitted_at=timezone.now() - timedelta(minutes=minutes))


def test_time_limits_give_the_latest_start(developer):
    submit(developer, timeout_s="1h"), submit(developer, timeout_s="30m")
    job = submit(developer)
    assert said_of(job) == "It should start within 1 h 30 min."
    assert "within 1 h 30 min" in browser_of(developer).get(job.get_absolute_url()).text


def test_earlier_runs_of_the_same_name_give_a_range(developer):
    ran_before(developer, "nightly", 10), ran_before(developer, "nightly", 25)
    submit(developer, name="nightly"), submit(developer, name="nightly", timeout_s="20m")
    assert said_of(submit(developer)) == "It should start in 20 min to 45 min."


def test_one_unknown_job_leaves_only_the_earliest_start(developer):
    ran_before(developer, "nightly", 10)
    submit(developer, name="nightly"), submit(developer, name="new")
    assert said_of(submit(developer)) == "It should not start for 10 min, and may wait much longer."


def test_with_no_basis_it_says_so(developer, research, operator):
    running = submit(developer)
    assert "no time limit, and no earlier run" in said_of(submit(developer))
    assert "not waiting" in said_of(running)
    actions.change_department(research, is_paused=True, actor=operator)
    assert "its queue is paused" in said_of(submit(developer))
